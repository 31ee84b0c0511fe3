//! Giving an application its one home, on a back end that may have lost an earlier claim.

use std::time::Duration;

use plait_proto::yarn::ApplicationId;

use super::{APPS, AppRecord, key};
use crate::backend::{Batch, Cell};
use crate::epoch::Epoch;
use crate::store::{ATTEMPTS, encode, now_ms};
use crate::{Result, Store, StoreError};

/// What the caller knows of an id beyond its timestamp.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    /// The id was minted no longer ago than this.
    pub age: Option<Duration>,
    pub searched: Option<Searched>,
}

/// Says that no ResourceManager had the application. It is void once the store has lost writes again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Searched {
    epoch_ms: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Claim {
    /// The record as it now stands. Its home is good for [`crate::SEND_WITHIN`].
    Stands(Option<Box<AppRecord>>),
    /// A ResourceManager may have the application without the store knowing, and nothing was written. Ask them
    /// all. If one has it, call [`Store::adopt`]. If all deny it, claim again with this as evidence.
    SearchFirst(Searched),
}

impl Store {
    /// Atomically replaces an application's record, or the lack of one, with what `change` makes of it. `None`
    /// from `change` leaves it as it is. `change` may run several times, and only its last run counts.
    pub async fn claim(
        &self,
        id: ApplicationId,
        evidence: Evidence,
        mut change: impl FnMut(Option<AppRecord>) -> Option<AppRecord>,
    ) -> Result<Claim> {
        let mut epoch = self.tables.epoch().await?;
        // Most ids are new, so the first try takes that for granted and saves a read.
        let mut cell = Cell { table: APPS, key: key(id), value: None };
        for attempt in 0..ATTEMPTS {
            let stored: Option<AppRecord> = cell.decode()?;
            let mut batch = Batch { expected: vec![cell.clone()], needs_room: stored.is_none(), ..Batch::default() };
            epoch.guard(&mut batch);
            let claim = doubt(id, stored.as_ref(), evidence, &epoch).unwrap_or_else(|| {
                let record = change(stored.clone()).or_else(|| stored.clone());
                let record = record.map(|record| AppRecord { epoch_ms: epoch.began_ms, ..record });
                batch.replace_app(stored.as_ref(), record.as_ref());
                batch.keep_unknown_fields(stored.as_ref().map(encode));
                Ok(Claim::Stands(record.map(Box::new)))
            });
            let stands = if batch.writes.is_empty() { attempt > 0 } else { self.tables.backend.commit(batch).await? };
            if stands {
                return claim;
            }
            // In this order, so that a record is never judged by an epoch that had ended when it was read.
            cell = self.tables.cell(APPS, cell.key).await?;
            epoch = self.tables.refresh_epoch().await?;
        }
        Err(StoreError::Contended)
    }

    /// Records that `found.home` has the application, and returns the record that then stands. An existing record
    /// keeps its other fields, and keeps its home too if that is known to have the application.
    pub async fn adopt(&self, found: &AppRecord) -> Result<AppRecord> {
        let adopt = self.tables.amend(APPS, key(found.id), |stored: Option<AppRecord>, batch| {
            let mut record = stored.clone().unwrap_or_else(|| found.clone());
            if !record.accepted {
                record = AppRecord { home: found.home.clone(), accepted: true, refused: false, ..record };
            }
            batch.replace_app(stored.as_ref(), Some(&record));
            Ok(record)
        });
        adopt.await
    }
}

/// The answer to give instead, if what is stored cannot be trusted yet.
fn doubt(id: ApplicationId, stored: Option<&AppRecord>, evidence: Evidence, epoch: &Epoch) -> Option<Result<Claim>> {
    let now = now_ms();
    let doubted = match stored {
        Some(record) if record.accepted || record.epoch_ms == epoch.began_ms => return None,
        // It may have moved since, in a write that was lost.
        Some(_) => true,
        None => epoch.doubts(id.cluster_timestamp, evidence.age, now),
    };
    if epoch.is_settling(now) {
        return Some(Err(StoreError::Settling));
    }
    let searched = Searched { epoch_ms: epoch.began_ms };
    (doubted && evidence.searched != Some(searched)).then_some(Ok(Claim::SearchFirst(searched)))
}
