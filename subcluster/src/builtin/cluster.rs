//! The ResourceManager behind a lock, with its clock: what the servers, the nodes and the handle share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::rm::{Command, Millis, ResourceManager};

/// One of the ResourceManager's ports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Client,
    Scheduler,
    Admin,
    Web,
}

pub(super) struct Cluster {
    rm: Mutex<ResourceManager>,
    /// Time is counted from here, so that it never runs backwards.
    origin: (Millis, Instant),
    /// The ResourceManager issues a few commands for each container, which bounds this.
    commands: mpsc::UnboundedSender<Command>,
    delays: [watch::Sender<Duration>; 4],
    calls: [AtomicU64; 4],
}

impl Cluster {
    pub(super) fn new(rm: ResourceManager, commands: mpsc::UnboundedSender<Command>) -> Self {
        let origin = (rm.started_at(), Instant::now());
        Self { rm: Mutex::new(rm), origin, commands, delays: Default::default(), calls: Default::default() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&ResourceManager, Millis) -> T) -> T {
        read(&self.rm.lock(), self.now())
    }

    /// Makes a change, grants whatever that allows, and passes the work on to the nodes.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut ResourceManager, Millis) -> T) -> T {
        let mut rm = self.rm.lock();
        let now = self.now();
        let result = change(&mut rm, now);
        rm.schedule(now, usize::MAX);
        while let Some(command) = rm.poll_command() {
            // Once the nodes have shut down there is nothing left to start or stop.
            let _ = self.commands.send(command);
        }
        result
    }

    /// Counts a call that has run, and holds its answer for as long as the port is delayed.
    pub(super) async fn before_answering(&self, port: Port) {
        self.calls[port as usize].fetch_add(1, Ordering::Relaxed);
        let (began, mut delay) = (Instant::now(), self.delays[port as usize].subscribe());
        loop {
            let left = delay.borrow_and_update().saturating_sub(began.elapsed());
            if left.is_zero() || tokio::time::timeout(left, delay.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(super) fn delay_answers(&self, port: Port, delay: Duration) {
        self.delays[port as usize].send_replace(delay);
    }

    pub(super) fn calls(&self, port: Port) -> u64 {
        self.calls[port as usize].load(Ordering::Relaxed)
    }

    fn now(&self) -> Millis {
        self.origin.0 + self.origin.1.elapsed().as_millis() as Millis
    }
}
