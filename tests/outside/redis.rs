//! The store on real Redis servers.

#[path = "../../store/tests/store/format_1.rs"]
mod format_1;
#[path = "../../store/tests/store/suite.rs"]
mod suite;

use std::time::{Duration, Instant};

use plait_harness::{Redis, RedisServer, Sandbox, eventually};
use plait_proto::site::RmAddress;
use plait_proto::yarn::ApplicationId;
use plait_store::{Claim, Evidence, FootprintChange, Store, StoreError, now_ms};
use serde_json::Value;
use suite::{app, claim, home_after_claim, sc, view_when};

async fn open(redis: &Redis) -> Store {
    Store::open(&redis.url).await.unwrap()
}

async fn refusal(url: &str) -> String {
    let error = Store::open(url).await.err().expect("a refusal").to_string();
    assert!(!error.contains("marker"), "the password shows: {error}");
    error
}

/// Loses a claim in a failover. The store must then ask for a search, and never let a second home win unseen.
async fn a_claim_lost_in_a_failover_is_doubted(mut redis: Redis, store: Store) {
    let (id, mut changes) = (ApplicationId::new(now_ms(), 1), store.footprint_changes());
    redis.cut_off_replicas().await;
    home_after_claim(&store, id, "first").await;
    let policy = store.apply_policy("# not replicated", "ada", "", None).await.unwrap();
    redis.kill_primary().await;

    let answer = eventually("claims to resume", async || claim(&store, id, "second", Evidence::default()).await.ok());
    assert!(matches!(answer.await, Claim::SearchFirst(_)));
    assert_eq!(store.app(id).await, Ok(None), "the failover really lost the write");
    assert_eq!(changes.next().await, FootprintChange::Gap);
    assert_eq!(open(&redis).await.policy().await, Ok(Some(policy)), "the view wrote the policy back");
}

#[tokio::test]
async fn a_single_server_passes_the_suite_and_keeps_federations_apart() {
    let redis = Redis::single(&Sandbox::new("redis")).await;
    // The rights that the manual names.
    let user =
        "ACL SETUSER ops on >sesame ~{plait}:* &{plait}:* +@read +@write +@pubsub +@scripting +@connection +info";
    assert_eq!(redis.servers[0].cli(&Vec::from_iter(user.split(' '))).await, "OK");
    let url = format!("redis://ops:sesame@{}", redis.servers[0].address());
    suite::run(async || Store::open(&url).await.unwrap()).await;
    for other in ["/1", "?prefix=other"] {
        let other = Store::open(&format!("{}{other}", redis.url)).await.unwrap();
        assert_eq!(other.policy().await, Ok(None));
    }
}

#[tokio::test]
async fn a_server_with_tls_passes_the_suite_and_must_prove_who_it_is() {
    let redis = Redis::tls(&Sandbox::new("redis-tls")).await;
    suite::run(async || open(&redis).await).await;
    let (server, options) = redis.url.split_once('?').unwrap();
    let without_ca: Vec<_> = options.split('&').filter(|option| !option.starts_with("ca=")).collect();
    let error = refusal(&format!("{server}?{}", without_ca.join("&"))).await;
    assert!(error.contains("certificate"), "{error}");
}

#[tokio::test]
async fn sentinel_passes_the_suite_and_a_claim_that_it_loses_is_doubted() {
    let mut redis = Redis::sentinel(&Sandbox::new("redis-sentinel")).await;
    suite::run(async || open(&redis).await).await;
    let replica = format!("redis://:{}@{}", Redis::PASSWORD, redis.servers[1].address());
    assert!(refusal(&replica).await.contains("it is a replica"));
    assert!(refusal(&redis.url.replace("/main", "/other")).await.contains("no master of that name"));

    redis.sentinels[2].daemon.kill();
    let store = open(&redis).await;
    store.watch().await.unwrap();
    a_claim_lost_in_a_failover_is_doubted(redis, store).await;
}

#[tokio::test]
async fn a_cluster_passes_the_suite_and_a_claim_that_it_loses_is_doubted() {
    let redis = Redis::cluster(&Sandbox::new("redis-cluster")).await;
    suite::run(async || open(&redis).await).await;
    let store = open(&redis).await;
    store.watch().await.unwrap();
    a_claim_lost_in_a_failover_is_doubted(redis, store).await;
}

#[tokio::test]
async fn no_claim_goes_to_a_deposed_primary_once_the_new_one_takes_claims() {
    let redis = Redis::sentinel(&Sandbox::new("redis-deposed")).await;
    let connected_before = open(&redis).await;
    redis.depose_primary().await;
    let connected_after = eventually("the new primary", async || Store::open(&redis.url).await.ok()).await;
    let resumed = async |store: &Store, id, home| {
        let claimed = eventually("claims to resume", async || claim(store, id, home, suite::JUST_MINTED).await.ok());
        let Claim::Stands(Some(record)) = claimed.await else { panic!("a new id was doubted") };
        record.home
    };
    for id in 1..=20 {
        let homes = (resumed(&connected_after, app(id), "new").await, resumed(&connected_before, app(id), "old").await);
        assert_eq!(homes, (sc("new"), sc("new")));
    }
}

#[tokio::test]
async fn a_burst_of_claims_gets_through_while_every_replica_hangs() {
    let mut redis = Redis::sentinel(&Sandbox::new("redis-stalled")).await;
    let (store, primary) = (open(&redis).await, redis.primary().await);
    eventually("claims", async || claim(&store, app(1), "a", suite::JUST_MINTED).await.ok()).await;
    let replicas = redis.servers.iter_mut().enumerate().filter(|(index, _)| *index != primary);
    replicas.for_each(|(_, replica)| replica.daemon.pause());

    let claims = futures::future::join_all((2..=40).map(|id| claim(&store, app(id), "a", suite::JUST_MINTED))).await;

    assert!(claims.iter().all(|claim| matches!(claim, Ok(Claim::Stands(Some(_))))), "{claims:?}");
}

#[tokio::test]
async fn a_wrong_password_or_format_stops_start_up() {
    let redis = Redis::single(&Sandbox::new("redis-refusals")).await;
    let error = refusal(&redis.url.replace(Redis::PASSWORD, "marker-wrong")).await;
    assert!(error.contains("WRONGPASS") || error.contains("authentication failed"), "{error}");
    assert!(refusal(&format!("redis://{}", redis.servers[0].address())).await.contains("NOAUTH"));
    redis.servers[0].cli(&["HSET", "{plait}:meta", "format", "2"]).await;
    assert!(refusal(&redis.url).await.contains("has format 2, and this Plait reads format 1"));
}

#[tokio::test]
async fn the_view_outlasts_a_hang_a_flush_and_a_restart_and_is_written_back() {
    let mut redis = Redis::single(&Sandbox::new("redis-outage")).await;
    let store = open(&redis).await;
    let watch = store.watch().await.unwrap();
    store.register(&sc("a"), &[RmAddress::on_host("rm")]).await.unwrap();
    store.cordon(&sc("a"), "new disks", "ada").await.unwrap();
    store.apply_policy("# ours", "ada", "", None).await.unwrap();
    let before = watch.current();
    let same = |view: &plait_store::View| view.members == before.members && view.policy == before.policy;

    redis.servers[0].daemon.pause();
    assert!(matches!(store.app(app(1)).await, Err(StoreError::Unavailable { .. })));
    assert!(same(&view_when(watch.clone(), |view| view.outage.is_some()).await));
    redis.servers[0].daemon.resume();
    view_when(watch.clone(), |view| view.outage.is_none()).await;

    for restart in [false, true] {
        if restart {
            redis.servers[0].daemon.start();
        } else {
            redis.servers[0].cli(&["FLUSHALL"]).await;
        }
        let newcomer = eventually("Redis", async || Store::open(&redis.url).await.ok()).await;
        view_when(newcomer.watch().await.unwrap(), same).await;
        assert!(same(&watch.current()));
        let old_id = claim(&newcomer, app(1), "a", Evidence::default()).await;
        assert!(matches!(old_id, Err(StoreError::Settling) | Ok(Claim::SearchFirst(_))), "{old_id:?}");
    }
}

#[tokio::test]
async fn a_policy_is_pushed_to_other_processes() {
    let redis = Redis::single(&Sandbox::new("redis-push")).await;
    let (writer, watch) = (open(&redis).await, open(&redis).await.watch().await.unwrap());
    let mut delays = Vec::new();
    for version in 1..=21 {
        let began = Instant::now();
        writer.apply_policy("", "ada", "", None).await.unwrap();
        view_when(watch.clone(), |view| view.policy.as_ref().is_some_and(|policy| policy.version == version)).await;
        delays.push(began.elapsed());
    }
    delays.sort();
    println!("delays: median {:?}, longest {:?}", delays[10], delays[20]);
    // Polling alone would take half a second each time.
    assert!(delays[10] < Duration::from_millis(400), "{delays:?}");
}

#[tokio::test]
async fn a_write_whose_connection_breaks_applies_exactly_once() {
    let redis = Redis::single(&Sandbox::new("redis-breaks")).await;
    let store = open(&redis).await;
    home_after_claim(&store, app(1), "a").await;
    store.update_app(app(1), |record| record.attempt = 1).await.unwrap();
    let (mut acknowledged, mut unsure) = (1, 0);
    let writes = async {
        loop {
            unsure += 1;
            match store.update_app(app(1), |record| record.attempt += 1).await {
                Ok(_) => (acknowledged, unsure) = (acknowledged + 1, unsure - 1),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    let breaks = async {
        for _ in 0..10 {
            let broke =
                async || (redis.servers[0].cli(&["CLIENT", "KILL", "TYPE", "normal"]).await != "0").then_some(());
            eventually("a connection to break", broke).await;
            eventually("a new connection", async || store.app(app(1)).await.ok()).await;
        }
    };
    tokio::select! { () = writes => {}, () = breaks => {} }
    let applied = eventually("Redis", async || store.app(app(1)).await.ok()).await.unwrap().attempt;
    assert!((acknowledged..=acknowledged + unsure).contains(&applied), "{applied} of {acknowledged}");
}

#[tokio::test]
async fn a_full_server_refuses_new_claims_and_still_lets_the_clean_up_run() {
    let redis = Redis::single(&Sandbox::new("redis-full")).await;
    let store = open(&redis).await;
    home_after_claim(&store, app(1), "a").await;
    redis.servers[0].cli(&["CONFIG", "SET", "maxmemory", "1"]).await;
    let error = claim(&store, app(2), "a", suite::JUST_MINTED).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("OOM"), "{error}");
    assert_eq!(store.unfinished_apps(&sc("a"), None, 10).await.unwrap().len(), 1);

    assert!(store.lease("leader", "one", Duration::from_secs(1)).await.unwrap().is_some());
    assert!(store.update_app(app(1), |record| record.accepted = true).await.unwrap().is_some());
    assert_eq!(store.remove_app(app(1), |_| true).await, Ok(true));
}

#[tokio::test]
async fn a_table_whose_values_were_evicted_still_lists_its_newer_records() {
    let redis = Redis::single(&Sandbox::new("redis-evicted")).await;
    let store = open(&redis).await;
    home_after_claim(&store, app(1), "a").await;
    redis.servers[0].cli(&["DEL", "{plait}:apps"]).await;
    home_after_claim(&store, app(2), "a").await;
    assert_eq!(store.apps(None, 10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_sentinel_that_answers_last_is_not_dialled_again_and_again() {
    let mut redis = Redis::sentinel(&Sandbox::new("redis-redial")).await;
    let counter = async |server: &RedisServer, name: &str| -> u32 {
        let info = server.cli(&["INFO", "stats"]).await;
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok()).unwrap()
    };
    let before = counter(&redis.sentinels[2], "total_connections_received").await;
    redis.sentinels[2].daemon.pause();
    let (_store, began) = (open(&redis).await, Instant::now());

    // Plait asks twice a second, and waits two seconds for an answer.
    tokio::time::sleep(Duration::from_secs(4)).await;
    redis.sentinels[2].daemon.resume();

    let dials = counter(&redis.sentinels[2], "total_connections_received").await - before;
    // The other two Sentinels and the counting account for a few.
    assert!(u64::from(dials) <= 4 + began.elapsed().as_secs(), "{dials} connections in {:?}", began.elapsed());
}

#[tokio::test]
async fn a_store_of_format_1_opens() {
    let redis = Redis::single(&Sandbox::new("redis-format-1")).await;
    let tables: Value = serde_json::from_str(include_str!("../fixtures/store-format-1.json")).unwrap();
    for (table, entries) in tables.as_object().unwrap() {
        for (key, value) in entries.as_object().unwrap() {
            redis.servers[0].cli(&["HSET", &format!("{{plait}}:{table}"), key, &value.to_string()]).await;
            redis.servers[0].cli(&["ZADD", &format!("{{plait}}:{table}:keys"), "0", key]).await;
        }
    }
    format_1::check(&open(&redis).await).await;
}

#[tokio::test]
async fn a_damaged_record_is_named_without_its_content_and_hides_no_other() {
    let redis = Redis::single(&Sandbox::new("redis-damage")).await;
    let store = open(&redis).await;
    for id in 1..=2 {
        home_after_claim(&store, app(id), "a").await;
    }
    let key = "0000001700000000000_0000000002";
    redis.servers[0].cli(&["HSET", "{plait}:apps", key, r#"{"id":"marker"}"#]).await;
    let error = claim(&store, app(2), "b", suite::JUST_MINTED).await.unwrap_err().to_string();
    assert!(error.contains(key) && !error.contains("marker"), "{error}");
    // An empty page would tell the caller that there are no more.
    assert_eq!(store.apps(None, 1).await.unwrap()[0].id, app(1));
    assert_eq!(store.unfinished_apps(&sc("a"), None, 1).await.unwrap()[0].id, app(1));
}
