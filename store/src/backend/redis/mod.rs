//! The Redis back end: a single server, Sentinel or Cluster.
//!
//! A table is a hash of values beside a sorted set of its keys. All keys share one hash tag, so a batch is one
//! script on one primary, and the three kinds of deployment differ only in how that primary is found.

mod locator;
mod session;
mod url;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::{InfoDict, RedisError, RedisResult, Script};
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;

use super::{Backend, Batch, HINT_BACKLOG, Hint, Lineage, Scan, ServerInfo, Table};
use crate::{Result, StoreError};
use locator::Locator;
use session::{Replication, Session, State};
use url::RedisUrl;

/// For one call, reconnections included.
const DEADLINE: Duration = Duration::from_secs(4);
/// For how long a deposed primary may be taken for the real one: the life of a session's confirmation, 2 s for the
/// news to reach every Sentinel, and 2 s for clocks that differ.
const OVERLAP: Duration = session::TRUSTED_FOR.saturating_add(Duration::from_secs(4));

static COMMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("commit.lua")));
static SCAN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scan.lua")));

pub(crate) struct Redis {
    url: Arc<RedisUrl>,
    state: watch::Receiver<State>,
    hints: broadcast::Sender<Hint>,
}

impl Redis {
    /// Connects in the background, and again whenever need be, until it is dropped.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let url = Arc::new(RedisUrl::parse(url)?);
        let (states, state) = watch::channel(State::Connecting);
        let hints = broadcast::Sender::new(HINT_BACKLOG);
        tokio::spawn(session::keep(Locator::new(url.clone())?, states, hints.clone()));
        Ok(Self { url, state, hints })
    }

    /// Runs a call on the primary, and again on its successor if that breaks off. It fails at once during an outage.
    async fn run<T, F: Future<Output = RedisResult<T>>>(&self, call: impl Fn(Arc<Session>) -> F) -> Result<T> {
        let mut states = self.state.clone();
        let attempts = async {
            loop {
                let state = states.borrow_and_update().clone();
                match state {
                    State::Down(cause) => return Err(cause),
                    State::Up(session) if session.is_trusted() => match call(session.clone()).await {
                        Ok(answer) if session.is_trusted() => return Ok(answer),
                        Ok(_) => {}
                        Err(error) if needs_new_session(&error) => session.abandon(),
                        Err(error) => return Err(error.to_string()),
                    },
                    State::Up(_) | State::Connecting => {}
                }
                states.changed().await.map_err(|_| "this process is stopping")?;
            }
        };
        let outcome = timeout(DEADLINE, attempts).await.unwrap_or_else(|_| Err(format!("no answer in {DEADLINE:?}")));
        outcome.map_err(|cause| StoreError::unavailable(self.name(), cause))
    }

    /// The table's hash and its sorted set.
    fn keys(&self, table: Table) -> (String, String) {
        (self.url.key(table.0), self.url.key(&format!("{}:keys", table.0)))
    }
}

fn needs_new_session(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || error.is_cluster_error()
        || matches!(error.code(), Some("READONLY" | "LOADING" | "MASTERDOWN"))
}

#[async_trait]
impl Backend for Redis {
    fn name(&self) -> &str {
        &self.url.name
    }

    async fn get(&self, table: Table, keys: &[String]) -> Result<Vec<Option<Bytes>>> {
        let mut command = redis::cmd("HMGET");
        let command = &*command.arg(self.url.key(table.0)).arg(keys);
        self.run(|session| async move { command.query_async(&mut session.reads()).await }).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        let mut script = SCAN.key(self.keys(scan.table));
        let script = &*script.arg(scan.from).arg(scan.before).arg(scan.limit);
        self.run(|session| async move { script.invoke_async(&mut session.reads()).await }).await
    }

    async fn commit(&self, batch: Batch) -> Result<bool> {
        let mut script = COMMIT.key(self.url.key(&format!("receipt:{:032x}", rand::random::<u128>())));
        script.arg(batch.lineage.unwrap_or_default()).arg(batch.expected.len());
        script.arg(self.url.channel()).arg(batch.hints.join("\n")).arg(batch.needs_room);
        for cell in batch.expected.iter().chain(&batch.writes) {
            script.key(self.keys(cell.table)).arg(&cell.key).arg(cell.value.as_deref().unwrap_or_default());
        }
        let script = &script;
        self.run(|session| async move {
            let committed = script.invoke_async(&mut session.writes()).await?;
            if committed {
                session.await_replica().await?;
            }
            Ok(committed)
        })
        .await
    }

    /// Redis draws a new replication id when it starts, and when a replica is promoted.
    async fn lineage(&self) -> Result<Option<Lineage>> {
        let replication = self.run(|session| async move { Replication::of(&mut session.reads()).await }).await?;
        Ok(Some(Lineage { id: replication.id, overlap: OVERLAP }))
    }

    async fn server_info(&self) -> Result<Option<ServerInfo>> {
        let info = self.run(|session| async move { redis::cmd("INFO").query_async(&mut session.reads()).await });
        info.await.map(|info: InfoDict| Some(info.into()))
    }

    fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }
}
