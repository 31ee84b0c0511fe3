use plait_proto::wire::{self, Value};
use plait_proto::yarn::*;
use prost::Message;

use super::{Part, Rules, merge, tables};

fn merged<M: Message + Default>(rules: &Rules, messages: &[(M, f64)]) -> M {
    let encoded: Vec<_> = messages.iter().map(|(message, size)| (message.encode_to_vec(), *size)).collect();
    let parts: Vec<_> = encoded.iter().map(|(message, size)| Part { message, size: *size }).collect();
    M::decode(&*merge(rules, &parts).unwrap()).unwrap()
}

fn queue(name: &str, capacity: f32, current_capacity: f32) -> QueueInfo {
    QueueInfo { queue_name: name.into(), capacity, current_capacity, ..Default::default() }
}

#[test]
fn an_unknown_field_reads_as_the_first_parts_and_loses_no_value() {
    let messages = [&["a1", "a2"][..], &["b"], &["a1", "a2"]].map(|values| {
        let mut message = Vec::new();
        values.iter().for_each(|value| wire::put(&mut message, 900, Value::from(*value)));
        message
    });
    let parts: Vec<_> = messages.iter().map(|message| Part { message, size: 1.0 }).collect();
    let merged = merge(&tables::METRICS, &parts).unwrap();
    assert_eq!(wire::repeated(&merged, 900).collect::<Result<Vec<_>, _>>().unwrap(), [&b"b"[..], b"a1", b"a2"]);
}

#[test]
fn a_queues_fractions_are_weighted_by_what_they_are_fractions_of() {
    let queue = merged(&tables::QUEUE, &[(queue("etl", 0.5, 1.0), 300.0), (queue("etl", 0.1, 0.0), 100.0)]);
    assert_eq!((queue.capacity, queue.current_capacity), (0.4, 150.0 / 160.0));
}

#[test]
fn children_pair_up_across_schedulers_naming_styles() {
    let root = |children: &[&str]| QueueInfo {
        child_queues: children.iter().map(|name| queue(name, 0.5, 0.0)).collect(),
        ..queue("root", 1.0, 0.0)
    };
    let root = merged(&tables::QUEUE, &[(root(&["etl", "ml"]), 1.0), (root(&["root.web", "root.etl"]), 1.0)]);
    assert_eq!(root.child_queues.iter().map(|child| &child.queue_name).collect::<Vec<_>>(), ["etl", "ml", "root.web"]);
}

#[test]
fn limits_add_up_without_wrapping_and_unknown_figures_are_left_out() {
    let limited = |apps| (QueueInfo { max_parallel_apps: Some(apps), ..Default::default() }, 1.0);
    let sum = |a, b| merged(&tables::QUEUE, &[limited(a), limited(b)]).max_parallel_apps();
    assert_eq!([sum(3, 4), sum(i32::MAX, i32::MAX), sum(-1, 4), sum(-1, -1)], [7, i32::MAX, 4, -1]);
}

#[test]
fn a_labels_nodes_are_united_and_a_profile_is_not_added_up() {
    let node = |host: &str| NodeId { host: host.into(), port: 1 };
    let gpu = |hosts: &[&str]| GetLabelsToNodesResponse {
        labels_to_nodes: vec![LabelsToNodeIds {
            node_labels: "gpu".into(),
            node_id: hosts.iter().copied().map(node).collect(),
        }],
    };
    assert_eq!(merged(&tables::LABELS_TO_NODES, &[(gpu(&["a"]), 1.0), (gpu(&["b", "a"]), 1.0)]), gpu(&["a", "b"]));

    let profile = |memory, virtual_cores| GetResourceProfileResponse {
        resources: Resource { memory, virtual_cores, ..Default::default() },
    };
    assert_eq!(merged(&tables::PROFILE, &[(profile(1024, 4), 1.0), (profile(2048, 2), 1.0)]), profile(2048, 4));
}

#[test]
fn a_resource_type_is_added_and_compared_in_the_first_parts_unit() {
    let disk = |value, units: &str| Resource {
        resource_value_map: vec![ResourceInformation { key: "disk".into(), value, units: units.into() }],
        ..Default::default()
    };
    let parts = [disk(512, "Mi"), disk(2, "Gi")];
    let usages =
        parts.clone().map(|it| (ApplicationResourceUsageReport { used_resources: it, ..Default::default() }, 1.0));
    assert_eq!(merged(&tables::USAGE, &usages).used_resources, disk(2560, "Mi"));
    let profiles = parts.map(|resources| (GetResourceProfileResponse { resources }, 1.0));
    assert_eq!(merged(&tables::PROFILE, &profiles).resources, disk(2048, "Mi"));
}

#[test]
fn a_broken_reply_is_an_error() {
    let parts = [&[0x0a, 0x05, 0x01][..], &[]].map(|message| Part { message, size: 1.0 });
    assert!(merge(&tables::NODES, &parts).is_err());
}
