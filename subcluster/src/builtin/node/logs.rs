//! Containers' log folders, and the bounds on them. Everything here blocks on the disk.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use plait_proto::yarn::ContainerId;

/// A container that writes more than this is killed.
pub(super) const CONTAINER_LIMIT_BYTES: u64 = 64 << 20;
const KEPT_BYTES: u64 = 512 << 20;
const KEPT_CONTAINERS: usize = 2_000;

/// One folder for each container. Those of ended containers go oldest first.
pub(super) struct Logs {
    root: PathBuf,
    ended: Mutex<Ended>,
}

#[derive(Default)]
struct Ended {
    folders: VecDeque<(PathBuf, u64)>,
    bytes: u64,
}

impl Logs {
    /// Opens the folder. What earlier runs left there counts towards the bounds.
    pub(super) fn open(root: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&root)?;
        let mut earlier: Vec<_> = fs::read_dir(&root)?.flatten().collect();
        earlier.sort_by_cached_key(|folder| folder.metadata().and_then(|metadata| metadata.modified()).ok());
        let logs = Self { root, ended: Mutex::default() };
        earlier.into_iter().for_each(|folder| logs.retire(folder.path()));
        Ok(logs)
    }

    pub(super) fn folder(&self, container: ContainerId) -> PathBuf {
        self.root.join(container.to_string())
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = ContainerId> {
        files(&self.root).filter_map(|(folder, _)| folder.file_name()?.to_str()?.parse().ok())
    }

    /// Takes over the folder of a container that has ended.
    pub(super) fn retire(&self, folder: PathBuf) {
        for (path, _) in files(&folder).filter(|(_, bytes)| *bytes > CONTAINER_LIMIT_BYTES) {
            let _ = File::options().write(true).open(path).and_then(|file| file.set_len(CONTAINER_LIMIT_BYTES));
        }
        let bytes = size(&folder);
        let mut ended = self.ended.lock();
        ended.folders.push_back((folder, bytes));
        ended.bytes += bytes;
        while (ended.bytes > KEPT_BYTES || ended.folders.len() > KEPT_CONTAINERS)
            && let Some((oldest, bytes)) = ended.folders.pop_front()
        {
            ended.bytes -= bytes;
            let _ = fs::remove_dir_all(oldest);
        }
    }
}

pub(super) fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len())))
}

pub(super) fn size(folder: &Path) -> u64 {
    files(folder).map(|(_, bytes)| bytes).sum()
}

/// The last `bytes` of a file, and its length up to their end.
pub(super) fn tail(path: &Path, bytes: u64) -> io::Result<(Vec<u8>, u64)> {
    let mut file = File::open(path)?;
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let mut tail = Vec::new();
    let read = file.take(bytes).read_to_end(&mut tail)?;
    Ok((tail, start + read as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_logs_go_when_too_much_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let logs = Logs::open(root.path().into()).unwrap();
        let folder = |number: u64| root.path().join(number.to_string());
        let that_fit = KEPT_BYTES / CONTAINER_LIMIT_BYTES;

        for number in 0..=that_fit {
            fs::create_dir(folder(number)).unwrap();
            File::create(folder(number).join("stdout")).unwrap().set_len(2 * CONTAINER_LIMIT_BYTES).unwrap();
            logs.retire(folder(number));
        }

        assert!(!folder(0).exists());
        assert!((1..=that_fit).all(|number| size(&folder(number)) == CONTAINER_LIMIT_BYTES));
    }
}
