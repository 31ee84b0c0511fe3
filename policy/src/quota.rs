//! What proxies and the generator tell each other about one job under global quota.
//!
//! A proxy reports a [`Usage`] each second and gets an [`Allowance`] back. Both pass through a Router and the store,
//! so no heartbeat of an AM waits for either.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Quota, Resources, SubclusterId};

/// How long an AM is warned before its proxy releases a recalled container.
pub const RECALL_NOTICE: Duration = Duration::from_secs(10);
/// An allowance that is not renewed for this long lets its job grow no further.
pub const ALLOWANCE_LASTS: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Containers {
    pub count: u32,
    /// Of all of them together.
    pub resources: Resources,
}

impl Containers {
    pub fn add(&mut self, count: u32, size: &Resources) {
        self.count = self.count.saturating_add(count);
        self.resources += &size.times(count.into());
    }
}

/// What one job holds and wants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The full name, in the policy's terms, of the queue that it runs in.
    pub queue: String,
    pub home: SubclusterId,
    /// The application's priority. Higher is more important.
    pub priority: i32,
    /// The AM's own container, which nothing below includes.
    pub master: Resources,
    /// With an entry for its home and for each secondary, even an empty one.
    pub held: BTreeMap<SubclusterId, Containers>,
    /// All that the AM still waits for.
    pub wanted: Containers,
    /// The part of `wanted` that ResourceManagers may grant at any moment.
    pub asked: Resources,
    /// The one that the proxy acts on.
    pub allowance: Allowance,
}

/// How much one job may have. The default binds nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowance {
    /// Grows whenever `cap` changes. A proxy ignores an allowance older than its own.
    pub serial: u64,
    /// Asks go out only while what is held and asked for is below this. The AM's own container does not count.
    pub cap: Quota,
    /// What the queue's limits leave beyond all caps. It is shown to the AM as headroom.
    #[serde(skip_serializing_if = "Quota::is_empty")]
    pub spare: Quota,
    /// How many containers it may keep in each of these sub-clusters. The rest are recalled.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub keep: BTreeMap<SubclusterId, u32>,
}
