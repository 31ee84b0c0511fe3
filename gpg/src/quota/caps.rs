//! From each queue's share to a cap for each of its jobs.
//!
//! First the share is dealt in whole containers. Then each cap moves towards that target: it may fall at any time, but
//! it rises only into room that is known to be free. So the caps that proxies act on never add up to more than a limit
//! and one container, however late or out of order they arrive.

use plait_policy::Allowance;

use super::amounts::{Amounts, ceil, floor};
use super::census::{Census, Job, Queue};
use super::fair::divide;

/// Deals one leaf's `budget` to its jobs. Until `assured` is reached, a last container that does not quite fit is dealt
/// too.
pub(super) fn deal(jobs: &[&Job<'_>], budget: Amounts, assured: Amounts) -> Vec<Amounts> {
    let budget = budget.max(Amounts::NONE);
    let shares = divide(budget, &jobs.iter().map(|job| job.demand).collect::<Vec<_>>());
    let whole = |(job, share): (&&Job<'_>, Amounts)| floor(job.unit.times_in(share)).min(job.count);
    let mut counts: Vec<f64> = jobs.iter().zip(shares).map(whole).collect();
    let mut dealt: Amounts = jobs.iter().zip(&counts).map(|(job, count)| job.unit * *count).sum();

    let mut hungry: Vec<usize> = (0..jobs.len()).filter(|&i| counts[i] < jobs[i].count).collect();
    hungry.sort_by_key(|&i| counts[i] > 0.0);
    for i in hungry {
        let unit = jobs[i].unit;
        if floor(unit.times_in(budget - dealt)) >= 1.0 || ceil(unit.times_in(assured.min(budget) - dealt)) >= 1.0 {
            counts[i] += 1.0;
            dealt += unit;
        }
    }
    jobs.iter().zip(counts).map(|(job, count)| (job.unit * count).bound_like(budget, f64::INFINITY)).collect()
}

/// Gives one container to the first job under each limit that would otherwise let nothing run.
pub(super) fn ensure_progress(census: &Census<'_>, targets: &mut [Amounts]) {
    let mut busy = vec![false; census.queues.len()];
    let is_dealt = |job: &Job<'_>, target: Amounts| job.count > 0.0 && job.unit.times_in(target) > 0.0;
    for (job, _) in census.jobs.iter().zip(&*targets).filter(|(job, target)| is_dealt(job, **target)) {
        census.limiting(job.queue).for_each(|queue| busy[queue] = true);
    }
    for (job, target) in census.jobs.iter().zip(targets).filter(|(job, _)| job.count > 0.0) {
        let limits = || census.limiting(job.queue).filter_map(|queue| census.queues[queue].limit);
        let is_forbidden = limits().any(|limit| job.unit.times_in(limit) == 0.0);
        if !is_forbidden && census.limiting(job.queue).next().is_some_and(|nearest| !busy[nearest]) {
            *target = job.unit.bound_like(*target, f64::INFINITY);
            census.limiting(job.queue).for_each(|queue| busy[queue] = true);
        }
    }
}

/// What each limit leaves, once every job is charged the most that it could come to hold.
pub(super) struct Rooms {
    /// For each queue.
    pub left: Vec<Amounts>,
    /// For each leaf, what its jobs were dealt and could not be given yet.
    pub denied: Vec<Amounts>,
    /// Some task runs, or may run, under this queue.
    busy: Vec<bool>,
}

/// A job's cap as last published, and the one that its proxy says it acts on.
pub(super) struct Caps {
    published: Amounts,
    acted_on: Amounts,
    is_acknowledged: bool,
}

impl Caps {
    pub(super) fn of(census: &Census<'_>, job: &Job<'_>, published: &Allowance) -> Self {
        let acted_on = &job.usage.allowance;
        Self {
            published: census.axes.bound(&published.cap),
            acted_on: census.axes.bound(&acted_on.cap),
            is_acknowledged: acted_on.serial >= published.serial,
        }
    }

    /// A cap is lowered only when the last is acknowledged, so none that is still on its way is above both of these.
    fn charge(&self, job: &Job<'_>) -> Amounts {
        let caps = [self.published, self.acted_on].map(|cap| cap.bound_like(cap, 0.0));
        (job.held + job.asked).max(caps[0]).max(caps[1])
    }
}

impl Rooms {
    pub(super) fn new(census: &Census<'_>, caps: &[Caps]) -> Self {
        let room = |queue: &Queue<'_>| queue.room_for_tasks(queue.limit.unwrap_or(Amounts::UNBOUND));
        let count = census.queues.len();
        let left = census.queues.iter().map(room).collect();
        let mut rooms = Self { left, denied: vec![Amounts::NONE; count], busy: vec![false; count] };
        census.jobs.iter().zip(caps).for_each(|(job, caps)| rooms.charge(census, job, caps.charge(job)));
        rooms
    }

    /// The least that the limits above a queue leave.
    pub(super) fn above(&self, census: &Census<'_>, queue: usize) -> Amounts {
        census.limiting(queue).fold(Amounts::UNBOUND, |least, queue| least.min(self.left[queue]))
    }

    /// The job's next cap, as near to `target` as is safe.
    pub(super) fn approach(&mut self, census: &Census<'_>, job: &Job<'_>, caps: &Caps, target: Amounts) -> Amounts {
        let charged = caps.charge(job);
        let containers_in = |queue: usize| {
            let wanted = job.unit.each(target.beyond(charged), |size, more| if more > 0.0 { size } else { 0.0 });
            ceil(wanted.times_in(self.left[queue])).max(f64::from(!self.busy[queue]))
        };
        let more = census.limiting(job.queue).map(containers_in).fold(f64::INFINITY, f64::min);
        let mut cap = target;
        if more.is_finite() {
            cap = target.min(charged + job.unit * more).bound_like(target, f64::INFINITY);
            self.denied[job.queue] += target.bound_like(target, 0.0).beyond(cap);
        }
        if !caps.is_acknowledged {
            cap = cap.max(caps.published.bound_like(caps.published, 0.0));
        }
        self.charge(census, job, cap.bound_like(cap, 0.0).beyond(charged));
        cap
    }

    fn charge(&mut self, census: &Census<'_>, job: &Job<'_>, amounts: Amounts) {
        for queue in census.limiting(job.queue) {
            self.left[queue] -= amounts;
            self.busy[queue] |= amounts.is_some();
        }
    }
}
