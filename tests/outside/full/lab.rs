//! The harness's own settings, with no Plait in the way. When this fails too, look there first.

use plait_harness::{Cluster, Lab, Scheduler};

#[tokio::test]
async fn a_stock_pair_fails_over_and_aggregates_the_logs_of_a_job() {
    let pair = Cluster::new("sc1", Scheduler::Fair).ha_pair();
    let mut lab = Lab::builder("pair").cluster(pair).log_aggregation().start().await;
    let first = lab.cluster("sc1").active().await;
    lab.cluster_mut("sc1").rms[first].daemon.terminate().await;
    lab.cluster_mut("sc1").ready().await;

    let client = lab.client(&lab.cluster("sc1").client_settings());
    let app = client.shell("echo $((6 * 7))-said", 2, &[]).succeed().await.application();

    assert_ne!(lab.cluster("sc1").active().await, first);
    assert_eq!(lab.cluster("sc1").containers(app).len(), 3);
    plait_harness::eventually("the aggregated logs", async || {
        let logs = client.yarn(&["logs", "-applicationId", &app.to_string()]).finish().await;
        logs.stdout.contains("42-said").then_some(())
    })
    .await;
}
