//! The embedded back end: one redb file, for one process.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use redb::backends::InMemoryBackend;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use tokio::sync::broadcast;

use super::{Backend, Batch, HINT_BACKLOG, Hint, Lineage, Scan, Table};
use crate::{Result, StoreError};

const CACHE_BYTES: usize = 16 << 20;

pub(crate) struct Embedded {
    name: String,
    database: Arc<Database>,
    hints: broadcast::Sender<Hint>,
}

impl Embedded {
    /// Opens or creates the file. Only its owner may read it, because it holds tokens.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let open = || -> Result<Database, redb::Error> {
            OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            Ok(Database::builder().set_cache_size(CACHE_BYTES).create(path)?)
        };
        match open() {
            Ok(database) => Ok(Self::new(name, database)),
            Err(redb::Error::DatabaseAlreadyOpen) => Err(StoreError::unavailable(
                &name,
                "another process has it open; stop that one, or share a Redis store",
            )),
            Err(error) => Err(StoreError::unavailable(&name, error)),
        }
    }

    pub(crate) fn in_memory() -> Self {
        let database = Database::builder().create_with_backend(InMemoryBackend::new());
        Self::new("memory".into(), database.expect("an empty database in memory needs no I/O"))
    }

    fn new(name: String, database: Database) -> Self {
        Self { name, database: Arc::new(database), hints: broadcast::Sender::new(HINT_BACKLOG) }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        let done = tokio::task::spawn_blocking(move || work(&database)).await;
        done.map_err(|error| StoreError::unavailable(&self.name, error))?
            .map_err(|error| StoreError::unavailable(&self.name, error))
    }
}

#[async_trait]
impl Backend for Embedded {
    fn name(&self) -> &str {
        &self.name
    }

    async fn get(&self, table: Table, keys: &[String]) -> Result<Vec<Option<Bytes>>> {
        let keys = keys.to_vec();
        self.blocking(move |database| {
            let Some(table) = read(database, table)? else { return Ok(vec![None; keys.len()]) };
            keys.iter().map(|key| Ok(table.get(key.as_str())?.map(|v| Bytes::copy_from_slice(v.value())))).collect()
        })
        .await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        self.blocking(move |database| {
            let Some(table) = read(database, scan.table)? else { return Ok(Vec::new()) };
            let entries = table.range(scan.from.as_str()..scan.before.as_str())?.rev().take(scan.limit);
            entries
                .map(|entry| {
                    let (key, value) = entry?;
                    Ok((key.value().to_owned(), Bytes::copy_from_slice(value.value())))
                })
                .collect()
        })
        .await
    }

    async fn commit(&self, batch: Batch) -> Result<bool> {
        let hints = self.hints.clone();
        self.blocking(move |database| {
            let committed = commit(database, &batch)?;
            for hint in batch.hints.into_iter().filter(|_| committed) {
                let _ = hints.send(Hint::Published(hint));
            }
            Ok(committed)
        })
        .await
    }

    /// A commit is on disk before it is acknowledged.
    async fn lineage(&self) -> Result<Option<Lineage>> {
        Ok(None)
    }

    fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }
}

fn commit(database: &Database, batch: &Batch) -> Result<bool, redb::Error> {
    let transaction = database.begin_write()?;
    for cell in &batch.expected {
        let table = transaction.open_table(definition(cell.table))?;
        if table.get(cell.key.as_str())?.as_ref().map(|found| found.value()) != cell.value.as_deref() {
            return Ok(false);
        }
    }
    for cell in &batch.writes {
        let mut table = transaction.open_table(definition(cell.table))?;
        match cell.value.as_deref() {
            Some(value) => table.insert(cell.key.as_str(), value)?,
            None => table.remove(cell.key.as_str())?,
        };
    }
    transaction.commit()?;
    Ok(true)
}

/// A table exists from its first write.
fn read(database: &Database, table: Table) -> Result<Option<ReadOnlyTable<&'static str, &'static [u8]>>, redb::Error> {
    match database.begin_read()?.open_table(definition(table)) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

fn definition(table: Table) -> TableDefinition<'static, &'static str, &'static [u8]> {
    TableDefinition::new(table.0)
}
