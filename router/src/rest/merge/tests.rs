use serde_json::{Value, json};

use super::secondaries::{self, Census, Rows};
use super::*;

fn xml_of(name: &str, value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(|item| xml_of(name, item)).collect(),
        Value::Object(fields) if !fields.is_empty() => {
            let declared = fields.get("type").filter(|_| name == "schedulerInfo");
            let inside = fields.iter().filter(|(_, value)| Some(*value) != declared);
            let inside: String = inside.map(|(name, value)| xml_of(name, value)).collect();
            let attributes = declared.map_or_else(String::new, |kind| format!(" xsi:type={kind}"));
            format!("<{name}{attributes}>{inside}</{name}>")
        }
        Value::Object(_) | Value::Null => format!("<{name}/>"),
        Value::String(text) => format!("<{name}>{text}</{name}>"),
        plain => format!("<{name}>{plain}</{name}>"),
    }
}

/// The answers of sub-clusters a, b, … whose sizes are 1, 3, 5, …
fn answers(format: Format, root: &'static str, bodies: impl IntoIterator<Item = String>) -> Answers {
    let reply = |((id, body), size): ((char, String), u32)| {
        (id.to_string().parse().unwrap(), f64::from(size), Reply::new(body.into()))
    };
    let replies = ('a'..).zip(bodies).zip((1..).step_by(2)).map(reply).collect();
    Answers { format, root, replies, missing: Vec::new() }
}

fn text_of(reply: Option<Reply>) -> String {
    String::from_utf8(reply.unwrap().into_body().into()).unwrap()
}

/// Checks the merge in JSON, and then in the XML of the same content.
#[track_caller]
fn check(root: &'static str, how: impl Fn(Vec<Part>) -> Option<Merged>, parts: &[Value], expected: &Value) {
    let merged = answers(Format::Json, root, parts.iter().map(Value::to_string)).merge(&how);
    assert_eq!(text_of(merged), expected.to_string());
    let merged = answers(Format::Xml, root, parts.iter().map(|part| xml_of(root, part))).merge(&how);
    assert_eq!(text_of(merged).split_once("?>").unwrap().1, xml_of(root, expected));
}

fn listed(lists: Vec<Part>) -> Option<Merged> {
    let Rows { rows, mut rest, .. } = Rows::read(lists)?;
    rest.children_mut().splice(..0, rows);
    Some(rest.into())
}

fn resource(memory: i64) -> Value {
    json!({"memory": memory, "vCores": memory + 1, "resourceInformations": {"resourceInformation": [
        {"name": "gpu", "units": "", "value": memory + 2}]}})
}

#[test]
fn every_field_of_the_metrics_arrives_by_its_own_rule() {
    const ADDED: &str = "appsSubmitted appsCompleted appsPending appsRunning appsFailed appsKilled reservedMB \
        availableMB allocatedMB pendingMB reservedVirtualCores availableVirtualCores allocatedVirtualCores \
        pendingVirtualCores containersAllocated containersReserved containersPending totalMB utilizedMB \
        totalVirtualCores utilizedVirtualCores totalNodes lostNodes unhealthyNodes decommissioningNodes \
        decommissionedNodes rebootedNodes activeNodes shutdownNodes containerAssignedPerSecond \
        totalAllocatedContainersAcrossPartition";
    let metrics = |factor: i64, percent: i64, worst: i64, resource: Value, future: &str| {
        let mut metrics: Value = ADDED.split(' ').zip(1..).map(|(name, place)| (name, place * factor)).collect();
        for (place, name) in (0..).zip(["utilizedMBPercent", "utilizedVirtualCoresPercent"]) {
            metrics[name] = json!(percent + place);
        }
        for (place, name) in (0..).zip(["rmSchedulerBusyPercent", "rmEventQueueSize", "schedulerEventQueueSize"]) {
            metrics[name] = json!(worst + place);
        }
        for kind in ["Used", "Cluster", "Reserved"] {
            metrics[format!("total{kind}ResourcesAcrossPartition")] = resource.clone();
        }
        metrics["future"] = json!([future, "field"]);
        metrics
    };
    let total = json!({"memory": 30, "vCores": 32, "resourceInformations": {"resourceInformation": [
        {"name": "gpu", "units": "", "value": 34}]}});
    let parts = [metrics(100, 10, 9, resource(10), "a"), metrics(300, 50, 4, resource(20), "b")];
    check("clusterMetrics", |parts| by_rule(&tables::METRICS, parts), &parts, &metrics(400, 40, 9, total, "a"));
}

#[test]
fn lists_without_brackets_and_numbers_in_quotes_keep_the_notation_of_the_rm() {
    let label = |name: &str, nodes: &str| json!({"name": name, "activeNMs": nodes});
    let parts = [json!({"nodeLabelInfo": label("gpu", "1")}), json!({}), json!({"nodeLabelInfo": label("gpu", "2")})];
    check("labels", |parts| by_rule(&tables::LABELS, parts), &parts, &json!({"nodeLabelInfo": label("gpu", "3")}));

    let mapping =
        |nodes: Value| json!({"labelsToNodes": {"entry": {"key": {"name": "gpu"}, "value": {"nodes": nodes}}}});
    let parts = [json!({"labelsToNodes": null}), mapping(json!("a:1")), mapping(json!("b:1"))];
    check("mappings", |parts| by_rule(&tables::LABELS_TO_NODES, parts), &parts, &mapping(json!(["a:1", "b:1"])));
}

fn app(id: u32, tags: &str, memory: i64, percent: f64) -> Value {
    json!({"id": id, "applicationTags": tags, "allocatedMB": memory, "clusterUsagePercentage": percent})
}

#[test]
fn a_spanning_application_is_one_row_and_a_secondary_without_its_home_is_none() {
    let mut secondary = app(1, "x,plait-secondary", 20, 40.0);
    secondary["trackingUrl"] = json!("not the home's");
    let parts = [
        json!({"app": [secondary, app(2, "plait-secondary", 5, 1.0), app(3, "plait-secondary", 5, 0.0)]}),
        json!({"app": [app(1, "x", 10, 20.0), app(3, "", -1, 0.0), app(4, "no-plait-secondary", 7, 1.0)], "future": 1}),
    ];
    let rows = [app(1, "x", 30, 25.0), app(3, "", -1, 0.0), app(4, "no-plait-secondary", 7, 1.0)];
    check("apps", listed, &parts, &json!({"app": rows, "future": 1}));
    check("apps", listed, &[json!({"app": [app(2, "plait-secondary", 5, 1.0)]})], &json!({}));
}

#[test]
fn a_map_keeps_its_repeated_keys() {
    let app = |tags: &str, seconds: u32| {
        let entry = |key| format!(r#""entry":{{"key":"{key}","value":"{seconds}"}}"#);
        format!(
            r#"{{"app":{{"applicationTags":"{tags}","resourceSecondsMap":{{{},{}}}}}}}"#,
            entry("mb"),
            entry("cores")
        )
    };
    let folded = answers(Format::Json, "app", [app("", 1), app("plait-secondary", 2)]).merge(secondaries::fold);
    assert_eq!(text_of(folded), app("", 3));
}

#[test]
fn a_map_keeps_its_homes_shape_beside_that_of_another_version() {
    let app = |tags, entries| format!(r#"{{"applicationTags":"{tags}","resourceSecondsMap":{{{entries}}}}}"#);
    let home = app("", r#""entry":[{"key":"mb","value":1}]"#);
    let secondary = app("plait-secondary", r#""entry":{"key":"mb","value":"2"},"entry":{"key":"gpu","value":"4"}"#);
    let folded = answers(Format::Json, "app", [home, secondary]).merge(secondaries::fold);
    assert_eq!(text_of(folded), app("", r#""entry":[{"key":"mb","value":3},{"key":"gpu","value":"4"}]"#));
}

#[test]
fn ten_thousand_applications_with_secondaries_are_merged() {
    let list =
        |tags, every| json!({"app": (0..10_000).step_by(every).map(|id| app(id, tags, 1, 0.0)).collect::<Value>()});
    let parts = [list("", 1), list("plait-secondary", 10)];
    let merged = text_of(answers(Format::Json, "apps", parts.iter().map(Value::to_string)).merge(listed));
    assert_eq!(merged.matches(r#""allocatedMB":1,"#).count(), 9_000);
    assert_eq!(merged.matches(r#""allocatedMB":2,"#).count(), 1_000);
}

#[test]
fn secondaries_are_not_counted_as_applications() {
    let secondary = |state: &str, containers: u32, finished: u32| {
        json!({"applicationTags": "plait-secondary", "applicationType": "SPARK", "state": state,
            "runningContainers": containers, "clusterId": 100, "finishedTime": finished})
    };
    // The last one ended before its RM restarted, and is in none of the RM's metrics.
    let apps = [("RUNNING", 1, 0), ("RUNNING", 0, 0), ("KILLED", 0, 101), ("KILLED", 0, 99)];
    let list =
        json!({"app": apps.map(|(state, containers, finished)| secondary(state, containers, finished))}).to_string();
    let census = Census::take(Document::parse(Format::Json, list.as_bytes(), "apps").unwrap().root);
    let check_deduction = |deduct: fn(&Census, &mut Element), before: Value, after: Value| {
        let before = before.to_string();
        let mut counts = Document::parse(Format::Json, before.as_bytes(), "counts").unwrap();
        deduct(&census, &mut counts.root);
        assert_eq!(counts.write(), after.to_string());
    };
    check_deduction(
        Census::deduct_from_metrics,
        json!({"appsSubmitted": 9, "appsRunning": 3, "appsPending": 0, "appsKilled": 3, "appsFailed": 3}),
        json!({"appsSubmitted": 6, "appsRunning": 2, "appsPending": 0, "appsKilled": 2, "appsFailed": 3}),
    );
    let statistics = |counts: [u32; 3]| {
        let items = [("RUNNING", "*"), ("KILLED", "spark"), ("KILLED", "tez")].into_iter().zip(counts);
        json!({"statItem": items.map(|((state, kind), count)| json!({"state": state, "type": kind, "count": count})).collect::<Value>()})
    };
    check_deduction(Census::deduct_from_statistics, statistics([5, 5, 5]), statistics([3, 3, 5]));
}

fn capacity_scheduler(memory: u32, queues: &[Value]) -> Value {
    let whole = json!({"partitionName": "", "effectiveMaxResource": {"memory": memory}});
    json!({"schedulerInfo": {"type": "capacityScheduler", "capacity": 100.0, "queues": {"queue": queues},
        "capacities": {"queueCapacitiesByPartition": [whole]}}})
}

fn queue(name: &str, share: f64, maximum: f64, used: f64, applications: i32) -> Value {
    json!({"queueName": name, "capacity": share, "usedCapacity": 100.0 * used / share, "maxCapacity": maximum,
        "absoluteCapacity": share, "absoluteMaxCapacity": maximum, "absoluteUsedCapacity": used,
        "numApplications": applications, "maxParallelApps": i32::MAX})
}

#[test]
fn a_queues_percentages_are_of_the_whole_federation() {
    let parts = [
        capacity_scheduler(1000, &[queue("etl", 20.0, 100.0, 20.0, 1), queue("small", 80.0, 100.0, 40.0, 2)]),
        capacity_scheduler(3000, &[queue("etl", 100.0, 100.0, 20.0, 4)]),
    ];
    let whole = capacity_scheduler(4000, &[queue("etl", 80.0, 100.0, 20.0, 5), queue("small", 20.0, 25.0, 10.0, 2)]);
    check("scheduler", schedulers, &parts, &whole);
}

#[test]
fn the_queues_of_hadoop_2_count_by_the_size_of_their_sub_cluster() {
    let mut old = capacity_scheduler(0, &[queue("etl", 100.0, 100.0, 20.0, 4)]);
    old["schedulerInfo"]["capacities"]["queueCapacitiesByPartition"] = json!([{"partitionName": ""}]);
    let parts = [capacity_scheduler(1, &[queue("etl", 20.0, 100.0, 20.0, 1)]), old];
    check("scheduler", schedulers, &parts, &capacity_scheduler(1, &[queue("etl", 80.0, 100.0, 20.0, 5)]));
}

#[test]
fn schedulers_of_different_kinds_are_not_added_up() {
    let fair = |apps: u32| json!({"schedulerInfo": {"type": "fairScheduler", "rootQueue": {"maxApps": apps}}});
    let mut expected = fair(30);
    expected["omittedSubClusters"] = json!(["b"]);
    check("scheduler", schedulers, &[fair(10), capacity_scheduler(1000, &[]), fair(20)], &expected);
}

#[test]
fn the_null_of_hadoop_2_is_an_empty_answer() {
    let labels = r#"{"nodeLabelInfo":[{"name":"ssd"}]}"#;
    let both = answers(Format::Json, "nodeLabelsInfo", ["null", labels].map(String::from));
    assert_eq!(text_of(both.merge(|parts| by_rule(&tables::LABELS, parts))), labels);
}

#[test]
fn an_unreadable_answer_is_named_as_missing() {
    let bodies = ["<html>Please sign in", r#"{"nodes":{"node":[{"id":"n"}]}}"#].map(String::from);
    let merged = answers(Format::Json, "nodes", bodies).merge(|parts| by_rule(&tables::NODES, parts));
    assert_eq!(merged.as_ref().unwrap().headers()["plait-missing"], "a");
    assert_eq!(text_of(merged), r#"{"nodes":{"node":[{"id":"n"}],"missingSubClusters":["a"]}}"#);
}
