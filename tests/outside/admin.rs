//! `yarn rmadmin` and `yarn routeradmin` through the Router.

use plait_harness::{Client, Lab, PATIENCE, Router};
use plait_ipc::{Endpoints, Identity};
use plait_proto::protocol;
use plait_proto::yarn::DeleteFederationQueuePoliciesRequest;

use crate::estate::{Estate, home_in, plait};

const BATCH: &str = "<federationWeights><queue><name>root.adhoc</name>
  <routerPolicyWeights><subClusterIdInfo><id>sc2</id><weight>1.0</weight></subClusterIdInfo></routerPolicyWeights>
  <amrmPolicyWeights><subClusterIdInfo><id>sc1</id><weight>1.0</weight></subClusterIdInfo></amrmPolicyWeights>
  <headroomAlpha>0.5</headroomAlpha>
</queue></federationWeights>";

/// Stock commands with the settings that `plait site client` prints. Both admin commands need them.
pub(crate) async fn admin_client(lab: &Lab, router: &Router) -> Client {
    lab.client(&plait(lab).site(&["client", "--router", &router.ip.to_string()]).await)
}

#[tokio::test]
async fn rmadmin_refreshes_every_cluster_or_the_one_that_it_names() {
    let estate = Estate::shared().await;
    let client = admin_client(&estate.lab, &estate.up).await;
    let refreshes = || {
        let logs = ["sc1", "sc2"].map(|id| estate.lab.cluster(id).rms[0].daemon.log());
        logs.map(|log| log.matches("OPERATION=refreshQueues").count())
    };
    let [sc1, sc2] = refreshes();
    estate.client.yarn(&["rmadmin", "-refreshQueues"]).succeed().await;
    assert_eq!(refreshes(), [sc1 + 1, sc2 + 1]);
    client.yarn(&["rmadmin", "-refreshQueues", "-subClusterId", "sc2"]).succeed().await;
    assert_eq!(refreshes(), [sc1 + 1, sc2 + 2]);

    // Neither cluster has node labels turned on.
    let refused = client.yarn(&["rmadmin", "-addToClusterNodeLabels", "ssd"]).finish().await;
    assert!(!refused.status.success() && refused.stderr.contains("; sc2: failed"), "{}", refused.stderr);
}

#[tokio::test]
async fn routeradmin_edits_the_policy_that_plait_shows() {
    let estate = Estate::shared().await;
    let original = &format!("{}# Keep me.\n[queue.etl]\nmax_subclusters = 2 # and me\n", home_in("sc1"));
    estate.up.apply_policy(original).await;
    let client = admin_client(&estate.lab, &estate.up).await;
    let routeradmin = async |words: &[&str]| client.yarn(&[&["routeradmin"], words].concat()).finish().await.stdout;
    let shown = async || estate.up.cli(&["policy", "show"]).succeed().await.stdout;
    let has_row = |table: &str, cells: &[&str]| table.lines().any(|row| cells.iter().all(|cell| row.contains(cell)));

    let members = routeradmin(&["-subCluster", "-getSubClusters"]).await;
    assert!(has_row(&members, &["sc1", "SC_RUNNING"]) && has_row(&members, &["sc2", "SC_RUNNING"]), "{members}");
    let kept = routeradmin(&["-subCluster", "-deregisterSubCluster", "-sc", "sc1"]).await;
    assert!(has_row(&kept, &["sc1", "NONE", "It answers"]), "{kept}");

    // These clusters keep Hadoop's default, by which everyone is an admin.
    let admin_port = Endpoints::new([format!("{}:8052", estate.up.ip)]);
    let stranger = plait_ipc::Client::new(admin_port, protocol::ADMIN, Identity::user("eve"));
    let refusal = stranger.call(&DeleteFederationQueuePoliciesRequest::default(), PATIENCE).await.unwrap_err();
    assert!(refusal.to_string().contains("yarn.admin.acl names its admins"), "{refusal}");

    assert!(routeradmin(&["-policy", "-s", "root.etl;sc1:0.7,sc2:0.3;sc1:0.6,sc2:0.4;1.0"]).await.contains("Success"));
    let saved = shown().await;
    assert!(saved.starts_with(original) && saved.contains("weights = { sc1 = 0.7, sc2 = 0.3 }"), "{saved}");
    let batch = estate.lab.sandbox().write("weights.xml", BATCH);
    assert!(
        routeradmin(&["-policy", "-bs", "--format", "xml", "-f", &batch.to_string_lossy()]).await.contains("Success")
    );
    let listed = routeradmin(&["-policy", "-l"]).await;
    assert!(has_row(&listed, &["root.etl", "sc1:0.6,sc2:0.4", "sc1:0.7,sc2:0.3"]), "{listed}");
    assert!(has_row(&listed, &["*", "sc1:0.5,sc2:0.5", "sc1:1.0"]), "{listed}");
    assert!(has_row(&listed, &["root.adhoc", "sc1:1.0", "sc2:1.0"]), "{listed}");

    assert!(routeradmin(&["-policy", "-d", "--queue", "root.etl"]).await.contains("Success"));
    assert!(shown().await.starts_with(&format!("{original}\n[queue.\"root.adhoc\"]")));
}
