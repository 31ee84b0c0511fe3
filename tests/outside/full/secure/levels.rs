//! The stronger levels of `hadoop.rpc.protection`, through `plait up`. The Router's user is no admin here.

use plait_harness::{Cluster, Lab, Scheduler};

use super::Realm;
use crate::estate::Estate;
use crate::full::spark::shuffle_on;
use crate::jobs::{assert_spanned, pi};

#[tokio::test]
async fn spark_and_distributed_shell_span_with_privacy() {
    let realm = Realm::start("privacy", "yarn,ops").await;
    let up = realm.plait.up(&realm.lab).await;
    let alice = realm.client("alice", &up).await;

    realm.assert_spanned_as_alice(realm.wide_job(&alice).await.finish().await).await;

    realm.lab.idle().await;
    let spark = shuffle_on(&realm.lab, &alice, "privacy", 3, &["--num-executors", "3"]).await;
    realm.assert_spanned_as_alice(spark).await;
}

#[tokio::test]
async fn distributed_shell_and_plait_run_span_with_integrity() {
    let realm = Realm::start("integrity", "yarn,ops").await;
    let up = realm.plait.up(&realm.lab).await;

    let shell = realm.wide_job(&realm.client("alice", &up).await).await;
    realm.assert_spanned_as_alice(shell.finish().await).await;

    realm.lab.idle().await;
    let meeting = realm.lab.sandbox().folder("meeting").display().to_string();
    let meet = r#"cd "$0"; touch $PLAIT_TASK_INDEX; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.2; done"#;
    let words = ["run", "-n", "3", "--memory", "768MiB", "--", "sh", "-c", meet, &meeting];
    let run = up.cli_with(&realm.kdc.ticket("alice").await, &words).succeed().await;
    realm.assert_spanned_as_alice(run.application()).await;
}

/// With Kerberos, its shuffle needs Hadoop's native library.
#[tokio::test]
async fn mapreduce_spans_with_privacy_and_no_kerberos() {
    let lab = Lab::builder("private-tokens")
        .set("hadoop.rpc.protection", "privacy")
        .cluster(Cluster::new("sc1", Scheduler::Capacity))
        .cluster(Cluster::new("sc2", Scheduler::Capacity));
    let estate = Estate::over(lab.proxied().start().await).await;

    assert_spanned(&estate.lab, pi(&estate).await).await;
}
