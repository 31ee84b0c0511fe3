//! MapReduce spans whichever scheduler runs its secondary.

use plait_harness::{Cluster, Lab, Scheduler};

use crate::{
    estate::{Estate, home_in},
    jobs::{assert_spanned, pi},
};

async fn spans(estate: &Estate, home: &str, secondary: &str) {
    estate.up.apply_policy(&home_in(home)).await;

    let app = pi(estate).await;

    assert_spanned(&estate.lab, app).await;
    assert_eq!(estate.lab.cluster(secondary).application(app).await.unwrap()["unmanagedApplication"], true);
}

#[tokio::test]
async fn mapreduce_spans_into_the_capacity_scheduler() {
    spans(&*Estate::shared().await, "sc2", "sc1").await;
}

#[tokio::test]
async fn mapreduce_spans_into_the_fair_scheduler() {
    spans(&*Estate::shared().await, "sc1", "sc2").await;
}

#[tokio::test]
async fn mapreduce_spans_into_the_fifo_scheduler() {
    let lab = Lab::builder("fifo")
        .cluster(Cluster::new("sc1", Scheduler::Capacity))
        .cluster(Cluster::new("sc2", Scheduler::Fifo))
        .proxied();
    spans(&Estate::over(lab.start().await).await, "sc1", "sc2").await;
}
