//! A spanning MapReduce job gives the right answer whatever happens behind its master.

use std::{fs, time::Duration};

use plait_harness::{PATIENCE, eventually};
use plait_ipc::{Endpoints, Identity, class};
use plait_proto::protocol;
use plait_proto::site::{Property, RmAddress, render};
use plait_proto::yarn::{AllocateRequest, ApplicationSubmissionContext, RegisterApplicationMasterRequest};

use super::{assert_never_missing, estate, held_job::HeldJob, two_clusters};

/// It outlasts a restart of an RM or of Plait on a crowded machine. The first key is retired after 4.5 times this.
const AM_EXPIRY: Duration = Duration::from_secs(20);

#[tokio::test]
async fn mapreduce_outlives_its_proxy_each_rm_and_its_master_in_turn() {
    let mut estate = estate(two_clusters("crashes")).await;
    let job = HeldJob::start(&estate, 15).await;

    estate.restart_plait().await;
    job.advance().await;

    assert_never_missing(&estate.up.url(&format!("/ws/v1/cluster/apps/{}", job.app)), estate.restart_rm("sc1")).await;
    job.advance().await;

    estate.restart_rm("sc2").await;
    job.advance().await;
    assert_eq!(estate.lab.containers(job.app), 14, "no map ran twice, and no master was lost");

    job.lose_master(&estate).await;
    job.finish(&estate).await;
}

#[tokio::test]
async fn mapreduce_outlives_keys_that_roll_and_then_a_restart_of_its_proxy() {
    let mut estate = estate(two_clusters("keys")).await;
    let job = HeldJob::start(&estate, 10).await;
    // An RM rolls no faster than three times its patience with a master. That is cut only once the master runs.
    let quick = [
        Property::new("yarn.am.liveness-monitor.expiry-interval-ms", AM_EXPIRY.as_millis().to_string()),
        Property::new(
            "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs",
            (3 * AM_EXPIRY.as_secs() + 1).to_string(),
        ),
    ];
    for id in ["sc1", "sc2"] {
        let file = estate.lab.cluster(id).rms[0].conf_dir.join("yarn-site.xml");
        let both =
            fs::read_to_string(&file).unwrap().replace("</configuration>", &(render(&quick) + "</configuration>"));
        fs::write(file, both).unwrap();
        estate.restart_rm(id).await;
    }

    refused_heartbeats_keep_a_master_alive(&estate.lab.cluster("sc2").rms[0].address).await;
    for cluster in &estate.lab.clusters {
        let retired = async || cluster.rms[0].daemon.log().find("Activating next master key with id");
        eventually("the key of the job's first token to be retired", retired).await;
    }
    estate.restart_plait().await;

    job.advance().await;
    assert_eq!(estate.lab.containers(job.app), 10, "no map ran twice, and no master was lost");
    job.finish(&estate).await;
}

/// Routers rely on this for secondaries between attempts. The RM must have [`AM_EXPIRY`].
async fn refused_heartbeats_keep_a_master_alive(rm: &RmAddress) {
    let client = plait_job::Client::new([&rm.client], "alice");
    let application_id = client.new_application().await.unwrap().application_id;
    client
        .submit(ApplicationSubmissionContext { application_id, unmanaged_am: true, ..Default::default() })
        .await
        .unwrap();
    let token = eventually("its token", async || client.report(application_id).await.unwrap().am_rm_token).await;
    let master = plait_ipc::Client::new(Endpoints::new([&rm.scheduler]), protocol::SCHEDULER, Identity::Token(token));
    let heartbeat =
        async |response_id| master.call(&AllocateRequest { response_id, ..Default::default() }, PATIENCE).await;
    master.call(&RegisterApplicationMasterRequest::default(), PATIENCE).await.unwrap();

    // An RM looks for silent masters three times in each expiry.
    for _ in 0..30 {
        assert!(heartbeat(-3).await.unwrap_err().is(class::INVALID_MASTER_REQUEST));
        tokio::time::sleep(AM_EXPIRY / 20).await;
    }

    assert_eq!(heartbeat(0).await.unwrap().response_id, 1);
    client.kill(application_id).await.unwrap();
}

#[tokio::test]
async fn mapreduce_spans_clusters_of_equal_epochs_and_waits_out_slow_rms() {
    let mut estate = estate(two_clusters("epochs").equal_epochs()).await;
    let job = HeldJob::start(&estate, 10).await;
    let [home, away] = ["sc1", "sc2"].map(|id| estate.lab.cluster(id).containers(job.app));
    assert!(home.is_disjoint(&away), "{home:?} and {away:?}");
    assert!(estate.up.daemon.log().contains("epoch"), "the clash is not reported");

    for id in ["sc1", "sc2"] {
        let rm = &mut estate.lab.cluster_mut(id).rms[0].daemon;
        rm.pause();
        tokio::time::sleep(Duration::from_secs(4)).await;
        rm.resume();
    }

    job.advance().await;
    job.finish(&estate).await;
}
