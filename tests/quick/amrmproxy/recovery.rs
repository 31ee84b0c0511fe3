//! Restarts of each party, key rolls and outages.

use std::os::unix::fs::PermissionsExt;

use plait_harness::eventually;
use plait_ipc::class;
use plait_job::Scheduler;
use plait_proto::yarn::*;
use plait_subcluster::builtin::{Port, Recovery};

use super::{Master, Site, ask, asking};
use crate::federation::id;

/// Ends the master's container, as a crash would.
fn crash(site: &Site, master: &Master) {
    site.rm("a").complete_container(master.attempt.container(0, 1), 137);
}

async fn stored_token(site: &Site, application: ApplicationId) -> Option<bytes::Bytes> {
    let record = site.federation.store.app(application).await.unwrap()?;
    Some(record.secondaries.get("b")?.token.clone()?.identifier)
}

#[tokio::test]
async fn a_master_does_not_notice_a_restart_of_its_proxy_and_later_releases_reach_the_right_rm() {
    let mut site = Site::of(&[("a", 4), ("b", 10)]).await;
    let mut master = site.job().await;
    master.get(7).await;

    site.proxy.restart().await;

    master.release(master.in_subcluster("b")[..3].to_vec()).await;
    site.settle(&mut master).await;
    assert_eq!(site.spread(master.application()), [3, 1]);
    master.get(5).await;
}

#[tokio::test]
async fn a_session_that_could_not_be_saved_is_saved_when_the_disk_works_again() {
    let mut site = Site::of(&[("a", 4), ("b", 10)]).await;
    let folder = site.proxy.config.state_dir.clone();
    std::fs::remove_dir_all(&folder).unwrap();
    let mut master = site.job().await;
    master.get(5).await;
    site.settle(&mut master).await;

    std::fs::create_dir(&folder).unwrap();
    let record = folder.join(format!("{}.session", master.attempt));
    eventually("the record", async || record.exists().then_some(())).await;

    site.proxy.restart().await;
    master.get(1).await;
}

#[tokio::test]
async fn one_damaged_record_is_reported_and_the_other_jobs_recover() {
    let mut site = Site::of(&[("a", 4), ("b", 20)]).await;
    let mut masters = Vec::new();
    for _ in 0..3 {
        masters.push(site.job().await);
    }
    for master in &mut masters {
        master.get(2).await;
    }
    site.proxy.stop().await;
    let record = site.proxy.config.state_dir.join(format!("{}.session", masters[1].attempt));
    assert_eq!(record.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::write(&record, &std::fs::read(&record).unwrap()[..100]).unwrap();

    site.proxy.restart().await;

    assert_eq!(site.proxy.handle.unrecovered, [record.with_extension("unreadable")]);
    assert!(masters[1].try_send(AllocateRequest::default()).await.unwrap_err().is(class::NOT_REGISTERED));
    masters[0].get(1).await;
    masters[2].get(1).await;
}

#[tokio::test]
async fn a_master_does_not_notice_either_rm_restarting_with_asks_and_releases_outstanding() {
    let site = Site::of(&[("a", 52), ("b", 60)]).await;
    let mut master = site.job().await;
    master.get(60).await;

    for name in ["b", "a"] {
        site.rm(name).stop().await;
        let release = master.in_subcluster(name)[..5].to_vec();
        let total = master.running.len() + 20;
        master.send(AllocateRequest { release, ..asking([ask("*", 25)]) }).await;
        site.rm(name).restart(Recovery::WorkPreserving).await.unwrap();
        let ended = master.completed.len();
        master.until("the grants", |master| master.running.len() == total && master.completed.len() == ended + 5).await;
    }

    site.settle(&mut master).await;
    assert_eq!(master.running.len(), 100);
}

#[tokio::test]
async fn the_containers_of_a_secondary_that_is_gone_for_good_are_reported_lost() {
    let site = Site::of(&[("a", 2), ("b", 20), ("c", 10)]).await;
    site.span("span_weights = { a = 1, b = 1 }").await;
    let mut master = site.job().await;
    master.get(5).await;
    site.span("").await;

    site.rm("b").restart(Recovery::Forget).await.unwrap();

    master.until("the losses", |master| master.completed.len() == 4).await;
    assert!(master.completed.iter().all(|status| status.exit_status == -100));
    master.get(4).await;
    assert_eq!(site.spread(master.application()), [1, 0, 4]);
}

#[tokio::test]
async fn a_second_attempt_on_another_node_gets_the_kept_containers_and_the_first_is_shut_out() {
    let site = Site::of(&[("a", 4), ("b", 10)]).await;
    let application =
        site.submit(|it| (it.keep_containers_across_application_attempts, it.max_app_attempts) = (true, 2)).await;
    let mut first = site.attempt(application, 1, &site.proxy).await;
    first.get(7).await;
    crash(&site, &first);

    let other_node = site.federation.start_proxy(site.federation.proxy_config()).await;
    let mut second = site.attempt(application, 2, &other_node).await;
    second.until_running(7).await;

    assert!(second.running.keys().eq(first.running.keys()));
    assert!(second.welcome.nm_tokens_from_previous_attempts.iter().any(|token| token.node_id.host.ends_with(".b")));
    eventually("the first attempt's end", async || first.try_send(AllocateRequest::default()).await.err()).await;
    second.release(second.in_subcluster("b")[..2].to_vec()).await;
    second.get(3).await;
    assert_eq!(site.spread(application), [3, 5]);
}

#[tokio::test]
async fn a_second_attempt_that_keeps_nothing_starts_clean_in_the_same_secondary() {
    let site = Site::of(&[("a", 2), ("b", 10)]).await;
    let application = site.submit(|it| it.max_app_attempts = 2).await;
    let mut first = site.attempt(application, 1, &site.proxy).await;
    let blacklist = ResourceBlacklistRequest { blacklist_additions: vec!["node1.b".into()], ..Default::default() };
    first.send(AllocateRequest { blacklist_request: Some(blacklist), ..asking([ask("*", 50)]) }).await;
    first.until_running(6).await;
    site.proxy.stop().await;
    crash(&site, &first);

    let other_node = site.federation.start_proxy(site.federation.proxy_config()).await;
    let mut second = site.attempt(application, 2, &other_node).await;
    assert!(second.running.is_empty() && stored_token(&site, application).await.is_some());
    second.get(9).await;
    site.settle(&mut second).await;

    assert_eq!(site.spread(application), [1, 8]);
    assert!(!second.running.keys().any(|id| first.running.contains_key(id)));
}

#[tokio::test]
async fn keys_roll_on_each_hop_and_the_newest_tokens_survive_restarts_with_the_store_down() {
    let mut site = Site::of(&[("a", 2), ("b", 20)]).await;
    let mut master = site.job().await;
    let (application, launch_token) = (master.application(), master.token.clone());
    master.get(2).await;

    for _ in 0..4 {
        let (own, secondarys) = (master.token.clone(), stored_token(&site, application).await);
        ["a", "b"].into_iter().for_each(|name| site.rm(name).roll_key());
        let rolled = async || {
            master.send(AllocateRequest::default()).await;
            (master.token != own && stored_token(&site, application).await != secondarys).then_some(())
        };
        eventually("both new tokens", rolled).await;
        ["a", "b"].into_iter().for_each(|name| site.rm(name).retire_old_key());
        master.get(1).await;
    }
    site.federation.backend.set_down(true);
    site.proxy.restart().await;
    for name in ["a", "b"] {
        site.rm(name).restart(Recovery::WorkPreserving).await.unwrap();
    }

    master.get(3).await;
    master.release(master.in_subcluster("a")).await;
    let stale = Scheduler::new([site.proxy.handle.address], launch_token).allocate(Default::default()).await;
    assert!(stale.unwrap_err().is(class::INVALID_TOKEN));
}

#[tokio::test]
async fn with_every_router_down_jobs_go_on_and_new_masters_run_at_home() {
    let mut site = Site::of(&[("a", 6), ("b", 20)]).await;
    let waiting = site.submit(|_| {}).await;
    site.rm("a").master_token(waiting.attempt(1)).await;
    let mut master = site.job().await;
    master.get(6).await;

    site.federation.stop_router(0).await;
    site.proxy.restart().await;

    master.get(5).await;
    master.release(master.in_subcluster("a")).await;
    site.attempt(waiting, 1, &site.proxy).await.get(2).await;
    master.finish(FinalApplicationStatus::AppSucceeded).await;
    site.ends_as("b", master.application(), YarnApplicationState::Finished).await;
}

#[tokio::test]
async fn masters_find_the_active_rm_of_a_pair_again_with_a_bounded_number_of_store_reads() {
    let mut site = Site::of(&[("a", 102), ("b", 10)]).await;
    // The pair is a port that refuses every connection, and the real RM.
    let standby = tokio::net::TcpSocket::new_v4().unwrap();
    standby.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let scheduler = standby.local_addr().unwrap().to_string();
    let home = site.proxy.config.homes.iter_mut().find(|home| home.id == id("a")).unwrap();
    home.rms.insert(0, plait_proto::site::RmAddress { scheduler, ..Default::default() });
    site.proxy.restart().await;
    let mut masters = futures::future::join_all((0..100).map(|_| site.job())).await;
    masters[0].get(5).await;

    let start = std::time::Instant::now();
    let (calls, reads) = (site.rm("a").calls(Port::Scheduler), site.federation.backend.app_reads());
    site.rm("a").restart(Recovery::WorkPreserving).await.unwrap();
    let release = masters[0].in_subcluster("a");
    masters[0].release(release).await;
    let all_registered = async || {
        for master in &mut masters {
            master.send(AllocateRequest::default()).await;
        }
        let is_running = |it: &ApplicationReport| it.yarn_application_state() == YarnApplicationState::Running;
        (site.rm("a").applications().iter().all(is_running) && site.rm("a").calls(Port::Scheduler) > calls + 300)
            .then_some(())
    };
    eventually("every master to be back", all_registered).await;

    // A Router reads a running job's record at most each 15 s, whatever happens. So may the agent.
    let routine = 200 * (1 + start.elapsed().as_secs() / 15);
    assert!(site.federation.backend.app_reads() - reads <= routine as _);
}

#[tokio::test]
async fn a_master_sees_unique_ids_from_rms_with_one_epoch() {
    let site = Site::adjusted(&[("a", 10), ("b", 10), ("c", 10)], |config| config.epoch = 0).await;
    let mut master = site.job().await;

    master.get(29).await;
    site.settle(&mut master).await;

    assert_eq!((site.spread(master.application()), master.completed.len()), (vec![9, 10, 10], 0));
}

#[tokio::test]
async fn the_containers_of_a_dead_sub_cluster_are_reported_lost_as_soon_as_it_is_removed() {
    let site = Site::of(&[("a", 2), ("b", 20), ("c", 10)]).await;
    let mut master = site.job().await;
    master.get(5).await;

    site.rm("b").stop().await;
    site.federation.store.remove_member(&id("b")).await.unwrap();

    master.until("the losses", |master| master.completed.len() == 4).await;
    assert!(master.completed.iter().all(|status| status.exit_status == -100));
    master.get(4).await;
    assert_eq!(master.in_subcluster("c").len(), 4);
}
