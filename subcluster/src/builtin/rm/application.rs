//! What the ResourceManager knows of one application.

use std::collections::{BTreeMap, HashSet};

use plait_proto::yarn::{
    AllocateResponse, ApplicationAttemptId, ApplicationId, ApplicationSubmissionContext, ContainerId, ContainerStatus,
    FinalApplicationStatus, RegisterApplicationMasterRequest, UpdateContainerRequest, YarnApplicationState,
};

use super::asks::{Ask, Asks, Key};
use super::queues::{Booking, Turn};
use super::{Millis, Scheduler, Size, Usage};

pub(super) use plait_proto::yarn::YarnApplicationAttemptState as AttemptState;

#[derive(Default)]
pub(super) struct Application {
    pub(super) context: ApplicationSubmissionContext,
    pub(super) user: String,
    /// Its place in the order of submission.
    pub(super) arrival: u64,
    /// `None` if it was turned away.
    pub(super) queue: Option<usize>,
    pub(super) priority: i32,
    pub(super) submitted_at: Millis,
    pub(super) launched_at: Millis,
    /// What each attempt's master container is asked for with, by name of host, rack or `*`.
    pub(super) master_asks: Vec<(String, Ask)>,
    /// What it counts against the masters' share.
    pub(super) master_size: Size,
    pub(super) active: bool,
    /// The last of these is the current one.
    pub(super) attempts: Vec<Attempt>,
    pub(super) failed_attempts: i32,
    pub(super) containers: BTreeMap<ContainerId, Held>,
    pub(super) meter: Meter,
    pub(super) asks: Asks,
    pub(super) session: Session,
    pub(super) booked: Booking,
    pub(super) progress: f32,
    pub(super) diagnostics: String,
    pub(super) outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) state: YarnApplicationState,
    pub(super) status: FinalApplicationStatus,
    pub(super) at: Millis,
}

pub(super) struct Attempt {
    pub(super) id: ApplicationAttemptId,
    pub(super) state: AttemptState,
    pub(super) started_at: Millis,
    pub(super) ended_at: Millis,
    pub(super) master: Option<ContainerId>,
    pub(super) containers_granted: i64,
    pub(super) registration: Option<RegisterApplicationMasterRequest>,
    pub(super) diagnostics: String,
}

impl Attempt {
    pub(super) fn has_ended(&self) -> bool {
        matches!(
            self.state,
            AttemptState::AppAttemptFinished | AttemptState::AppAttemptFailed | AttemptState::AppAttemptKilled
        )
    }

    /// Whether its master has been started, and so must be heard from.
    pub(super) fn has_master(&self) -> bool {
        matches!(
            self.state,
            AttemptState::AppAttemptLaunched | AttemptState::AppAttemptRunning | AttemptState::AppAttemptFinishing
        )
    }
}

/// A live container.
pub(super) struct Held {
    pub(super) node: usize,
    pub(super) size: Size,
    pub(super) key: Key,
    pub(super) version: i32,
    pub(super) granted_at: Millis,
    pub(super) started: bool,
}

/// The talk with the current master.
#[derive(Default)]
pub(super) struct Session {
    /// `None` until the master registers.
    pub(super) last_reply: Option<AllocateResponse>,
    pub(super) heard_at: Millis,
    /// Grants and completions that the master has not been told of.
    pub(super) granted: Vec<ContainerId>,
    pub(super) completed: Vec<ContainerStatus>,
    /// Increases that wait for room on their node.
    pub(super) updates: BTreeMap<ContainerId, (UpdateContainerRequest, Size)>,
    /// The nodes whose token the master has been sent.
    pub(super) known_nodes: HashSet<usize>,
}

impl Session {
    /// Starts over with a master that must register. Completions that were not acknowledged are told again.
    pub(super) fn restart(&mut self, now: Millis) {
        let mut completed = self.last_reply.take().unwrap_or_default().completed_container_statuses;
        completed.append(&mut self.completed);
        *self = Self { completed, heard_at: now, ..Self::default() };
    }
}

/// What an application uses, and the sum of that over time.
#[derive(Default)]
pub(super) struct Meter {
    pub(super) used: Size,
    since: Millis,
    earlier_size_millis: Size,
}

impl Meter {
    pub(super) fn add(&mut self, now: Millis, size: Size) {
        *self = Self { used: self.used + size, since: now, earlier_size_millis: self.size_millis(now) };
    }

    pub(super) fn size_millis(&self, now: Millis) -> Size {
        self.earlier_size_millis + self.used.times(now - self.since)
    }
}

impl Application {
    pub(super) fn id(&self) -> ApplicationId {
        self.context.application_id
    }

    pub(super) fn state(&self) -> YarnApplicationState {
        match (self.outcome, self.attempts.last()) {
            (Some(outcome), _) => outcome.state,
            (None, Some(attempt)) if attempt.state == AttemptState::AppAttemptRunning => YarnApplicationState::Running,
            (None, _) => YarnApplicationState::Accepted,
        }
    }

    pub(super) fn live_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| !attempt.has_ended())
    }

    pub(super) fn live_attempt_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| !attempt.has_ended())
    }

    pub(super) fn is_master(&self, container: ContainerId) -> bool {
        self.live_attempt().is_some_and(|attempt| attempt.master == Some(container))
    }

    /// What the queue tree should hold for it now.
    pub(super) fn booking(&self, scheduler: Scheduler, cluster: Size) -> Booking {
        let (Some(queue), Some(_)) = (self.queue, self.live_attempt()) else { return Booking::default() };
        let usage = Usage {
            used: self.meter.used,
            containers: self.containers.len() as i64,
            pending: self.asks.pending,
            pending_containers: self.asks.pending_containers,
            active_applications: self.active.into(),
            waiting_applications: (!self.active).into(),
            masters: self.master_size.times(self.active.into()),
        };
        let (rank, arrival) = match scheduler {
            // Stock ones go by id alone, so a secondary of an older job stands ahead of younger jobs.
            Scheduler::Fifo | Scheduler::Capacity => (-i64::from(self.priority), 0),
            Scheduler::Fair => ((self.meter.used.dominant_share(cluster) * 1e12) as i64, self.arrival),
        };
        let turn = Turn { rank, arrival, application: self.id() };
        Booking { queue, usage, turn: (self.active && usage.pending_containers > 0).then_some(turn) }
    }
}
