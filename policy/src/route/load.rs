//! How busy a sub-cluster would be with one more job.

use super::Member;
use super::fit::is_labelled;
use crate::{Job, QueueSnapshot, Resources, Snapshot};

/// YARN's default smallest container. No job counts for less.
static SMALLEST_JOB: Resources = Resources::new(1024, 1);

pub(super) struct Load {
    /// Demand over supply for the scarcest resource, in the cluster or in the job's queue. Above 1 is a backlog.
    pub pressure: f64,
    /// The AM could start at once.
    pub room: bool,
}

/// Measures sub-clusters for one job.
pub(super) struct Scale<'a> {
    job: &'a Job,
    /// For each resource that the job needs, what an application of this federation comes to hold on average.
    typical: Vec<(&'a str, f64)>,
}

impl<'a> Scale<'a> {
    pub(super) fn new(job: &'a Job, members: &[Member<'_>]) -> Self {
        let snapshots = || members.iter().filter_map(|member| member.snapshot);
        let apps: f64 = snapshots().map(|snapshot| snapshot.running_apps as f64).sum();
        let typical = |name| {
            let used: f64 = snapshots().map(|snapshot| amount(&snapshot.used, name)).sum();
            let mean = if apps > 0.0 { used / apps } else { 0.0 };
            mean.max(amount(&SMALLEST_JOB, name))
        };
        Self { job, typical: job.am.iter().map(|(name, _)| (name, typical(name))).collect() }
    }

    pub(super) fn measure(&self, member: &Member<'_>, snapshot: &Snapshot, queue: Option<&QueueSnapshot>) -> Load {
        let mut load = Load { pressure: 0.0, room: true };
        for &(name, typical) in self.typical.iter().filter(|(name, _)| snapshot.heeds(name)) {
            let asked = amount(&self.job.am, name);
            let placed = amount(&member.placed.resources, name);
            // A job just placed has shown only its AM so far, but it will grow.
            let coming = placed.max(f64::from(member.placed.jobs) * typical) + asked.max(amount(&SMALLEST_JOB, name));
            let (capacity, used) = (amount(&snapshot.capacity, name), amount(&snapshot.used, name));
            let (ahead, waiting_apps) = match queue {
                Some(queue) => (amount(&queue.pending, name), queue.pending_apps),
                None => (0.0, snapshot.pending_apps),
            };
            let backlog = ahead + waiting_apps as f64 * typical;

            let demand = used + backlog.max(amount(&snapshot.pending, name)) + coming;
            load.pressure = load.pressure.max(demand / capacity.max(1.0));
            load.room &= is_labelled(self.job) || used + ahead + placed + asked <= capacity;

            let Some(queue) = queue else { continue };
            let cap = queue.max.as_ref().map_or(0.0, |max| amount(max, name));
            if cap > 0.0 {
                let used = amount(&queue.used, name);
                load.pressure = load.pressure.max((used + backlog + coming) / cap);
                load.room &= used + ahead + asked <= cap;
            }
        }
        load
    }
}

fn amount(resources: &Resources, name: &str) -> f64 {
    resources.get(name).max(0) as f64
}
