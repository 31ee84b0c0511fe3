//! The queue tree: what each queue holds and wants, and whose turn is next.

use std::collections::BTreeSet;

use plait_proto::yarn::ApplicationId;

use super::{QueueSpec, Refusal, Scheduler, Size};

pub(super) const ROOT: usize = 0;

/// What an application, a queue or the whole cluster holds and waits for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub used: Size,
    pub containers: i64,
    pub pending: Size,
    pub pending_containers: i64,
    /// Applications that may be given containers.
    pub active_applications: i64,
    /// Applications held back by the masters' share or by a queue's cap.
    pub waiting_applications: i64,
    /// What the active applications count against the masters' share.
    pub masters: Size,
}

impl Usage {
    fn add(&mut self, other: &Self, sign: i64) {
        self.used += other.used.times(sign);
        self.containers += other.containers * sign;
        self.pending += other.pending.times(sign);
        self.pending_containers += other.pending_containers * sign;
        self.active_applications += other.active_applications * sign;
        self.waiting_applications += other.waiting_applications * sign;
        self.masters += other.masters.times(sign);
    }
}

/// An application's place in a line. The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) rank: i64,
    pub(super) arrival: u64,
    pub(super) application: ApplicationId,
}

/// One application's part in the tree's sums and lines.
#[derive(Clone, Copy, Default)]
pub(super) struct Booking {
    pub(super) queue: usize,
    pub(super) usage: Usage,
    /// Set while it wants containers and may have them.
    pub(super) turn: Option<Turn>,
}

#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) children: Vec<usize>,
    /// Its share and its limit as fractions of its parent's.
    pub(crate) share: f64,
    pub(crate) limit: f64,
    /// The same as fractions of the cluster.
    pub(crate) absolute_share: f64,
    pub(crate) absolute_limit: f64,
    pub(crate) stopped: bool,
    pub(crate) max_active_applications: Option<i64>,
    pub(crate) usage: Usage,
    parent: Option<usize>,
    line: BTreeSet<Turn>,
    /// How many applications stand in its line or in those below it.
    in_line: i64,
}

pub(super) struct Queues {
    pub(super) all: Vec<Queue>,
    scheduler: Scheduler,
    cluster: Size,
}

impl Queues {
    pub(super) fn new(scheduler: Scheduler, specs: &[QueueSpec], cluster: Size) -> Self {
        let root = Queue {
            name: "root".to_owned(),
            path: "root".to_owned(),
            share: 1.0,
            limit: 1.0,
            absolute_share: 1.0,
            absolute_limit: 1.0,
            ..Queue::default()
        };
        let mut queues = Self { all: vec![root], scheduler, cluster };
        queues.add_children(ROOT, specs);
        queues
    }

    fn add_children(&mut self, parent: usize, specs: &[QueueSpec]) {
        let weights = specs.iter().map(|spec| spec.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        for spec in specs {
            let (index, above, share) = (self.all.len(), &self.all[parent], spec.weight / weights);
            let queue = Queue {
                name: spec.name.clone(),
                path: format!("{}.{}", above.path, spec.name),
                share,
                limit: spec.limit,
                absolute_share: above.absolute_share * share,
                absolute_limit: above.absolute_limit * spec.limit,
                stopped: above.stopped || spec.stopped,
                max_active_applications: spec.max_active_applications,
                parent: Some(parent),
                ..Queue::default()
            };
            self.all.push(queue);
            self.all[parent].children.push(index);
            self.add_children(index, &spec.children);
        }
    }

    /// Finds a queue by its path, or by its short name if no other queue has that.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let mut matches = (0..self.all.len()).filter(|&i| self.all[i].path == name || self.all[i].name == name);
        matches.next().filter(|_| matches.next().is_none())
    }

    /// Finds a queue that takes applications.
    pub(super) fn find_open_leaf(&self, name: &str) -> Result<usize, Refusal> {
        let index = self.find(name).ok_or_else(|| Refusal::UnknownQueue(name.to_owned()))?;
        match &self.all[index] {
            queue if !queue.children.is_empty() => Err(Refusal::ParentQueue(queue.path.clone())),
            queue if queue.stopped => Err(Refusal::StoppedQueue(queue.path.clone())),
            _ => Ok(index),
        }
    }

    /// A queue, then its parent, and so on to the root.
    pub(super) fn lineage(&self, queue: usize) -> impl Iterator<Item = &Queue> {
        std::iter::successors(Some(&self.all[queue]), |queue| Some(&self.all[queue.parent?]))
    }

    /// How much more a queue may be given.
    pub(super) fn headroom(&self, queue: usize) -> Size {
        let rooms = self.lineage(queue).map(|queue| self.cluster.scaled(queue.absolute_limit) - queue.usage.used);
        rooms.fold(self.cluster, |least, room| least.each(room, i64::min)).each(Size::default(), i64::max)
    }

    pub(super) fn may_activate_another(&self, queue: usize) -> bool {
        self.lineage(queue)
            .all(|queue| queue.max_active_applications.is_none_or(|most| queue.usage.active_applications < most))
    }

    /// Replaces an application's booking.
    pub(super) fn rebook(&mut self, booked: &mut Booking, new: Booking) {
        self.apply(booked, -1);
        self.apply(&new, 1);
        *booked = new;
    }

    fn apply(&mut self, booking: &Booking, sign: i64) {
        if let Some(turn) = booking.turn {
            let holder = if self.scheduler == Scheduler::Fifo { ROOT } else { booking.queue };
            let line = &mut self.all[holder].line;
            let _ = if sign > 0 { line.insert(turn) } else { line.remove(&turn) };
        }
        let mut next = Some(booking.queue);
        while let Some(index) = next {
            let queue = &mut self.all[index];
            queue.usage.add(&booking.usage, sign);
            queue.in_line += sign * i64::from(booking.turn.is_some());
            next = queue.parent;
        }
    }

    /// Walks down to the neediest queue that has a line, and gives the head of that line.
    pub(super) fn whose_turn(&self) -> Option<ApplicationId> {
        let served =
            |queue: &Queue| queue.usage.used.dominant_share(self.cluster) / queue.absolute_share.max(f64::MIN_POSITIVE);
        let mut queue = &self.all[ROOT];
        loop {
            if let Some(turn) = queue.line.first() {
                return Some(turn.application);
            }
            let hungry = queue.children.iter().map(|&child| &self.all[child]).filter(|child| child.in_line > 0);
            queue = hungry.min_by(|a, b| served(a).total_cmp(&served(b)))?;
        }
    }
}
