//! What routing and the admin port assume of stock ResourceManagers.

use plait_harness::{Cluster, Lab, PATIENCE, Router, Scheduler, eventually};
use plait_ipc::{Endpoints, Identity};
use plait_proto::yarn::*;
use plait_proto::{login_name, protocol};
use serde_json::Value;

use crate::admin::admin_client;
use crate::estate::plait;

/// A Capacity scheduler with a queue of each kind.
fn many_queues() -> Cluster {
    let settings = [
        ("root.queues", "default,etl,adhoc,a,b,legacy,flexible"),
        ("root.default.capacity", "10"),
        ("root.a.capacity", "10"),
        ("root.a.queues", "twin,single"),
        ("root.a.twin.capacity", "50"),
        ("root.a.single.capacity", "50"),
        ("root.b.capacity", "10"),
        ("root.b.queues", "twin"),
        ("root.b.twin.capacity", "100"),
        ("root.legacy.capacity", "10"),
        ("root.legacy.auto-create-child-queue.enabled", "true"),
        ("root.legacy.leaf-queue-template.capacity", "10"),
        ("root.flexible.capacity", "10"),
        ("root.flexible.auto-queue-creation-v2.enabled", "true"),
        ("root.adhoc.state", "STOPPED"),
    ];
    let cluster = Cluster::new("sc1", Scheduler::Capacity);
    settings.iter().fold(cluster, |cluster, (key, value)| cluster.set(&format!("yarn.scheduler.capacity.{key}"), value))
}

/// Why a sub-cluster is or is not a candidate.
async fn verdict(up: &Router, id: &str, options: &[&str]) -> String {
    let explained = up.cli(&[&["policy", "explain", "--json"], options].concat()).succeed().await.stdout;
    let explained: Value = serde_json::from_str(&explained).unwrap();
    let mut verdicts = ["candidates", "ruled_out"].into_iter().flat_map(|list| explained[list].as_array().unwrap());
    verdicts.find(|verdict| verdict["subcluster"] == id).unwrap()["reason"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_queue_filter_agrees_with_each_stock_scheduler() {
    let lab = Lab::builder("queues").cluster(many_queues()).cluster(Cluster::new("sc2", Scheduler::Fair));
    let lab = lab.cluster(Cluster::new("sc3", Scheduler::Fifo)).start().await;
    let up = plait(&lab).up(&lab).await;
    let queues = [
        "default",
        "etl",
        "root.etl",
        "ETL",
        "adhoc",
        "root",
        "a",
        "root.a",
        "twin",
        "single",
        "a.single",
        "root.a.twin",
        "unheard",
        "root.etl.below",
        "root.legacy.ann",
        "legacy.bob",
        "root.legacy.team.cy",
        "flexible",
        "root.flexible.dee",
        "flexible.eve",
        "root.flexible.team.fay",
        "root.flexible.x.y.z",
    ];
    let mut disagreements = Vec::new();
    for cluster in &lab.clusters {
        let idle = async || verdict(&up, &cluster.id, &[]).await.starts_with("has room").then_some(());
        eventually("the agent's report", idle).await;
        // Predictions come first, because a submission may create a queue.
        let mut predictions = Vec::new();
        for queue in queues {
            let verdict = verdict(&up, &cluster.id, &["--queue", queue, "--memory", "128"]).await;
            predictions.push((queue, verdict));
        }
        let client = plait_job::Client::new([&cluster.rms[0].address.client], "ann");
        // The longest first, so that no name becomes a leaf before it is tried as a parent.
        predictions.sort_by_key(|(queue, ..)| std::cmp::Reverse(queue.len()));
        for (queue, verdict) in predictions {
            let application_id = client.new_application().await.unwrap().application_id;
            let context = ApplicationSubmissionContext {
                application_id,
                queue: queue.into(),
                unmanaged_am: true,
                ..Default::default()
            };
            let outcome = client.submit(context).await;
            let taken = outcome.as_ref().is_ok_and(|report| !report.yarn_application_state().is_final());
            if taken {
                client.kill(application_id).await.unwrap();
            }
            // The lab's Fair rules, which its RM does not show, put a job for an undeclared queue in the default one.
            let diverted = cluster.id == "sc2" && outcome.as_ref().is_ok_and(|report| report.queue == "root.default");
            let as_meant = taken && (!diverted || queue == "default");
            let agrees = match verdict.split_once(", but ") {
                Some((_, doubt)) if doubt.starts_with("would have to create") => taken,
                None if verdict.contains(", load ") => as_meant,
                _ => !as_meant,
            };
            if !agrees {
                disagreements.push(format!(
                    "{} {queue}: {verdict}; {:?}",
                    cluster.id,
                    outcome.map(|report| report.diagnostics)
                ));
            }
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

#[tokio::test]
async fn rmadmin_reaches_each_nodes_owner_and_only_admins_change_the_policy() {
    let lab = Lab::builder("rmadmin")
        .set("yarn.node-labels.enabled", true)
        .set("yarn.admin.acl", format!("{},ops", login_name()));
    let lab = lab.cluster(Cluster::new("sc1", Scheduler::Capacity)).cluster(Cluster::new("sc2", Scheduler::Capacity));
    let lab = lab.start().await;
    let up = plait(&lab).up(&lab).await;
    let client = admin_client(&lab, &up).await;
    let rmadmin = async |words: &[&str]| client.yarn(&[&["rmadmin"], words].concat()).succeed().await.stdout;
    let node = async |id: &str| lab.cluster(id).rest("nodes").await["nodes"]["node"][0].clone();
    let (first, second) = (node("sc1").await, node("sc2").await);
    let (first, second) = (first["id"].as_str().unwrap(), second["id"].as_str().unwrap());

    rmadmin(&["-refreshNodesResources"]).await;
    rmadmin(&["-refreshUserToGroupsMappings"]).await;
    // With that setting on, the 3.4.2 command fails to parse these before it connects.
    for refresh in ["-refreshSuperUserGroupsConfiguration", "-refreshClusterMaxPriority", "-refreshAdminAcls"] {
        rmadmin(&["-Dyarn.federation.enabled=false", refresh]).await;
    }
    assert!(rmadmin(&["-refreshNodes", "-g", "5", "-client"]).await.contains("Graceful decommissioning completed"));
    assert!(rmadmin(&["-getGroups", &login_name()]).await.contains(&format!("{} : ", login_name())));

    rmadmin(&["-updateNodeResource", second, "4096", "8"]).await;
    eventually("the new size", async || (node("sc2").await["availMemoryMB"] == 4096).then_some(())).await;
    assert_eq!(node("sc1").await["availMemoryMB"], 2048);

    rmadmin(&["-addToClusterNodeLabels", "spare"]).await;
    rmadmin(&["-addToClusterNodeLabels", "ssd", "-subClusterId", "sc1"]).await;
    rmadmin(&["-replaceLabelsOnNode", &format!("{first}=ssd {second}=spare")]).await;
    assert_eq!([&node("sc1").await["nodeLabels"][0], &node("sc2").await["nodeLabels"][0]], ["ssd", "spare"]);
    let lacking = async || verdict(&up, "sc2", &["--label", "ssd"]).await.contains("no node label ssd").then_some(());
    eventually("routing to know the labels", lacking).await;
    let partial = client.yarn(&["rmadmin", "-removeFromClusterNodeLabels", "ssd"]).finish().await;
    assert!(partial.stderr.contains("sc1: done; sc2: failed"), "{}", partial.stderr);

    let host = first.split_once(':').unwrap().0;
    let attributes = ["-add", &format!("{host}:os(STRING)=linux"), "-failOnUnknownNodes"];
    client
        .java("yarn-nodeattributes", "org.apache.hadoop.yarn.client.cli.NodeAttributesCLI", &attributes)
        .succeed()
        .await;
    assert!(node("sc1").await["nodeAttributesInfo"].to_string().contains("linux"));

    let admin_port = Endpoints::new([format!("{}:8052", up.ip)]);
    let [stranger, admin] =
        ["eve", "ops"].map(|name| plait_ipc::Client::new(admin_port.clone(), protocol::ADMIN, Identity::user(name)));
    let save = SaveFederationQueuePolicyRequest { queue: "etl".into(), ..Default::default() };
    assert!(stranger.call(&save, PATIENCE).await.unwrap_err().to_string().contains("only an admin"));
    client.yarn(&["routeradmin", "-policy", "-s", "etl;sc1:1;sc1:1;0"]).succeed().await;
    admin.call(&DeleteFederationQueuePoliciesRequest { queues: vec!["etl".into()] }, PATIENCE).await.unwrap();
}
