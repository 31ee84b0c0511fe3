//! What it takes to start an application again when its home is lost.
//!
//! A Router keeps the sealed submission here. The generator decides that the home is lost and orders the restart, and
//! any Router carries it out.

use std::collections::BTreeSet;

use plait_policy::SubclusterId;
use plait_proto::yarn::ApplicationId;
use serde::{Deserialize, Serialize};

use super::{APPS, AppRecord, key};
use crate::backend::{Batch, Cell, Table};
use crate::{Result, Store};

/// Sealed by the Routers. One goes when its application ends.
const SUBMISSIONS: Table = Table("submissions");
/// The applications that wait for a Router to restart them.
const RESTARTING: Table = Table("restarting");

/// The part of a record that `on_lost = "resubmit"` adds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restart {
    pub stage: RestartStage,
    /// Its earlier homes. They know its id, and a copy that still runs in one is killed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub former_homes: BTreeSet<SubclusterId>,
    /// Why the last try at a restart failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartStage {
    #[default]
    Armed,
    /// The home is lost.
    Ordered,
    /// A new home is chosen, and may or may not have the application yet.
    Sending { to: SubclusterId, since_ms: i64 },
}

impl AppRecord {
    /// Whether a sub-cluster has had this id in any role, and so would ignore it.
    pub fn has_been_in(&self, id: &SubclusterId) -> bool {
        self.home == *id || self.secondaries.contains_key(id) || self.was_at_home_in(id)
    }

    pub fn was_at_home_in(&self, id: &SubclusterId) -> bool {
        self.restart.as_ref().is_some_and(|restart| restart.former_homes.contains(id))
    }

    /// The stage of its restart, while it has a sealed submission.
    pub fn restart_stage(&self) -> Option<&RestartStage> {
        self.restart.as_ref().filter(|_| self.ended.is_none() && !self.refused).map(|restart| &restart.stage)
    }
}

impl Store {
    /// Keeps a submission for an unfinished application of `user`. As with a ResourceManager, the first one stands.
    pub async fn keep_submission(&self, id: ApplicationId, user: &str, sealed: &[u8]) -> Result<()> {
        let keep = self.tables.amend(APPS, key(id), |stored: Option<AppRecord>, batch| {
            let is_open = |record: &AppRecord| record.ended.is_none() && !record.refused && !record.accepted;
            if let Some(stored) = stored.filter(|it| is_open(it) && it.job.user == user && it.restart.is_none()) {
                let record = AppRecord { restart: Some(Restart::default()), ..stored.clone() };
                batch.replace_app(Some(&stored), Some(&record));
                batch.writes.push(Cell { table: SUBMISSIONS, key: key(id), value: Some(sealed.to_vec().into()) });
            }
            Ok(())
        });
        keep.await
    }

    pub async fn submission(&self, id: ApplicationId) -> Result<Option<bytes::Bytes>> {
        Ok(self.tables.cell(SUBMISSIONS, key(id)).await?.value)
    }

    /// A page of the applications whose restart is ordered or under way.
    pub async fn restarting_apps(&self, before: Option<ApplicationId>, limit: usize) -> Result<Vec<AppRecord>> {
        self.indexed(RESTARTING, "", before, limit).await
    }
}

impl Batch {
    /// Keeps the submission and the index in step with a change to a record.
    pub(super) fn follow_restart(&mut self, old: Option<&AppRecord>, new: Option<&AppRecord>) {
        let Some(id) = old.or(new).map(|record| record.id) else { return };
        let (old, new) = (old.and_then(AppRecord::restart_stage), new.and_then(AppRecord::restart_stage));
        if old.is_some() && new.is_none() {
            self.delete(SUBMISSIONS, key(id));
        }
        let waits = |stage: Option<&RestartStage>| stage.is_some_and(|stage| *stage != RestartStage::Armed);
        match (waits(old), waits(new)) {
            (false, true) => self.put(RESTARTING, key(id), &true),
            (true, false) => self.delete(RESTARTING, key(id)),
            _ => {}
        }
    }
}
