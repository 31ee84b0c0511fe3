//! What the document says about global quota.
//!
//! A queue's `guarantee` and `limit` cover all the queues below it together. Those of `*` apply to each leaf queue by
//! itself, where neither it nor a parent sets the key.

use std::collections::BTreeSet;

use super::{Layer, Policy};
use crate::queue::{ANY, full_queue_name, lineage};
use crate::resources::{MEMORY, VCORES};
use crate::{Allowance, OverLimit, Quota, Resources, Snapshot, SubclusterId, Usage};

/// The most resource types that a policy's quotas may name, memory and cores included.
pub const MAX_QUOTA_RESOURCES: usize = 8;

impl Policy {
    pub fn guarantee(&self, queue: &str, is_leaf: bool) -> Option<&Quota> {
        self.quota(queue, is_leaf, |layer| &layer.guarantee)
    }

    pub fn limit(&self, queue: &str, is_leaf: bool) -> Option<&Quota> {
        self.quota(queue, is_leaf, |layer| &layer.limit)
    }

    /// Every limit on a job in this queue, with the queue that it belongs to.
    pub fn limits_on<'a>(&'a self, queue: &'a str) -> impl Iterator<Item = (&'a str, &'a Quota)> {
        lineage(queue).filter_map(move |path| Some((path, self.limit(path, path == queue)?)))
    }

    /// The least of those limits, for each resource.
    pub fn tightest_limit(&self, queue: &str) -> Quota {
        let mut tightest = Quota::new();
        for (name, &most) in self.limits_on(queue).flat_map(|(_, limit)| limit) {
            tightest.entry(name.clone()).and_modify(|least| *least = most.min(*least)).or_insert(most);
        }
        tightest
    }

    /// The tables that set a guarantee or a limit, by their full names or `*`.
    pub fn quota_tables(&self) -> impl Iterator<Item = &str> {
        let bound = self.queues.iter().filter(|(_, layer)| !layer.guarantee.is_empty() || !layer.limit.is_empty());
        bound.map(|(name, _)| name.as_str())
    }

    /// The resources beyond memory and cores that some quota names.
    pub fn quota_resources(&self) -> BTreeSet<&str> {
        self.queues.values().flat_map(Layer::quota_resources).collect()
    }

    /// What a job may have while no generator runs: an equal part of each limit, and no recall.
    pub fn allowance_unaided<'a>(
        &self,
        usage: &Usage,
        snapshots: impl Iterator<Item = (&'a SubclusterId, &'a Snapshot)> + Clone,
    ) -> Allowance {
        let mut cap = Quota::new();
        for (queue, limit) in self.limits_on(&usage.queue) {
            let span = self.resolve(queue, None).span;
            let running = snapshots.clone().filter_map(|(id, snapshot)| {
                let name = span.queue_in(id).map_or_else(|| queue.to_owned(), full_queue_name);
                Some(snapshot.queues.get(&name)?.running_apps)
            });
            // An RM counts a secondary as an application, so a job has one part for each sub-cluster that it is in.
            let own = usage.held.len().max(1) as f64;
            let part = own / (running.sum::<u64>() as f64).max(own);
            for (name, amount) in limit {
                let tasks = (*amount as f64 * part) as i64 - usage.master.get(name);
                let least = cap.entry(name.clone()).or_insert(i64::MAX);
                // Any cap above zero lets one container through.
                *least = tasks.max((*amount).min(1)).min(*least);
            }
        }
        Allowance { serial: usage.allowance.serial, cap, ..Allowance::default() }
    }

    /// A limit under which an AM of this size could never run.
    pub(crate) fn limit_below(&self, queue: &str, master: &Resources) -> Option<OverLimit> {
        self.limits_on(queue).find_map(|(queue, limit)| {
            let (name, &limit) = limit.iter().find(|(name, most)| master.get(name) > **most)?;
            Some(OverLimit { queue: queue.to_owned(), resource: name.clone(), needed: master.get(name), limit })
        })
    }

    fn quota(&self, queue: &str, is_leaf: bool, key: fn(&Layer) -> &Quota) -> Option<&Quota> {
        let of = |table: &str| self.queues.get(table).map(key).filter(|quota| !quota.is_empty());
        of(queue).or_else(|| of(ANY).filter(|_| is_leaf && lineage(queue).all(|table| of(table).is_none())))
    }
}

impl Layer {
    pub(super) fn quota_resources(&self) -> impl Iterator<Item = &str> {
        let names = self.guarantee.keys().chain(self.limit.keys()).map(String::as_str);
        names.filter(|name| ![MEMORY, VCORES].contains(name))
    }
}
