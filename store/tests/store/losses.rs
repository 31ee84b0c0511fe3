use std::time::Duration;

use plait_proto::site::RmAddress;
use plait_proto::yarn::{ApplicationId, YarnDelegationTokenIdentifier as Identifier};
use plait_store::backend::Faulty;
use plait_store::{Addition, AppRecord, Claim, Evidence, Store, StoreError, TokenRecord, now_ms};
use tokio::time::{sleep, timeout};

use crate::suite::{JUST_MINTED, PATIENCE, app, claim, home_after_claim, sc, view_when};

async fn claim_once_settled(store: &Store, id: ApplicationId, evidence: Evidence) -> Claim {
    let settled = async {
        loop {
            match claim(store, id, "other", evidence).await {
                Err(StoreError::Settling) => sleep(Duration::from_millis(50)).await,
                claim => return claim.unwrap(),
            }
        }
    };
    timeout(PATIENCE, settled).await.unwrap()
}

#[tokio::test]
async fn a_lost_claim_is_searched_for_and_the_loss_voids_an_earlier_search() {
    let backend = Faulty::new();
    let store = Store::on(backend.clone()).await.unwrap();
    let replicated = backend.commits().await;
    let id = ApplicationId { id: 1, cluster_timestamp: now_ms() };
    home_after_claim(&store, id, "first").await;
    let Ok(Claim::SearchFirst(stale)) = claim(&store, app(1), "other", Evidence::default()).await else { panic!() };

    backend.fail_over_to(replicated).await;
    assert_eq!(claim(&store, id, "other", Evidence::default()).await, Err(StoreError::Settling));
    assert!(matches!(claim_once_settled(&store, id, Evidence::default()).await, Claim::SearchFirst(_)));
    assert_eq!(home_after_claim(&store, app(2), "new").await, sc("new"), "an id minted since needs no search");
    let from_the_future = ApplicationId { id: 1, cluster_timestamp: i64::MAX };
    assert!(matches!(claim(&store, from_the_future, "a", Evidence::default()).await, Ok(Claim::SearchFirst(_))));

    let again = claim(&store, id, "other", Evidence { age: None, searched: Some(stale) }).await;
    let Ok(Claim::SearchFirst(fresh)) = again else { panic!("{again:?}") };
    let claimed = claim(&store, id, "other", Evidence { age: None, searched: Some(fresh) }).await;
    assert!(matches!(claimed, Ok(Claim::Stands(Some(record))) if record.home == sc("other")));
}

#[tokio::test]
async fn a_record_whose_move_may_be_lost_is_doubted_unless_its_home_has_accepted() {
    let backend = Faulty::new();
    let store = Store::on(backend.clone()).await.unwrap();
    home_after_claim(&store, app(1), "refuses").await;
    store.adopt(&AppRecord::new(app(2), sc("certain"))).await.unwrap();
    let replicated = backend.commits().await;
    store.update_app(app(1), |record| record.home = sc("accepts")).await.unwrap();

    backend.fail_over_to(replicated).await;
    let newcomer = Store::on(backend.clone()).await.unwrap();
    assert_eq!(home_after_claim(&newcomer, app(2), "other").await, sc("certain"));
    assert!(matches!(claim_once_settled(&newcomer, app(1), JUST_MINTED).await, Claim::SearchFirst(_)));
    newcomer.adopt(&AppRecord::new(app(1), sc("accepts"))).await.unwrap();
    assert_eq!(home_after_claim(&store, app(1), "other").await, sc("accepts"));
}

#[tokio::test]
async fn a_new_store_trusts_fresh_ids_and_doubts_old_ones() {
    let store = Store::on(Faulty::new()).await.unwrap();
    let this_minute = ApplicationId { id: 1, cluster_timestamp: now_ms() / 60_000 * 60_000 };
    assert!(matches!(claim(&store, this_minute, "a", Evidence::default()).await, Ok(Claim::Stands(_))));
    assert!(matches!(claim(&store, app(1), "a", Evidence::default()).await, Ok(Claim::SearchFirst(_))));
    assert!(matches!(claim(&Store::in_memory(), app(1), "a", Evidence::default()).await, Ok(Claim::Stands(_))));
}

#[tokio::test]
async fn the_view_outlasts_an_outage_and_refills_an_emptied_store() {
    let backend = Faulty::new();
    let router = Store::on(backend.clone()).await.unwrap();
    let watch = router.watch().await.unwrap();
    let rms = [RmAddress::on_host("rm")];
    for id in ["kept", "removed"] {
        router.register(&sc(id), &rms).await.unwrap();
    }
    let by_hand = Addition { author: "ada".into(), local_dirs: Vec::new() };
    router.add_member(&sc("added"), &rms, Some(by_hand)).await.unwrap();
    router.cordon(&sc("kept"), "new disks", "ada").await.unwrap();
    router.remove_member(&sc("removed")).await.unwrap();
    router.apply_policy("# one", "ada", "", None).await.unwrap();
    router.apply_policy("# two", "ada", "", None).await.unwrap();
    let before = watch.current();

    backend.set_down(true);
    let during = view_when(watch.clone(), |view| view.outage.is_some()).await;
    assert_eq!((&during.members, &during.policy), (&before.members, &before.policy));

    backend.fail_over_to(0).await;
    backend.set_down(false);
    let newcomer = Store::on(backend.clone()).await.unwrap();
    for id in ["kept", "added"] {
        newcomer.register(&sc(id), &rms).await.unwrap();
    }
    let refilled = |view: &plait_store::View| view.members == before.members && view.policy == before.policy;
    view_when(newcomer.watch().await.unwrap(), refilled).await;
    assert!(refilled(&view_when(watch, |view| view.outage.is_none()).await));
    assert_eq!(newcomer.apply_policy("# three", "ada", "", Some(2)).await.unwrap().version, 3);
}

/// With the clock paused, a sleep lasts until every task has done what it can.
#[tokio::test(start_paused = true)]
async fn tokens_and_their_keys_outlast_a_loss_and_a_cancelled_one_stays_so() {
    for is_emptied in [false, true] {
        let backend = Faulty::new();
        let (issuer, other) = (Store::on(backend.clone()).await.unwrap(), Store::on(backend.clone()).await.unwrap());
        other.watch().await.unwrap();
        sleep(Duration::from_secs(1)).await;
        let [live, cancelled, unknown] =
            [1, 2, 3].map(|sequence_number| Identifier { sequence_number, max_date: i64::MAX, ..Default::default() });
        let record = Some(TokenRecord { expires_ms: i64::MAX, ..TokenRecord::default() });
        issuer.change_token(&cancelled, |_| record.clone()).await.unwrap();
        let replicated = backend.commits().await;
        issuer.ensure_token_key(1, "first".into()).await.unwrap();
        issuer.change_token(&live, |_| record.clone()).await.unwrap();
        issuer.change_token(&cancelled, |_| None).await.unwrap();
        sleep(Duration::from_secs(1)).await;

        backend.fail_over_to(if is_emptied { 0 } else { replicated }).await;
        assert_eq!(issuer.token(&unknown).await, Err(StoreError::Settling), "a client would try again");
        assert_eq!(issuer.ensure_token_key(2, "new".into()).await, Err(StoreError::Settling));
        sleep(Duration::from_secs(2)).await;

        assert_eq!(issuer.ensure_token_key(1, "second".into()).await.unwrap(), "first");
        assert_eq!((issuer.token(&live).await, issuer.token(&cancelled).await), (Ok(record), Ok(None)));
    }
}
