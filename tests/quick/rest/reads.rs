//! Reads, on built-in sub-clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use plait_harness::http;
use plait_proto::site::RmAddress;
use plait_proto::yarn::*;
use plait_subcluster::builtin::Port;
use serde_json::{Value, json};

use super::{get, json, refusal, url};
use crate::federation::{Federation, ScriptedRm, id};
use crate::router::spanning::spanning;
use crate::router::{impatient, preferring};

fn ids(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn with_a_sub_cluster_stopped_rest_names_it_and_agrees_with_rpc() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    let client = federation.client(0);
    let mut apps = Vec::new();
    for home in ["a", "b"] {
        federation.apply_policy(&preferring(&[home])).await;
        apps.push(client.start("default").await);
    }
    let whole = get(&federation, "/nodes").await;
    assert_eq!((ids(&json(&whole, 200)["nodes"]["node"]).len(), whole.headers().get("plait-missing")), (4, None));

    federation.subcluster("b").stop().await;
    federation.seen_down("b", true).await;

    for (path, root) in [("/nodes", "nodes"), ("/apps", "apps"), ("/metrics", "clusterMetrics")] {
        let answer = get(&federation, path).await;
        assert_eq!(answer.headers()["plait-missing"], "b");
        assert_eq!(json(&answer, 200)[root]["missingSubClusters"], json!(["b"]));
    }
    let nodes = client.call(&GetClusterNodesRequest::default()).await.unwrap().node_reports;
    let over_rpc: BTreeSet<_> = nodes.iter().map(|node| node.node_id.to_string()).collect();
    assert_eq!((ids(&json(&get(&federation, "/nodes").await, 200)["nodes"]["node"]), 2), (over_rpc, nodes.len()));

    let (rows, reports) = (json(&get(&federation, "/apps").await, 200), client.list(Default::default()).await);
    assert_eq!(reports.iter().map(|report| report.application_id).collect::<Vec<_>>(), apps);
    for (row, report) in rows["apps"]["app"].as_array().unwrap().iter().zip(&reports) {
        assert_eq!(row["id"], report.application_id.to_string());
        assert_eq!(row["state"], report.yarn_application_state().as_str_name());
    }
    assert_eq!(rows["apps"]["app"][1]["diagnostics"], reports[1].diagnostics);
    for filter in ["user=bob", "states=finished,killed", "finalStatus=FAILED", "queue=etl"] {
        assert_eq!(ids(&json(&get(&federation, &format!("/apps?{filter}")).await, 200)["apps"]["app"]).len(), 0);
    }
}

#[tokio::test]
async fn what_may_be_in_a_silent_sub_cluster_is_never_called_absent() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    federation.apply_policy(&preferring(&["b"])).await;
    let app = federation.client(0).start("default").await;
    let unknown = ["/apps/application_1_0001", "/nodes/nowhere:1"];
    for path in unknown {
        assert_eq!(get(&federation, path).await.status(), 404);
    }

    federation.subcluster("b").stop().await;
    for path in [&format!("/apps/{app}"), unknown[0], unknown[1]] {
        assert!(refusal(&get(&federation, path).await, 503).contains("sub-cluster b"), "{path}");
    }

    federation.subcluster("a").stop().await;
    assert!(refusal(&get(&federation, "/nodes").await, 503).starts_with("no sub-cluster answered"));
}

#[tokio::test]
async fn a_sub_cluster_that_accepts_and_never_answers_holds_up_no_call_past_its_deadline() {
    let federation = Federation::of(&["a", "b"]).limits(|limits| limits.call_timeout = Duration::from_secs(3));
    let federation = federation.limits(impatient).start().await;
    federation.apply_policy(&preferring(&["b"])).await;
    let app = federation.client(0).start("default").await;
    federation.subcluster("a").stall(Port::Web);

    let merged = ["/nodes", "/apps", "/metrics", "/scheduler"].map(|path| get(&federation, path));
    let (state, info, only_a) = (format!("/apps/{app}/state"), "/info", "/metrics?subClusterId=a");
    let others = [&state, info, only_a].map(|path| get(&federation, path));
    let (merged, others) = tokio::join!(futures::future::join_all(merged), futures::future::join_all(others));

    for answer in merged {
        assert_eq!((answer.status().as_u16(), answer.headers()["plait-missing"].as_bytes()), (200, &b"a"[..]));
    }
    assert_eq!(others.iter().map(|answer| answer.status().as_u16()).collect::<Vec<_>>(), [200, 200, 503]);
}

#[tokio::test]
async fn a_spanning_job_is_one_row_and_is_counted_once() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let (app, _) = spanning(&federation).await;

    let one = json(&get(&federation, &format!("/apps/{app}")).await, 200)["app"].take();
    let mut list = json(&get(&federation, "/apps").await, 200)["apps"]["app"].take();
    assert_eq!(list.as_array().unwrap().len(), 1);
    for row in [one, list[0].take()] {
        assert_eq!([&row["runningContainers"], &row["allocatedMB"]], [2, 256]);
        assert_eq!((&row["applicationTags"], &row["unmanagedApplication"]), (&json!(""), &json!(false)));
    }
    let metrics = &json(&get(&federation, "/metrics").await, 200)["clusterMetrics"];
    assert_eq!([&metrics["appsSubmitted"], &metrics["containersAllocated"], &metrics["totalNodes"]], [1, 2, 4]);

    let in_a = json(&get(&federation, "/apps?subClusterId=a").await, 200);
    assert_eq!(in_a["apps"]["app"][0]["applicationTags"], "plait-secondary");
    assert!(refusal(&get(&federation, "/apps?subClusterId=c").await, 400).contains("no sub-cluster \"c\""));
}

#[tokio::test]
async fn a_limit_holds_for_the_whole_list_and_secondaries_take_none_of_it() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let (spans, _) = spanning(&federation).await;
    federation.apply_policy(&preferring(&["a"])).await;
    let client = federation.client(0);
    let others = [client.start("etl").await, client.start("etl").await];
    spanning(&federation).await;

    for limit in 1..=5 {
        let listed = ids(&json(&get(&federation, &format!("/apps?limit={limit}")).await, 200)["apps"]["app"]);
        assert_eq!(listed.len(), limit.min(4));
        assert!(limit < 4 || [spans, others[0], others[1]].iter().all(|app| listed.contains(&app.to_string())));
    }
}

#[tokio::test]
async fn a_browser_gets_json_from_sub_clusters_that_have_no_xml() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let request = ::http::Request::get(url(&federation, "/ws/v1/cluster/metrics")).header("accept", "application/xml");
    let answer = http::send(request.body("").unwrap()).await.unwrap();
    assert_eq!(json(&answer, 200)["clusterMetrics"]["totalNodes"], 4);
}

#[tokio::test]
async fn a_router_is_ready_once_every_sub_cluster_has_been_probed() {
    let federation = Federation::of(&["a"]).start().await;
    let status = async |path| http::get(&url(&federation, path)).await.unwrap().status();
    assert_eq!([status("/healthz").await, status("/readyz").await], [200, 200]);

    let silent = ScriptedRm::start(|_| std::future::pending()).await;
    let rms: &[RmAddress] = std::slice::from_ref(&silent.address);
    federation.store.register(&id("b"), rms).await.unwrap();
    plait_harness::eventually("the new member", async || (status("/readyz").await == 503).then_some(())).await;
    assert_eq!(status("/healthz").await, 200);

    drop(silent);
    plait_harness::eventually("its probe to fail", async || (status("/readyz").await == 200).then_some(())).await;
}

#[tokio::test]
async fn info_does_not_wait_for_a_first_sub_cluster_whose_web_port_hangs() {
    let endless = |limits: &mut plait_router::Limits| limits.call_timeout = 2 * plait_harness::PATIENCE;
    let federation = Federation::of(&["a", "b"]).limits(endless).start().await;
    federation.subcluster("a").stall(Port::Web);

    let answer = tokio::time::timeout(Duration::from_secs(60), get(&federation, "/info")).await.unwrap();

    assert_eq!(json(&answer, 200)["clusterInfo"]["haState"], "ACTIVE");
}
