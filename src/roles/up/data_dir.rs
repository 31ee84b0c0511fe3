//! The folder in which `plait up` keeps its store, its secrets and its built-in sub-clusters.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use plait_proto::control::Secret;

pub(super) const CLIENT_FILE: &str = "client.toml";
pub(super) const NODE_FILE: &str = "node.toml";
pub(super) const SEALING_FILE: &str = "sealing.toml";

pub(super) struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Creates the folder if need be, for its owner alone, and keeps other processes out of it.
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use {} as the data folder", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.canonicalize()?, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another plait is using {}: stop it, or pass another --data", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    pub(super) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// The secret that an earlier run wrote, so that copies of its file keep working, or else a new one.
    pub(super) fn secret(&self, file: &str, key: &str) -> Secret {
        let earlier = fs::read_to_string(self.join(file)).ok().and_then(|text| text.parse::<toml::Table>().ok());
        let earlier = earlier.and_then(|settings| Some(settings.get(key)?.as_str()?.to_owned()));
        earlier.map_or_else(Secret::random, Secret::new)
    }

    pub(super) fn write_private(&self, name: &str, settings: &toml::Table) -> anyhow::Result<()> {
        let path = self.join(name);
        crate::output::replace_file(&path, &settings.to_string())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Leaves a link to `client.toml` where client commands look for it.
    pub(super) fn announce(&self) -> anyhow::Result<()> {
        let link = crate::settings::local_client_file().context("there is no home folder")?;
        let folder = link.parent().context("there is no home folder")?;
        fs::create_dir_all(folder)?;
        if folder.canonicalize()? != self.path {
            let make = |path: &Path| std::os::unix::fs::symlink(self.join(CLIENT_FILE), path);
            tempfile::Builder::new().make_in(folder, make)?.persist(link)?;
        }
        Ok(())
    }
}
