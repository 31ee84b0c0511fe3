//! The built-in sub-cluster over the network, with the test as client and master.

use std::time::Duration;

use plait_harness::{eventually, http};
use plait_ipc::token::{AM_RM_KIND, Credentials};
use plait_ipc::{CallError, class};
use plait_job::{Client, Scheduler};
use plait_proto::yarn::{
    AllocateRequest, ApplicationId, ApplicationSubmissionContext, ContainerLaunchContext, FinalApplicationStatus,
    FinishApplicationMasterRequest, ResourceRequest, Token, YarnApplicationState,
};
use plait_store::{Health, Store};
use plait_subcluster::agent;
use plait_subcluster::builtin::{self, Config, Handle, Port, Recovery, Size, Usage};
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

const GIB: Size = Size::new(1024, 1);

/// One built-in sub-cluster with no federation in front of it.
pub(crate) struct Lone {
    pub cluster: Handle,
    pub client: Client,
    stop: DropGuard,
    _dir: TempDir,
}

impl Lone {
    pub(crate) async fn start(configure: impl FnOnce(&std::path::Path) -> Config) -> Self {
        let (dir, stop) = (TempDir::with_prefix("it's a \"folder\" ").unwrap(), CancellationToken::new());
        let cluster = builtin::start(configure(dir.path()), stop.clone()).await.unwrap();
        Self { client: Client::new([cluster.address().client], "ann"), cluster, _dir: dir, stop: stop.drop_guard() }
    }

    async fn simulated() -> Self {
        Self::start(|dir| Config::simulated("sc1", dir)).await
    }

    async fn submit(&self, command: &str) -> ApplicationId {
        let context = ApplicationSubmissionContext {
            application_id: self.client.new_application().await.unwrap().application_id,
            am_container_spec: ContainerLaunchContext { command: vec![command.to_owned()], ..Default::default() },
            resource: Some(GIB.into()),
            max_app_attempts: 1,
            ..Default::default()
        };
        self.client.submit(context).await.unwrap().application_id
    }

    fn scheduler(&self, token: Token) -> Scheduler {
        Scheduler::new([self.cluster.address().scheduler], token)
    }

    async fn master(&self) -> (ApplicationId, Scheduler) {
        let app = self.submit("").await;
        let mut scheduler = self.scheduler(self.cluster.master_token(app.attempt(1)).await);
        scheduler.register(Default::default()).await.unwrap();
        (app, scheduler)
    }

    async fn failure_of(&self, app: ApplicationId) -> String {
        let failed =
            async || self.cluster.report(app).filter(|it| it.yarn_application_state() == YarnApplicationState::Failed);
        eventually("the application to fail", failed).await.diagnostics
    }
}

fn ask(num_containers: i32) -> AllocateRequest {
    let ask =
        ResourceRequest { resource_name: "*".into(), capability: GIB.into(), num_containers, ..Default::default() };
    AllocateRequest { ask: vec![ask], ..Default::default() }
}

#[tokio::test]
async fn a_master_signs_in_with_its_token_file_gets_containers_and_leaves_nothing_behind() {
    let lone = Lone::simulated().await;
    let app = lone.submit("").await;
    lone.cluster.master_token(app.attempt(1)).await;
    let (folder, master) =
        (lone.cluster.local_dirs()[0].join(format!("nmPrivate/{app}")), app.attempt(1).container(0, 1));
    let file = Credentials::read(&std::fs::read(folder.join(format!("{master}/{master}.tokens"))).unwrap()).unwrap();
    let token = file.of_kind(AM_RM_KIND).next().unwrap().clone();

    let wrong = lone.scheduler(Token { password: "wrong".into(), ..token.clone() }).register(Default::default()).await;
    assert!(matches!(wrong, Err(CallError::Remote(_))), "{wrong:?}");
    let mut scheduler = lone.scheduler(token);
    assert_eq!(scheduler.register(Default::default()).await.unwrap().queue, "root.default");
    assert_eq!(scheduler.allocate(ask(3)).await.unwrap().allocated_containers, []);
    assert_eq!(scheduler.allocate(Default::default()).await.unwrap().allocated_containers.len(), 3);

    let final_application_status = FinalApplicationStatus::AppSucceeded.into();
    scheduler.finish(FinishApplicationMasterRequest { final_application_status, ..Default::default() }).await.unwrap();
    eventually("the token file to go", async || (!folder.exists()).then_some(())).await;
    assert_eq!(lone.cluster.usage(), Usage::default());
    assert_eq!(lone.client.report(app).await.unwrap().final_application_status, final_application_status);
}

#[tokio::test]
async fn a_stopped_resource_manager_refuses_calls_and_comes_back_on_its_ports() {
    let lone = Lone::simulated().await;
    let (app, mut scheduler) = lone.master().await;

    lone.cluster.stop().await;
    let refused = lone.client.with_patience(Duration::from_millis(200)).report(app).await;
    assert!(matches!(refused, Err(CallError::NotSent(_) | CallError::Unanswered(_))), "{refused:?}");
    assert!(http::get(&format!("{}/ws/v1/cluster/info", lone.cluster.address().web)).await.is_err());

    lone.cluster.restart(Recovery::WorkPreserving).await.unwrap();
    assert!(scheduler.allocate(Default::default()).await.unwrap_err().is(class::NOT_REGISTERED));
    lone.cluster.restart(Recovery::Forget).await.unwrap();
    assert!(lone.client.report(app).await.unwrap_err().is(class::APPLICATION_NOT_FOUND));
    assert!(scheduler.register(Default::default()).await.unwrap_err().is(class::INVALID_TOKEN));
}

#[tokio::test]
async fn a_stalled_call_has_run_and_is_answered_when_the_port_resumes() {
    let lone = Lone::simulated().await;
    let (_, mut scheduler) = lone.master().await;
    lone.cluster.stall(Port::Scheduler);

    let call = tokio::spawn(async move { scheduler.allocate(ask(2)).await });
    eventually("the ask to be served", async || (lone.cluster.usage().containers == 3).then_some(())).await;
    assert!(!call.is_finished());
    lone.cluster.resume(Port::Scheduler);
    assert_eq!(call.await.unwrap().unwrap().response_id, 1);
}

#[tokio::test]
async fn the_agent_and_people_can_read_its_web_port() {
    let lone = Lone::simulated().await;
    let (app, mut scheduler) = lone.master().await;
    scheduler.allocate(ask(10)).await.unwrap();

    let (store, id) = (Store::in_memory(), "sc1".parse().unwrap());
    let config = agent::Config { id: Clone::clone(&id), rms: vec![lone.cluster.address()] };
    agent::start(config, store.clone(), lone.stop.token().child_token()).await.unwrap();
    let report = eventually("a report", async || store.report(&id).await.unwrap()).await;
    assert_eq!(report.health, Health::Healthy);
    let snapshot = report.snapshot.unwrap();
    let queue = &snapshot.queues["root.default"];
    assert_eq!((snapshot.nodes, snapshot.capacity.memory_mb, snapshot.maps_queues), (2, 8192, Some(false)));
    assert_eq!((queue.used.vcores, queue.pending.vcores, queue.running_apps), (8, 3, 1));

    let page = async |path: &str| http::json(&format!("{}/ws/v1/cluster/{path}", lone.cluster.address().web)).await;
    assert_eq!(page("apps?states=running").await.unwrap()["apps"]["app"][0]["id"], app.to_string());
    assert_eq!(page("apps?queue=etl").await.unwrap()["apps"], serde_json::json!({}));
    assert_eq!(page(&format!("apps/{app}")).await.unwrap()["app"]["runningContainers"], 8);
    assert_eq!(page("nodes/node2.sc1:8041").await.unwrap()["node"]["usedVirtualCores"], 4);
}

#[tokio::test]
async fn a_container_that_floods_its_log_is_killed() {
    let lone = Lone::start(|dir| Config::real("sc1", dir)).await;
    let app = lone.submit(r#"head -c 70000000 /dev/zero >\"<LOG_DIR>/stdout\"; sleep 600"#).await;
    assert!(lone.failure_of(app).await.contains("over 64 MiB of logs"));
}

#[tokio::test]
async fn a_container_sees_none_of_plaits_own_environment() {
    let lone = Lone::start(|dir| Config::real("sc1", dir)).await;
    let diagnostics = lone.failure_of(lone.submit("env >&2; exit 1").await).await;
    assert!(std::env::var_os("CARGO_PKG_NAME").is_some(), "this test needs the variables that `cargo test` sets");
    assert!(diagnostics.contains("USER=ann") && !diagnostics.contains("CARGO_"), "{diagnostics}");
}

#[tokio::test]
async fn it_restarts_while_other_threads_start_processes() {
    let lone = Lone::simulated().await;
    let spawner = std::thread::spawn(|| (0..200).all(|_| std::process::Command::new("true").status().is_ok()));
    while !spawner.is_finished() {
        lone.cluster.restart(Recovery::WorkPreserving).await.unwrap();
    }
    assert!(spawner.join().unwrap());
}
