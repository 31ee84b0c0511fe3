//! Stock `spark-submit` through Plait.

use plait_harness::{Client, Lab};
use plait_proto::yarn::ApplicationId;

use crate::{estate::Estate, jobs::assert_spanned};

/// Runs a shuffle on executors of 640 MB. Beside its master, a cluster has room for two.
async fn shuffle(estate: &Estate, name: &str, executors: usize, options: &[&str]) -> ApplicationId {
    shuffle_on(&estate.lab, &estate.client, name, executors, options).await
}

pub(super) async fn shuffle_on(
    lab: &Lab,
    client: &Client,
    name: &str,
    executors: usize,
    options: &[&str],
) -> ApplicationId {
    let folder = lab.sandbox().folder(name);
    let script = lab.sandbox().write("shuffle.py", include_str!("shuffle.py"));
    let small = [
        "spark.driver.memory=512m",
        "spark.executor.memory=512m",
        "spark.driver.memoryOverhead=128m",
        "spark.executor.memoryOverhead=128m",
        "spark.yarn.am.memoryOverhead=128m",
        "spark.yarn.maxAppAttempts=1",
        "spark.yarn.scheduler.heartbeat.interval-ms=300",
        "spark.ui.enabled=false",
    ];
    let job = [script.display().to_string(), folder.display().to_string(), executors.to_string()];
    let settings = small.into_iter().flat_map(|setting| ["--conf", setting]);
    let words: Vec<_> = settings.chain(options.iter().copied()).chain(job.iter().map(String::as_str)).collect();

    let app = client.spark(&words).succeed().await.application();

    let sums = std::fs::read_to_string(folder.join("sums")).unwrap();
    assert_eq!(sums, "[(0, 12495000), (1, 12497500), (2, 12500000), (3, 12502500)]");
    app
}

#[tokio::test]
async fn client_mode_shuffles_between_executors_in_both_clusters() {
    let estate = Estate::shared().await;

    let app = shuffle(&estate, "client-mode", 3, &["--num-executors", "3"]).await;

    assert_spanned(&estate.lab, app).await;
}

#[tokio::test]
async fn cluster_mode_grows_into_both_clusters_by_dynamic_allocation() {
    let estate = Estate::shared().await;
    let options = [
        ["--deploy-mode", "cluster"],
        ["--conf", "spark.dynamicAllocation.enabled=true"],
        ["--conf", "spark.dynamicAllocation.shuffleTracking.enabled=true"],
    ];

    let app = shuffle(&estate, "cluster-mode", 3, options.as_flattened()).await;

    assert_spanned(&estate.lab, app).await;
}

#[tokio::test]
async fn a_job_is_submitted_and_runs_while_one_cluster_is_down() {
    let mut estate = Estate::shared().await;
    estate.lab.cluster_mut("sc1").rms[0].daemon.kill();

    let app = shuffle(&estate, "one-down", 1, &["--num-executors", "1"]).await;

    assert_eq!(estate.lab.ran_in(app), ["sc2"]);
    estate.lab.cluster_mut("sc1").rms[0].daemon.start();
    estate.lab.cluster_mut("sc1").ready().await;
}
