//! Opening a store, and the typed reads and writes that the other modules are made of.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::backend::{Backend, Batch, Cell, Embedded, Redis, Scan, ServerInfo, Table};
use crate::epoch::Epoch;
use crate::view::Watch;
use crate::{Result, StoreError};

/// How often a change is tried while others keep getting in first.
pub(crate) const ATTEMPTS: usize = 100;
/// The most entries that one scan returns.
pub(crate) const MAX_PAGE: usize = 1_000;
/// Sorts after every key.
pub(crate) const END: &str = "\u{10ffff}";

/// A handle on the shared state. Clones share their connections and their [`Watch`].
#[derive(Clone)]
pub struct Store {
    pub(crate) tables: Tables,
    pub(crate) watch: Arc<OnceCell<Watch>>,
}

impl Store {
    /// Opens a Redis store: `redis://`, `redis+sentinel://` or `redis+cluster://`, with `rediss` for TLS.
    pub async fn open(url: &str) -> Result<Self> {
        Self::on(Arc::new(Redis::open(url)?)).await
    }

    /// Opens the embedded store in the file at `path`, which is created if need be.
    pub async fn embedded(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        let opened = tokio::task::spawn_blocking(move || Embedded::open(&path)).await;
        Self::on(Arc::new(opened.expect("opening a file does not panic")?)).await
    }

    /// An empty store that lasts as long as its handles.
    pub fn in_memory() -> Self {
        Self::unchecked(Arc::new(Embedded::in_memory()))
    }

    /// Sets an empty back end up, and refuses one that holds another format.
    pub async fn on(backend: Arc<dyn Backend>) -> Result<Self> {
        let store = Self::unchecked(backend);
        store.tables.refresh_epoch().await?;
        Ok(store)
    }

    fn unchecked(backend: Arc<dyn Backend>) -> Self {
        Self { tables: Tables { backend, epoch: Arc::default() }, watch: Arc::default() }
    }

    /// Where the data is, for messages. It holds no password.
    pub fn name(&self) -> &str {
        self.tables.backend.name()
    }

    /// `None` for the embedded store.
    pub async fn server_info(&self) -> Result<Option<ServerInfo>> {
        self.tables.backend.server_info().await
    }
}

/// The back end's tables, with values in JSON. A field that an older record lacks takes its default.
#[derive(Clone)]
pub(crate) struct Tables {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) epoch: Arc<ArcSwapOption<Epoch>>,
}

impl Tables {
    pub(crate) async fn cell(&self, table: Table, key: String) -> Result<Cell> {
        let value = self.backend.get(table, std::slice::from_ref(&key)).await?.pop().flatten();
        Ok(Cell { table, key, value })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, table: Table, key: String) -> Result<Option<T>> {
        self.cell(table, key).await?.decode()
    }

    pub(crate) async fn scan(
        &self,
        table: Table,
        from: String,
        before: String,
        limit: usize,
    ) -> Result<Vec<(String, Bytes)>> {
        self.backend.scan(Scan { table, from, before, limit: limit.min(MAX_PAGE) }).await
    }

    /// Reads a value, lets `decide` add writes to a batch, and commits them unless the value has changed
    /// meanwhile, in which case it starts again.
    pub(crate) async fn change<T: DeserializeOwned, R>(
        &self,
        table: Table,
        key: String,
        mut decide: impl FnMut(Option<T>, &mut Batch) -> Result<R>,
    ) -> Result<R> {
        for _ in 0..ATTEMPTS {
            let cell = self.cell(table, key.clone()).await?;
            let stored = cell.decode()?;
            let mut batch = Batch { expected: vec![cell], ..Batch::default() };
            let outcome = decide(stored, &mut batch)?;
            if batch.writes.is_empty() || self.backend.commit(batch).await? {
                return Ok(outcome);
            }
        }
        Err(StoreError::Contended)
    }
}

impl Cell {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.value.as_ref().map(|value| decode(self.table, &self.key, value)).transpose()
    }
}

impl Batch {
    pub(crate) fn put(&mut self, table: Table, key: String, value: &impl Serialize) {
        self.writes.push(Cell { table, key, value: Some(encode(value)) });
    }

    pub(crate) fn delete(&mut self, table: Table, key: String) {
        self.writes.push(Cell { table, key, value: None });
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("stored types have only text as map keys").into()
}

/// The parser's own message is left out, because it may quote a token.
pub(crate) fn decode<T: DeserializeOwned>(table: Table, key: &str, value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|error| StoreError::Damaged {
        table: table.0,
        key: key.into(),
        byte: error.column(),
    })
}

/// Milliseconds since the Unix epoch: the unit of every time in the store.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// The present, or just after `previous` if the clock is behind it.
pub(crate) fn time_after(previous: i64) -> i64 {
    now_ms().max(previous + 1)
}
