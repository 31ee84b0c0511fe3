//! Two clusters with what an estate has around them: HDFS, log aggregation, and the JobHistory and Timeline servers.

use plait_harness::{Cluster, Lab, Scheduler, Services, eventually, http};
use plait_proto::yarn::ApplicationId;
use serde_json::Value;

use crate::{
    estate::{Estate, home_in, plait},
    jobs::assert_spanned,
};

/// The cluster that has each block of the input. The home has room for every map, so only the data can draw them away.
const BLOCKS: [&str; 4] = ["sc1", "sc2", "sc2", "sc2"];

/// Rows of 100 bytes with scattered keys, as TeraSort reads them.
fn rows(block: usize) -> Vec<String> {
    (block * 500..(block + 1) * 500).map(|row| format!("{:010}{row:89}\n", row * 7919 % 10_007)).collect()
}

async fn page(url: &str) -> String {
    let page = http::browse(url).await.unwrap();
    assert_eq!(page.status(), 200, "{url}: {}", page.body());
    page.into_body()
}

#[tokio::test]
async fn a_terasort_on_hdfs_runs_by_its_blocks_and_leaves_its_history_logs_and_timeline_entity() {
    let cluster = |id| Cluster::new(id, Scheduler::Capacity).memory_mb(4096);
    let lab = Lab::builder("services").cluster(cluster("sc1")).cluster(cluster("sc2"));
    let estate = Estate::over(lab.services().proxied().start().await).await;
    let (lab, ip) = (&estate.lab, estate.up.ip.to_string());
    let services = lab.services.as_ref().unwrap();
    estate.up.apply_policy(&home_in("sc1")).await;
    let client = lab.client(&plait(lab).site(&["client", "--router", &ip, "--proxy", &format!("{ip}:8049")]).await);
    for (block, id) in BLOCKS.into_iter().enumerate() {
        services.write(&format!("/rows/{block}"), &rows(block).concat(), &lab.cluster(id).nodes[0]).await;
    }

    let sort = client.mapreduce(&["terasort", "-Dmapreduce.job.tags=nightly", "/rows", "/sorted"]).succeed().await;

    let app = sort.application();
    assert_spanned(lab, app).await;
    assert!(sort.stderr.contains("Data-local map tasks=4\n"), "{sort}");
    let mut sorted: Vec<_> = (0..BLOCKS.len()).flat_map(rows).collect();
    sorted.sort();
    assert!(services.read("/sorted/part-r-00000").await == sorted.concat(), "the output is not the sorted input");

    let row = eventually("the application to finish", async || {
        let mut answer = http::json(&estate.up.url(&format!("/ws/v1/cluster/apps/{app}"))).await?;
        Some(answer["app"].take()).filter(|row| row["state"] == "FINISHED")
    });
    let row = row.await;
    let tracking_url = row["trackingUrl"].as_str().unwrap();
    assert_eq!(tracking_url, estate.up.url(&format!("/proxy/{app}/")));
    let history = page(tracking_url).await;
    assert!(history.contains("TeraSort") && history.contains("SUCCEEDED"), "{history}");

    assert_logs_open(&estate, services, app, &row).await;
    let printed = client.yarn(&["logs", "-applicationId", &app.to_string(), "-log_files", "syslog"]).succeed().await;
    assert_eq!(printed.stdout.matches("Processing split: hdfs:").count(), BLOCKS.len(), "{printed}");
    assert_timeline_entity(services, app, &row).await;
}

/// The master's log by the Router's link, and each map's by the history server's record of where it ran.
async fn assert_logs_open(estate: &Estate, services: &Services, app: ApplicationId, row: &Value) {
    for cluster in &estate.lab.clusters {
        let uploaded = || !cluster.nodes[0].log_dir.join(app.to_string()).exists();
        eventually("the node to upload its logs", async || uploaded().then_some(())).await;
    }
    // A node sends a browser on to `yarn.log.server.url` once it has forgotten the application.
    let aggregated = async |link: &str| {
        let is_sent_on = async || http::get(link).await.unwrap().status().is_redirection().then_some(());
        eventually("the node to point at the history server", is_sent_on).await;
        page(&format!("{link}/syslog?start=0")).await
    };
    let master = aggregated(row["amContainerLogs"].as_str().unwrap()).await;
    assert!(master.contains("Created MRAppMaster"), "{master}");

    let tasks = format!("/ws/v1/history/mapreduce/jobs/{}/tasks", app.to_string().replace("application", "job"));
    let maps = http::json(&services.history_url(&format!("{tasks}?type=m"))).await.unwrap();
    assert_eq!(maps["tasks"]["task"].as_array().unwrap().len(), BLOCKS.len());
    for map in maps["tasks"]["task"].as_array().unwrap() {
        let url = services.history_url(&format!("{tasks}/{}/attempts", map["id"].as_str().unwrap()));
        let attempt = http::json(&url).await.unwrap()["taskAttempts"]["taskAttempt"][0].take();
        let [node, container] = ["nodeHttpAddress", "assignedContainerId"].map(|key| attempt[key].as_str().unwrap());
        let user = row["user"].as_str().unwrap();
        let log = aggregated(&format!("http://{node}/node/containerlogs/{container}/{user}")).await;
        let block: usize = log.split_once("/rows/").unwrap().1[..1].parse().unwrap();
        assert_eq!(node, format!("{}:8042", estate.lab.cluster(BLOCKS[block]).nodes[0].ip), "block {block}");
    }
}

/// Both ResourceManagers write the one entity, and it must tell of the job as its home does.
async fn assert_timeline_entity(services: &Services, app: ApplicationId, row: &Value) {
    let entity = services.timeline_url(&format!("/ws/v1/timeline/YARN_APPLICATION/{app}"));
    let ends = |entity: Value| {
        let events = entity["events"].as_array()?.iter();
        (events.filter(|event| event["eventtype"] == "YARN_APPLICATION_FINISHED").count() == 2).then_some(())
    };
    eventually("both clusters to publish the end", async || ends(http::json(&entity).await?)).await;

    let url = services.timeline_url(&format!("/ws/v1/applicationhistory/apps/{app}"));
    let shown = http::json(&url).await.unwrap();
    for (there, here) in [("name", "name"), ("user", "user"), ("queue", "queue"), ("type", "applicationType")] {
        assert_eq!(shown[there], row[here], "{shown}");
    }
    assert_eq!((&shown["appState"], &shown["finalAppStatus"]), (&"FINISHED".into(), &"SUCCEEDED".into()), "{shown}");
    assert!(shown["applicationTags"].as_str().unwrap().contains("nightly"), "{shown}");
    assert!(page(shown["trackingUrl"].as_str().unwrap()).await.contains("TeraSort"), "{shown}");
    let containers = http::json(&format!("{url}/appattempts/{}/containers", app.attempt(1))).await.unwrap();
    // The master, the maps and the reduce.
    assert!(containers["container"].as_array().unwrap().len() >= BLOCKS.len() + 2, "{containers}");
}
