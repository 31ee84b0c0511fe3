//! What a built-in ResourceManager is told when it starts.

use std::time::Duration;

use super::Size;

#[derive(Debug, Clone)]
pub struct Settings {
    /// What it gives as its version of Hadoop.
    pub version: &'static str,
    pub scheduler: Scheduler,
    /// The children of `root`.
    pub queues: Vec<QueueSpec>,
    /// Every container's memory is rounded up to a multiple of this.
    pub minimum_memory_mb: i64,
    /// The most of the cluster that application masters may hold. One may always run.
    pub masters_share: f64,
    /// The most attempts that an application may ask for, and the number for one that does not say.
    pub max_attempts: i32,
    /// How long a master may stay silent.
    pub am_expiry: Duration,
    /// How long a master has to start a container. With `None`, a container runs from when its master gets it.
    pub start_expiry: Option<Duration>,
    /// How often the key of masters' tokens rolls.
    pub key_lifetime: Duration,
    pub max_unfinished_applications: usize,
    /// How many ended applications are remembered.
    pub kept_applications: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: "built-in",
            scheduler: Scheduler::Capacity,
            queues: vec![QueueSpec::new("default", 50.0), QueueSpec::new("etl", 30.0), QueueSpec::new("adhoc", 20.0)],
            minimum_memory_mb: 128,
            masters_share: 0.5,
            max_attempts: 2,
            am_expiry: Duration::from_mins(15),
            start_expiry: Some(Duration::from_mins(10)),
            key_lifetime: Duration::from_hours(24),
            max_unfinished_applications: 10_000,
            kept_applications: 1_000,
        }
    }
}

/// Who gets the next container. Queue limits hold under all three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheduler {
    /// The application with the highest priority, then the lowest id, whatever its queue.
    Fifo,
    /// The queue that uses the least of its share, and within it as [`Self::Fifo`].
    Capacity,
    /// The queue that uses the least of its share, and within it the application that uses least.
    Fair,
}

#[derive(Debug, Clone)]
pub struct QueueSpec {
    pub name: String,
    /// Its share of its parent, against the weights of its siblings.
    pub weight: f64,
    /// The most of its parent's limit that it may use, from 0 to 1.
    pub limit: f64,
    /// A stopped queue takes no new applications.
    pub stopped: bool,
    /// Applications beyond this number are accepted, but wait.
    pub max_active_applications: Option<i64>,
    pub children: Vec<QueueSpec>,
}

impl QueueSpec {
    pub fn new(name: &str, weight: f64) -> Self {
        Self {
            name: name.to_owned(),
            weight,
            limit: 1.0,
            stopped: false,
            max_active_applications: None,
            children: vec![],
        }
    }
}

#[derive(Debug, Clone)]
pub struct NodeSpec {
    pub host: String,
    pub port: u16,
    pub rack: String,
    /// Its exclusive partition, or empty.
    pub label: String,
    pub size: Size,
}

impl NodeSpec {
    /// `count` equal nodes of one sub-cluster: hosts `node1.ID`, `node2.ID` and so on, in the rack `/ID`.
    pub fn many(subcluster: &str, count: usize, size: Size) -> Vec<Self> {
        let node = |number| Self {
            host: format!("node{number}.{subcluster}"),
            port: 8041,
            rack: format!("/{subcluster}"),
            label: String::new(),
            size,
        };
        (1..=count).map(node).collect()
    }
}

/// What sets one ResourceManager apart from another. It has no `Debug`, because of the secret.
#[derive(Clone, Default)]
pub struct Instance {
    pub cluster_id: String,
    /// The high bits of its container ids.
    pub epoch: i64,
    /// `host:port` of its web server, which also serves its nodes' logs.
    pub web_address: String,
    /// Random bytes, from which its tokens' keys are made.
    pub secret: [u8; 32],
}
