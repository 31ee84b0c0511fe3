//! Merges the queue trees of `/scheduler`.
//!
//! Percentages of clusters of different sizes do not add up. So each queue's absolute shares are
//! first restated as shares of the federation, then added, and the relative ones follow from them.

use std::collections::HashMap;

use super::rule::{scale, set_float};
use super::tables::{CAPACITY_QUEUE, FAIR, FIFO, SHARES};
use super::{Merged, Part, Rule, by_rule};
use crate::rest::document::Element;

const INFO: &str = "schedulerInfo";
const DEFAULT_PARTITION: &str = "";

/// A figure for each node label.
type ByPartition<T> = HashMap<String, T>;

/// Schedulers of different kinds have no figures in common. The kind with the most memory is shown.
pub(in crate::rest) fn schedulers(mut parts: Vec<Part>) -> Option<Merged> {
    let infos: Vec<_> = parts.iter_mut().map(|part| part.root.take_all(INFO).pop()).collect();
    let kinds: Vec<_> = infos.iter().map(|info| info.as_ref()?.declared_type()).collect();
    let memory =
        |kind| parts.iter().zip(&kinds).filter(|(_, own)| *own == kind).map(|(part, _)| part.size).sum::<f64>();
    let shown = kinds.iter().reduce(|best, next| if memory(next) > memory(best) { next } else { best })?;

    let (mut alike, mut omitted) = (Vec::new(), Vec::new());
    for ((part, info), kind) in parts.iter().zip(infos).zip(&kinds) {
        if kind == shown {
            alike.extend(info.map(|info| (info, part.size)))
        } else {
            omitted.push(part.subcluster.clone())
        }
    }
    let (alike, memories): (Vec<_>, Vec<_>) = alike.into_iter().unzip();
    let info = match shown.as_deref() {
        Some("capacityScheduler") if alike.len() > 1 => merge_capacity(alike, &memories),
        Some("fifoScheduler") => FIFO.merge(alike),
        _ => FAIR.merge(alike),
    };
    let mut root = by_rule(&Rule::Record(&[]), parts)?.root;
    root.children_mut().splice(..0, info);
    Some(Merged { root, omitted })
}

fn merge_capacity<'a>(mut roots: Vec<Element<'a>>, memories: &[f64]) -> Option<Element<'a>> {
    let sizes: Vec<_> = roots.iter_mut().zip(memories).map(|(root, all)| memory_by_partition(root, *all)).collect();
    for (root, size) in roots.iter_mut().zip(&sizes) {
        let weights = size.keys().map(|partition| (partition.clone(), weight(size, &sizes, partition)));
        restate(root, &weights.collect());
    }
    let mut root = CAPACITY_QUEUE.merge(roots)?;
    derive(&mut root, &ByPartition::new());
    // The root has its absolute shares only among its partitions.
    let used = partitions(&mut root)
        .find(|share| partition_of(share) == DEFAULT_PARTITION)
        .and_then(|share| share.value_at("usedCapacity"));
    if let Some((field, used)) = root.child_mut("usedCapacity").zip(used) {
        set_float(field, used);
    }
    Some(root)
}

/// Hadoop 2 gives no partition's size, so there each counts as the whole sub-cluster, of `all` memory.
fn memory_by_partition(root: &mut Element, all: f64) -> ByPartition<f64> {
    let memory = |share: &Element| share.value_at("effectiveMaxResource/memory").unwrap_or(all);
    let mut sizes: ByPartition<f64> = partitions(root).map(|share| (partition_of(share), memory(share))).collect();
    sizes.entry(DEFAULT_PARTITION.to_owned()).or_default();
    sizes
}

/// One RM's part of a partition. Where it has no nodes at all, those that have it count alike.
fn weight(own: &ByPartition<f64>, all: &[ByPartition<f64>], partition: &str) -> f64 {
    let sizes = || all.iter().filter_map(|sizes| sizes.get(partition));
    let total: f64 = sizes().sum();
    if total > 0.0 { own[partition] / total } else { 1.0 / sizes().count() as f64 }
}

fn restate(queue: &mut Element, weights: &ByPartition<f64>) {
    each_share(queue, |share| scale(share, SHARES, weights.get(&partition_of(share)).copied().unwrap_or(0.0)));
    children(queue).for_each(|child| restate(child, weights));
}

/// `parent` has the parent queue's absolute capacity and absolute maximum.
fn derive(queue: &mut Element, parent: &ByPartition<(f64, f64)>) {
    let mut own = ByPartition::new();
    each_share(queue, |share| {
        let [capacity, maximum, used] =
            ["absoluteCapacity", "absoluteMaxCapacity", "absoluteUsedCapacity"].map(|name| share.value_at::<f64>(name));
        let (Some(capacity), Some(maximum), Some(used)) = (capacity, maximum, used) else { return };
        let partition = partition_of(share);
        let (parent_capacity, parent_maximum) = parent.get(&partition).copied().unwrap_or((100.0, 100.0));
        for (name, ratio) in [
            ("capacity", capacity / parent_capacity),
            ("maxCapacity", maximum / parent_maximum),
            ("usedCapacity", used / capacity),
        ] {
            share.all_mut(name).for_each(|field| set_float(field, 100.0 * ratio));
        }
        own.insert(partition, (capacity, maximum));
    });
    children(queue).for_each(|child| derive(child, &own));
}

/// A queue has its shares of each partition, and those of the default one once more on itself.
fn each_share(queue: &mut Element, mut visit: impl FnMut(&mut Element)) {
    visit(queue);
    partitions(queue).for_each(visit);
}

fn partition_of(share: &Element) -> String {
    share.text_at("partitionName").unwrap_or_default()
}

fn partitions<'q, 'a>(queue: &'q mut Element<'a>) -> impl Iterator<Item = &'q mut Element<'a>> {
    queue.all_mut("capacities").flat_map(|list| list.all_mut("queueCapacitiesByPartition"))
}

fn children<'q, 'a>(queue: &'q mut Element<'a>) -> impl Iterator<Item = &'q mut Element<'a>> {
    queue.all_mut("queues").flat_map(|list| list.all_mut("queue"))
}
