//! What agents write about their sub-clusters.

use std::collections::BTreeSet;

use plait_policy::{Snapshot, SubclusterId};
use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Table};
use crate::view::{WATCHED, Watched};
use crate::{Result, Store};

const NODES: Table = Table("nodes");

/// The outcome of an agent's latest poll.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// When the poll ended. An old report means that the agent is down, and says nothing of the ResourceManager.
    pub polled_ms: i64,
    pub health: Health,
    /// From the last poll that succeeded, if any did.
    pub snapshot: Option<Snapshot>,
    pub snapshot_ms: i64,
    pub hadoop_version: String,
    /// Changes whenever [`Store::nodes`] does.
    pub nodes_digest: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Healthy,
    /// No active ResourceManager answered, for this reason.
    Unreachable(String),
    /// The ResourceManager answered, but with a refusal or with something unreadable.
    Refused(String),
}

/// The nodes of a sub-cluster, as its ResourceManager names them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nodes {
    /// Each is `host:port`.
    pub ids: BTreeSet<String>,
    pub racks: BTreeSet<String>,
}

impl Nodes {
    /// A host with several nodes comes once for each.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.ids.iter().map(|id| id.rsplit_once(':').map_or(id.as_str(), |(host, _port)| host))
    }

    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&crate::store::encode(self))
    }
}

impl Store {
    pub async fn put_report(&self, id: &SubclusterId, report: &Report) -> Result<()> {
        let mut batch = Batch::default();
        batch.put_watched(&Watched::Report(id.clone()), report);
        self.tables.backend.commit(batch).await?;
        self.catch_up().await;
        Ok(())
    }

    /// Reads the store itself. A [`crate::View`] has every report at hand.
    pub async fn report(&self, id: &SubclusterId) -> Result<Option<Report>> {
        self.tables.get(WATCHED, Watched::Report(id.clone()).to_string()).await
    }

    /// Writes only if the nodes differ from those stored.
    pub async fn put_nodes(&self, id: &SubclusterId, nodes: &Nodes) -> Result<()> {
        let put = self.tables.change(NODES, id.to_string(), |stored: Option<Nodes>, batch| {
            if stored.as_ref() != Some(nodes) {
                batch.put(NODES, id.to_string(), nodes);
            }
            Ok(())
        });
        put.await
    }

    pub async fn nodes(&self, id: &SubclusterId) -> Result<Option<Nodes>> {
        self.tables.get(NODES, id.to_string()).await
    }
}
