use std::{
    fmt,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use plait_proto::yarn::ApplicationId;
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpStream;

use crate::{PATIENCE, Sandbox, eventually, within};

/// A child that is killed when dropped.
struct Process(Child);

impl Process {
    fn spawn(command: &mut Command, stdout: &Path, stderr: &Path) -> Self {
        let append = |path| File::options().create(true).append(true).open(path).expect("a writable sandbox");
        let child = command.stdout(append(stdout)).stderr(append(stderr)).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().expect("our own child")
    }

    fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            kill_process(Pid::from_child(&self.0), signal).expect("our own child");
        }
    }

    fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.0.wait().expect("our own child");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).expect("a readable log")).into_owned()
}

fn tail(text: &str) -> &str {
    text.rmatch_indices('\n').nth(40).map_or(text, |(at, _)| &text[at + 1..])
}

/// A server that a test may kill and start again.
pub struct Daemon {
    process: Process,
    command: Command,
    log: PathBuf,
    _sandbox: Sandbox,
}

impl Daemon {
    pub(crate) fn spawn(sandbox: Sandbox, mut command: Command, log: PathBuf) -> Self {
        Self { process: Process::spawn(&mut command, &log, &log), command, log, _sandbox: sandbox }
    }

    /// Starts it again with the same command line, after `kill -9` if it still runs.
    pub fn start(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command, &self.log, &self.log);
    }

    /// `kill -9`. Its own children live on.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM, and waits for it to end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        eventually(&format!("the writer of {} to end", self.log.display()), async || self.process.status()).await
    }

    /// Freezes it: the kernel still accepts its connections, and nothing answers them.
    pub fn pause(&mut self) {
        self.process.signal(Signal::STOP);
    }

    pub fn resume(&mut self) {
        self.process.signal(Signal::CONT);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.status().is_none()
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        read(&self.log)
    }

    /// As [`eventually`], but fails at once if the daemon ends.
    pub async fn until<T>(&mut self, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
        let what = format!("{what} (see {})", self.log.display());
        eventually(&what, async || {
            assert!(self.is_running(), "a daemon ended during the wait for {what}:\n{}", tail(&self.log()));
            probe().await
        })
        .await
    }

    /// Waits until `host:port` accepts connections.
    pub async fn listening(&mut self, address: impl ToString) {
        let address = address.to_string();
        self.until(&format!("{address} to listen"), async || TcpStream::connect(&address).await.ok()).await;
    }
}

/// A command in progress. Dropping it kills it.
#[must_use = "dropping a run kills it"]
pub struct Run {
    process: Process,
    stdout: PathBuf,
    stderr: PathBuf,
    _sandbox: Sandbox,
}

impl Run {
    pub(crate) fn spawn(sandbox: Sandbox, mut command: Command, stem: &Path) -> Self {
        let (stdout, stderr) = (stem.with_added_extension("out"), stem.with_added_extension("err"));
        Self { process: Process::spawn(&mut command, &stdout, &stderr), stdout, stderr, _sandbox: sandbox }
    }

    /// Does what Ctrl-C would.
    pub fn interrupt(&mut self) {
        self.process.signal(Signal::INT);
    }

    /// Waits for its end, whatever its exit status.
    pub async fn finish(self) -> Output {
        self.finish_within(PATIENCE).await
    }

    pub async fn finish_within(mut self, limit: Duration) -> Output {
        let what = format!("the writer of {} to end", self.stderr.display());
        let status = within(limit, &what, async || self.process.status()).await;
        Output { status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// Waits for it to exit with status 0.
    pub async fn succeed(self) -> Output {
        let stderr = self.stderr.clone();
        let output = self.finish().await;
        assert!(output.status.success(), "the writer of {} failed with {output}", stderr.display());
        output
    }

    /// Waits until `find` sees something in its standard output and error.
    pub async fn watch<T>(&mut self, what: &str, find: impl Fn(&str) -> Option<T>) -> T {
        let what = format!("{what} in {}", self.stderr.display());
        eventually(&what, async || {
            let ended = self.process.status().is_some();
            let printed = read(&self.stdout) + &read(&self.stderr);
            let found = find(&printed);
            assert!(found.is_some() || !ended, "a command ended during the wait for {what}:\n{}", tail(&printed));
            found
        })
        .await
    }

    /// Waits until a stock client has submitted its application, and gives the id.
    pub async fn application(&mut self) -> ApplicationId {
        self.watch("a submission", submitted).await
    }
}

fn submitted(printed: &str) -> Option<ApplicationId> {
    printed.split_once("Submitted application ")?.1.split_once('\n')?.0.trim().parse().ok()
}

/// What an ended command left.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The first application that a stock client submitted.
    pub fn application(&self) -> ApplicationId {
        submitted(&self.stderr).unwrap_or_else(|| panic!("nothing was submitted: {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n-- stdout --\n{}-- stderr --\n{}", self.status, tail(&self.stdout), tail(&self.stderr))
    }
}
