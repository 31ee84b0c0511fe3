//! The queue tree, from the page of each of Hadoop's three schedulers.

use std::collections::{BTreeMap, BTreeSet};

use plait_policy::{AutoCreation, QueueSnapshot, Resources, Scheduler, Snapshot};
use serde::Deserialize;

use super::pages::{Amount, count};
use super::rm::Page;

const ROOT: &str = "root";

type Queues = BTreeMap<String, QueueSnapshot>;

#[derive(Default, Deserialize)]
pub(super) struct SchedulerPage {
    scheduler: Wrapper,
}

impl Page for SchedulerPage {
    const PATH: &str = "/ws/v1/cluster/scheduler";
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wrapper {
    scheduler_info: SchedulerInfo,
}

/// Not an enum tagged by `type`, which serde would first copy into a tree many times the page's size.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchedulerInfo {
    r#type: String,
    /// It came with the naming of queues by their paths.
    queue_path: Option<String>,
    queues: Option<Children<CapacityQueue>>,
    #[serde(default)]
    auto_creation_eligibility: String,
    root_queue: Option<FairQueue>,
}

#[derive(Deserialize)]
struct Children<Q> {
    queue: Option<Vec<Q>>,
}

fn children<Q>(children: Option<Children<Q>>) -> impl Iterator<Item = Q> {
    children.and_then(|children| children.queue).into_iter().flatten()
}

impl SchedulerPage {
    pub(super) fn kind(&self) -> Scheduler {
        match self.scheduler.scheduler_info.r#type.as_str() {
            "capacityScheduler" => Scheduler::Capacity,
            "fairScheduler" => Scheduler::Fair,
            "fifoScheduler" => Scheduler::Fifo,
            _ => Scheduler::Unknown,
        }
    }

    /// Adds the queues to a snapshot that has the cluster's totals.
    pub(super) fn complete(self, mut snapshot: Snapshot) -> Snapshot {
        snapshot.scheduler = self.kind();
        let (info, queues) = (self.scheduler.scheduler_info, &mut snapshot.queues);
        let mut root = QueueSnapshot { parent: true, ..QueueSnapshot::default() };
        match (snapshot.scheduler, info.root_queue) {
            (Scheduler::Capacity, _) if info.queues.is_some() => {
                root.creates = auto_creation(&info.auto_creation_eligibility);
                snapshot.short_names_only = info.queue_path.is_none();
                for child in children(info.queues) {
                    add_all(&mut root, &child.flatten(ROOT, snapshot.capacity.memory_mb, queues));
                }
            }
            (Scheduler::Fair, Some(mut tree)) => {
                snapshot.capacity = std::mem::take(&mut tree.cluster_resources.0);
                root = tree.flatten(queues);
            }
            (Scheduler::Fifo, _) => {
                let (used, pending) = (snapshot.used.clone(), snapshot.pending.clone());
                let (running_apps, pending_apps) = (snapshot.running_apps, snapshot.pending_apps);
                let only = QueueSnapshot { used, pending, running_apps, pending_apps, ..QueueSnapshot::default() };
                add_all(&mut root, &only);
                queues.insert(format!("{ROOT}.default"), only);
            }
            _ => return snapshot,
        }
        (snapshot.used, snapshot.pending) = (root.used.clone(), root.pending.clone());
        snapshot.queues.insert(ROOT.into(), root);
        snapshot
    }
}

fn add_apps(parent: &mut QueueSnapshot, child: &QueueSnapshot) {
    parent.running_apps += child.running_apps;
    parent.pending_apps += child.pending_apps;
}

fn add_all(parent: &mut QueueSnapshot, child: &QueueSnapshot) {
    add_apps(parent, child);
    parent.used += &child.used;
    parent.pending += &child.pending;
}

fn sum<'a>(amounts: impl Iterator<Item = &'a Amount>) -> Resources {
    amounts.fold(Resources::default(), |mut sum, amount| {
        sum += &amount.0;
        sum
    })
}

/// Only a leaf counts its active applications.
fn reserved(amount: Resources, active_apps: Option<i64>) -> Option<Box<Resources>> {
    (active_apps.is_some() && amount.memory_mb > 0).then(|| Box::new(amount))
}

fn auto_creation(eligibility: &str) -> AutoCreation {
    match eligibility {
        "legacy" => AutoCreation::Legacy,
        "flexible" => AutoCreation::Flexible,
        _ => AutoCreation::Off,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CapacityQueue {
    queue_name: String,
    state: String,
    resources: Usage,
    capacities: Option<Capacities>,
    maximum_allocation: Option<Amount>,
    #[serde(default)]
    node_labels: BTreeSet<String>,
    #[serde(default)]
    auto_creation_eligibility: String,
    /// All that versions before 3.4 say of creating queues.
    #[serde(default)]
    auto_create_child_queue_enabled: bool,
    /// Only a leaf has these two.
    num_active_applications: Option<i64>,
    num_pending_applications: Option<i64>,
    /// Marks a queue that takes reservations. It is shown as a parent, but takes applications too.
    #[serde(default)]
    hide_reservation_queues: bool,
    queues: Option<Children<CapacityQueue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    #[serde(default)]
    resource_usages_by_partition: Vec<PartitionUsage>,
}

#[derive(Deserialize)]
struct PartitionUsage {
    /// It includes what is reserved.
    used: Amount,
    #[serde(default)]
    reserved: Amount,
    pending: Amount,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capacities {
    #[serde(default)]
    queue_capacities_by_partition: Vec<PartitionCapacity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PartitionCapacity {
    effective_max_resource: Option<Amount>,
    absolute_max_capacity: Option<f64>,
}

impl Capacities {
    /// Hadoop 2 gives only percentages, and not the partitions' sizes, so there the largest is taken of all memory.
    fn max(&self, cluster_mb: i64) -> Option<Resources> {
        let partitions = || self.queue_capacities_by_partition.iter();
        let mut caps = partitions().filter_map(|partition| partition.effective_max_resource.as_ref()).peekable();
        if caps.peek().is_some() {
            return Some(sum(caps));
        }
        let percent = partitions().filter_map(|partition| partition.absolute_max_capacity).reduce(f64::max)?;
        Some(Resources::new((cluster_mb as f64 * percent / 100.0).round() as i64, 0))
    }
}

impl CapacityQueue {
    /// Enters this queue and those below it, and returns this one.
    fn flatten(self, parent: &str, cluster_mb: i64, queues: &mut Queues) -> QueueSnapshot {
        let path = format!("{parent}.{}", self.queue_name);
        let usages = &self.resources.resource_usages_by_partition;
        let mut queue = QueueSnapshot {
            parent: self.num_active_applications.is_none() && !self.hide_reservation_queues,
            stopped: self.state != "RUNNING",
            creates: match auto_creation(&self.auto_creation_eligibility) {
                AutoCreation::Off if self.auto_create_child_queue_enabled => AutoCreation::Legacy,
                creates => creates,
            },
            used: sum(usages.iter().map(|usage| &usage.used)),
            reserved: reserved(sum(usages.iter().map(|usage| &usage.reserved)), self.num_active_applications),
            pending: sum(usages.iter().map(|usage| &usage.pending)),
            max: self.capacities.and_then(|capacities| capacities.max(cluster_mb)),
            running_apps: self.num_active_applications.map_or(0, count),
            pending_apps: self.num_pending_applications.map_or(0, count),
            largest_container: self.maximum_allocation.map(|largest| largest.0),
            labels: Some(self.node_labels),
        };
        for child in children(self.queues) {
            add_apps(&mut queue, &child.flatten(&path, cluster_mb, queues));
        }
        queues.insert(path, queue.clone());
        queue
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FairQueue {
    /// Its full path.
    queue_name: String,
    cluster_resources: Amount,
    max_resources: Amount,
    used_resources: Amount,
    #[serde(default)]
    reserved_resources: Amount,
    /// What it uses and what it asks for.
    #[serde(default)]
    demand_resources: Amount,
    max_container_allocation: Option<Amount>,
    /// Only a leaf has these two.
    num_active_apps: Option<i64>,
    num_pending_apps: Option<i64>,
    child_queues: Option<Children<FairQueue>>,
}

impl FairQueue {
    /// Enters this queue and those below it, and returns this one.
    fn flatten(self, queues: &mut Queues) -> QueueSnapshot {
        let unmet = |pending: Resources, (name, demand): (&str, i64)| {
            pending.with(name, demand.saturating_sub(self.used_resources.0.get(name)).max(0))
        };
        let mut queue = QueueSnapshot {
            parent: self.num_active_apps.is_none(),
            pending: self.demand_resources.0.iter().fold(Resources::default(), unmet),
            used: sum([&self.used_resources, &self.reserved_resources].into_iter()),
            reserved: reserved(self.reserved_resources.0, self.num_active_apps),
            max: Some(self.max_resources.0),
            running_apps: self.num_active_apps.map_or(0, count),
            pending_apps: self.num_pending_apps.map_or(0, count),
            largest_container: self.max_container_allocation.map(|largest| largest.0),
            ..QueueSnapshot::default()
        };
        for child in children(self.child_queues) {
            add_apps(&mut queue, &child.flatten(queues));
        }
        queues.insert(self.queue_name, queue.clone());
        queue
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(info: Value) -> serde_json::Result<Snapshot> {
        let page: SchedulerPage = serde_json::from_value(json!({"scheduler": {"schedulerInfo": info}}))?;
        Ok(page.complete(Snapshot {
            capacity: Resources::new(1000, 10),
            used: Resources::new(7, 7),
            ..Snapshot::default()
        }))
    }

    fn gpus(memory: i64, gpus: i64) -> Value {
        let types = json!({"resourceInformation": [{"name": "yarn.io/gpu", "value": gpus}]});
        json!({"memory": memory, "vCores": 1, "resourceInformations": types})
    }

    #[test]
    fn capacity_load_adds_up_over_partitions_and_resource_types() {
        let usage = json!({"resourceUsagesByPartition": [
            {"used": gpus(100, 0), "pending": gpus(1, 0)},
            {"used": gpus(200, 2), "pending": gpus(2, 5)},
        ]});
        let leaf = json!({"queueName": "ml", "state": "DRAINING", "resources": usage, "numActiveApplications": 3});
        let parent = json!({"queueName": "team", "state": "RUNNING", "resources": usage, "queues": {"queue": [leaf]}});
        let snapshot = read(json!({"type": "capacityScheduler", "queues": {"queue": [parent]}})).unwrap();
        assert_eq!(snapshot.used, Resources::new(300, 2).with("yarn.io/gpu", 2));
        assert_eq!(snapshot.pending, Resources::new(3, 2).with("yarn.io/gpu", 5));
        let seen =
            |path: &str| snapshot.queues.get(path).map(|queue| (queue.parent, queue.stopped, queue.running_apps));
        assert_eq!((seen("root.team"), seen("root.team.ml")), (Some((true, false, 3)), Some((false, true, 3))));
    }

    #[test]
    fn a_queue_of_hadoop_2_has_a_cap_and_only_a_short_name() {
        let capacities = json!({"queueCapacitiesByPartition": [{"absoluteMaxCapacity": 30.000002}]});
        let leaf = json!({"queueName": "etl", "state": "RUNNING", "resources": {}, "capacities": capacities});
        let mut page = json!({"type": "capacityScheduler", "queues": {"queue": [leaf]}});
        let old = read(page.clone()).unwrap();
        assert_eq!((old.room("root.etl").memory_mb, old.short_name("root.etl")), (300, Some("etl")));
        page["queuePath"] = ROOT.into();
        assert_eq!(read(page).unwrap().short_name("root.etl"), None);
    }

    #[test]
    fn a_page_without_figures_is_never_read_as_no_load() {
        let bare_queue = json!({"queue": [{"queueName": "a", "state": "RUNNING"}]});
        assert!(read(json!({"type": "capacityScheduler", "queues": bare_queue})).is_err());
        for kind in ["capacityScheduler", "fairScheduler", "someOtherScheduler"] {
            assert_eq!(read(json!({"type": kind})).unwrap().used, Resources::new(7, 7));
        }
    }
}
