//! `plait doctor` on stock clusters and a real Redis.

use plait_harness::{Plait, Redis, Router, Sandbox, eventually};
use serde_json::Value;

use crate::estate::Estate;

/// Each finding as one line, once every agent has reported.
pub(crate) async fn findings(router: &Router) -> Vec<String> {
    let reported = async || (!router.cli(&["status"]).succeed().await.stdout.contains("its agent")).then_some(());
    eventually("the agents' reports", reported).await;
    let output = router.cli(&["doctor", "--json"]).finish().await;
    let findings: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output}"));
    let parts = ["severity", "check", "subject", "problem", "cure"];
    findings.iter().map(|finding| parts.map(|part| finding[part].as_str().unwrap()).join(" ")).collect()
}

#[tokio::test]
async fn the_doctor_finds_nothing_wrong_with_sound_stock_clusters_and_their_nodes() {
    let estate = Estate::shared().await;

    assert_eq!(findings(&estate.up).await, Vec::<String>::new());
    let conf = estate.lab.cluster("sc1").nodes[0].conf_dir.to_str().unwrap();
    estate.up.cli(&["doctor", "--node", "--hadoop-conf", conf]).succeed().await;
}

#[tokio::test]
async fn the_doctor_reads_how_redis_keeps_its_data() {
    let sandbox = Sandbox::new("doctor");
    let redis = Redis::single(&sandbox).await;
    let router = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).router(&redis.url, &[]).await;
    let of_the_store =
        async || findings(&router).await.into_iter().filter(|it| it.contains(" store ")).collect::<Vec<_>>();

    redis.servers[0].cli(&["config", "set", "maxmemory-policy", "allkeys-lru"]).await;
    let found = of_the_store().await;
    let expected = ["allkeys-lru", "appendonly yes", "no replica"];
    assert!(found.len() == 3 && found.iter().zip(expected).all(|(it, words)| it.contains(words)), "{found:#?}");

    redis.servers[0].cli(&["config", "set", "maxmemory-policy", "noeviction", "appendonly", "yes"]).await;
    assert_eq!(of_the_store().await, found[2..]);
}
