//! A container's processes: one group, which ends with the container or with Plait, however Plait ends.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// How long a container has between SIGTERM and SIGKILL, as on a NodeManager.
const GRACE: Duration = Duration::from_millis(250);

/// Leads the group, and kills it when its input closes. Only Plait holds that pipe, so even SIGKILL closes it.
const WATCHDOG: &str = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0";

pub(super) struct ProcessGroup {
    main: Child,
    /// Not waited for until the end, so that the group's id cannot pass to another process.
    watchdog: Child,
    group: Pid,
}

impl ProcessGroup {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watchdog.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        let main = command.stdin(Stdio::null()).process_group(group.as_raw_pid()).spawn()?;
        Ok(Self { main, watchdog, group })
    }

    /// Waits for the main process, and gives its exit code as a shell would.
    pub(super) async fn exit_code(&mut self) -> io::Result<i32> {
        let status = self.main.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Sends a signal to every process of the group. A group that has already ended is no fault.
    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.group, signal);
    }

    /// Ends whatever is still running.
    pub(super) async fn end(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.main.wait()).await;
        self.signal(Signal::KILL);
        // The main process may have left the group.
        let _ = self.main.kill().await;
        let _ = self.watchdog.wait().await;
    }
}
