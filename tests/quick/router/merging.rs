//! Answers that several sub-clusters give together.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use plait_ipc::{Exception, class};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::*;
use plait_subcluster::builtin::Port;
use prost::Message;
use tokio::sync::Barrier;

use super::{impatient, over, thrown};
use crate::federation::{Federation, ScriptedRm};

#[tokio::test]
async fn nodes_and_labels_cover_the_sub_clusters_that_answer() {
    let labelled = |label: &'static str| {
        move |config: &mut plait_subcluster::builtin::Config| config.nodes[0].label = label.into()
    };
    let builder = Federation::builder().builtin_with("a", labelled("gpu")).builtin_with("b", labelled("ssd"));
    let federation = builder.builtin_with("c", labelled("gpu")).limits(impatient).start().await;
    let client = federation.client(0);
    let nodes_and_labels = async || {
        let nodes = client.call(&GetClusterNodesRequest::default()).await.unwrap().node_reports;
        let labels = client.call(&GetClusterNodeLabelsRequest {}).await.unwrap().node_labels;
        (nodes.len(), labels.into_iter().map(|label| label.name).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(nodes_and_labels().await, (6, "gpu ssd".into()));

    federation.subcluster("b").stop().await;
    assert_eq!(nodes_and_labels().await, (4, "gpu".into()));

    // One that hangs is waited for only until a probe has failed.
    federation.subcluster("c").stall(Port::Client);
    let started = std::time::Instant::now();
    assert_eq!(nodes_and_labels().await, (2, "gpu".into()));
    assert!(started.elapsed() < federation.routers[0].router.limits().call_timeout);
}

#[tokio::test]
async fn a_list_that_nobody_answered_is_an_error_that_names_them() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    for name in ["a", "b"] {
        federation.subcluster(name).stop().await;
    }

    let error = thrown(federation.client(0).call(&GetClusterNodesRequest::default()).await, class::STANDBY);

    assert!(error.message.contains("sub-cluster a: ") && error.message.contains("sub-cluster b: "), "{error}");
}

#[tokio::test]
async fn all_sub_clusters_are_asked_at_the_same_time() {
    let all_asked = Arc::new(Barrier::new(10));
    let start = |_| {
        let all_asked = all_asked.clone();
        ScriptedRm::start(move |request| {
            let all_asked = all_asked.clone();
            async move {
                if request.method == "getClusterNodes" {
                    all_asked.wait().await;
                }
                Ok(GetClusterNodesResponse { node_reports: vec![NodeReport::default()] }.encode_to_vec().into())
            }
        })
    };
    let rms = join_all((0..10).map(start)).await;
    let federation = over(&rms).start().await;

    let nodes = federation.client(0).call(&GetClusterNodesRequest::default()).await.unwrap();

    assert_eq!(nodes.node_reports.len(), 10);
}

/// A message whose fields 1 to `count` hold their own number times `factor`.
fn numbered(count: u32, factor: i64) -> Vec<u8> {
    let mut message = Vec::new();
    (1..=count).for_each(|number| wire::put(&mut message, number, Value::from(i64::from(number) * factor)));
    message
}

fn nested(path: &[u32], message: &[u8]) -> Vec<u8> {
    wire::replace(&[], path, Value::Bytes(message)).unwrap()
}

#[tokio::test]
async fn every_metric_arrives_merged_by_its_own_rule() {
    let statistics = [GetQueueInfoResponse::QUEUE_INFO, QueueInfo::QUEUE_STATISTICS];
    let rms = join_all([100, 1].map(|factor| {
        let metrics = nested(&[GetClusterMetricsResponse::CLUSTER_METRICS], &numbered(8, factor));
        ScriptedRm::replying([
            ("getClusterMetrics", metrics),
            ("getQueueInfo", nested(&statistics, &numbered(18, factor))),
        ])
    }));
    let rms = rms.await;
    let federation = over(&rms).start().await;
    let client = federation.client(0);

    let metrics = client.call(&GetClusterMetricsRequest {}).await.unwrap().cluster_metrics;
    let queue = client.call(&GetQueueInfoRequest::default()).await.unwrap().queue_info.unwrap();

    assert_eq!(metrics, YarnClusterMetrics::decode(&*numbered(8, 101)).unwrap());
    let sums = QueueStatistics::decode(&*numbered(18, 101)).unwrap();
    assert_eq!(queue.queue_statistics, Some(QueueStatistics { num_active_users: 700, ..sums }));
}

#[tokio::test]
async fn a_queue_on_two_kinds_of_scheduler_has_no_invented_totals_and_a_view_of_each() {
    let queue = |scheduler: &str, capacity| QueueInfo {
        capacity,
        scheduler_type: Some(scheduler.into()),
        ..Default::default()
    };
    let capacity = QueueInfo { max_parallel_apps: Some(10), ..queue("CapacityScheduler", 0.75) };
    let fair = QueueInfo { max_resource_memory: Some(4096), max_running_app: Some(5), ..queue("FairScheduler", 0.25) };
    let rms = join_all([Some(capacity), Some(fair.clone()), None].map(|queue_info| {
        ScriptedRm::replying([("getQueueInfo", GetQueueInfoResponse { queue_info }.encode_to_vec())])
    }));
    let rms = rms.await;
    let federation = over(&rms).start().await;
    let client = federation.client(0);
    let ask = async |id: Option<&str>| {
        let request = GetQueueInfoRequest { sub_cluster_id: id.map(Into::into), ..Default::default() };
        client.call(&request).await.map(|reply| reply.queue_info)
    };

    assert_eq!(ask(None).await, Ok(Some(QueueInfo { capacity: 0.5, ..Default::default() })));
    assert_eq!([ask(Some("sc1")).await, ask(Some("sc2")).await], [Ok(Some(fair)), Ok(None)]);
    assert!(thrown(ask(Some("sc9")).await, class::YARN).message.contains("sc9"));
}

#[tokio::test]
async fn a_field_that_plait_does_not_know_survives_every_merge_at_both_levels() {
    const UNKNOWN: u32 = 900;
    // Each merged call, and the field of its reply that holds a message.
    const MERGED: [(&str, u32); 16] = [
        ("getNewApplication", 2),
        ("getApplications", 1),
        ("getClusterMetrics", 1),
        ("getClusterNodes", 1),
        ("getQueueInfo", 1),
        ("getQueueUserAcls", 1),
        ("getClusterNodeLabels", 2),
        ("getNodeToLabels", 1),
        ("getLabelsToNodes", 1),
        ("getClusterNodeAttributes", 1),
        ("getAttributesToNodes", 1),
        ("getNodesToAttributes", 1),
        ("getResourceProfiles", 1),
        ("getResourceProfile", 1),
        ("getResourceTypeInfo", 1),
        ("listReservations", 1),
    ];
    let marked = |message: &[u8], mark: &str| wire::replace(message, &[UNKNOWN], mark.into()).unwrap();
    let rms = join_all(["first", "second"].map(|mark| {
        ScriptedRm::replying(
            MERGED.map(|(method, field)| (method, marked(&nested(&[field], &marked(&[], mark)), mark))),
        )
    }));
    let rms = rms.await;
    let federation = over(&rms).start().await;
    let marks = |message: &[u8]| {
        let mut marks: Vec<_> = wire::repeated(message, UNKNOWN).map(|mark| mark.unwrap().to_vec()).collect();
        marks.sort();
        marks
    };

    for (method, field) in MERGED {
        let reply = federation.client(0).forward(method, Bytes::new()).await.unwrap();
        let inner = wire::repeated(&reply, field).collect::<Result<Vec<_>, _>>().unwrap().concat();
        assert_eq!([marks(&reply), marks(&inner)], [[&b"first"[..], b"second"]; 2], "{method}");
    }
}

#[tokio::test]
async fn an_rm_that_lacks_a_call_neither_fails_it_nor_hides_the_real_error() {
    let disabled = || Err(Exception::new(class::FEATURE_NOT_ENABLED, "profiles are off"));
    let answer = move |request: plait_ipc::Request| {
        std::future::ready(if request.method == "getResourceProfiles" { disabled() } else { Ok(Bytes::new()) })
    };
    let rms = [ScriptedRm::replying([]).await, ScriptedRm::start(answer).await];
    let federation = over(&rms).start().await;
    let client = federation.client(0);

    client.call(&GetClusterNodeAttributesRequest {}).await.unwrap();
    thrown(client.call(&GetAllResourceProfilesRequest {}).await, class::FEATURE_NOT_ENABLED);
    thrown(client.forward("getTheWeather", Bytes::new()).await, class::NO_SUCH_METHOD);
    thrown(client.forward("getApplicationReport", vec![0x0a, 0x09]).await, class::YARN);
}

#[tokio::test]
async fn filters_go_down_to_the_rms_and_a_hundred_thousand_rows_come_back_in_one_call_each() {
    let rms = join_all([1, 2].map(|timestamp| {
        let report = |id| ApplicationReport { application_id: ApplicationId::new(timestamp, id), ..Default::default() };
        let list = GetApplicationsResponse { applications: (0..50_000).map(report).collect() };
        ScriptedRm::replying([("getApplications", list.encode_to_vec())])
    }));
    let rms = rms.await;
    let federation = over(&rms).start().await;
    let by_type = GetApplicationsRequest { application_types: vec!["SPARK".into()], ..Default::default() };
    let by_tag =
        GetApplicationsRequest { application_tags: vec!["x".into()], limit: Some(60_000), ..Default::default() };

    for (filter, rows) in [(&by_type, 100_000), (&by_tag, 60_000)] {
        let reply = federation.client(0).forward("getApplications", filter.encode_to_vec()).await.unwrap();
        assert_eq!(wire::fields(&reply).count(), rows);
    }

    for rm in &rms {
        assert_eq!(rm.seen("getApplications"), [by_type.encode_to_vec(), by_tag.encode_to_vec()]);
    }
}

#[tokio::test]
async fn tracking_urls_that_lead_through_an_rm_lead_through_the_router() {
    let application_id = ApplicationId::new(1, 1);
    let report = |url: &str| ApplicationReport { application_id, tracking_url: url.into(), ..Default::default() };
    let path = format!("/proxy/{application_id}/");
    let (proxied, own) = (format!("https://rm.example:8090{path}"), "http://driver.example:4040/jobs");
    let attempt = ApplicationAttemptReport { tracking_url: proxied.clone(), ..Default::default() };
    let rms = [ScriptedRm::replying([
        ("getApplicationReport", GetApplicationReportResponse { application_report: report(&proxied) }.encode_to_vec()),
        (
            "getApplications",
            GetApplicationsResponse { applications: vec![report(&proxied), report(own)] }.encode_to_vec(),
        ),
        (
            "getApplicationAttempts",
            GetApplicationAttemptsResponse { application_attempts: vec![attempt] }.encode_to_vec(),
        ),
    ])
    .await];
    let federation = over(&rms).start().await;
    let (client, routed) = (federation.client(0), format!("http://{}{path}", federation.routers[0].addresses.web));

    assert_eq!(client.report(application_id).await, Ok(report(&routed)));
    assert_eq!(client.list(GetApplicationsRequest::default()).await, [report(&routed), report(own)]);
    let attempts = client.call(&GetApplicationAttemptsRequest { application_id }).await.unwrap();
    assert_eq!(attempts.application_attempts[0].tracking_url, routed);
}
