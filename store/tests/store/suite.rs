//! What every back end must do. `connect` opens one store, empty at first, as a further process would.

use std::time::Duration;

use futures::future::join_all;
use plait_policy::{Snapshot, SubclusterId};
use plait_proto::site::RmAddress;
use plait_proto::yarn::{ApplicationId, ReservationId};
use plait_store::{
    AppRecord, Claim, Ended, Evidence, FootprintChange, Nodes, Outcome, Report, Secondary, SecondaryToken, Store,
    StoreError, View, Watch, now_ms,
};
use tokio::time::timeout;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const JUST_MINTED: Evidence = Evidence { age: Some(Duration::ZERO), searched: None };

/// Uses every operation of the store.
pub(crate) async fn run(connect: impl AsyncFn() -> Store) {
    let (one, other) = (connect().await, connect().await);
    missing_keys_read_as_missing(&one).await;
    members_and_reports_reach_other_views(&one, &other).await;
    one_of_rival_policies_wins_and_history_is_bounded(&one, &other).await;
    one_of_rival_claims_wins(&one, &other).await;
    rival_updates_each_apply_once(&one, &other).await;
    records_page_newest_first_and_indexes_follow(&one).await;
    footprint_changes_reach_other_processes(&one, &other).await;
    a_reservation_keeps_its_first_home(&one, &other).await;
    a_lease_has_one_holder_and_a_rising_fence(&one, &other).await;

    let warm = view_when(one.watch().await.unwrap(), |view| view.policy.as_ref().unwrap().version == 106).await;
    let cold = connect().await.watch().await.unwrap().current();
    assert_eq!((&warm.members, &warm.reports, &warm.policy), (&cold.members, &cold.reports, &cold.policy));
}

pub(crate) fn sc(name: &str) -> SubclusterId {
    name.parse().unwrap()
}

pub(crate) fn app(id: i32) -> ApplicationId {
    ApplicationId { id, cluster_timestamp: 1_700_000_000_000 }
}

pub(crate) async fn view_when(mut watch: Watch, holds: impl Fn(&View) -> bool) -> View {
    while !holds(&watch.current()) {
        timeout(PATIENCE, watch.changed()).await.expect("the view to change");
    }
    View::clone(&watch.current())
}

pub(crate) async fn claim(
    store: &Store,
    id: ApplicationId,
    home: &str,
    evidence: Evidence,
) -> Result<Claim, StoreError> {
    store.claim(id, evidence, |stored| stored.is_none().then(|| AppRecord::new(id, sc(home)))).await
}

/// The home that stands after claiming a new id for `home`.
pub(crate) async fn home_after_claim(store: &Store, id: ApplicationId, home: &str) -> SubclusterId {
    match claim(store, id, home, JUST_MINTED).await {
        Ok(Claim::Stands(Some(record))) => record.home,
        other => panic!("the claim ended as {other:?}"),
    }
}

fn numbers(records: Vec<AppRecord>) -> Vec<i32> {
    records.iter().map(|record| record.id.id).collect()
}

async fn missing_keys_read_as_missing(store: &Store) {
    assert_eq!(store.app(app(1)).await, Ok(None));
    assert_eq!(store.update_app(app(1), |_| panic!("there is no record")).await, Ok(None));
    assert_eq!(store.remove_app(app(1), |_| true).await, Ok(false));
    assert_eq!(store.apps(None, 10).await, Ok(vec![]));
    assert_eq!(store.unfinished_apps(&sc("a"), None, 10).await, Ok(vec![]));
    assert_eq!(store.nodes(&sc("a")).await, Ok(None));
    assert_eq!((store.policy().await, store.policy_version(1).await), (Ok(None), Ok(None)));
    assert_eq!(store.cordon(&sc("a"), "", "").await, Err(StoreError::UnknownMember(sc("a"))));
}

async fn members_and_reports_reach_other_views(one: &Store, other: &Store) {
    let (own, watch) = (one.watch().await.unwrap(), other.watch().await.unwrap());
    let (a, b) = (sc("a"), sc("b"));
    one.register(&a, &[RmAddress::on_host("old")]).await.unwrap();
    one.register(&b, &[RmAddress::on_host("b")]).await.unwrap();
    one.cordon(&a, "new disks", "ada").await.unwrap();
    one.register(&a, &[RmAddress::on_host("new")]).await.unwrap();
    let nodes = Nodes { ids: ["host:1".into()].into(), racks: ["/rack".into()].into() };
    one.put_nodes(&a, &nodes).await.unwrap();
    let report = Report { snapshot: Some(Snapshot::default()), nodes_digest: nodes.digest(), ..Report::default() };
    one.put_report(&a, &report).await.unwrap();
    assert_eq!(*own.current().reports[&a], report, "a process sees its own writes at once");

    let view = view_when(watch.clone(), |view| view.reports.contains_key(&a)).await;
    assert_eq!(view.members[&a].rms, [RmAddress::on_host("new")]);
    let cordon = view.members[&a].cordon.as_ref().expect("registering again keeps the cordon");
    assert_eq!((cordon.reason.as_str(), cordon.author.as_str()), ("new disks", "ada"));
    assert_eq!(other.nodes(&a).await.unwrap().unwrap().hosts().collect::<Vec<_>>(), ["host"]);

    one.uncordon(&a).await.unwrap();
    one.remove_member(&b).await.unwrap();
    view_when(watch, |view| view.members[&a].cordon.is_none() && !view.members.contains_key(&b)).await;
    assert_eq!(other.uncordon(&b).await, Err(StoreError::UnknownMember(b)));
}

async fn one_of_rival_policies_wins_and_history_is_bounded(one: &Store, other: &Store) {
    let rivals = tokio::join!(one.apply_policy("x", "ada", "", Some(0)), other.apply_policy("y", "bob", "", Some(0)));
    let ((Ok(won), Err(lost)) | (Err(lost), Ok(won))) = rivals else { panic!("not one winner: {rivals:?}") };
    assert_eq!(lost, StoreError::PolicyChanged { base: 0, current: 1 });
    assert_eq!(one.apply_policy(&won.text, &won.author, "", Some(0)).await, Ok(won), "a repeat is harmless");

    for version in 2..=106 {
        one.apply_policy(&format!("# é {version}"), "ada", "why", None).await.unwrap();
    }
    let history = other.policy_history(1_000).await.unwrap();
    assert!(history.iter().map(|policy| policy.version).eq((7..=106).rev()));
    assert_eq!(other.policy_version(7).await.unwrap().unwrap().text, "# é 7");
    assert_eq!(other.policy().await.unwrap().as_ref(), history.first());
}

async fn one_of_rival_claims_wins(one: &Store, other: &Store) {
    for id in 1..=20 {
        let rivals = [(one, "x"), (other, "y"), (one, "z")].map(|(store, home)| home_after_claim(store, app(id), home));
        let homes = join_all(rivals).await;
        assert!(homes.iter().all(|home| *home == homes[0]), "{homes:?}");
    }
    assert_eq!(one.adopt(&AppRecord::new(app(1), sc("found"))).await.unwrap().home, sc("found"));
    assert_eq!(other.adopt(&AppRecord::new(app(1), sc("later"))).await.unwrap().home, sc("found"));
}

async fn rival_updates_each_apply_once(one: &Store, other: &Store) {
    let updates = (0..30).map(|n| [one, other][n % 2].update_app(app(2), move |record| record.senders.push(n as u64)));
    join_all(updates).await.into_iter().for_each(|update| assert!(update.unwrap().is_some()));
    let mut senders = one.app(app(2)).await.unwrap().unwrap().senders;
    senders.sort_unstable();
    assert!(senders.into_iter().eq(0..30));
}

async fn records_page_newest_first_and_indexes_follow(store: &Store) {
    // The name of one home starts with the other's.
    for (id, home) in [(99, "p"), (100, "p1"), (1_000, "p"), (10_000, "p")] {
        home_after_claim(store, app(id), home).await;
    }
    assert_eq!(numbers(store.apps(None, 3).await.unwrap()), [10_000, 1_000, 100]);
    assert_eq!(numbers(store.apps(Some(app(100)), 2).await.unwrap()), [99, 20]);
    assert_eq!(numbers(store.apps_by_id(&[app(99), app(98), app(100)]).await.unwrap()), [99, 100]);
    let unfinished = async |home, before| numbers(store.unfinished_apps(&sc(home), before, 10).await.unwrap());
    assert_eq!(unfinished("p", Some(app(10_000))).await, [1_000, 99]);

    let token = SecondaryToken { identifier: vec![0, 255].into(), password: "sesame".into() };
    let secondary = Secondary { token: Some(token), ..Secondary::default() };
    let end = |record: &mut AppRecord| {
        record.secondaries.insert(sc("q"), secondary.clone());
        record.ended = Some(Ended { outcome: Outcome::Killed, at_ms: now_ms() });
    };
    store.update_app(app(1_000), end).await.unwrap();
    store.update_app(app(99), |record| record.home = sc("p1")).await.unwrap();
    assert_eq!((unfinished("p", None).await, unfinished("p1", None).await), (vec![10_000], vec![100, 99]));
    let left_over = store.ended_with_secondaries(None, 10).await.unwrap();
    assert_eq!(left_over[0].secondaries[&sc("q")], secondary);
    assert!(!format!("{left_over:?}").contains("sesame"));

    store.update_app(app(1_000), |record| record.secondaries.values_mut().for_each(|s| s.ended = true)).await.unwrap();
    assert_eq!(store.ended_with_secondaries(None, 10).await, Ok(vec![]));
    assert_eq!(store.remove_app(app(10_000), |record| record.ended.is_some()).await, Ok(false));
    assert_eq!(store.remove_app(app(10_000), |_| true).await, Ok(true));
    assert_eq!((unfinished("p", None).await, store.app(app(10_000)).await), (vec![], Ok(None)));
}

async fn footprint_changes_reach_other_processes(one: &Store, other: &Store) {
    let mut changes = other.footprint_changes();
    one.update_app(app(3), |record| record.accepted = true).await.unwrap();
    one.update_app(app(4), |record| drop(record.secondaries.insert(sc("q"), Secondary::default()))).await.unwrap();
    loop {
        match timeout(PATIENCE, changes.next()).await.expect("a change") {
            FootprintChange::Changed(id) if id == app(4) => break,
            change => assert_ne!(change, FootprintChange::Changed(app(3))),
        }
    }
}

async fn a_reservation_keeps_its_first_home(one: &Store, other: &Store) {
    let id = ReservationId { id: 1, cluster_timestamp: 1 };
    assert_eq!(one.claim_reservation(id, &sc("a")).await, Ok(sc("a")));
    assert_eq!(other.claim_reservation(id, &sc("b")).await, Ok(sc("a")));
    assert_eq!(other.withdraw_reservation(id, &sc("b")).await, Ok(false));
    assert_eq!(one.withdraw_reservation(id, &sc("a")).await, Ok(false));
    assert_eq!(other.withdraw_reservation(id, &sc("a")).await, Ok(true));
    assert_eq!(one.claim_reservation(id, &sc("b")).await, Ok(sc("b")));
    other.remove_reservation(id).await.unwrap();
    assert_eq!(one.reservation_home(id).await, Ok(None));

    one.claim_reservation(id, &sc("a")).await.unwrap();
    for (before_ms, home) in [(now_ms() - 3_600_000, Some(sc("a"))), (now_ms() + 1, None)] {
        other.expire_reservations(before_ms).await.unwrap();
        assert_eq!(one.reservation_home(id).await, Ok(home));
    }
}

async fn a_lease_has_one_holder_and_a_rising_fence(one: &Store, other: &Store) {
    let hour = Duration::from_secs(3_600);
    let first = one.lease("leader", "one", hour).await.unwrap().unwrap();
    other.release("leader", "other").await.unwrap();
    assert_eq!(other.lease("leader", "other", hour).await, Ok(None));
    assert_eq!(one.lease("leader", "one", Duration::ZERO).await.unwrap().unwrap().fence, first.fence);

    let second = other.lease("leader", "other", hour).await.unwrap().expect("the lease has lapsed");
    other.release("leader", "other").await.unwrap();
    let third = one.lease("leader", "one", hour).await.unwrap().expect("the lease was released");
    assert!(first.fence < second.fence && second.fence < third.fence);
}
