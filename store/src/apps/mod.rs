//! One record per application, and the indexes that follow from it.

mod changes;
mod claim;
mod footprints;
mod record;
mod restarts;

use plait_policy::SubclusterId;
use plait_proto::yarn::ApplicationId;

use crate::backend::{Batch, Table};
use crate::store::{END, decode};
use crate::{Result, Store};
pub use changes::ListingChanges;
pub use claim::{Claim, Evidence, Searched};
pub use footprints::{FootprintChange, FootprintChanges};
pub use record::{AppRecord, Ended, Outcome, Secondary, SecondaryToken};
pub use restarts::{Restart, RestartStage};

pub(crate) const APPS: Table = Table("apps");
/// Keyed by home, then by application.
const UNFINISHED: Table = Table("unfinished");
/// Applications that have ended while a secondary has not.
const LEFT_OVER: Table = Table("left-over");

impl Store {
    pub async fn app(&self, id: ApplicationId) -> Result<Option<AppRecord>> {
        self.tables.get(APPS, key(id)).await
    }

    /// The records that exist for these ids, in one read.
    pub async fn apps_by_id(&self, ids: &[ApplicationId]) -> Result<Vec<AppRecord>> {
        self.records(ids.iter().copied().map(key).collect()).await
    }

    /// Changes a record atomically, and returns it as it then stands. `change` runs again on a fresh copy if
    /// another writer got in first, and not at all if there is no record.
    pub async fn update_app(
        &self,
        id: ApplicationId,
        mut change: impl FnMut(&mut AppRecord),
    ) -> Result<Option<AppRecord>> {
        let update = self.tables.amend(APPS, key(id), |stored: Option<AppRecord>, batch| {
            let Some(stored) = stored else { return Ok(None) };
            let mut record = stored.clone();
            change(&mut record);
            batch.replace_app(Some(&stored), Some(&record));
            Ok(Some(record))
        });
        update.await
    }

    /// Deletes a record if `may_go` allows it as it now stands, and tells whether it did.
    pub async fn remove_app(&self, id: ApplicationId, may_go: impl Fn(&AppRecord) -> bool) -> Result<bool> {
        let remove = self.tables.change(APPS, key(id), |stored: Option<AppRecord>, batch| {
            let doomed = stored.filter(&may_go);
            batch.replace_app(doomed.as_ref(), None);
            Ok(doomed.is_some())
        });
        remove.await
    }

    /// A page of at most 1,000 records, newest id first. Pass the last id as `before`, until a page is empty.
    pub async fn apps(&self, before: Option<ApplicationId>, limit: usize) -> Result<Vec<AppRecord>> {
        self.indexed(APPS, "", before, limit).await
    }

    /// A page of the applications at `home` that are not known to have ended.
    pub async fn unfinished_apps(
        &self,
        home: &SubclusterId,
        before: Option<ApplicationId>,
        limit: usize,
    ) -> Result<Vec<AppRecord>> {
        self.indexed(UNFINISHED, &format!("{home}/"), before, limit).await
    }

    /// A page of the applications that have ended while one of their secondaries has not.
    pub async fn ended_with_secondaries(&self, before: Option<ApplicationId>, limit: usize) -> Result<Vec<AppRecord>> {
        self.indexed(LEFT_OVER, "", before, limit).await
    }

    async fn indexed(
        &self,
        index: Table,
        prefix: &str,
        before: Option<ApplicationId>,
        limit: usize,
    ) -> Result<Vec<AppRecord>> {
        let mut before = format!("{prefix}{}", before.map_or(END.into(), key));
        loop {
            let entries = self.tables.scan(index, prefix.into(), before, limit).await?;
            let records = match index {
                APPS => entries.iter().filter_map(|(key, value)| undamaged(key, value)).collect(),
                _ => self.records(entries.iter().map(|(key, _)| key[prefix.len()..].to_owned()).collect()).await?,
            };
            // Callers take an empty page for the last, so one whose records are all damaged or gone is passed over.
            match entries.last() {
                Some((last, _)) if records.is_empty() => before = last.clone(),
                _ => return Ok(records),
            }
        }
    }

    async fn records(&self, keys: Vec<String>) -> Result<Vec<AppRecord>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let values = self.tables.backend.get(APPS, &keys).await?;
        Ok(keys.iter().zip(values).filter_map(|(key, value)| undamaged(key, &value?)).collect())
    }
}

impl Batch {
    /// Writes whatever differs between the two, index entries included.
    pub(crate) fn replace_app(&mut self, old: Option<&AppRecord>, new: Option<&AppRecord>) {
        match (old, new) {
            _ if old == new => return,
            (_, Some(new)) => self.put(APPS, key(new.id), new),
            (old, None) => old.into_iter().for_each(|old| self.delete(APPS, key(old.id))),
        }
        if let Some(old) = old.filter(|old| new.is_none_or(|new| !new.has_footprint_of(old))) {
            self.hints.push(old.id.to_string());
        }
        self.announce_listing(old, new);
        self.follow_restart(old, new);
        let (old, new) = (old.and_then(index_entry), new.and_then(index_entry));
        if old != new {
            old.into_iter().for_each(|(index, key)| self.delete(index, key));
            new.into_iter().for_each(|(index, key)| self.put(index, key, &true));
        }
    }
}

/// One damaged record must not hide the rest of its page.
fn undamaged(key: &str, value: &[u8]) -> Option<AppRecord> {
    decode(APPS, key, value).inspect_err(|error| tracing::warn!(%error, "passing over a record")).ok()
}

fn index_entry(record: &AppRecord) -> Option<(Table, String)> {
    if record.ended.is_none() {
        return (!record.refused).then(|| (UNFINISHED, format!("{}/{}", record.home, key(record.id))));
    }
    record.secondaries.values().any(|secondary| !secondary.ended).then(|| (LEFT_OVER, key(record.id)))
}

/// Padded, so that keys sort as ids do.
pub(crate) fn key(id: ApplicationId) -> String {
    format!("{:019}_{:010}", id.cluster_timestamp, id.id)
}
