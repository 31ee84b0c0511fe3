//! What `tests/fixtures/store-format-1.*` hold, with an entry in every table. Every later version must read them as
//! they are.

use std::time::Duration;

use plait_proto::yarn::{ApplicationId, ReservationId, YarnDelegationTokenIdentifier};
use plait_store::{AuditRecord, GENERATOR_LEASE, Health, Outcome, RestartStage, Store};

use super::suite::sc;

const RUNNING: ApplicationId = ApplicationId { cluster_timestamp: 1_798_892_700_689, id: 47 };
const ENDED: ApplicationId = ApplicationId { cluster_timestamp: 1_798_892_700_928, id: 41 };

pub(crate) async fn check(store: &Store) {
    check_the_view(store).await;
    check_the_applications(store).await;

    let reservation = ReservationId { cluster_timestamp: RUNNING.cluster_timestamp, id: 1 };
    assert_eq!(store.reservation_home(reservation).await, Ok(Some(sc("sc2"))));
    assert_eq!(store.allowances().await.unwrap().jobs[&RUNNING].keep["sc2"], 1);
    assert_eq!(store.standings().await.unwrap().unwrap().queues[0].queue, "root.etl");
    assert!(store.usage().await.unwrap()[0].1.contains_key(&ENDED));
    assert_eq!(store.lease(GENERATOR_LEASE, "another", Duration::ZERO).await, Ok(None));
    let token = YarnDelegationTokenIdentifier { max_date: 1 << 62, sequence_number: 7, ..Default::default() };
    assert_eq!(store.token(&token).await.unwrap().unwrap().renewer, "yarn");
    assert_eq!(store.token_key(20_820).await.unwrap().unwrap(), [5, 6][..]);
    store.audit(&AuditRecord::default()).await.unwrap();
    let audit = store.audit_records(None, 10).await.unwrap();
    assert_eq!((audit[0].number, audit[1].action.as_str()), (2, "cordon"));
}

async fn check_the_view(store: &Store) {
    let view = store.watch().await.unwrap().current();
    assert_eq!(view.members["sc1"].cordon.as_ref().unwrap().reason, "new disks");
    assert_eq!(view.members["sc2"].rms[0].client, "rm.sc2.invalid:8032");
    assert!(view.removed.contains_key("sc0") && view.guidance.rationing);
    assert_eq!(view.reports["sc1"].snapshot.as_ref().unwrap().queues.len(), 4);
    assert_eq!(view.reports["sc2"].health, Health::Unreachable("no answer".into()));
    assert!(view.secrets.operator.accepts("old", "new") && !view.secrets.operator.accepts("old", "old"));
    assert_eq!(store.nodes(&sc("sc1")).await.unwrap().unwrap().hosts().collect::<Vec<_>>(), ["node.invalid"]);
    assert_eq!(store.policy_history(10).await.unwrap().first(), view.policy.as_deref());
    plait_policy::Policy::parse(&view.policy.as_ref().unwrap().text).unwrap();
}

async fn check_the_applications(store: &Store) {
    let running = store.app(RUNNING).await.unwrap().unwrap();
    assert_eq!(
        (running.home.as_str(), running.job.name.as_str(), running.queue()),
        ("sc1", "job 93", "root.broadcast")
    );
    assert_eq!(running.placement.as_ref().unwrap().candidates.len(), 2);
    assert_eq!(running.secondaries["sc2"].token.as_ref().unwrap().password, [3, 4][..]);
    assert_eq!(running.restart_stage(), Some(&RestartStage::Ordered));
    assert!(store.submission(RUNNING).await.unwrap().is_some());
    assert_eq!(store.restarting_apps(None, 10).await.unwrap()[0], running);
    assert_eq!(store.unfinished_apps(&sc("sc1"), None, 10).await.unwrap(), [running]);
    let left_over = store.ended_with_secondaries(None, 10).await.unwrap();
    assert_eq!((left_over[0].id, left_over[0].ended.unwrap().outcome), (ENDED, Outcome::Succeeded));
}
