//! Where asks go, and when they move.

use std::time::{Duration, Instant};

use plait_harness::eventually;
use plait_ipc::class;
use plait_proto::yarn::*;
use plait_subcluster::builtin::{Port, QueueSpec};

use super::{Master, SLOT_MB, Site, ask, asking};
use crate::federation::id;

fn strict(place: &str, count: i32) -> ResourceRequest {
    ResourceRequest { relax_locality: false, ..ask(place, count) }
}

fn at_priority(priority: i32, asks: impl IntoIterator<Item = ResourceRequest>) -> Vec<ResourceRequest> {
    asks.into_iter().map(|ask| ResourceRequest { priority: Priority { priority }, ..ask }).collect()
}

/// Fills a sub-cluster with a job that goes past Plait.
async fn fill(site: &Site, name: &str, slots: usize) -> Master {
    let rm = site.rm(name);
    let client = crate::federation::Client::new([rm.address().client], "bob");
    let attempt = client.start("default").await.attempt(1);
    let address = rm.address().scheduler.parse().unwrap();
    let mut master = Master::register(attempt, rm.master_token(attempt).await, address).await;
    master.get(slots - 1).await;
    master
}

#[tokio::test]
async fn a_job_spills_only_what_its_home_has_no_room_for() {
    let site = Site::of(&[("a", 6), ("b", 20), ("c", 10)]).await;
    let mut master = site.job().await;
    let application = master.application();

    master.get(3).await;
    assert_eq!(site.federation.knowing(application), ["a"]);
    master.get(10).await;
    site.settle(&mut master).await;
    assert_eq!(site.spread(application), [5, 8, 0]);

    master.release(master.in_subcluster("b")).await;
    assert_eq!(site.spread(application), [5, 0, 0]);
    master.finish(FinalApplicationStatus::AppSucceeded).await;
    site.ends_as("b", application, YarnApplicationState::Finished).await;
}

#[tokio::test]
async fn one_master_gets_exactly_2000_containers_over_four_sub_clusters() {
    let site = Site::of(&[("a", 520), ("b", 520), ("c", 520), ("d", 520)]).await;
    let mut master = site.job().await;

    master.get(2000).await;
    site.settle(&mut master).await;

    let spread = site.spread(master.application());
    assert_eq!((master.running.len(), master.completed.len()), (2000, 0));
    assert!(spread.iter().all(|count| *count >= 440), "{spread:?}");
}

#[tokio::test]
async fn asks_stuck_in_a_full_sub_cluster_are_cancelled_and_moved() {
    let site = Site::of(&[("a", 120), ("b", 60)]).await;
    site.span("span = \"weighted\"").await;
    let _other_job = fill(&site, "b", 60).await;
    let mut master = site.job().await;

    master.get(100).await;
    site.settle(&mut master).await;

    assert_eq!(site.spread(master.application()), [100, 0]);
}

#[tokio::test]
async fn a_broadcast_takes_the_first_grants_and_releases_the_surplus_unseen() {
    let site = Site::of(&[("a", 4), ("b", 10), ("c", 10)]).await;
    site.span("span = \"broadcast\"").await;
    let mut master = site.job().await;

    master.get(15).await;
    site.settle(&mut master).await;

    assert_eq!((master.running.len(), master.completed.len()), (15, 0));
}

#[tokio::test]
async fn a_change_of_policy_and_a_cordon_reach_a_running_job() {
    let site = Site::of(&[("a", 2), ("b", 10), ("c", 10), ("d", 10)]).await;
    site.span("span = \"home\"").await;
    let mut master = site.job().await;
    let application = master.application();
    master.send(asking([ask("*", 30)])).await;
    master.until_running(1).await;
    assert_eq!(site.federation.knowing(application), ["a"]);

    site.federation.store.cordon(&id("b"), "repairs", "test").await.unwrap();
    site.span("span_weights = { a = 1, b = 1, c = 1 }").await;
    master.until_running(11).await;
    assert_eq!(site.spread(application), [1, 0, 10, 0]);

    site.span("max_subclusters = 3").await;
    master.until_running(21).await;
    site.span("span = \"reject\"").await;
    let refusal = eventually("the refusal", async || master.try_send(asking([ask("*", 9)])).await.err()).await;
    assert!(refusal.is(class::YARN) && refusal.to_string().contains("span = \"reject\""), "{refusal}");
    assert_eq!(site.spread(application), [1, 0, 10, 10]);
}

#[tokio::test]
async fn asks_for_hosts_and_racks_go_to_their_owners() {
    let site = Site::of(&[("a", 20), ("b", 20), ("c", 20)]).await;
    let mut master = site.job().await;

    let relaxed = [ask("node1.b", 2), ask("/b", 2), ask("*", 2)];
    let on_a_host = at_priority(2, [ask("node2.c", 3), strict("/c", 3), strict("*", 3)]);
    let in_a_rack = at_priority(3, [ask("/b", 4), strict("*", 4)]);
    master.send(asking(relaxed.into_iter().chain(on_a_host).chain(in_a_rack))).await;
    master.until_running(9).await;

    assert_eq!(site.spread(master.application())[2], 3);
    let hosts = |priority| master.running.values().filter(move |it| it.priority.priority == priority);
    assert!(hosts(2).all(|container| container.node_id.host == "node2.c"));
    assert!(hosts(3).all(|container| container.node_id.host.ends_with(".b")));
}

#[tokio::test]
async fn a_relaxed_ask_for_a_rack_in_a_stopped_sub_cluster_is_served_by_a_live_one() {
    let site = Site::of(&[("a", 10), ("b", 10)]).await;
    let mut master = site.job().await;
    site.rm("b").stop().await;

    master.send(asking([ask("/b", 3), ask("*", 3)])).await;
    master.until_running(3).await;

    assert_eq!(master.in_subcluster("a").len(), 3);
}

#[tokio::test]
async fn relaxed_asks_for_busy_nodes_spill_and_strict_ones_stay() {
    let site = Site::of(&[("a", 20), ("b", 10)]).await;
    let mut other_job = fill(&site, "b", 10).await;
    let mut master = site.job().await;

    let staying = at_priority(2, [ask("/b", 2), strict("*", 2)]);
    master.send(asking([ask("node1.b", 4), ask("/b", 4), ask("*", 4)].into_iter().chain(staying))).await;
    master.until_running(4).await;
    assert_eq!(site.spread(master.application()), [4, 0]);

    other_job.finish(FinalApplicationStatus::AppSucceeded).await;
    master.until_running(6).await;
    assert_eq!(site.spread(master.application()), [4, 2]);
}

#[tokio::test]
async fn an_ask_sent_once_outlives_a_sub_cluster_that_refuses_the_secondary() {
    let site = Site::adjusted(&[("a", 2), ("b", 40), ("c", 10)], |config| {
        if config.id == "b" {
            config.settings.queues = vec![QueueSpec::new("other", 1.0)];
        }
    })
    .await;
    let mut master = site.job().await;

    master.get(6).await;

    assert_eq!(site.spread(master.application()), [1, 0, 5]);
    site.ends_as("b", master.application(), YarnApplicationState::Failed).await;
}

#[tokio::test]
async fn asks_leave_a_secondary_that_its_rm_does_not_activate() {
    let site = Site::adjusted(&[("a", 2), ("b", 40), ("c", 10)], |config| {
        config.settings.queues = vec![QueueSpec::new("default", 1.0)];
        config.settings.queues[0].max_active_applications = Some(1);
    })
    .await;
    let _other_job = fill(&site, "b", 2).await;
    let mut master = site.job().await;

    master.get(6).await;

    assert_eq!(site.spread(master.application()), [1, 0, 5]);
}

#[tokio::test]
async fn a_label_that_only_another_sub_cluster_has_is_served_there_and_an_unknown_one_is_the_masters_error() {
    let site = Site::adjusted(&[("a", 10), ("b", 10)], |config| {
        if config.id == "b" {
            config.nodes[0].label = "gpu".into();
        }
    })
    .await;
    let mut master = site.job().await;
    let labelled = |label: &str| asking([ResourceRequest { node_label_expression: Some(label.into()), ..ask("*", 2) }]);

    master.send(labelled("gpu")).await;
    master.until_running(2).await;
    assert_eq!(site.spread(master.application()), [0, 2]);

    let mut request = Some(labelled("tpu"));
    let error = eventually("the error", async || master.try_send(request.take().unwrap_or_default()).await.err()).await;
    assert!(error.is(class::INVALID_LABEL_REQUEST), "{error}");
}

#[tokio::test]
async fn updates_and_the_blacklist_reach_a_secondary() {
    let site = Site::of(&[("a", 2), ("b", 20)]).await;
    let mut master = site.job().await;
    let blacklist = ResourceBlacklistRequest { blacklist_additions: vec!["node1.b".into()], ..Default::default() };
    master.send(AllocateRequest { blacklist_request: Some(blacklist), ..Default::default() }).await;
    master.get(4).await;
    assert!(master.running.values().all(|container| container.node_id.host != "node1.b"));

    let grow = |container_id, container_version| UpdateContainerRequest {
        container_id,
        container_version,
        update_type: ContainerUpdateType::IncreaseResource.into(),
        capability: Some(Resource { memory: 2 * SLOT_MB, virtual_cores: 1, ..Default::default() }),
        execution_type: None,
    };
    let there = master.in_subcluster("b");
    master
        .send(AllocateRequest { update_requests: vec![grow(there[0], 0), grow(there[1], 7)], ..Default::default() })
        .await;

    let updated = |reply: &AllocateResponse| reply.updated_containers.iter().any(|it| it.container.id == there[0]);
    let refused =
        |reply: &AllocateResponse| reply.update_errors.iter().any(|it| it.update_request.container_id == there[1]);
    master
        .until("both answers", |master| master.replies.iter().any(updated) && master.replies.iter().any(refused))
        .await;
}

/// Two masters take turns, so that a busy machine slows both alike.
#[tokio::test]
async fn a_hung_secondary_adds_under_5_ms_to_a_heartbeat() {
    let site = Site::of(&[("a", 4), ("b", 10)]).await;
    let mut masters = [site.job().await, site.job().await];
    masters[1].get(5).await;
    site.rm("b").stall(Port::Scheduler);

    let mut times = [Vec::new(), Vec::new()];
    for turn in (0..400).map(|turn| turn % 2) {
        let start = Instant::now();
        masters[turn].send(AllocateRequest::default()).await;
        times[turn].push(start.elapsed());
    }

    let [alone, spanning] = times.map(|mut times| *times.select_nth_unstable(50).1);
    println!("lower quartile: {alone:?} with no secondary, {spanning:?} with a hung one");
    assert!(spanning < alone + Duration::from_millis(5));
}

#[tokio::test]
async fn a_job_spans_though_its_proxy_has_more_jobs_than_http2_has_streams_by_default() {
    const JOBS: i64 = 202;
    let site = Site::of(&[("a", JOBS), ("b", 2)]).await;
    let mut masters = futures::future::join_all((1..JOBS).map(|_| site.job())).await;
    masters.push(site.job().await);

    let last = masters.last_mut().unwrap();
    last.get(1).await;
    assert_eq!(site.spread(last.application()), [0, 1]);
}
