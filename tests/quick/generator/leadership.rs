use std::time::Duration;

use plait_store::{GENERATOR_LEASE, Guidance, Publication, Store, StoreError};

use super::*;

#[tokio::test]
async fn a_standby_takes_over_when_the_leader_stops() {
    let federation = Federation::of(&["a"]).start().await;
    let leader = async || federation.store.standings().await.unwrap().unwrap().leader;
    let first = federation.start_generator().await;
    let name = leader().await;
    let _standby = federation.start_generator().await;
    assert_eq!(leader().await, name);
    first.stop().await;
    eventually("another leader", async || (leader().await != name).then_some(())).await;
}

#[tokio::test]
async fn a_leader_that_was_paused_past_its_lease_can_write_nothing() {
    let store = Store::in_memory();
    let paused = store.lease(GENERATOR_LEASE, "paused", Duration::ZERO).await.unwrap().unwrap();
    let next = store.lease(GENERATOR_LEASE, "next", Duration::from_secs(60)).await.unwrap().unwrap();
    let guidance = Guidance { rationing: true, ..Guidance::default() };
    let publish = |lease| store.publish(lease, Publication { guidance: Some(&guidance), ..Publication::default() });
    let watch = store.watch().await.unwrap();

    assert_eq!(publish(&paused).await, Err(StoreError::Deposed));
    assert!(!watch.current().guidance.rationing);
    assert_eq!(publish(&next).await, Ok(()));
    assert!(watch.current().guidance.rationing);
}
