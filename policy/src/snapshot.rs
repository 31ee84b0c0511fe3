//! What decisions know of one sub-cluster. `None` always means "the RM did not say".

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{MEMORY, Resources};

/// With less than this part of its memory free, a sub-cluster is full but for scraps that fit no waiting container.
const SCRAPS: f64 = 0.1;

/// One sub-cluster at one moment, as its agent read it from the RM.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub scheduler: Scheduler,
    /// Nodes that can run containers.
    pub nodes: u64,
    pub capacity: Resources,
    /// Allocated and reserved.
    pub used: Resources,
    /// Asked for and not yet granted.
    pub pending: Resources,
    pub running_apps: u64,
    pub pending_apps: u64,
    pub largest_container: Option<Resources>,
    /// The cluster's node labels.
    pub labels: Option<BTreeSet<String>>,
    /// Every queue, parents and `root` included, by its full path (`root.etl`).
    pub queues: BTreeMap<String, QueueSnapshot>,
    /// Before Hadoop 3.3, the Capacity scheduler knows a queue only by the last part of its path.
    pub short_names_only: bool,
    /// Whether the Capacity scheduler has mapping rules. An RM tells only if its configuration is mutable.
    pub maps_queues: Option<bool>,
    /// The Fair scheduler's `allow-undeclared-pools`. Its placement rules override this, and no RM shows them.
    pub creates_queues: Option<bool>,
    /// Its settings were read, and they let every user list everybody's applications.
    pub open_lists: bool,
}

impl Snapshot {
    /// Whether its scheduler heeds a resource. By default the Capacity scheduler counts only memory, and hands out more
    /// cores than there are.
    pub fn heeds(&self, resource: &str) -> bool {
        resource == MEMORY || self.used.get(resource) <= self.capacity.get(resource)
    }

    /// What is free, as far as the queue with this full path may grow.
    ///
    /// In a full sub-cluster, the memory that the queue waits for is taken off, so below zero it is the length of a
    /// line. Asks that wait beside free room are held up by something else, such as a user's limit.
    pub fn room(&self, queue: &str) -> Resources {
        let mut room = self.capacity.clone();
        room -= &self.used;
        let Some(queue) = self.queues.get(queue) else { return room };
        if (room.memory_mb as f64) < self.capacity.memory_mb as f64 * SCRAPS {
            room.memory_mb = room.memory_mb.saturating_sub(queue.pending.memory_mb);
        }
        for (name, most) in queue.max.iter().flat_map(Resources::iter).filter(|(_, most)| *most > 0) {
            let left = room.get(name).min(most.saturating_sub(queue.used.get(name)));
            room = room.with(name, left);
        }
        room
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Capacity,
    Fair,
    Fifo,
    #[default]
    #[serde(other)]
    Unknown,
}

/// One queue of one sub-cluster. The default is an open, idle leaf.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueSnapshot {
    /// It holds queues, not applications.
    pub parent: bool,
    /// Its state is STOPPED or DRAINING.
    pub stopped: bool,
    pub creates: AutoCreation,
    pub used: Resources,
    /// The part of `used` that is set aside for containers which do not fit yet. Only a leaf has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Box<Resources>>,
    pub pending: Resources,
    /// The most that it may use. A resource at zero or below has no cap of its own.
    pub max: Option<Resources>,
    pub running_apps: u64,
    pub pending_apps: u64,
    pub largest_container: Option<Resources>,
    /// The node labels that it may use; `*` stands for all.
    pub labels: Option<BTreeSet<String>>,
}

/// What a Capacity scheduler's parent queue creates on demand: its `autoCreationEligibility`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AutoCreation {
    #[default]
    Off,
    /// Leaves directly below it, which take only the jobs that a mapping rule sends them.
    Legacy,
    /// Leaves, and parents for them.
    Flexible,
}
