//! One file for each session, so that a damaged one takes no other with it.
//!
//! Nothing is synced to disk. A crash of the proxy leaves the page cache whole, and a crash of the machine takes the
//! AMs too.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use plait_proto::yarn::ApplicationAttemptId;
use tokio::task::spawn_blocking;

const SESSION: &str = "session";
const PARTIAL: &str = "partial";
const UNREADABLE: &str = "unreadable";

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
                    Some(SESSION) => records.push((path.clone(), fs::read(path))),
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

    /// If it fails, no record is left: an old one would hand the AM its containers twice.
    pub(crate) async fn save(&self, attempt: ApplicationAttemptId, record: Vec<u8>) -> io::Result<()> {
        let path = self.path(attempt);
        let save = move || {
            let partial = path.with_extension(PARTIAL);
            let written = create_private(&partial).and_then(|mut file| file.write_all(&record));
            written.and_then(|()| fs::rename(&partial, &path)).inspect_err(|_| {
                let _ = (fs::remove_file(&partial), fs::remove_file(&path));
            })
        };
        spawn_blocking(save).await?
    }

    pub(crate) async fn delete(&self, attempt: ApplicationAttemptId) -> io::Result<()> {
        match tokio::fs::remove_file(self.path(attempt)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn path(&self, attempt: ApplicationAttemptId) -> PathBuf {
        self.dir.join(format!("{attempt}.{SESSION}"))
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}
