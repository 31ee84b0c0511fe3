//! From a sub-cluster's name for a queue back to the policy's.

use std::collections::BTreeMap;

use super::Policy;
use crate::SubclusterId;
use crate::queue::{ANY, full_queue_name, lineage};

/// For each sub-cluster, the policy's name for each queue that has another name there.
#[derive(Debug, Clone, Default)]
pub struct Renamings(BTreeMap<SubclusterId, BTreeMap<String, String>>);

impl Renamings {
    pub fn concern(&self, id: &SubclusterId) -> bool {
        id.find_in(&self.0).is_some()
    }

    /// The policy's name for a queue of a sub-cluster, given by its full path. `None` if the two are the same.
    pub fn undo(&self, id: &SubclusterId, path: &str) -> Option<String> {
        let renamed = id.find_in(&self.0)?;
        lineage(path).find_map(|parent| Some(format!("{}{}", renamed.get(parent)?, &path[parent.len()..])))
    }
}

impl Policy {
    /// The way back from the names that `rename` gives to queues.
    pub fn renamings(&self) -> Renamings {
        let mut renamings = Renamings::default();
        for (queue, layer) in self.queues.iter().filter(|(queue, _)| *queue != ANY) {
            for (id, name) in &layer.rename {
                renamings.0.entry(id.clone()).or_default().entry(full_queue_name(name)).or_insert(queue.clone());
            }
        }
        renamings
    }
}
