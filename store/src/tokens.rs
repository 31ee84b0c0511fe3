//! The delegation tokens that are in force, and the keys that sign them.

use bytes::Bytes;
use plait_proto::yarn::{ApplicationId, YarnDelegationTokenIdentifier as Identifier};
use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Table};
use crate::store::{now_ms, time_after};
use crate::{Result, Store, StoreError};

pub(crate) const KEYS: Table = Table("token-keys");
pub(crate) const TOKENS: Table = Table("tokens");
const SWEPT_AT_ONCE: usize = 100;

/// What a token's identifier does not say.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub renewer: String,
    pub expires_ms: i64,
    /// The applications that carry it, if its renewer is the ResourceManager.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<ApplicationId>,
    /// It is not cancelled when the last of them ends.
    #[serde(default)]
    pub outlives_jobs: bool,
}

/// A token as stored. A cancelled one stays, marked, so that nobody takes it for lost and writes it back.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    record: TokenRecord,
    #[serde(default)]
    cancelled: bool,
    #[serde(default)]
    changed_ms: i64,
}

impl Entry {
    fn in_force(self) -> Option<TokenRecord> {
        (!self.cancelled).then_some(self.record)
    }
}

impl Store {
    pub async fn token_key(&self, id: i32) -> Result<Option<Bytes>> {
        self.unless_lost(self.tables.get(KEYS, key_name(id)).await?).await
    }

    /// Keeps `fresh` under that id unless a key is there, and gives the one that is.
    pub async fn ensure_token_key(&self, id: i32, fresh: Bytes) -> Result<Bytes> {
        if let Some(key) = self.token_key(id).await? {
            return Ok(key);
        }
        let ensure = self.tables.change(KEYS, key_name(id), |stored: Option<Bytes>, batch| {
            Ok(stored.unwrap_or_else(|| {
                batch.put(KEYS, key_name(id), &fresh);
                batch.announce_token(KEYS, &key_name(id));
                fresh.clone()
            }))
        });
        ensure.await
    }

    pub async fn token(&self, token: &Identifier) -> Result<Option<TokenRecord>> {
        Ok(self.unless_lost(self.tables.get(TOKENS, token_name(token)).await?).await?.and_then(Entry::in_force))
    }

    /// Just after a loss, what is missing may be on its way back.
    async fn unless_lost<T>(&self, found: Option<T>) -> Result<Option<T>> {
        if found.is_none() && self.tables.refresh_epoch().await?.is_settling(now_ms()) {
            return Err(StoreError::Settling);
        }
        Ok(found)
    }

    /// Replaces a token's record in one step, and gives what `change` made of it.
    pub async fn change_token(
        &self,
        token: &Identifier,
        change: impl Fn(Option<TokenRecord>) -> Option<TokenRecord>,
    ) -> Result<Option<TokenRecord>> {
        let changed = self.tables.amend(TOKENS, token_name(token), |stored: Option<Entry>, batch| {
            let changed_ms = time_after(stored.as_ref().map_or(0, |stored| stored.changed_ms));
            let stored = stored.and_then(Entry::in_force);
            let record = change(stored.clone());
            if record != stored {
                let entry =
                    Entry { cancelled: record.is_none(), record: record.clone().unwrap_or_default(), changed_ms };
                batch.put(TOKENS, token_name(token), &entry);
                batch.announce_token(TOKENS, &token_name(token));
            }
            Ok(record)
        });
        changed.await
    }

    /// Deletes some of the tokens whose life ended before `now_ms`, and some of the keys older than `oldest_key`.
    pub async fn sweep_tokens(&self, now_ms: i64, oldest_key: i32) -> Result<()> {
        let mut batch = Batch::default();
        for (table, before) in [(TOKENS, first_alive(now_ms)), (KEYS, key_name(oldest_key))] {
            for (key, _) in self.tables.scan(table, String::new(), before, SWEPT_AT_ONCE).await? {
                batch.delete(table, key);
            }
        }
        if !batch.writes.is_empty() {
            self.tables.backend.commit(batch).await?;
        }
        Ok(())
    }
}

impl Batch {
    pub(crate) fn announce_token(&mut self, table: Table, key: &str) {
        self.hints.push(format!("{}/{key}", table.0));
    }
}

/// Of a stored token. A key never changes, and gives 0.
pub(crate) fn changed_ms(stored: &[u8]) -> i64 {
    serde_json::from_slice(stored).map_or(0, |entry: Entry| entry.changed_ms)
}

/// The tokens whose names sort before this are past their lifetime.
pub(crate) fn first_alive(now_ms: i64) -> String {
    format!("{now_ms:020}")
}

fn key_name(id: i32) -> String {
    format!("{id:010}")
}

/// In the order in which their lives end.
fn token_name(token: &Identifier) -> String {
    format!("{:020}/{}", token.max_date, token.sequence_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sweep_takes_only_dead_tokens_and_old_keys() {
        let store = Store::in_memory();
        let [dead, live] = [99, 100].map(|max_date| Identifier { max_date, ..Identifier::default() });
        for (token, id) in [(&dead, 1), (&live, 2)] {
            store.change_token(token, |_| Some(TokenRecord::default())).await.unwrap();
            store.ensure_token_key(id, "first".into()).await.unwrap();
        }
        store.sweep_tokens(100, 2).await.unwrap();
        assert!(store.token(&dead).await.unwrap().is_none() && store.token(&live).await.unwrap().is_some());
        assert_eq!(store.token_key(1).await.unwrap(), None);
        assert_eq!(store.ensure_token_key(2, "second".into()).await.unwrap(), "first");
    }
}
