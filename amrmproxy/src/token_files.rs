//! Finds an AM's token where its NodeManager wrote it: `LOCAL_DIR/nmPrivate/APP/CONTAINER/CONTAINER.tokens`.
//!
//! A user can put any token into a container's credentials. So only the named attempt's own folders are read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use plait_ipc::token::{AM_RM_KIND, Credentials};
use plait_proto::yarn::{ApplicationAttemptId, ContainerId, Token};

use crate::Home;

/// Far above a job's delegation tokens for every file system of an estate.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) struct Launch {
    pub home: usize,
    pub container: ContainerId,
    pub token: Token,
    written: SystemTime,
}

/// An AM may hand its token on to its tasks, so the oldest file that has it is taken for the AM's.
pub(crate) fn find(homes: &[Home], attempt: ApplicationAttemptId, identifier: &[u8]) -> Option<Launch> {
    let mut launches = Vec::new();
    for (home, dir) in
        homes.iter().enumerate().flat_map(|(index, home)| home.local_dirs.iter().map(move |it| (index, it)))
    {
        let folder = dir.join("nmPrivate").join(attempt.application_id.to_string());
        for container in containers_in(&folder).into_iter().filter(|container| container.app_attempt_id == attempt) {
            let path = folder.join(container.to_string()).join(format!("{container}.tokens"));
            let Some((credentials, written)) = read(&path).map_err(|error| report(&path, &error)).ok() else {
                continue;
            };
            let token = credentials.of_kind(AM_RM_KIND).find(|token| token.identifier == identifier).cloned();
            launches.extend(token.map(|token| Launch { home, container, token, written }));
        }
    }
    launches.into_iter().min_by_key(|launch| (launch.written, launch.container))
}

fn containers_in(folder: &Path) -> Vec<ContainerId> {
    let entries = fs::read_dir(folder).map_err(|error| report(folder, &error)).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn read(path: &Path) -> io::Result<(Credentials, SystemTime)> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let written = file.metadata()?.modified()?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok((Credentials::read(&bytes).map_err(io::Error::other)?, written))
}

/// A NodeManager spreads its files over its folders, so a missing one is normal.
fn report(path: &Path, error: &io::Error) {
    if error.kind() != io::ErrorKind::NotFound {
        let path = path.display();
        tracing::warn!(%path, %error, "cannot read a NodeManager's file; the proxy must run as the NodeManager's user");
    }
}
