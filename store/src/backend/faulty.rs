//! A back end in memory that fails on demand, as Redis can, for tests of whatever uses a store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Mutex, MutexGuard, broadcast};

use super::{Backend, Batch, HINT_BACKLOG, Hint, Lineage, Scan, Table};
use crate::{Result, StoreError};

/// Give it to [`crate::Store::on`], once for each process that the test stands in for.
pub struct Faulty {
    history: Mutex<History>,
    down: AtomicBool,
    app_reads: AtomicU64,
    hints: broadcast::Sender<Hint>,
}

#[derive(Default)]
struct History {
    failovers: u64,
    commits: Vec<Batch>,
    /// By table and key.
    data: BTreeMap<(&'static str, String), Bytes>,
}

impl History {
    fn get(&self, table: Table, key: &str) -> Option<&Bytes> {
        self.data.get(&(table.0, key.to_owned()))
    }

    fn apply(&mut self, batch: Batch) {
        for cell in &batch.writes {
            let place = (cell.table.0, cell.key.clone());
            match &cell.value {
                Some(value) => self.data.insert(place, value.clone()),
                None => self.data.remove(&place),
            };
        }
        self.commits.push(batch);
    }
}

impl Faulty {
    pub fn new() -> Arc<Self> {
        let history = Mutex::default();
        let hints = broadcast::Sender::new(HINT_BACKLOG);
        Arc::new(Self { history, down: AtomicBool::new(false), app_reads: AtomicU64::new(0), hints })
    }

    pub fn set_down(&self, down: bool) {
        self.down.store(down, SeqCst);
    }

    /// How often application records were fetched by id.
    pub fn app_reads(&self) -> u64 {
        self.app_reads.load(SeqCst)
    }

    /// A point in the history, for [`Self::fail_over_to`].
    pub async fn commits(&self) -> usize {
        self.history.lock().await.commits.len()
    }

    /// Loses every commit but the first `commits`. With 0, the store is emptied.
    pub async fn fail_over_to(&self, commits: usize) {
        let mut history = self.history.lock().await;
        history.failovers += 1;
        history.data.clear();
        for batch in std::mem::take(&mut history.commits).into_iter().take(commits) {
            history.apply(batch);
        }
        let _ = self.hints.send(Hint::Gap);
    }

    async fn reach(&self) -> Result<MutexGuard<'_, History>> {
        // Other tasks run during a round trip, which is what lets them race.
        tokio::task::yield_now().await;
        if self.down.load(SeqCst) {
            return Err(StoreError::unavailable(self.name(), "it was switched off"));
        }
        Ok(self.history.lock().await)
    }
}

#[async_trait]
impl Backend for Faulty {
    fn name(&self) -> &str {
        "memory"
    }

    async fn get(&self, table: Table, keys: &[String]) -> Result<Vec<Option<Bytes>>> {
        self.app_reads.fetch_add(u64::from(table == crate::apps::APPS), SeqCst);
        let history = self.reach().await?;
        Ok(keys.iter().map(|key| history.get(table, key).cloned()).collect())
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        let (history, before) = (self.reach().await?, (scan.table.0, scan.before));
        let downwards = history.data.range(..before).rev();
        let within = downwards.take_while(|((table, key), _)| *table == scan.table.0 && *key >= scan.from);
        Ok(within.take(scan.limit).map(|((_, key), value)| (key.clone(), value.clone())).collect())
    }

    async fn commit(&self, batch: Batch) -> Result<bool> {
        let mut history = self.reach().await?;
        let same_lineage = batch.lineage.as_ref().is_none_or(|id| *id == history.failovers.to_string());
        let as_expected = batch.expected.iter().all(|cell| history.get(cell.table, &cell.key) == cell.value.as_ref());
        if !same_lineage || !as_expected {
            return Ok(false);
        }
        for hint in &batch.hints {
            let _ = self.hints.send(Hint::Published(hint.as_str().into()));
        }
        history.apply(batch);
        Ok(true)
    }

    async fn lineage(&self) -> Result<Option<Lineage>> {
        Ok(Some(Lineage { id: self.reach().await?.failovers.to_string(), overlap: Duration::ZERO }))
    }

    fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }
}
