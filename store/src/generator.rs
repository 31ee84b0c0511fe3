//! What the generator reads and writes. Only the holder of its lease can write, so a leader that was paused or cut
//! off changes nothing once another has taken over.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_policy::{Allowance, Quota, Resources, Tuning, Usage};
use plait_proto::yarn::ApplicationId;
use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Cell, Table};
use crate::leases::LEASES;
use crate::store::{END, MAX_PAGE, decode};
use crate::view::Watched;
use crate::{Lease, Result, Store, StoreError};

/// The name of the leader's lease.
pub const GENERATOR_LEASE: &str = "generator";
/// A job's usage counts for this long after its proxy was last heard. By then its allowance has lapsed.
const USAGE_LASTS: Duration = plait_policy::ALLOWANCE_LASTS.saturating_add(Duration::from_secs(5));

const GENERATED: Table = Table("generated");
const ALLOWANCES: &str = "allowances";
const STANDINGS: &str = "standings";
/// One sheet for each Router.
const USAGE: Table = Table("usage");

/// The part that every Router keeps in its view. It changes seldom.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guidance {
    pub tuning: Tuning,
    /// A queue with a guarantee is short, so every job reports its usage, and not only those under a limit.
    pub rationing: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowances {
    /// It is written every few seconds even if nothing changes, so its age tells whether a generator runs.
    pub written_ms: i64,
    pub jobs: BTreeMap<ApplicationId, Allowance>,
}

/// For people to read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standings {
    pub written_ms: i64,
    pub leader: String,
    pub queues: Vec<Standing>,
}

/// How a queue with a quota stands, over all sub-clusters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub queue: String,
    pub guarantee: Quota,
    pub limit: Quota,
    pub used: Resources,
    pub waiting: Resources,
    /// What it may use now, of each resource that is limited or short.
    pub share: Quota,
    /// What is being taken back from it.
    pub recalled: Resources,
}

/// What one round of the generator changes.
#[derive(Debug, Default)]
pub struct Publication<'a> {
    pub guidance: Option<&'a Guidance>,
    pub allowances: Option<&'a Allowances>,
    pub standings: Option<&'a Standings>,
}

/// The usage that proxies have lately reported to one Router.
pub type UsageSheet = BTreeMap<ApplicationId, Heard>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub at_ms: i64,
    /// `None` once the job has ended.
    pub usage: Option<Usage>,
}

impl Heard {
    pub fn is_current(&self, now_ms: i64) -> bool {
        now_ms - self.at_ms < USAGE_LASTS.as_millis() as i64
    }
}

impl Store {
    /// Writes all of it, or fails with [`StoreError::Deposed`].
    pub async fn publish(&self, lease: &Lease, publication: Publication<'_>) -> Result<()> {
        let mut batch = Batch { expected: vec![self.tenure(lease).await?], ..Batch::default() };
        publication.guidance.into_iter().for_each(|it| batch.put_watched(&Watched::Guidance, it));
        publication.allowances.into_iter().for_each(|it| batch.put(GENERATED, ALLOWANCES.into(), it));
        publication.standings.into_iter().for_each(|it| batch.put(GENERATED, STANDINGS.into(), it));
        if !self.tables.backend.commit(batch).await? {
            // The leader's own renewal may have come in between.
            return self.tenure(lease).await.and(Err(StoreError::Contended));
        }
        if publication.guidance.is_some() {
            self.catch_up().await;
        }
        Ok(())
    }

    /// Fails with [`StoreError::Deposed`] once another has taken the lease.
    pub async fn check_tenure(&self, lease: &Lease) -> Result<()> {
        self.tenure(lease).await.map(drop)
    }

    async fn tenure(&self, lease: &Lease) -> Result<Cell> {
        let cell = self.tables.cell(LEASES, GENERATOR_LEASE.into()).await?;
        let is_same = |held: Lease| (held.fence, &held.holder) == (lease.fence, &lease.holder);
        if cell.decode()?.is_some_and(is_same) { Ok(cell) } else { Err(StoreError::Deposed) }
    }

    pub async fn allowances(&self) -> Result<Allowances> {
        Ok(self.tables.get(GENERATED, ALLOWANCES.into()).await?.unwrap_or_default())
    }

    /// `None` if no generator has ever led.
    pub async fn standings(&self) -> Result<Option<Standings>> {
        self.tables.get(GENERATED, STANDINGS.into()).await
    }

    /// Replaces a Router's sheet. An empty one is deleted.
    pub async fn put_usage(&self, router: &str, sheet: &UsageSheet) -> Result<()> {
        let mut batch = Batch::default();
        if sheet.is_empty() {
            batch.delete(USAGE, router.into());
        } else {
            batch.put(USAGE, router.into(), sheet);
        }
        self.tables.backend.commit(batch).await.map(drop)
    }

    /// Every Router's sheet.
    pub async fn usage(&self) -> Result<Vec<(String, UsageSheet)>> {
        let entries = self.tables.scan(USAGE, String::new(), END.into(), MAX_PAGE).await?;
        entries.into_iter().map(|(key, value)| decode(USAGE, &key, &value).map(|sheet| (key, sheet))).collect()
    }
}
