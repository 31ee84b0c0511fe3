//! Faults planted in stock clusters, and the doctor's cure for a stored epoch.

use plait_harness::{Cluster, Lab, Scheduler};

use crate::doctor::findings;
use crate::estate::Estate;

async fn run_in(estate: &Estate, id: &str) {
    estate.up.apply_policy(&format!("[queue.'*']\nweights = {{ {id} = 1 }}")).await;
    estate.up.cli(&["run", "true"]).succeed().await;
}

#[tokio::test]
async fn the_doctor_finds_each_planted_fault_and_its_cure_moves_a_stored_epoch() {
    let faulty = Cluster::new("sc2", Scheduler::Capacity)
        .set("yarn.scheduler.capacity.root.etl.state", "STOPPED")
        .set("yarn.scheduler.capacity.root.adhoc.maximum-capacity", 25)
        .set("yarn.am.liveness-monitor.expiry-interval-ms", 300_000)
        .set("yarn.log-aggregation-enable", true)
        .set("yarn.nodemanager.remote-app-log-dir", "elsewhere");
    let lab = Lab::builder("doctor").cluster(Cluster::new("sc1", Scheduler::Capacity)).cluster(faulty);
    let mut estate = Estate::over(lab.equal_epochs().proxied().start().await).await;
    run_in(&estate, "sc1").await;
    run_in(&estate, "sc2").await;
    estate.up.apply_policy("[queue.etl]\nweights = { sc1 = 1, sc2 = 1 }").await;

    let found = findings(&estate.up).await;
    let expected = [
        "fault queues sc2 The policy counts on it, but it has stopped queue root.etl",
        "warning epochs sc2 It has epoch 0, and so has sc1",
        "warning queues sc2 It caps root.adhoc at 25%",
        "warning expiry sc2",
        "warning log-folders",
    ];
    assert!(found.len() == 5 && found.iter().zip(expected).all(|(it, head)| it.starts_with(head)), "{found:#?}");
    assert!(found[1].contains("epoch to 1000") && !found[1].contains("by the settings"), "{}", found[1]);

    let stored = estate.lab.sandbox().dir().join("sc2-rm1/yarn/system/rmstore/FSRMStateRoot/EpochNode");
    assert!(found[1].contains(&format!("delete file://{},", stored.display())), "{}", found[1]);
    let cluster = estate.lab.cluster_mut("sc2");
    let rm = &mut cluster.rms[0];
    rm.daemon.kill();
    let site = rm.conf_dir.join("yarn-site.xml");
    let epoch = "<property><name>yarn.resourcemanager.epoch</name><value>1000</value></property></configuration>";
    std::fs::write(&site, std::fs::read_to_string(&site).unwrap().replace("</configuration>", epoch)).unwrap();
    std::fs::remove_file(stored).unwrap();
    rm.daemon.start();
    cluster.ready().await;
    run_in(&estate, "sc2").await;

    let found = findings(&estate.up).await;
    assert!(!found.iter().any(|finding| finding.contains(" epochs ")), "{found:#?}");
}
