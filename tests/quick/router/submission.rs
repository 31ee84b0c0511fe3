//! One application, one home.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use plait_harness::eventually;
use plait_ipc::class;
use plait_proto::yarn::*;
use plait_subcluster::builtin::{Port, Recovery};

use super::{impatient, preferring, thrown};
use crate::federation::{Client, Federation, context, id};

const RANDOM: &str = "[queue.\"*\"]\nroute = \"random\"";

#[tokio::test]
async fn a_submission_that_is_refused_a_connection_moves_and_every_router_follows() {
    let federation = Federation::of(&["a", "b"]).routers(3).start().await;
    federation.apply_policy(&preferring(&["a", "b"])).await;
    let app = federation.client(0).new_id().await;

    federation.subcluster("a").stop().await;
    // Another user has no connection to `a` yet, so this one is refused rather than cut.
    let bob = |router: usize| Client::new([federation.routers[router].addresses.client], "bob");
    bob(0).submit(context(app, "default")).await.unwrap();

    let record = federation.store.app(app).await.unwrap().unwrap();
    assert_eq!((&record.home, record.job.user.as_str()), (&id("b"), "bob"));
    assert_eq!(record.placement.unwrap().ruled_out[0].id, id("a"));
    for router in 0..3 {
        assert_eq!(bob(router).report(app).await.unwrap().user, "bob");
        bob(router).kill(app).await.unwrap();
    }
    assert_eq!(federation.knowing(app), ["b"]);
    let killed = || federation.subcluster("b").report(app).unwrap().yarn_application_state().is_final();
    eventually("the kill", async || killed().then_some(())).await;
}

#[tokio::test]
async fn a_submission_to_a_pinned_queue_waits_for_the_standby_to_take_over() {
    let pair = Federation::of(&["first", "second"]).routers(0).start().await;
    let (first, second) = (pair.subcluster("first"), pair.subcluster("second"));
    second.stop().await;
    let federation = Federation::of(&["b"]).member("a", &[first.address(), second.address()]).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let client = federation.client(0);
    let app = client.new_id().await;

    first.stop().await;
    let take_over = async {
        federation.seen_down("a", true).await;
        second.restart(Recovery::WorkPreserving).await.unwrap();
    };
    tokio::join!(client.submit(context(app, "default")), take_over).0.unwrap();

    assert_eq!((pair.knowing(app), federation.knowing(app)), (vec!["second"], vec![]));
    assert_eq!(client.report(app).await.unwrap().application_id, app);
}

#[tokio::test]
async fn a_submission_that_outlasts_the_hold_gets_an_error_that_clients_retry() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let client = federation.client(0);
    let app = client.new_id().await;
    federation.subcluster("a").stop().await;
    federation.seen_down("a", true).await;

    let error = thrown(client.submit(context(app, "default")).await, class::STANDBY);

    assert!(error.message.contains("a does not answer"), "{error}");
    assert_eq!(federation.store.app(app).await.unwrap(), None);
}

#[tokio::test]
async fn a_router_that_has_read_no_policy_holds_jobs_back_and_one_that_has_keeps_it() {
    let mut federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    federation.apply_policy(&preferring(&["b"])).await;
    federation.store.apply_policy("of_a_later_version = true", "ada", "", None).await.unwrap();
    let newcomer = federation.add_router().await;
    let newcomer = federation.client(newcomer);

    let error = thrown(newcomer.submit(context(newcomer.new_id().await, "default")).await, class::STANDBY);

    assert!(error.message.contains("cannot read the policy"), "{error}");
    assert_eq!(federation.knowing(federation.client(0).start("default").await), ["b"]);
    federation.apply_policy(&preferring(&["a"])).await;
    assert_eq!(federation.knowing(newcomer.start("default").await), ["a"]);
}

#[tokio::test]
async fn an_unanswered_submission_goes_to_the_same_home_again() {
    let limits = |limits: &mut plait_router::Limits| limits.call_timeout = Duration::from_millis(500);
    let federation = Federation::of(&["a", "b"]).routers(2).limits(limits).start().await;
    federation.apply_policy(&preferring(&["a", "b"])).await;
    let (first, second, a) = (federation.client(0), federation.client(1), federation.subcluster("a"));
    let app = first.new_id().await;

    a.stall(Port::Client);
    let repeat_elsewhere = async {
        eventually("the first send", async || a.report(app)).await;
        federation.apply_policy(&preferring(&["b"])).await;
        let resume = async {
            tokio::time::sleep(Duration::from_millis(1200)).await;
            a.resume(Port::Client);
        };
        tokio::join!(second.submit(context(app, "default")), resume).0
    };
    let outcomes = tokio::join!(first.submit(context(app, "default")), repeat_elsewhere);

    assert_eq!(outcomes, (Ok(()), Ok(())));
    assert_eq!(federation.knowing(app), ["a"]);
}

#[tokio::test]
async fn ids_that_race_through_three_routers_each_run_once() {
    let federation = Federation::of(&["a", "b", "c"]).routers(3).start().await;
    federation.apply_policy(RANDOM).await;
    let clients = [0, 1, 2].map(|router| federation.client(router));
    let mut ids = BTreeSet::new();
    for client in clients.iter().cycle().take(30) {
        assert!(ids.insert(client.new_id().await));
    }

    let copies = ids.iter().flat_map(|app| clients.iter().cycle().take(6).map(|it| it.submit(context(*app, "etl"))));
    join_all(copies).await.into_iter().collect::<Result<(), _>>().unwrap();

    for app in ids {
        assert_eq!(federation.knowing(app), [federation.store.app(app).await.unwrap().unwrap().home.as_str()]);
    }
}

#[tokio::test]
async fn a_repeat_after_the_store_lost_the_claim_finds_the_first_copy() {
    let federation = Federation::of(&["a", "b"]).routers(2).start().await;
    federation.apply_policy(&preferring(&["a"])).await;
    let before = federation.backend.commits().await;
    let app = federation.client(0).start("default").await;

    federation.backend.fail_over_to(before).await;
    let policy = federation.store.apply_policy(&preferring(&["b"]), "test", "", None).await.unwrap();
    let router = &federation.routers[1].router;
    eventually("the policy", async || (router.federation().view.policy.as_deref() == Some(&policy)).then_some(()))
        .await;
    federation.client(1).submit(context(app, "default")).await.unwrap();

    assert_eq!(federation.knowing(app), ["a"]);
    assert_eq!(federation.store.app(app).await.unwrap().unwrap().home, id("a"));
}

#[tokio::test]
async fn with_the_store_down_a_repeat_succeeds_and_a_new_submission_waits() {
    let federation = Federation::of(&["a", "b"]).routers(2).start().await;
    let client = federation.client(1);
    let old = federation.client(0).start("default").await;

    federation.backend.set_down(true);
    client.submit(context(old, "default")).await.unwrap();
    let new = client.new_id().await;
    let mut waiting = std::pin::pin!(client.submit(context(new, "default")));
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut waiting).await.is_err());
    assert_eq!(federation.knowing(new), [""; 0]);
    federation.backend.set_down(false);
    waiting.await.unwrap();

    assert_eq!([old, new].map(|app| federation.knowing(app).len()), [1, 1]);
}

#[tokio::test]
async fn a_queue_that_no_sub_cluster_has_is_named_to_the_client() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let client = federation.client(0);
    let app = client.new_id().await;

    let error = thrown(client.submit(context(app, "nowhere")).await, class::YARN);

    assert!(error.message.contains("has no queue") && error.message.contains("nowhere"), "{error}");
    assert_eq!((federation.knowing(app), federation.store.app(app).await.unwrap()), (vec![], None));
}

#[tokio::test]
async fn an_rms_refusal_reaches_the_client_with_its_class() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let client = federation.client(0);
    let mut huge = context(client.new_id().await, "default");
    huge.resource = Some(Resource { memory: 1 << 30, virtual_cores: 1, ..Resource::default() });

    thrown(client.submit(huge.clone()).await, class::INVALID_RESOURCE_REQUEST);

    thrown(client.report(huge.application_id).await, class::APPLICATION_NOT_FOUND);
}

#[tokio::test]
async fn a_job_cannot_pass_itself_off_as_a_secondary() {
    let federation = Federation::of(&["a"]).start().await;
    let client = federation.client(0);
    let mut disguised = context(client.new_id().await, "default");
    disguised.application_tags = vec!["Plait-Secondary".into()];

    assert!(thrown(client.submit(disguised).await, class::YARN).message.contains("plait-secondary"));
}

#[tokio::test]
async fn clients_of_a_stopped_router_go_on_at_the_others() {
    let federation = Federation::of(&["a", "b"]).routers(3).start().await;
    let addresses: Vec<_> = federation.routers.iter().map(|router| router.addresses.client).collect();
    let clients: Vec<_> =
        (0..300).map(|n| Client::new(addresses.iter().cycle().skip(n % 3).take(3), "alice")).collect();
    let apps = join_all(clients.iter().map(|client| client.start("default"))).await;

    federation.stop_router(0).await;

    assert_eq!(apps.iter().collect::<BTreeSet<_>>().len(), 300);
    for (client, app) in clients.iter().zip(apps) {
        // Like a stock client, this one repeats a read that met a closed connection.
        let report = eventually("a report", async || client.report(app).await.ok()).await;
        assert_eq!((report.application_id, federation.knowing(app).len()), (app, 1));
    }
}
