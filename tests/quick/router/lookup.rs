//! Finding an application, whatever the cache and the store know of it.

use std::time::Duration;

use plait_harness::eventually;
use plait_ipc::class;
use plait_policy::Snapshot;
use plait_proto::yarn::*;
use plait_store::{AppRecord, Report};
use plait_subcluster::builtin::{Port, Recovery};

use super::{impatient, preferring, thrown};
use crate::federation::{Client, Federation, context, id};

const UNKNOWN: ApplicationId = ApplicationId { cluster_timestamp: 1_600_000_000_000, id: 1 };

fn direct(federation: &Federation, name: &str) -> Client {
    Client::new([federation.subcluster(name).address().client], "alice")
}

#[tokio::test]
async fn a_job_that_bypassed_the_routers_is_found_and_recorded() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let app = direct(&federation, "b").start("etl").await;

    let report = federation.client(0).report(app).await.unwrap();

    assert_eq!(report.queue, "root.etl");
    assert_eq!(federation.store.app(app).await.unwrap().unwrap().home, id("b"));
}

#[tokio::test]
async fn a_wrong_record_is_overruled_by_the_rm_that_has_the_job() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    federation.subcluster("c").stop().await;
    for wrong in ["a", "c"] {
        let app = direct(&federation, "b").start("etl").await;
        let record = AppRecord { accepted: false, ..AppRecord::new(app, id(wrong)) };
        federation.store.adopt(&record).await.unwrap();
        federation.store.update_app(app, |stored| *stored = record.clone()).await.unwrap();

        assert_eq!(federation.client(0).report(app).await.unwrap().application_id, app);
        assert_eq!(federation.store.app(app).await.unwrap().unwrap().home, id("b"));
    }
}

#[tokio::test]
async fn a_copy_that_plait_ended_is_not_taken_for_the_home() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let application_id = direct(&federation, "a").start("etl").await;
    direct(&federation, "b").submit(context(application_id, "etl")).await.unwrap();
    let kill = KillApplicationRequest { application_id, diagnostics: Some(plait_proto::STRAY_COPY.into()) };
    direct(&federation, "a").call(&kill).await.unwrap();
    federation.subcluster("b").delay_answers(Port::Client, Duration::from_millis(200));

    let report = federation.client(0).report(application_id).await.unwrap();

    assert!(!report.yarn_application_state().is_final(), "{report:?}");
    assert_eq!(federation.store.app(application_id).await.unwrap().unwrap().home, id("b"));
}

#[tokio::test]
async fn a_report_waits_for_its_home_to_come_back() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let (client, a) = (federation.client(0), federation.subcluster("a"));
    let app = client.start("default").await;

    a.stop().await;
    let come_back = async {
        federation.seen_down("a", true).await;
        a.restart(Recovery::WorkPreserving).await.unwrap();
    };

    assert_eq!(tokio::join!(client.report(app), come_back).0.unwrap().application_id, app);
}

#[tokio::test]
async fn not_found_is_said_only_when_the_home_cannot_be_away() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let client = federation.client(0);
    let forgotten = client.start("default").await;
    federation.subcluster("a").restart(Recovery::Forget).await.unwrap();
    thrown(client.report(UNKNOWN).await, class::APPLICATION_NOT_FOUND);

    federation.subcluster("b").stop().await;

    assert!(thrown(client.report(UNKNOWN).await, class::STANDBY).message.contains("sub-cluster b"));
    thrown(client.report(forgotten).await, class::APPLICATION_NOT_FOUND);
}

#[tokio::test]
async fn a_cold_router_answers_as_a_warm_one_and_as_the_rm() {
    let mut federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let (warm, rm) = (federation.client(0), direct(&federation, "a"));
    let forgotten = warm.start("default").await;
    federation.subcluster("a").restart(Recovery::Forget).await.unwrap();
    let (routed, bypassing) = (warm.start("default").await, rm.start("default").await);
    let answers = async |client: &Client, application_id: ApplicationId| {
        let attempt = GetApplicationAttemptReportRequest { application_attempt_id: application_id.attempt(9) };
        let container = GetContainerReportRequest { container_id: application_id.attempt(9).container(0, 9) };
        let report = client.report(application_id).await.map(|report| (report.application_id, report.start_time));
        (report, client.call(&attempt).await, client.call(&container).await)
    };

    for app in [routed, bypassing, forgotten, UNKNOWN] {
        let expected = answers(&rm, app).await;
        for _ in 0..2 {
            assert_eq!(answers(&warm, app).await, expected);
        }
        let cold = federation.add_router().await;
        assert_eq!(answers(&federation.client(cold), app).await, expected);
    }
    assert_eq!(warm.kill(UNKNOWN).await, rm.kill(UNKNOWN).await);
}

#[tokio::test]
async fn repeated_reports_do_not_read_the_store() {
    let rms = Federation::of(&["a"]).routers(0).start().await;
    // With no agent, every read is the Router's.
    let federation = Federation::builder().member("a", &[rms.subcluster("a").address()]).routers(2).start().await;
    let app = federation.client(0).start("default").await;
    let other = federation.client(1);
    other.report(app).await.unwrap();

    let reads = federation.backend.app_reads();
    for _ in 0..100 {
        other.report(app).await.unwrap();
    }

    // Each Router's search index reads the new record too, in its own time.
    let more = federation.backend.app_reads() - reads;
    assert!(more < 10, "{more} reads for 100 reports");
}

#[tokio::test]
async fn reports_lists_and_kills_go_on_with_the_store_down() {
    let federation = Federation::of(&["a", "b"]).routers(2).start().await;
    let app = federation.client(0).start("default").await;

    federation.backend.set_down(true);

    for client in [federation.client(1), federation.client(0)] {
        assert_eq!(client.report(app).await.unwrap().application_id, app);
        assert_eq!(client.list(GetApplicationsRequest::default()).await.len(), 1);
        client.kill(app).await.unwrap();
        thrown(client.report(UNKNOWN).await, class::APPLICATION_NOT_FOUND);
    }
}

#[tokio::test]
async fn an_absent_sub_clusters_unfinished_jobs_are_listed_from_their_records() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let client = federation.client(0);
    federation.apply_policy(&preferring(&["a"])).await;
    let present = client.start("default").await;
    federation.apply_policy(&preferring(&["b"])).await;
    let stranded = client.new_id().await;
    let spark = ApplicationSubmissionContext { application_type: "SPARK".into(), ..context(stranded, "etl") };
    client.submit(spark).await.unwrap();

    federation.subcluster("b").stop().await;

    let all = client.list(GetApplicationsRequest::default()).await;
    assert_eq!(all.iter().map(|report| report.application_id).collect::<Vec<_>>(), [present, stranded]);
    assert!(all[1].diagnostics.contains("sub-cluster b, does not answer") && all[1].user == "alice", "{:?}", all[1]);
    let none = GetApplicationsRequest::default;
    for (filter, rows) in [
        (GetApplicationsRequest { application_types: vec!["spark".into()], ..none() }, 1),
        (GetApplicationsRequest { queues: vec!["root.etl".into()], ..none() }, 1),
        (GetApplicationsRequest { limit: Some(1), ..none() }, 1),
        (GetApplicationsRequest { users: vec!["bob".into()], ..none() }, 0),
        (GetApplicationsRequest { application_states: vec![YarnApplicationState::Finished.into()], ..none() }, 0),
    ] {
        assert_eq!(client.list(filter.clone()).await.len(), rows, "{filter:?}");
    }
}

#[tokio::test]
async fn others_see_an_absent_sub_clusters_jobs_only_if_its_rm_is_known_not_to_filter_lists() {
    let rms = Federation::of(&["b"]).routers(0).start().await;
    // With no agent, every report on it is the test's.
    let federation = Federation::of(&["a"]).member("b", &[rms.subcluster("b").address()]).start().await;
    federation.apply_policy(&preferring(&["b"])).await;
    let (alice, bob) = (federation.client(0), Client::new([federation.routers[0].addresses.client], "bob"));
    alice.start("default").await;
    rms.subcluster("b").stop().await;
    let rows = async || (alice.list(Default::default()).await.len(), bob.list(Default::default()).await.len());
    assert_eq!(rows().await, (1, 0));

    for open_lists in [false, true] {
        let snapshot = Snapshot { open_lists, ..Snapshot::default() };
        let report = Report { snapshot: Some(snapshot.clone()), ..Report::default() };
        federation.store.put_report(&id("b"), &report).await.unwrap();
        let is_known = || federation.routers[0].router.federation().snapshot(&id("b")) == Some(&snapshot);
        eventually("the report", async || is_known().then_some(())).await;
        assert_eq!(rows().await, (1, open_lists.into()));
    }
}
