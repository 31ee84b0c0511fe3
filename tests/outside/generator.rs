//! Generators as processes of their own, on Redis.

use std::time::Duration;

use plait_harness::{Plait, Redis, Sandbox, eventually, within};
use plait_store::Store;

#[tokio::test]
async fn the_lease_moves_within_ten_seconds_of_the_leaders_death_and_never_to_a_dry_run() {
    let sandbox = Sandbox::new("generators");
    let (redis, plait) = (Redis::single(&sandbox).await, Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox));
    let store = Store::open(&redis.url).await.unwrap();
    let start = |name, options: &[&str]| {
        sandbox.daemon(name, plait.command(&[&["gpg", "--store", &redis.url], options].concat()))
    };
    let leader = async || Some(store.standings().await.unwrap()?.leader);

    let (dry_run, mut first) = (start("dry-run", &["--dry-run"]), start("first", &[]));
    let name = eventually("a leader", leader).await;
    let standby = start("standby", &[]);
    let are_waiting = || standby.log().contains("standing by") && dry_run.log().contains("dry run");
    eventually("the others to start", async || are_waiting().then_some(())).await;

    first.kill();
    within(Duration::from_secs(10), "the lease to move", async || leader().await.filter(|it| *it != name)).await;
    assert!(standby.log().contains("leading") && !dry_run.log().contains("leading"));
}
