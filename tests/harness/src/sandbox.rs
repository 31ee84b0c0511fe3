use std::{
    env,
    ffi::OsStr,
    fs,
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use tempfile::TempDir;

use crate::{Daemon, Run};

/// Every process of a sandbox inherits this variable, which is how the reaper knows its own.
pub(crate) const MARK: &str = "HARNESS_SANDBOX";
/// Listening here on a range's last address keeps other sandboxes out of the range.
const CLAIM_PORT: u16 = 7999;

/// A file that ships with the harness.
pub(crate) fn asset(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder, the addresses 127.x.y.*, and the processes that use them.
///
/// The processes end with the last clone, or with the test process. The folder is kept after a panic.
#[derive(Clone)]
pub struct Sandbox(Arc<Inner>);

struct Inner {
    dir: TempDir,
    range: [u8; 2],
    _claim: TcpListener,
    hosts: AtomicU32,
    runs: AtomicU32,
    reaper: Child,
}

impl Sandbox {
    pub fn new(name: &str) -> Self {
        let dir = TempDir::with_prefix(format!("plait-{name}-")).expect("a temporary folder");
        let (range, claim) = (0..100)
            .map(|_| [rand::random_range(128..255), rand::random()])
            .find_map(|[x, y]| Some(([x, y], TcpListener::bind((Ipv4Addr::new(127, x, y, 254), CLAIM_PORT)).ok()?)))
            .expect("a free range of loopback addresses; the harness needs Linux");
        let reaper = Command::new(asset("scripts/reap"))
            .arg(format!("{MARK}={}", dir.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of a Ctrl-C meant for the tests.
            .process_group(0)
            .spawn()
            .expect("the reaper starts");
        Self(Arc::new(Inner { dir, range, _claim: claim, hosts: 1.into(), runs: 1.into(), reaper }))
    }

    pub fn dir(&self) -> &Path {
        self.0.dir.path()
    }

    /// A folder inside the sandbox, created if need be.
    pub fn folder(&self, path: &str) -> PathBuf {
        let folder = self.dir().join(path);
        fs::create_dir_all(&folder).expect("a writable sandbox");
        folder
    }

    /// Writes a file inside the sandbox, and gives its full path.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.folder(path.rsplit_once('/').map_or("", |(parent, _)| parent));
        let file = self.dir().join(path);
        fs::write(&file, content).expect("a writable sandbox");
        file
    }

    /// A loopback address that nothing else uses, so a server can keep its usual ports.
    pub fn fresh_ip(&self) -> Ipv4Addr {
        let host = self.0.hosts.fetch_add(1, Ordering::Relaxed);
        assert!(host < 254, "the sandbox has run out of addresses");
        Ipv4Addr::new(127, self.0.range[0], self.0.range[1], host as u8)
    }

    /// A command that sees none of the caller's settings, and ends with the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "USER"))
            .env("LANG", "C.UTF-8")
            .env("HOME", self.folder("home"))
            .env("TMPDIR", self.folder("tmp"))
            .env("KRB5_CONFIG", self.dir().join("krb5.conf"))
            .env("KRB5RCACHEDIR", self.folder("tmp"))
            .env(MARK, self.dir())
            .current_dir(self.dir())
            .stdin(Stdio::null());
        command
    }

    /// Starts a server made with [`Self::command`]. It logs to `logs/NAME.log`.
    pub fn daemon(&self, name: &str, command: Command) -> Daemon {
        Daemon::spawn(self.clone(), command, self.folder("logs").join(format!("{name}.log")))
    }

    /// Starts a command that ends by itself. Its output goes to numbered files under `runs/`.
    pub fn run(&self, name: &str, command: Command) -> Run {
        Run::spawn(self.clone(), command, &self.folder("runs").join(self.numbered(name)))
    }

    /// A name that is unique in the sandbox, and sorts by time.
    pub(crate) fn numbered(&self, name: &str) -> String {
        format!("{:03}-{name}", self.0.runs.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Waiting closes the reaper's input, which sets it off.
        let _ = self.reaper.wait();
        if thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("The logs are kept in {}", self.dir.path().display());
        }
    }
}
