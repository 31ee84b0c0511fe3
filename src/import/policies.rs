//! The four forms in which Hadoop's federation writes a queue's weights.

use anyhow::{Context, bail, ensure};
use plait_policy::HadoopQueuePolicy;
use serde::Deserialize;
use serde_json::Value;

use super::{fields, lines};

const LISTING_HEADER: [&str; 3] = ["Queue Name", "AMRM Weight", "Router Weight"];

fn policy(queue: &str, router: &str, amrm: &str, alpha: &str) -> HadoopQueuePolicy {
    let [queue, router_weights, amrm_weights, headroom_alpha] =
        [queue, router, amrm, alpha].map(|it| it.trim().to_owned());
    HadoopQueuePolicy { queue, manager: String::new(), router_weights, amrm_weights, headroom_alpha }
}

/// One argument of `yarn routeradmin -policy -save` on each line.
pub(super) fn from_lines(text: &str) -> anyhow::Result<Vec<HadoopQueuePolicy>> {
    let read = |(number, line): (usize, &str)| match fields(line, ';')[..] {
        [queue, router, amrm, alpha] if !queue.contains(' ') => Ok(policy(queue, router, amrm, alpha)),
        _ => bail!("line {number}: expected QUEUE;ROUTER_WEIGHTS;AMRM_WEIGHTS;ALPHA, as in root.a;sc1:1;sc1:1;1.0"),
    };
    lines(text).map(read).collect()
}

pub(super) fn is_listing(text: &str) -> bool {
    lines(text).any(|(_, line)| cells(line) == LISTING_HEADER)
}

/// The pages that `yarn routeradmin -policy -list` prints, with its log lines between them.
pub(super) fn from_listing(text: &str) -> anyhow::Result<Vec<HadoopQueuePolicy>> {
    let mut policies = Vec::new();
    for (number, line) in lines(text) {
        match cells(line)[..] {
            [queue, amrm, router] if queue != LISTING_HEADER[0] => policies.push(policy(queue, router, amrm, "")),
            // A rule, a title, a header or a log line.
            [] | [_, _, _] => {}
            [title] if !title.contains(':') => {}
            _ => bail!("line {number}: expected a queue, its AMRM weights and its Router weights"),
        }
    }
    Ok(policies)
}

fn cells(line: &str) -> Vec<&str> {
    line.strip_prefix('|').map_or(Vec::new(), |row| row.trim_end_matches('|').split('|').map(str::trim).collect())
}

#[derive(Deserialize)]
struct Batch {
    #[serde(default)]
    weight: Vec<Group>,
    #[serde(default)]
    queue: Vec<Queue>,
}

#[derive(Deserialize)]
struct Group {
    queue: Vec<Queue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Queue {
    name: String,
    router_policy_weights: Weights,
    amrm_policy_weights: Weights,
    headroom_alpha: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Weights {
    #[serde(default)]
    sub_cluster_id_info: Vec<Weight>,
}

#[derive(Deserialize)]
struct Weight {
    id: String,
    weight: String,
}

/// The file of `yarn routeradmin -policy -batch-save`.
pub(super) fn from_xml(text: &str) -> anyhow::Result<Vec<HadoopQueuePolicy>> {
    let batch: Batch = quick_xml::de::from_str(text.trim_start()).context("it is not a file of <federationWeights>")?;
    let list = |weights: &Weights| {
        let entries = weights.sub_cluster_id_info.iter().map(|it| format!("{}:{}", it.id.trim(), it.weight.trim()));
        entries.collect::<Vec<_>>().join(",")
    };
    let queues = batch.weight.iter().flat_map(|group| &group.queue).chain(&batch.queue);
    let read = |it: &Queue| {
        policy(&it.name, &list(&it.router_policy_weights), &list(&it.amrm_policy_weights), &it.headroom_alpha)
    };
    Ok(queues.map(read).collect())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WeightedPolicyInfo {
    #[serde(default)]
    router_policy_weights: Value,
    #[serde(default)]
    amrm_policy_weights: Value,
    #[serde(default)]
    headroom_alpha: Value,
}

pub(super) fn from_json(text: &str, queue: &str) -> anyhow::Result<HadoopQueuePolicy> {
    let info: WeightedPolicyInfo = serde_json::from_str(text).context("it is not a WeightedPolicyInfo")?;
    // Hadoop's default.
    let alpha = if info.headroom_alpha.is_null() { "0".to_owned() } else { word(&info.headroom_alpha)? };
    Ok(policy(queue, &json_weights(&info.router_policy_weights)?, &json_weights(&info.amrm_policy_weights)?, &alpha))
}

/// Hadoop writes a list of one entry as that entry.
fn json_weights(map: &Value) -> anyhow::Result<String> {
    let entries = match &map["entry"] {
        Value::Array(entries) => entries.iter().collect(),
        Value::Null => {
            let is_empty = map.is_null() || map.as_object().is_some_and(|map| map.is_empty());
            ensure!(is_empty, r#"expected weights such as {{"entry":[{{"key":{{"id":"sc1"}},"value":"1.0"}}]}}"#);
            Vec::new()
        }
        entry => vec![entry],
    };
    let pair = |entry: &Value| Ok(format!("{}:{}", word(&entry["key"]["id"])?, word(&entry["value"])?));
    Ok(entries.into_iter().map(pair).collect::<anyhow::Result<Vec<_>>>()?.join(","))
}

/// Hadoop writes numbers as text, and people may not.
fn word(value: &Value) -> anyhow::Result<String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        _ => bail!("each weight needs a key with an id, and a number as its value; headroomAlpha is a number too"),
    }
}
