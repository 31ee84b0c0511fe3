//! A copy of the delegation tokens and their keys, to write back what the store loses. No request reads it.
//!
//! They are too many to compare twice a second, as the watched table is. So it follows hints, and reads them all only
//! after a gap in those or a loss.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use tokio::sync::broadcast;
use tokio::time::timeout;

use super::{POLL, Shared};
use crate::backend::{Batch, Cell, Hint, Table};
use crate::epoch::Epoch;
use crate::store::{END, MAX_PAGE, Tables, now_ms};
use crate::tokens::{KEYS, TOKENS, changed_ms, first_alive};
use crate::{Result, StoreError};

/// Tokens beyond this many do not outlast a loss.
const MAX_ENTRIES: usize = 200_000;
const WRITTEN_AT_ONCE: usize = 200;

type Entries = BTreeMap<String, Bytes>;

pub(super) async fn keep(shared: Weak<Shared>, mut hints: broadcast::Receiver<Hint>) {
    // The keys go first, so that a token that is back also works.
    let mut copies = [KEYS, TOKENS].map(|table| Copy { table, entries: Entries::new(), epoch: None, has_gap: true });
    let mut hint = None;
    loop {
        let Some(tables) = shared.upgrade().map(|shared| shared.tables.clone()) else { return };
        for copy in &mut copies {
            copy.has_gap = copy.follow(&tables, hint.as_ref()).await.is_err();
        }
        drop(tables);
        hint = timeout(POLL, next_about_tokens(&mut hints)).await.ok();
    }
}

async fn next_about_tokens(hints: &mut broadcast::Receiver<Hint>) -> Hint {
    loop {
        match hints.recv().await.unwrap_or(Hint::Gap) {
            Hint::Published(hint) if !hint.starts_with(KEYS.0) && !hint.starts_with(TOKENS.0) => {}
            hint => return hint,
        }
    }
}

struct Copy {
    table: Table,
    entries: Entries,
    /// In which it was last compared whole.
    epoch: Option<Arc<Epoch>>,
    has_gap: bool,
}

impl Copy {
    async fn follow(&mut self, tables: &Tables, hint: Option<&Hint>) -> Result<()> {
        if self.has_gap || hint == Some(&Hint::Gap) || self.epoch != Some(tables.epoch().await?) {
            self.compare(tables).await?;
        } else if let Some(Hint::Published(hint)) = hint
            && let Some((_, key)) = hint.split_once('/').filter(|(table, _)| *table == self.table.0)
            && let Some(value) = tables.cell(self.table, key.to_owned()).await?.value
        {
            self.take_in(key.to_owned(), value);
            if self.table == TOKENS {
                self.entries = self.entries.split_off(&first_alive(now_ms()));
            }
        }
        Ok(())
    }

    fn take_in(&mut self, key: String, value: Bytes) {
        let known = self.entries.get(&key);
        if known.map_or(self.entries.len() < MAX_ENTRIES, |known| changed_ms(known) <= changed_ms(&value)) {
            self.entries.insert(key, value);
        }
    }

    async fn compare(&mut self, tables: &Tables) -> Result<()> {
        let before = tables.refresh_epoch().await?;
        let stored = self.read(tables).await?;
        let epoch = tables.refresh_epoch().await?;
        if epoch != before {
            return Err(StoreError::Settling);
        }
        if self.epoch.as_ref() == Some(&epoch) {
            // Nothing was lost, so what is missing was deleted.
            self.entries.clear();
        }
        let is_lost = |(key, known): &(&String, &Bytes)| {
            stored.get(*key).is_none_or(|stored| changed_ms(stored) < changed_ms(known))
        };
        let lost: Vec<_> = self.entries.iter().filter(is_lost).collect();
        for lost in lost.chunks(WRITTEN_AT_ONCE) {
            let mut batch = Batch::default();
            for &(key, known) in lost {
                let cell = |value: Option<&Bytes>| Cell { table: self.table, key: key.clone(), value: value.cloned() };
                batch.expected.push(cell(stored.get(key)));
                batch.writes.push(cell(Some(known)));
                batch.announce_token(self.table, key);
            }
            if !tables.backend.commit(batch).await? {
                return Err(StoreError::Contended);
            }
        }
        stored.into_iter().for_each(|(key, value)| self.take_in(key, value));
        self.epoch = Some(epoch);
        Ok(())
    }

    async fn read(&self, tables: &Tables) -> Result<Entries> {
        let mut entries = Entries::new();
        loop {
            let before = entries.keys().next().map_or(END.into(), String::clone);
            let page = tables.scan(self.table, String::new(), before, MAX_PAGE).await?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }
}
