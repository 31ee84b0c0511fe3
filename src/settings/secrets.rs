//! Secrets that change in a configuration file while Plait runs.

use std::{fs, os::unix::fs::MetadataExt, path::Path, sync::Mutex, time::SystemTime};

use clap::CommandFactory;
use plait_proto::control::{Proof, Secret};

use super::{FILE, file};

fn secret_in(path: &Path, key: &str) -> Option<Secret> {
    file::load(&crate::Cli::command(), path).ok()?.remove(key)?.pop().map(Secret::new)
}

/// A secret that is read again whenever the file that it came from has changed.
#[derive(Debug)]
pub(crate) struct FollowedSecret {
    key: &'static str,
    file: Option<&'static Path>,
    /// With the file's time and size when it was read.
    latest: Mutex<(Secret, Option<(SystemTime, u64)>)>,
}

impl FollowedSecret {
    pub(crate) fn new(key: &'static str, secret: Secret) -> Self {
        let holds_it = |path: &&Path| secret_in(path, key).is_some_and(|it| it.matches(secret.expose().as_bytes()));
        Self { key, file: FILE.get().map(AsRef::as_ref).filter(holds_it), latest: Mutex::new((secret, None)) }
    }
}

impl Proof for FollowedSecret {
    fn header(&self, host: &str) -> Result<String, String> {
        let mut latest = self.latest.lock().expect("nothing panics under this lock");
        if let Some(path) = self.file {
            let stamp = fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
            // A file that is half written, or gone, leaves the last secret in use.
            if stamp != latest.1
                && let Some(secret) = secret_in(path, self.key)
            {
                *latest = (secret, stamp);
            }
        }
        latest.0.header(host)
    }
}

/// Puts a new secret in the place of the file's own, in one step, and leaves the rest as it is written.
/// Says false if the file has no such key, or is a Router's: those need no change.
pub(crate) fn replace_secret(path: &Path, key: &str, new: &Secret) -> anyhow::Result<bool> {
    let Some(old) = secret_in(path, key).filter(|old| !old.expose().is_empty()) else { return Ok(false) };
    if secret_in(path, "store").is_some() {
        return Ok(false);
    }
    let path = path.canonicalize()?;
    let (text, before) = (fs::read_to_string(&path)?, fs::metadata(&path)?);
    let is_its_line = |line: &str| line.to_ascii_lowercase().replace('-', "_").contains(key);
    let edit = |line: &str| if is_its_line(line) { line.replace(old.expose(), new.expose()) } else { line.to_owned() };
    let file = crate::output::draft_beside(&path, &text.split_inclusive('\n').map(edit).collect::<String>())?;
    if !secret_in(file.path(), key).is_some_and(|written| written.matches(new.expose().as_bytes())) {
        return Ok(false);
    }
    std::os::unix::fs::chown(file.path(), Some(before.uid()), Some(before.gid()))?;
    file.as_file().set_permissions(before.permissions())?;
    file.persist(&path)?;
    Ok(true)
}
