//! A file system of 1 MB that can really be filled.
//!
//! It is mounted in a namespace of its own, and reached through the process that holds that. So it needs no root,
//! and goes with that process.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use plait_harness::{Daemon, Sandbox};

const FILLER: &str = "filler";

pub(crate) struct SmallDisk {
    pub path: PathBuf,
    _holder: Daemon,
}

impl SmallDisk {
    pub(crate) async fn mount(sandbox: &Sandbox, name: &str) -> Self {
        let folder = sandbox.folder(name);
        let mut command = sandbox.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]);
        command.arg(r#"mount -t tmpfs -o size=1m small "$0" && echo mounted && exec sleep infinity"#).arg(&folder);
        let mut holder = sandbox.daemon(name, command);
        let (path, log) = (format!("/proc/{}/root{}", holder.pid(), folder.display()), format!("logs/{name}.log"));
        let is_mounted = async || fs::read_to_string(sandbox.dir().join(&log)).ok().filter(|said| said == "mounted\n");
        holder.until("a small disk, for which the system must allow user namespaces", is_mounted).await;
        Self { path: path.into(), _holder: holder }
    }

    pub(crate) fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.path.join(FILLER)).expect("a disk");
        let twice_its_size = &mut io::Read::take(io::repeat(0), 2 << 20);
        let refusal = io::copy(twice_its_size, &mut filler).expect_err("the disk is small");
        assert_eq!(refusal.kind(), io::ErrorKind::StorageFull);
    }

    pub(crate) fn clear(&self) {
        fs::remove_file(self.path.join(FILLER)).expect("the disk was filled");
    }
}
