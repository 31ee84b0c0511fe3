//! Two stock clusters as one: `sc1` with the Capacity scheduler, and `sc2` with the Fair scheduler.

use plait_harness::{eventually, http};
use serde_json::json;

use super::Format;
use crate::estate::{Estate, home_in};

async fn read(format: Format, origin: &str, path: &str, field: &str) -> Vec<String> {
    let answer = format.send(origin, &format!("GET {path}"), "").await;
    assert_eq!(answer.status(), 200, "{path}: {}", answer.body());
    format.values(answer.body(), field)
}

async fn number(format: Format, origin: &str, path: &str, field: &str) -> i64 {
    read(format, origin, path, field).await[0].parse().unwrap()
}

#[tokio::test]
async fn two_clusters_read_as_one_and_each_can_be_read_alone() {
    let estate = Estate::shared().await;
    let router = &estate.up.url("");
    let nodes: Vec<_> = estate.lab.clusters.iter().map(|cluster| format!("{}:8041", cluster.nodes[0].ip)).collect();

    for format in Format::BOTH {
        assert_eq!(read(format, router, "/nodes", "id").await, nodes);
        assert_eq!(read(format, router, &format!("/nodes/{}", nodes[1]), "id").await, nodes[1..]);
        // Both have the default partition, but the Fair scheduler counts no nodes in it.
        assert_eq!(read(format, router, "/get-rm-node-labels", "activeNMs").await, ["1"]);
        assert_eq!(number(format, router, "/metrics", "totalMB").await, 4096);
        assert_eq!(number(format, router, "/metrics?subClusterId=sc2", "totalMB").await, 2048);

        let scheduler = format.send(router, "GET /scheduler", "").await;
        assert_eq!(scheduler.headers()["plait-omitted"], "sc2");
        let own = read(format, &estate.lab.cluster("sc1").rms[0].address.web, "/scheduler", "capacity").await;
        assert_eq!(format.values(scheduler.body(), "capacity"), own);
        assert!(read(format, router, "/scheduler?subClusterId=sc2", "schedulingPolicy").await.contains(&"fair".into()));
    }
}

#[tokio::test]
async fn a_spanning_job_is_one_application_with_all_its_containers_until_it_is_killed_everywhere() {
    let estate = Estate::shared().await;
    estate.up.apply_policy(&home_in("sc1")).await;
    let router = &estate.up.url("");
    let submitted = async || number(Format::Json, router, "/metrics", "appsSubmitted").await;
    let before = submitted().await;
    let mut job = estate.client.shell("sleep 600", 4, &["-container_memory", "512"]);
    let app = job.application().await;
    let (one, containers) = (format!("/apps/{app}"), format!("/apps/{app}/appattempts/{}/containers", app.attempt(1)));
    let running = async || (number(Format::Json, router, &one, "runningContainers").await == 5).then_some(());
    eventually("the master and its four containers", running).await;
    let away = eventually("one of them in sc2", async || estate.lab.cluster("sc2").containers(app).pop_first()).await;

    for format in Format::BOTH {
        assert_eq!(read(format, router, "/apps?states=running", "id").await, [app.to_string()]);
        assert_eq!(read(format, router, "/apps?states=running", "runningContainers").await, ["5"]);
        assert_eq!(read(format, router, &one, "trackingUrl").await, [format!("{router}/proxy/{app}/")]);
        assert_eq!(
            read(format, router, &one, "allocatedMB").await,
            read(format, router, "/metrics", "allocatedMB").await
        );
        assert_eq!(number(format, router, "/metrics", "appsRunning").await, 1);
        assert_eq!(number(format, router, "/appstatistics?states=running", "count").await, 1);
        assert_eq!(read(format, router, &containers, "containerId").await.len(), 5);
        assert_eq!(read(format, router, &format!("{containers}/{away}"), "containerId").await, [away.to_string()]);
    }

    let owner = format!("user.name={}", plait_proto::login_name());
    for (field, change) in [("queue", json!({"queue": "etl"})), ("state", json!({"state": "KILLED"}))] {
        let answer = Format::Json.send(router, &format!("PUT {one}/{field}?{owner}"), &change.to_string()).await;
        assert!(answer.status().is_success(), "{}", answer.body());
    }
    job.finish().await;
    for cluster in &estate.lab.clusters {
        let killed = async || cluster.application(app).await.filter(|listed| listed["finalStatus"] == "KILLED");
        assert_eq!(eventually("the kill", killed).await["queue"], "root.etl");
    }
    eventually("it to count once", async || (submitted().await == before + 1).then_some(())).await;
}

#[tokio::test]
async fn a_mapreduce_masters_pages_load_in_either_cluster_whichever_proxy_it_trusts() {
    let estate = Estate::shared().await;
    let rm = estate.lab.cluster("sc2").rms[0].address.web.clone();
    let trust = [("sc1", "web-proxy", estate.up.url("")), ("sc2", "resourcemanager.webapp", rm)];
    for (home, setting, trusted) in trust {
        estate
            .up
            .apply_policy(&format!("[queue.\"*\"]\nroute = \"priority\"\nweights = {{ {home} = 1 }}\nspan = \"home\""))
            .await;
        let trusted = format!("-Dyarn.{setting}.address={}", trusted.trim_start_matches("http://"));
        // A map of this size never fits beside its master, so the job waits.
        let mut job = estate.client.mapreduce(&["pi", "-Dmapreduce.map.memory.mb=2048", &trusted, "1", "1"]);
        let app = job.application().await;
        let tracking_url = async || {
            let report = http::json(&estate.up.url(&format!("/ws/v1/cluster/apps/{app}"))).await?;
            Some(report["app"]["trackingUrl"].as_str()?.to_owned())
        };
        let url = eventually("a tracking URL", tracking_url).await;
        assert_eq!(url, estate.up.url(&format!("/proxy/{app}/")));

        let front = loads(&url, "QuasiMonteCarlo").await;
        let job_page = front.split(['\'', '"']).find(|link| link.contains("/mapreduce/job/")).unwrap();
        loads(&estate.up.url(job_page), "MapReduce Job").await;
        loads(&format!("{url}static/yarn.css"), "font").await;

        let kill = format!("PUT /apps/{app}/state?user.name={}", plait_proto::login_name());
        Format::Json.send(&estate.up.url(""), &kill, r#"{"state":"KILLED"}"#).await;
        job.finish().await;
        loads(&url, "Application Overview").await;
        loads(&estate.up.url("/static/yarn.css"), "font").await;
    }
}

async fn loads(url: &str, words: &str) -> String {
    let page = http::browse(url).await.unwrap();
    assert!(page.status() == 200 && page.body().contains(words), "{url}: {page:?}");
    page.into_body()
}
