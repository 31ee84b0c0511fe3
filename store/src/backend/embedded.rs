//! The embedded back end: one redb file, for one process.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::RwLock;
use redb::backends::InMemoryBackend;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use tokio::sync::broadcast;

use super::{Backend, Batch, HINT_BACKLOG, Hint, Lineage, Scan, Table};
use crate::{Result, StoreError};

const CACHE_BYTES: usize = 16 << 20;

pub(crate) struct Embedded {
    name: String,
    database: Arc<Reopening>,
    hints: broadcast::Sender<Hint>,
}

/// After one failed read or write, as on a full disk, redb refuses all work until it is opened again.
struct Reopening {
    open: Box<dyn Fn() -> Result<Database, redb::Error> + Send + Sync>,
    database: RwLock<Option<Database>>,
}

impl Reopening {
    fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, redb::Error>) -> Result<T, redb::Error> {
        let outcome = loop {
            if let Some(database) = &*self.database.read() {
                break work(database);
            }
            if let closed @ None = &mut *self.database.write() {
                *closed = Some((self.open)()?);
            }
        };
        if matches!(outcome, Err(redb::Error::Io(_) | redb::Error::PreviousIo)) {
            *self.database.write() = None;
        }
        outcome
    }
}

impl Embedded {
    /// Opens or creates the file. Only its owner may read it, because it holds tokens.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        let embedded = Self::new(path.display().to_string(), move || {
            OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            Ok(Database::builder().set_cache_size(CACHE_BYTES).create(&path)?)
        });
        match embedded.database.with(|_| Ok(())) {
            Ok(()) => Ok(embedded),
            Err(redb::Error::DatabaseAlreadyOpen) => Err(StoreError::unavailable(
                &embedded.name,
                "another process has it open; stop that one, or share a Redis store",
            )),
            Err(error) => Err(StoreError::unavailable(&embedded.name, error)),
        }
    }

    pub(crate) fn in_memory() -> Self {
        Self::new("memory".into(), || Ok(Database::builder().create_with_backend(InMemoryBackend::new())?))
    }

    fn new(name: String, open: impl Fn() -> Result<Database, redb::Error> + Send + Sync + 'static) -> Self {
        let database = Arc::new(Reopening { open: Box::new(open), database: RwLock::default() });
        Self { name, database, hints: broadcast::Sender::new(HINT_BACKLOG) }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        let done = tokio::task::spawn_blocking(move || database.with(work)).await;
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
                let _ = hints.send(Hint::Published(hint.into()));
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use redb::{BackendError, StorageBackend};

    use super::*;
    use crate::Store;

    #[derive(Debug, Clone)]
    struct Disk {
        data: Arc<InMemoryBackend>,
        is_full: Arc<AtomicBool>,
    }

    impl StorageBackend for Disk {
        fn len(&self) -> Result<u64, BackendError> {
            self.data.len()
        }

        fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
            self.data.read(offset, out)
        }

        fn set_len(&self, len: u64) -> Result<(), BackendError> {
            self.data.set_len(len)
        }

        fn sync_data(&self) -> Result<(), BackendError> {
            self.data.sync_data()
        }

        fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
            match self.is_full.load(SeqCst) {
                true => Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into()),
                false => self.data.write(offset, data),
            }
        }
    }

    #[tokio::test]
    async fn the_store_works_again_once_a_full_disk_has_room() {
        let is_full = Arc::<AtomicBool>::default();
        let disk = Disk { data: Arc::new(InMemoryBackend::new()), is_full: is_full.clone() };
        let backend = Embedded::new("disk".into(), move || Ok(Database::builder().create_with_backend(disk.clone())?));
        let store = Store::on(Arc::new(backend)).await.unwrap();
        store.apply_policy("# one", "ada", "", None).await.unwrap();

        is_full.store(true, SeqCst);
        for _ in 0..2 {
            assert!(store.apply_policy("# lost", "ada", "", None).await.unwrap_err().is_transient());
        }
        is_full.store(false, SeqCst);

        assert_eq!(store.apply_policy("# two", "ada", "", Some(1)).await.unwrap().version, 2);
    }
}
