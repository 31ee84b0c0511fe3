//! The allocate protocol on stock ResourceManagers. The test is the master: its container only sleeps.

use std::time::Duration;

use plait_harness::{Cluster, Lab, Scheduler, asking, eventually, within};
use plait_ipc::{
    class,
    token::{AM_RM_KIND, Credentials},
};
use plait_job::Client;
use plait_proto::yarn::*;
use serde_json::json;

use super::{Master, SLOT_MB, estate};
use crate::estate::{Estate, home_in};

async fn shared() -> plait_harness::Lease<'static, Estate> {
    let estate = Estate::shared().await;
    estate.up.apply_policy(&home_in("sc1")).await;
    estate
}

impl Estate {
    async fn submit(&self, address: &str, adjust: impl FnOnce(&mut ApplicationSubmissionContext)) -> ApplicationId {
        let client = Client::new([address], "alice");
        let application_id = client.new_application().await.unwrap().application_id;
        let mut context = ApplicationSubmissionContext {
            application_id,
            application_name: "steered".into(),
            am_container_spec: ContainerLaunchContext { command: vec!["sleep 600".into()], ..Default::default() },
            resource: Some(Master::ask("*", 1).capability),
            ..Default::default()
        };
        adjust(&mut context);
        client.submit(context).await.unwrap();
        application_id
    }

    async fn master(&self, attempt: ApplicationAttemptId) -> Master {
        let credentials = Credentials::read(&self.master_file(attempt, "tokens").await).unwrap();
        let token = credentials.of_kind(AM_RM_KIND).next().unwrap().clone();
        Master::register(attempt, token, (self.up.ip, 8049).into()).await
    }

    async fn job(&self, adjust: impl FnOnce(&mut ApplicationSubmissionContext)) -> Master {
        self.master(self.submit(&self.up.client_address(), adjust).await.attempt(1)).await
    }

    fn host(&self, cluster: &str) -> String {
        self.lab.cluster(cluster).nodes[0].ip.to_string()
    }

    fn held_in(&self, master: &Master, cluster: &str) -> Vec<ContainerId> {
        let there = master.running.values().filter(|container| container.node_id.host == self.host(cluster));
        there.map(|container| container.id).collect()
    }

    /// Heartbeats until the RMs hold just what the master has, and have no ask left.
    async fn settle(&self, master: &mut Master) {
        eventually("the RMs to agree with the master", async || {
            master.send(AllocateRequest::default()).await;
            let (mut held, mut pending) = (0, 0);
            for cluster in &self.lab.clusters {
                let metrics = cluster.rest("metrics").await["clusterMetrics"].take();
                held += metrics["containersAllocated"].as_u64().unwrap();
                pending += metrics["containersPending"].as_u64().unwrap();
            }
            (held == master.running.len() as u64 + 1 && pending == 0).then_some(())
        })
        .await;
    }

    async fn kill(&self, address: &str, app: ApplicationId) {
        Client::new([address], "alice").kill(app).await.unwrap();
    }

    async fn end(&self, master: Master) {
        self.kill(&self.up.client_address(), master.application()).await;
    }
}

#[tokio::test]
async fn a_secondary_shows_its_job_and_ends_with_a_kill_at_the_home_rm() {
    let estate = shared().await;
    let mut master = estate.job(|context| context.application_tags = vec!["nightly".into()]).await;
    master.get(5).await;
    estate.settle(&mut master).await;
    let (app, away) = (master.application(), estate.lab.cluster("sc2"));

    let secondary = away.application(app).await.unwrap();
    assert_eq!([&secondary["name"], &secondary["user"]], [&json!("steered"), &json!("alice")]);
    let tags = secondary["applicationTags"].as_str().unwrap();
    assert!(["nightly", "plait-secondary", "plait-home:sc1"].iter().all(|tag| tags.contains(tag)), "{tags}");

    estate.kill(&estate.lab.cluster("sc1").rms[0].address.client, app).await;
    let ended = async || away.application(app).await.filter(|secondary| secondary["state"] == "KILLED");
    within(Duration::from_secs(30), "the secondary to end", ended).await;
}

#[tokio::test]
async fn asks_stuck_in_a_full_cluster_move_if_their_locality_is_relaxed() {
    let estate = shared().await;
    let (away, full_size) = (&estate.lab.cluster("sc2").rms[0].address.client, 4 * SLOT_MB);
    let hog = estate.submit(away, |context| context.resource.as_mut().unwrap().memory = full_size).await;
    eventually("sc2 to fill", async || (estate.lab.ran_in(hog) == ["sc2"]).then_some(())).await;
    let mut master = estate.job(|_| {}).await;
    let located = |priority, relax_locality| {
        let priority = Priority { priority };
        let wider = |place| ResourceRequest { priority, relax_locality, ..Master::ask(place, 1) };
        [ResourceRequest { priority, ..Master::ask(&estate.host("sc2"), 1) }, wider("/default-rack"), wider("*")]
    };

    master.send(asking([located(1, true), located(2, false)].concat())).await;
    master.until_running(1).await;
    assert_eq!(master.running[&estate.held_in(&master, "sc1")[0]].priority.priority, 1);

    estate.kill(away, hog).await;
    master.until_running(2).await;
    assert_eq!(master.running[&estate.held_in(&master, "sc2")[0]].priority.priority, 2);
    estate.settle(&mut master).await;
    estate.end(master).await;
}

#[tokio::test]
async fn an_ask_sent_once_is_served_at_home_when_the_other_rm_refuses_the_secondary() {
    let closed =
        Cluster::new("sc2", Scheduler::Capacity).set("yarn.scheduler.capacity.root.default.maximum-applications", 0);
    let estate = estate(Lab::builder("refusal").cluster(Cluster::new("sc1", Scheduler::Fair)).cluster(closed)).await;
    let mostly_away = "weights = { sc1 = 1 }\nspan = \"weighted\"\nspan_weights = { sc1 = 1, sc2 = 100 }";
    estate.up.apply_policy(&format!("[queue.default]\n{mostly_away}")).await;
    let mut master = estate.job(|_| {}).await;

    master.get(3).await;

    assert_eq!(estate.held_in(&master, "sc1").len(), 3);
    assert_eq!(estate.lab.cluster("sc2").final_status(master.application()).await, "FAILED");
    estate.end(master).await;
}

#[tokio::test]
async fn a_masters_mistake_comes_back_with_its_class_and_an_update_reaches_the_right_rm() {
    let estate = shared().await;
    estate.up.apply_policy(&home_in("sc1").replace("sc1 = 1, sc2 = 1", "sc1 = 1")).await;
    let mut master = estate.job(|_| {}).await;
    let mut huge = Master::ask("*", 1);
    huge.capability.memory = 1 << 20;

    let mut refusal = master.try_send(asking([huge])).await.err();
    while refusal.is_none() {
        refusal = master.try_send(AllocateRequest::default()).await.err();
    }
    assert!(refusal.as_ref().unwrap().is(class::INVALID_RESOURCE_REQUEST), "{refusal:?}");

    master.get(1).await;
    let update = UpdateContainerRequest {
        container_id: estate.held_in(&master, "sc1")[0],
        container_version: 7,
        update_type: ContainerUpdateType::IncreaseResource.into(),
        capability: Some(Resource { memory: 2 * SLOT_MB, virtual_cores: 1, ..Default::default() }),
        execution_type: None,
    };
    master.send(AllocateRequest { update_requests: vec![update], ..Default::default() }).await;
    let stale = |master: &Master| {
        master.replies.iter().flat_map(|reply| &reply.update_errors).any(|error| error.reason.contains("VERSION"))
    };
    master.until("the RM's verdict on the update", stale).await;
    estate.end(master).await;
}

#[tokio::test]
async fn a_limit_holds_a_scheduling_request_back_until_containers_end() {
    let placing =
        Cluster::new("sc1", Scheduler::Capacity).set("yarn.resourcemanager.placement-constraints.handler", "scheduler");
    let estate = Estate::over(Lab::builder("placing").cluster(placing).proxied().start().await).await;
    estate.up.apply_policy(&format!("[queue.default]\nlimit = {{ memory = {} }}", 3 * SLOT_MB)).await;
    let mut master = estate.job(|_| {}).await;
    let resources = Resource { memory: SLOT_MB, virtual_cores: 1, ..Default::default() };
    let request = SchedulingRequest {
        allocation_request_id: 1,
        execution_type: Some(ExecutionTypeRequest::default()),
        resource_sizing: ResourceSizing { num_allocations: 4, resources },
        ..Default::default()
    };

    master.send(AllocateRequest { scheduling_requests: vec![request], ..Default::default() }).await;
    master.until_running(2).await;
    estate.settle(&mut master).await;
    assert_eq!(master.running.len(), 2, "the cluster has room for a third");

    master.release(master.running.keys().copied().collect()).await;
    master.until("the other two", |master| master.completed.len() == 2 && master.running.len() == 2).await;
    estate.settle(&mut master).await;
    estate.end(master).await;
}

#[tokio::test]
async fn a_second_attempt_inherits_containers_only_if_the_job_keeps_them() {
    let estate = shared().await;
    for keeps in [true, false] {
        estate.lab.idle().await;
        let mut first = estate.job(|context| context.keep_containers_across_application_attempts = keeps).await;
        first.get(6).await;
        let away = estate.held_in(&first, "sc2");

        estate.kill_master(first.attempt).await;
        let mut second = estate.master(first.application().attempt(2)).await;

        // The home takes back containers that were never started, even for a job that keeps the others.
        second.until("the secondary's containers", |second| !keeps || estate.held_in(second, "sc2") == away).await;
        estate.settle(&mut second).await;
        assert_eq!(estate.held_in(&second, "sc2").len(), if keeps { away.len() } else { 0 });
        second.release(second.running.keys().copied().collect()).await;
        second.get(7).await;
        estate.end(second).await;
    }
}

#[tokio::test]
async fn a_master_gets_just_its_asks_through_a_failover_and_its_home_nodes_restart() {
    let recovering = Cluster::new("sc1", Scheduler::Capacity).set("yarn.nodemanager.recovery.enabled", true);
    let lab = Lab::builder("failover").cluster(recovering).cluster(Cluster::new("sc2", Scheduler::Capacity).ha_pair());
    let mut estate = estate(lab).await;
    let mut master = estate.job(|_| {}).await;
    master.get(5).await;
    // An RM forgets, with no word, the containers that were never started.
    master.release(estate.held_in(&master, "sc2")).await;

    let active = estate.lab.cluster("sc2").active().await;
    let at_home_there =
        estate.submit(&estate.lab.cluster("sc2").rms[active].address.client, |it| it.unmanaged_am = true);
    let url = estate.up.url(&format!("/ws/v1/cluster/apps/{}", at_home_there.await));
    let fail_over = async {
        estate.lab.cluster_mut("sc2").rms[active].daemon.terminate().await;
        master.get(7 - master.running.len()).await;
    };
    super::assert_never_missing(&url, fail_over).await;
    let kill = http::Request::put(format!("{url}/state?user.name=alice")).header("content-type", "application/json");
    let killed = plait_harness::http::send(kill.body(r#"{"state": "KILLED"}"#).unwrap()).await.unwrap();
    assert!(killed.status().is_success(), "{}", killed.body());
    estate.settle(&mut master).await;
    assert_eq!(master.running.len(), 7);

    estate.lab.cluster_mut("sc1").nodes[0].daemon.start();
    estate.restart_plait().await;
    master.release(master.running.keys().copied().collect()).await;
    master.get(7).await;
    estate.settle(&mut master).await;
}

#[tokio::test]
async fn opportunistic_asks_are_granted_as_such_in_both_clusters_and_no_more_than_asked() {
    let lab = super::two_clusters("opportunistic")
        .set("yarn.resourcemanager.opportunistic-container-allocation.enabled", true)
        .set("yarn.nodemanager.opportunistic-containers-max-queue-length", 20);
    let estate = estate(lab).await;
    estate.up.apply_policy(&format!("{}span = \"weighted\"", home_in("sc1"))).await;
    let mut master = estate.job(|_| {}).await;
    let kind =
        ExecutionTypeRequest { execution_type: ExecutionType::Opportunistic.into(), enforce_execution_type: true };

    master.send(asking([ResourceRequest { execution_type_request: Some(kind), ..Master::ask("*", 12) }])).await;
    master.until_running(12).await;

    assert!(master.running.values().all(|container| container.execution_type() == ExecutionType::Opportunistic));
    assert!(["sc1", "sc2"].iter().all(|cluster| !estate.held_in(&master, cluster).is_empty()));
    let replies = master.replies.len();
    master.until("twenty more heartbeats", |master| master.replies.len() > replies + 20).await;
    assert_eq!(master.running.len(), 12);
}
