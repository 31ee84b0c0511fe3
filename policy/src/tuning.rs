//! What the generator lays beside the operator's policy: how strained each sub-cluster is, for each queue.
//!
//! It holds loads and no weights. Routing multiplies the operator's weights by a factor, so a sub-cluster that the
//! operator left out stays out, and a new policy or a new member needs no new tuning.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::SubclusterId;
use crate::resources::MEMORY;

/// Up to this load, in percent, a sub-cluster keeps its whole weight.
pub const EASY_LOAD: u32 = 80;
/// A full sub-cluster keeps a third of its weight, and one with a quarter more waiting keeps a tenth.
const STEEPNESS: i32 = 5;
/// Some jobs still go there, so that an operator's only choice is never shut.
const LEAST_FACTOR: f64 = 0.02;

type Strains = BTreeMap<SubclusterId, Strain>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// Those above [`EASY_LOAD`].
    pub subclusters: Strains,
    /// Where a queue's own maximum strains it more than that, by the queue's full name.
    pub queues: BTreeMap<String, Strains>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strain {
    /// What is used and waited for, over what there is, smoothed over time.
    pub percent: u32,
    pub cause: Cause,
}

/// Each names the scarcest resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Subcluster(String),
    Queue(String),
    Unreported,
}

impl Tuning {
    pub fn strain(&self, queue: &str, id: &SubclusterId) -> Option<&Strain> {
        self.queues.get(queue).and_then(|strains| strains.get(id)).or_else(|| self.subclusters.get(id))
    }

    /// What to multiply a tuned queue's weight by, in each of the sub-clusters that it may use. The least strained
    /// gets 1.
    pub fn factors<'a>(&self, queue: &str, among: impl Iterator<Item = &'a SubclusterId>) -> Vec<f64> {
        let load = |id| f64::from(self.strain(queue, id).map_or(0, |strain| strain.percent).max(EASY_LOAD));
        let loads: Vec<f64> = among.map(load).collect();
        let least = loads.iter().copied().fold(f64::INFINITY, f64::min);
        // Rounded, because weights are shown as the reasons for a placement.
        loads.iter().map(|load| ((least / load).powi(STEEPNESS).max(LEAST_FACTOR) * 100.0).round() / 100.0).collect()
    }
}

impl fmt::Display for Strain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.percent;
        let (resource, whose) = match &self.cause {
            Cause::Subcluster(resource) => (resource, "the sub-cluster's"),
            Cause::Queue(resource) => (resource, "the queue's maximum"),
            Cause::Unreported => return write!(f, "no recent report, so taken to be {percent}% loaded"),
        };
        let resource = if resource == MEMORY { "memory" } else { resource };
        let state = if percent > 100 { "backlog" } else { "busy" };
        write!(f, "{state}: demand is {percent}% of {whose} {resource}")
    }
}
