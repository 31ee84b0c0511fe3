//! What the store needs from a database: ordered tables of bytes, and batches that commit whole or not at all.

mod embedded;
mod faulty;
mod redis;
mod server;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::broadcast;

use crate::Result;
pub(crate) use embedded::Embedded;
pub use faulty::Faulty;
pub(crate) use redis::Redis;
pub use server::ServerInfo;

/// How many hints a listener may fall behind before it is told of a gap.
const HINT_BACKLOG: usize = 1_024;

/// A set of values, ordered by the bytes of their keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table(pub(crate) &'static str);

/// The last `limit` entries with `from <= key < before`, greatest key first.
#[derive(Debug, Clone)]
pub struct Scan {
    pub table: Table,
    pub from: String,
    pub before: String,
    pub limit: usize,
}

/// A key, and its value or the lack of one. A value is never empty.
#[derive(Clone)]
pub struct Cell {
    pub table: Table,
    pub key: String,
    pub value: Option<Bytes>,
}

/// Writes that happen together, and only if all that is expected holds.
#[derive(Clone, Default)]
pub struct Batch {
    pub expected: Vec<Cell>,
    /// The id of the expected [`Lineage`].
    pub lineage: Option<String>,
    pub writes: Vec<Cell>,
    /// Published to every process after the writes.
    pub hints: Vec<String>,
    /// A full server refuses it. It takes all others, or nothing could end a job's secondaries or free any room.
    pub needs_room: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    Published(std::sync::Arc<str>),
    /// Some hints may have been missed.
    Gap,
}

/// One history of writes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lineage {
    pub id: String,
    /// For how long other processes may go on writing to the history that this one replaced.
    pub overlap: Duration,
}

/// Every call ends within a few seconds.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Where the data is, for messages. It holds no password.
    fn name(&self) -> &str;

    async fn get(&self, table: Table, keys: &[String]) -> Result<Vec<Option<Bytes>>>;

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>>;

    /// Applies the batch at most once. False means that an expectation failed and nothing was written.
    async fn commit(&self, batch: Batch) -> Result<bool>;

    /// The history now served. It changes whenever acknowledged writes may have been lost, and is `None` where
    /// they never are.
    async fn lineage(&self) -> Result<Option<Lineage>>;

    /// `None` where the data is in this process.
    async fn server_info(&self) -> Result<Option<ServerInfo>> {
        Ok(None)
    }

    fn hints(&self) -> broadcast::Receiver<Hint>;
}
