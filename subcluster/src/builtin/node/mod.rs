//! The nodes' work: starting, watching and stopping containers. All nodes of a sub-cluster share one runner.

mod folders;
mod logs;
mod process;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use plait_proto::exit_status;
use plait_proto::yarn::{ContainerId, SignalContainerCommand};
use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::NodeKind;
use super::cluster::Cluster;
use super::rm::{Command, Launch};
pub(super) use folders::Folders;
use process::ProcessGroup;

const LOG_CHECK_INTERVAL: Duration = Duration::from_millis(500);
const QUEUED_SIGNALS: usize = 4;

/// Carries out the ResourceManager's commands until `shutdown`, and then stops every container.
pub(super) async fn run(
    cluster: Arc<Cluster>,
    kind: NodeKind,
    folders: Arc<Folders>,
    mut commands: mpsc::UnboundedReceiver<Command>,
    shutdown: CancellationToken,
) {
    let tasks = TaskTracker::new();
    // A container stops when its sender is dropped.
    let mut running = HashMap::<ContainerId, mpsc::Sender<Signal>>::new();
    while let Some(Some(command)) = shutdown.run_until_cancelled(commands.recv()).await {
        match command {
            Command::Start(launch) => {
                let (sender, signals) = mpsc::channel(QUEUED_SIGNALS);
                running.insert(launch.container, sender);
                let (cluster, folders) = (cluster.clone(), folders.clone());
                tasks.spawn(Container { id: launch.container, cluster, folders, signals }.run(kind, *launch));
            }
            Command::Stop(container) => drop(running.remove(&container)),
            Command::Signal(container, command) => {
                let signal = match command {
                    SignalContainerCommand::OutputThreadDump => Signal::QUIT,
                    SignalContainerCommand::GracefulShutdown => Signal::TERM,
                    SignalContainerCommand::ForcefulShutdown => Signal::KILL,
                };
                let _ = running.get(&container).map(|container| container.try_send(signal));
            }
            Command::Dismissed(master) if kind == NodeKind::Simulated => {
                cluster.change(|rm, now| rm.complete_container(now, master, 0, ""));
            }
            Command::Dismissed(_) => {}
        }
    }
    drop(running);
    tasks.close();
    tasks.wait().await;
}

struct Container {
    id: ContainerId,
    cluster: Arc<Cluster>,
    folders: Arc<Folders>,
    signals: mpsc::Receiver<Signal>,
}

/// An exit status with its diagnostics, or `None` for a container that was told to stop.
type Exit = Option<(i32, String)>;

impl Container {
    async fn run(mut self, kind: NodeKind, launch: Launch) {
        let id = self.id;
        let exit = match kind {
            NodeKind::Real => self.run_processes(launch).await,
            NodeKind::Simulated => self.pretend(launch).await,
        };
        let exit = exit.unwrap_or_else(|error| Some((exit_status::INVALID, format!("The launch failed: {error}"))));
        if let Some((status, diagnostics)) = exit {
            self.cluster.change(|rm, now| rm.complete_container(now, id, status, &diagnostics));
        }
        if let Err(error) = self.folders.on_disk(move |folders| folders.clean_up(id)).await {
            tracing::warn!(container = %id, %error, "cannot remove a container's files");
        }
    }

    async fn pretend(&mut self, launch: Launch) -> io::Result<Exit> {
        self.folders.on_disk(move |folders| folders.write_tokens(&launch)).await?;
        self.cluster.change(|rm, now| rm.container_started(now, self.id));
        while self.signals.recv().await.is_some() {}
        Ok(None)
    }

    async fn run_processes(&mut self, launch: Launch) -> io::Result<Exit> {
        let id = self.id;
        let mut command = self.folders.on_disk(move |folders| folders.prepare(&launch)).await?;
        if self.signals.is_closed() {
            return Ok(None);
        }
        self.cluster.change(|rm, now| rm.container_started(now, id));
        let mut processes = ProcessGroup::spawn(&mut command)?;
        drop(command);
        let status = self.watch(&mut processes).await;
        processes.end().await;
        let Some(status) = status? else { return Ok(None) };
        let diagnostics = match status {
            0 => String::new(),
            exit_status::KILLED_FOR_EXCESS_LOGS => {
                format!("The container was killed for writing over {} MiB of logs.", logs::CONTAINER_LIMIT_BYTES >> 20)
            }
            _ => self.folders.on_disk(move |folders| Ok(folders.last_errors(id))).await?,
        };
        Ok(Some((status, diagnostics)))
    }

    async fn watch(&mut self, processes: &mut ProcessGroup) -> io::Result<Option<i32>> {
        let id = self.id;
        loop {
            tokio::select! {
                code = processes.exit_code() => return code.map(Some),
                signal = self.signals.recv() => match signal {
                    Some(signal) => processes.signal(signal),
                    None => return Ok(None),
                },
                () = tokio::time::sleep(LOG_CHECK_INTERVAL) => {
                    let bytes = self.folders.on_disk(move |folders| Ok(folders.log_bytes(id))).await?;
                    if bytes > logs::CONTAINER_LIMIT_BYTES {
                        return Ok(Some(exit_status::KILLED_FOR_EXCESS_LOGS));
                    }
                }
            }
        }
    }
}
