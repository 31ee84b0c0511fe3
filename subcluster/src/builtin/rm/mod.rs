//! The built-in ResourceManager, as a state machine with no I/O and no clock.
//!
//! Its driver passes calls in with the time, and afterwards calls [`ResourceManager::schedule`] and carries out what
//! [`ResourceManager::poll_command`] returns. It calls [`ResourceManager::tick`] now and then, for expiries.

mod application;
mod asks;
mod containers;
mod error;
mod keys;
mod lifecycle;
mod masters;
mod nodes;
mod queues;
mod reports;
mod scheduling;
mod settings;
mod size;
mod submission;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use plait_proto::yarn::{ApplicationId, ContainerId, ContainerLaunchContext, NodeId, SignalContainerCommand, Token};

use application::Application;
pub use error::Refusal;
use keys::Keys;
use nodes::Nodes;
pub(crate) use queues::Queue;
pub use queues::Usage;
use queues::{Queues, ROOT};
pub use settings::{Instance, NodeSpec, QueueSpec, Scheduler, Settings};
pub use size::Size;

/// Milliseconds since 1970, as in YARN's reports.
pub type Millis = i64;

/// Work for the nodes.
#[derive(Debug)]
pub enum Command {
    /// Run a container. Answer with [`ResourceManager::container_started`] if it is a master, and with
    /// [`ResourceManager::complete_container`] when it ends.
    Start(Box<Launch>),
    Stop(ContainerId),
    Signal(ContainerId, SignalContainerCommand),
    /// This master has been told that it may exit.
    Dismissed(ContainerId),
}

#[derive(Debug)]
pub struct Launch {
    pub container: ContainerId,
    pub node: NodeId,
    pub user: String,
    pub context: ContainerLaunchContext,
    /// Set for a master, which signs in to the scheduler with it.
    pub master_token: Option<Token>,
}

/// What a ResourceManager remembers when it starts again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    /// Applications, keys and running containers survive. Asks do not, and masters must register again.
    WorkPreserving,
    /// Nothing survives, as with recovery off.
    Forget,
}

pub struct ResourceManager {
    settings: Settings,
    instance: Instance,
    started_at: Millis,
    ids_minted: i32,
    keys: Keys,
    nodes: Nodes,
    queues: Queues,
    applications: BTreeMap<ApplicationId, Application>,
    arrivals: u64,
    /// Applications that are not yet active, by arrival.
    waiting: BTreeMap<u64, ApplicationId>,
    /// Ended applications, oldest first.
    ended: VecDeque<ApplicationId>,
    /// When each container handed to a master must have been started.
    start_deadlines: VecDeque<(Millis, ContainerId)>,
    commands: VecDeque<Command>,
    /// Whether anything has happened that could allow another grant.
    worth_scheduling: bool,
}

impl ResourceManager {
    pub fn new(now: Millis, instance: Instance, settings: Settings, nodes: Vec<NodeSpec>) -> Self {
        let nodes = Nodes::new(nodes);
        Self {
            started_at: now,
            ids_minted: 0,
            keys: Keys::new(&instance.secret, now),
            queues: Queues::new(settings.scheduler, &settings.queues, nodes.total),
            nodes,
            settings,
            instance,
            applications: BTreeMap::new(),
            arrivals: 0,
            waiting: BTreeMap::new(),
            ended: VecDeque::new(),
            start_deadlines: VecDeque::new(),
            commands: VecDeque::new(),
            worth_scheduling: false,
        }
    }

    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// Expires silent masters and containers that were never started, and rolls the key when it is due.
    pub fn tick(&mut self, now: Millis) {
        self.expire_masters(now);
        self.expire_unstarted_containers(now);
        let key_age = now - self.keys.rolled_at;
        if key_age >= millis(self.settings.key_lifetime) {
            self.roll_key(now);
        } else if key_age >= millis(self.settings.am_expiry.mul_f64(1.5)) {
            self.retire_old_key();
        }
    }

    /// Starts to sign masters' tokens with a new key. The old one works for one and a half AM expiries more.
    pub(crate) fn roll_key(&mut self, now: Millis) {
        self.keys.roll(now);
    }

    pub(crate) fn retire_old_key(&mut self) {
        self.keys.retire_old();
    }

    /// Does what a restart or failover does to a stock ResourceManager. Either way the epoch goes up by one.
    pub(crate) fn restart(&mut self, now: Millis, recovery: Recovery) {
        for id in self.applications.keys().copied().collect::<Vec<_>>() {
            match recovery {
                Recovery::WorkPreserving => self.recover(now, id),
                Recovery::Forget => drop(self.kill(now, id, "The ResourceManager restarted.")),
            }
        }
        if recovery == Recovery::Forget {
            self.applications.clear();
            self.ended.clear();
            self.roll_key(now);
            self.retire_old_key();
        }
        self.instance.epoch += 1;
        self.started_at = now.max(self.started_at + 1);
        self.ids_minted = 0;
    }

    pub fn usage(&self) -> Usage {
        self.queues.all[ROOT].usage
    }

    pub fn queue_usage(&self, queue: &str) -> Option<Usage> {
        Some(self.queues.all[self.queues.find(queue)?].usage)
    }

    /// The sum of all nodes.
    pub fn capacity(&self) -> Size {
        self.nodes.total
    }

    pub(crate) fn smallest_container(&self) -> Size {
        Size::new(self.settings.minimum_memory_mb.max(1), 1)
    }

    pub fn largest_container(&self) -> Size {
        self.nodes.largest
    }

    pub(crate) fn version(&self) -> &'static str {
        self.settings.version
    }

    pub(crate) fn started_at(&self) -> Millis {
        self.started_at
    }

    /// Every queue. The root is first, and children are indexes into this.
    pub(crate) fn queues(&self) -> &[Queue] {
        &self.queues.all
    }

    fn application(&self, id: ApplicationId) -> Result<&Application, Refusal> {
        self.applications.get(&id).ok_or(Refusal::UnknownApplication(id))
    }

    /// Brings the queue tree up to date after a change to an application.
    fn rebook(&mut self, id: ApplicationId) {
        if let Some(application) = self.applications.get_mut(&id) {
            let booking = application.booking(self.settings.scheduler, self.nodes.total);
            self.queues.rebook(&mut application.booked, booking);
            self.worth_scheduling = true;
        }
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}
