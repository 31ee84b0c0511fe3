//! The built-in ResourceManager beside a stock one. The quick tests stand on their being alike.

use std::time::Duration;

use plait_harness::{Lab, Settings, eventually};
use plait_ipc::{CallError, Endpoints, Identity, class};
use plait_job::Client;
use plait_proto::site::RmAddress;
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};
use plait_subcluster::builtin::{self, Config, Handle, Size};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::estate::Estate;

async fn built_in(lab: &Lab, id: &str) -> (Handle, DropGuard) {
    let stop = CancellationToken::new();
    let config = Config::simulated(id, lab.sandbox().folder(id)).with_nodes(1, Size::new(2048, 4));
    (builtin::start(config, stop.clone()).await.unwrap(), stop.drop_guard())
}

/// What a caller can branch on: success, or the exception's class and what it says of response ids.
fn verdict<T>(outcome: Result<T, CallError>) -> String {
    match outcome {
        Ok(_) => "ok".to_owned(),
        Err(CallError::Remote(exception)) => {
            let ids = exception.summary().split_once(" expect responseId ").unwrap_or_default().1;
            format!("{} {ids}", exception.class)
        }
        Err(other) => panic!("{other}"),
    }
}

/// A master that sends exactly what it is told to.
struct Master(plait_ipc::Client);

impl Master {
    fn new(rm: &RmAddress, token: &Token) -> Self {
        Self(plait_ipc::Client::new(
            Endpoints::new([&rm.scheduler]),
            protocol::SCHEDULER,
            Identity::Token(token.clone()),
        ))
    }

    async fn call<C: Call>(&self, request: C) -> Result<C::Reply, CallError> {
        self.0.call(&request, Duration::from_secs(60)).await
    }
}

/// Takes an unmanaged master through its life, mistakes included, and notes how each step went.
async fn observe(rm: &RmAddress) -> Vec<(&'static str, String)> {
    let mut seen = Vec::new();
    let (ann, bob) = (Client::new([&rm.client], "ann"), Client::new([&rm.client], "bob"));
    let context = async |queue: &str| ApplicationSubmissionContext {
        application_id: ann.new_application().await.unwrap().application_id,
        queue: queue.to_owned(),
        unmanaged_am: true,
        keep_containers_across_application_attempts: true,
        application_tags: vec!["Tag".to_owned()],
        ..Default::default()
    };
    let outline = |it: ApplicationReport| {
        let states = (it.yarn_application_state(), it.final_application_status());
        format!("{states:?} {} {} {:?} token: {}", it.user, it.queue, it.application_tags, it.am_rm_token.is_some())
    };
    seen.push(("an unknown queue", outline(ann.submit(context("nowhere").await).await.unwrap())));
    let context = context("etl").await;
    let app = context.application_id;
    seen.push(("an unknown id", verdict(ann.report(app).await)));
    ann.submit(context.clone()).await.unwrap();
    let token = eventually("the master's token", async || ann.report(app).await.unwrap().am_rm_token).await;
    seen.push(("a known id from another user", outline(bob.submit(context.clone()).await.unwrap())));

    let master = Master::new(rm, &token);
    let beat = |response_id| AllocateRequest { response_id, ..Default::default() };
    let ask = |response_id, memory_mb| {
        let capability = Size::new(memory_mb, 1).into();
        let ask = ResourceRequest { resource_name: "*".into(), capability, num_containers: 1, ..Default::default() };
        AllocateRequest { ask: vec![ask], ..beat(response_id) }
    };
    seen.push(("an early heartbeat", verdict(master.call(beat(0)).await)));
    seen.push(("an early finish", verdict(master.call(FinishApplicationMasterRequest::default()).await)));
    seen.push(("the queue", master.call(RegisterApplicationMasterRequest::default()).await.unwrap().queue));
    seen.push(("a stray response id", verdict(master.call(beat(5)).await)));
    seen.push(("too large an ask", verdict(master.call(ask(0, 1 << 20)).await)));
    let release = vec![app.attempt(2).container(0, 1)];
    seen.push(("another attempt's release", verdict(master.call(AllocateRequest { release, ..beat(0) }).await)));
    let everything = ResourceBlacklistRequest { blacklist_additions: vec!["*".into()], ..Default::default() };
    let blacklist = AllocateRequest { blacklist_request: Some(everything), ..beat(1) };
    seen.push(("blacklisting *", verdict(master.call(blacklist).await)));

    let mut last = master.call(ask(1, 200)).await.unwrap();
    let granted = eventually("a grant", async || {
        last = master.call(beat(last.response_id)).await.unwrap();
        last.allocated_containers.first().cloned()
    })
    .await;
    let details = (granted.id.counter(), granted.resource.memory, granted.allocation_request_id, last.nm_tokens.len());
    seen.push(("the grant", format!("{details:?}")));
    seen.push(("a repeat", (master.call(ask(last.response_id - 1, 1 << 20)).await.unwrap() == last).to_string()));
    let again = master.call(RegisterApplicationMasterRequest::default()).await.unwrap();
    let kept = (again.containers_from_previous_attempts.len(), again.nm_tokens_from_previous_attempts.len());
    seen.push(("registering again", format!("{kept:?}")));
    seen.push(("while it runs", outline(ann.report(app).await.unwrap())));

    let mut request = AllocateRequest { release: vec![granted.id], ..beat(0) };
    let ended = eventually("a completion", async || {
        last = master.call(request.clone()).await.unwrap();
        request = beat(last.response_id);
        last.completed_container_statuses.pop()
    })
    .await;
    seen.push(("a release", ended.exit_status.to_string()));
    let final_application_status = FinalApplicationStatus::AppFailed.into();
    let finish = master.call(FinishApplicationMasterRequest { final_application_status, ..Default::default() }).await;
    seen.push(("finishing", finish.unwrap().is_unregistered.to_string()));
    let refused = async || Master::new(rm, &token).call(beat(-2)).await.err().filter(|it| it.is(class::INVALID_TOKEN));
    eventually("the token to die", refused).await;
    seen.push(("a late heartbeat", verdict(master.call(beat(last.response_id)).await)));
    eventually("the end", async || ann.report(app).await.unwrap().yarn_application_state().is_final().then_some(()))
        .await;
    seen.push(("the id used again", outline(ann.submit(context).await.unwrap())));
    seen
}

#[tokio::test]
async fn an_unmanaged_master_cannot_tell_the_built_in_resource_manager_from_a_stock_one() {
    let estate = Estate::shared().await;
    let (cluster, _stop) = built_in(&estate.lab, "compared").await;

    let stock = observe(&estate.lab.cluster("sc1").rms[0].address).await;

    assert_eq!(observe(&cluster.address()).await, stock);
}

#[tokio::test]
async fn the_stock_command_line_reads_a_built_in_subclusters_reports() {
    let estate = Estate::shared().await;
    let (cluster, _stop) = built_in(&estate.lab, "read").await;
    let ours = Client::new([cluster.address().client], "ann");
    let application_id = ours.new_application().await.unwrap().application_id;
    ours.submit(ApplicationSubmissionContext { application_id, ..Default::default() }).await.unwrap();
    let stock = estate.lab.client(&Settings::default().set("yarn.resourcemanager.address", cluster.address().client));

    let status = stock.yarn(&["application", "-status", &application_id.to_string()]).succeed().await;
    assert!(status.stdout.contains("User : ann") && status.stdout.contains("State : ACCEPTED"), "{status}");
    let nodes = stock.yarn(&["node", "-list", "-showDetails"]).succeed().await;
    assert!(nodes.stdout.contains("node1.read:8041") && nodes.stdout.contains("memory:2048"), "{nodes}");
}
