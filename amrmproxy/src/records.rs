//! One file for each session, so that a damaged one takes no other with it.
//!
//! A busy session is saved at every heartbeat, so a save only writes into an open file. The file has three areas of one
//! size, mostly holes: a header with the list of nodes, which only grows, and two places for the state. A save fills
//! the place that is not in use, and then points the header at it. So a crash leaves the old record or the new.
//!
//! Nothing is synced to disk. A crash of the proxy leaves the page cache whole, and a crash of the machine takes the
//! AMs too.

#[cfg(test)]
mod format_1;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use plait_proto::yarn::ApplicationAttemptId;
use tokio::task::spawn_blocking;

use crate::session::BadRecord;

const SESSION: &str = "session";
const PARTIAL: &str = "partial";
const UNREADABLE: &str = "unreadable";

const MAGIC: &[u8; 8] = b"plait-f1";
/// The magic, the state's offset and length, and the length of the nodes.
const HEADER: usize = MAGIC.len() + 3 * size_of::<u64>();
const SMALLEST_AREA: usize = 128 << 10;

pub(crate) struct Records {
    dir: PathBuf,
}

impl Records {
    /// The folder is this process's alone for as long as the returned file is open.
    pub(crate) async fn open(dir: &Path) -> io::Result<(Self, File)> {
        let dir = dir.to_owned();
        let open = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            let lock = create_private(&dir.join("lock"))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another proxy is using that folder"),
                TryLockError::Error(error) => error,
            })?;
            Ok((Self { dir }, lock))
        };
        spawn_blocking(open).await?
    }

    pub(crate) async fn load(&self) -> io::Result<Vec<(PathBuf, io::Result<Vec<u8>>)>> {
        let dir = self.dir.clone();
        let load = move || {
            let mut records = Vec::new();
            for entry in fs::read_dir(dir)? {
                let path = entry?.path();
                match path.extension().and_then(|extension| extension.to_str()) {
                    Some(SESSION) => records.push((path.clone(), read(&path))),
                    Some(PARTIAL) => fs::remove_file(path)?,
                    _ => {}
                }
            }
            Ok(records)
        };
        spawn_blocking(load).await?
    }

    /// Keeps a file for the operator to look at, where the next start will not trip over it.
    pub(crate) async fn set_aside(&self, path: PathBuf) -> PathBuf {
        let aside = path.with_extension(UNREADABLE);
        tokio::fs::rename(&path, &aside).await.map_or(path, |()| aside)
    }

    pub(crate) fn of(&self, attempt: ApplicationAttemptId) -> Record {
        Record { path: self.dir.join(format!("{attempt}.{SESSION}")), open: None }
    }
}

/// One session's file.
pub(crate) struct Record {
    path: PathBuf,
    open: Option<Areas>,
}

impl Record {
    /// `nodes` must begin with those of the last save. If it fails, no record is left: an old one would hand the AM
    /// its containers twice.
    pub(crate) async fn save(&mut self, state: Vec<u8>, nodes: &[u8]) -> io::Result<()> {
        let saved = match self.open.as_mut().filter(|areas| areas.size >= size_needed(&state, nodes)) {
            // It only copies into the page cache, which is cheaper than waking another thread.
            Some(areas) => areas.write(&state, nodes),
            None => {
                let (path, nodes) = (self.path.clone(), nodes.to_vec());
                spawn_blocking(move || Areas::create(&path, &state, &nodes)).await?.map(|new| self.open = Some(new))
            }
        };
        if saved.is_err() {
            let _ = self.delete().await;
        }
        saved
    }

    pub(crate) async fn delete(&mut self) -> io::Result<()> {
        let (path, open) = (self.path.clone(), self.open.take());
        let delete = move || {
            drop(open);
            fs::remove_file(path)
        };
        match spawn_blocking(delete).await? {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

struct Areas {
    file: File,
    size: usize,
    state_at: usize,
    nodes_written: usize,
}

impl Areas {
    /// Replaces any file at `path` in one step.
    fn create(path: &Path, state: &[u8], nodes: &[u8]) -> io::Result<Self> {
        let (partial, size) = (path.with_extension(PARTIAL), size_needed(state, nodes).next_power_of_two());
        let create = || {
            let mut areas = Self { file: create_private(&partial)?, size, state_at: 0, nodes_written: 0 };
            areas.write(state, nodes)?;
            fs::rename(&partial, path).map(|()| areas)
        };
        create().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn write(&mut self, state: &[u8], nodes: &[u8]) -> io::Result<()> {
        let state_at = if self.state_at == self.size { 2 * self.size } else { self.size };
        self.file.write_all_at(&nodes[self.nodes_written..], (HEADER + self.nodes_written) as u64)?;
        self.file.write_all_at(state, state_at as u64)?;

        // A write within one page is never cut short by the end of its process.
        let mut header = [0; HEADER];
        let mut unfilled = &mut header[..];
        unfilled.put_slice(MAGIC);
        [state_at, state.len(), nodes.len()].into_iter().for_each(|number| unfilled.put_u64_le(number as u64));
        self.file.write_all_at(&header, 0)?;
        (self.state_at, self.nodes_written) = (state_at, nodes.len());
        Ok(())
    }
}

fn size_needed(state: &[u8], nodes: &[u8]) -> usize {
    state.len().max(HEADER + nodes.len()).max(SMALLEST_AREA)
}

/// The state, followed by the nodes.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = fs::read(path)?;
    let mut rest = file.strip_prefix(MAGIC).ok_or_else(|| io::Error::other(BadRecord::Foreign))?;
    let mut join = || {
        let [state_at, state, nodes] = [(); 3].map(|()| usize::try_from(rest.try_get_u64_le().ok()?).ok());
        Some([file.get(state_at?..)?.get(..state?)?, rest.get(..nodes?)?].concat())
    };
    join().ok_or_else(|| io::Error::other("it is cut short"))
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use plait_proto::yarn::ApplicationId;
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[tokio::test]
    async fn the_last_save_reads_back_whatever_its_size_and_survives_a_crash_in_the_next() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), Xoshiro256PlusPlus::seed_from_u64(1));
        let (records, _lock) = Records::open(dir.path()).await.unwrap();
        let mut record = records.of(ApplicationId::new(1, 1).attempt(1));
        let mut nodes = Vec::new();
        for round in 1..=40u8 {
            let state = vec![round; random.random_range(0..usize::from(round) * SMALLEST_AREA / 8)];
            nodes.extend_from_slice(&vec![!round; random.random_range(0..SMALLEST_AREA / 8)]);
            let (before, expected) = (fs::read(&record.path).ok(), [&state[..], &nodes].concat());
            let (earlier, size) = (read(&record.path).ok(), record.open.as_ref().map(|areas| areas.size));
            record.save(state, &nodes).await.unwrap();
            assert!(read(&record.path).unwrap() == expected, "round {round}");

            if size == record.open.as_ref().map(|areas| areas.size) {
                let mut crashed = fs::read(&record.path).unwrap();
                crashed[..HEADER].copy_from_slice(&before.unwrap()[..HEADER]);
                fs::write(dir.path().join("crashed"), crashed).unwrap();
                assert!(read(&dir.path().join("crashed")).ok() == earlier, "round {round}");
            }
        }
        assert!(record.open.as_ref().unwrap().size > SMALLEST_AREA);
        record.delete().await.unwrap();
        assert!(records.load().await.unwrap().is_empty());
    }
}
