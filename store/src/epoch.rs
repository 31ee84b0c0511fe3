//! Noticing that the back end may have lost writes, and which application ids that puts in doubt.
//!
//! An epoch is a stretch of time in which no acknowledged write was lost. Whoever finds that the stored epoch
//! does not belong to the back end's present lineage, or is gone, begins a new one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Cell, Lineage, Table};
use crate::store::{ATTEMPTS, Tables, encode, time_after};
use crate::{Result, StoreError};

const META: Table = Table("meta");
const FORMAT_KEY: &str = "format";
const EPOCH_KEY: &str = "epoch";
const FORMAT: &str = "1";

/// A submission must start on its way to the ResourceManager this soon after the store confirmed its home.
pub const SEND_WITHIN: Duration = Duration::from_secs(3);
/// How far an id's timestamp may run ahead of the clock, through its Router's slot and clock skew.
const ID_AHEAD_MS: i64 = 3_000;
/// How far the timestamp of a freshly minted id may lag behind the clock.
const ID_BEHIND_MS: i64 = 60_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub(crate) began_ms: i64,
    lineage: Option<String>,
    /// After a loss, claims pause until submissions that rest on lost claims have arrived, so that a search finds
    /// them. `None` in the first epoch of a new store.
    settles_ms: Option<i64>,
    /// As it is in the store, where a later version of Plait may have put more.
    #[serde(skip)]
    stored: Option<Bytes>,
}

impl Epoch {
    fn after(previous: Option<&Epoch>, lineage: Option<Lineage>) -> Self {
        let began_ms = time_after(previous.map_or(0, |epoch| epoch.began_ms));
        let pause = SEND_WITHIN + lineage.as_ref().map_or(Duration::ZERO, |lineage| lineage.overlap);
        let settles_ms = previous.map(|_| began_ms + pause.as_millis() as i64);
        let epoch = Self { began_ms, lineage: lineage.map(|lineage| lineage.id), settles_ms, stored: None };
        Self { stored: Some(encode(&epoch)), ..epoch }
    }

    /// Whether the back end is one that can lose writes.
    pub(crate) fn may_end(&self) -> bool {
        self.lineage.is_some()
    }

    pub(crate) fn is_settling(&self, now_ms: i64) -> bool {
        self.settles_ms.is_some_and(|settles_ms| now_ms < settles_ms)
    }

    /// Whether an id with this timestamp, and at most this old, may have been claimed in an earlier epoch.
    pub(crate) fn doubts(&self, id_timestamp: i64, age: Option<Duration>, now_ms: i64) -> bool {
        let minted_after = match age {
            Some(age) => now_ms.saturating_sub_unsigned(age.as_millis() as u64),
            // No Router minted an id from the future, so its timestamp tells nothing.
            None if id_timestamp > now_ms + ID_AHEAD_MS => i64::MIN,
            None => id_timestamp.saturating_sub(ID_AHEAD_MS),
        };
        let trusted_from = self.settles_ms.unwrap_or(self.began_ms - ID_BEHIND_MS - ID_AHEAD_MS);
        self.may_end() && minted_after < trusted_from
    }

    /// Makes the batch commit only while this epoch lasts.
    pub(crate) fn guard(&self, batch: &mut Batch) {
        batch.expected.push(Cell { table: META, key: EPOCH_KEY.into(), value: self.stored.clone() });
        batch.lineage = self.lineage.clone();
    }

    /// Whether this stored epoch is still good, for a process that last saw `known`.
    fn holds(&self, lineage: Option<&Lineage>, known: Option<&Epoch>) -> bool {
        // A newcomer takes an emptied store for a new one. Whoever knew it before corrects that.
        self.lineage.as_ref() == lineage.map(|lineage| &lineage.id)
            && (self.settles_ms.is_some() || known.is_none_or(|known| known == self))
    }
}

impl Tables {
    /// The epoch as last seen. Writes that depend on it are guarded by it.
    pub(crate) async fn epoch(&self) -> Result<Arc<Epoch>> {
        match self.epoch.load_full() {
            Some(epoch) => Ok(epoch),
            None => self.refresh_epoch().await,
        }
    }

    /// Checks the format and reads the epoch, beginning a new one if writes may have been lost.
    pub(crate) async fn refresh_epoch(&self) -> Result<Arc<Epoch>> {
        for _ in 0..ATTEMPTS {
            let known = self.epoch.load_full();
            let (format, cell, lineage) = tokio::try_join!(
                self.cell(META, FORMAT_KEY.into()),
                self.cell(META, EPOCH_KEY.into()),
                self.backend.lineage()
            )?;
            if let Some(found) = format.value.filter(|found| found != FORMAT) {
                let found = String::from_utf8_lossy(&found).into_owned();
                return Err(StoreError::Format { store: self.backend.name().into(), found, expected: FORMAT });
            }
            let epoch = match cell.decode()?.map(|epoch| Epoch { stored: cell.value.clone(), ..epoch }) {
                Some(stored) if stored.holds(lineage.as_ref(), known.as_deref()) => stored,
                stored => {
                    let epoch = Epoch::after(stored.as_ref().or(known.as_deref()), lineage);
                    if !self.begin(&epoch, cell).await? {
                        continue;
                    }
                    epoch
                }
            };
            let epoch = Arc::new(epoch);
            self.epoch.store(Some(epoch.clone()));
            return Ok(epoch);
        }
        Err(StoreError::Contended)
    }

    async fn begin(&self, epoch: &Epoch, replaced: Cell) -> Result<bool> {
        let mut batch = Batch { expected: vec![replaced], lineage: epoch.lineage.clone(), ..Batch::default() };
        batch.put(META, EPOCH_KEY.into(), epoch);
        batch.writes.push(Cell { table: META, key: FORMAT_KEY.into(), value: Some(FORMAT.into()) });
        let begun = self.backend.commit(batch).await?;
        if begun && epoch.settles_ms.is_some() {
            tracing::warn!(store = self.backend.name(), "the store may have lost writes; submissions pause briefly");
        }
        Ok(begun)
    }
}
