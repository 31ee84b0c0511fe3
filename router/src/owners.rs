//! Which sub-cluster owns a node, a host or a rack, going by the node lists that agents store.

use std::collections::HashMap;
use std::sync::Arc;

use plait_policy::SubclusterId;
use plait_store::Nodes;
use tokio::sync::Mutex;

use crate::Router;

/// Each member's nodes with their digest. They are read when first needed, and again when the digest changes.
#[derive(Default)]
pub(crate) struct Owners(Mutex<HashMap<SubclusterId, (u64, Arc<Nodes>)>>);

impl Router {
    /// Each member's nodes. While the store is away, these are the last that were read.
    pub async fn nodes(&self) -> Vec<(SubclusterId, Arc<Nodes>)> {
        let view = self.federation().view.clone();
        let mut known = self.owners.0.lock().await;
        known.retain(|id, _| view.members.contains_key(id));
        for (id, report) in view.reports.iter().filter(|_| view.outage.is_none()).collect::<Vec<_>>() {
            if known.get(id).is_none_or(|(digest, _)| *digest != report.nodes_digest)
                && let Ok(Some(nodes)) = self.store.nodes(id).await
            {
                known.insert(id.clone(), (nodes.digest(), Arc::new(nodes)));
            }
        }
        view.members.keys().filter_map(|id| Some((id.clone(), known.get(id)?.1.clone()))).collect()
    }

    /// The owners of each node id (`host:port`), host or rack in turn. A rack may have several, and a name none.
    pub(crate) async fn owners(&self, names: &[&str]) -> Vec<SubclusterId> {
        if names.is_empty() {
            return Vec::new();
        }
        let members = self.nodes().await;
        let mut owners = Vec::new();
        for name in names {
            owners.extend(members.iter().filter(|(_, nodes)| has(nodes, name)).map(|(id, _)| id.clone()));
        }
        owners
    }
}

pub(crate) fn has(nodes: &Nodes, name: &str) -> bool {
    let host = format!("{name}:");
    nodes.racks.contains(name)
        || nodes.ids.contains(name)
        || nodes.ids.range(host.clone()..).next().is_some_and(|id| id.starts_with(&host))
}
