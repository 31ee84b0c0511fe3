//! Global quota: guarantees, limits and lending over the queue tree, as one allowance for each reporting job.
//!
//! A round takes a `census`, works out each queue's `shares` by dominant-resource fairness (`fair`), turns those into
//! `caps` for jobs, and makes a `recall` for each queue whose `patience` has run out.

mod amounts;
mod caps;
mod census;
mod fair;
mod patience;
mod recall;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use amounts::Amounts;
use caps::{Caps, Rooms};
use census::{Census, Residues};
use patience::Patience;
use plait_policy::Allowance;
use plait_proto::yarn::ApplicationId;
use plait_store::{Guidance, Standing};
use recall::{Claimant, Recalls};
use shares::Shares;

use crate::{Picture, Plan};

/// Rationing goes on this long after its last cause, so that a borrower does not at once take back what it gave.
const LINGER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Steward {
    allowances: BTreeMap<ApplicationId, Allowance>,
    rations_until: Duration,
    residues: Residues,
    patience: Patience,
    recalls: Recalls,
}

impl Steward {
    pub(crate) fn new(rationing: bool, allowances: BTreeMap<ApplicationId, Allowance>) -> Self {
        Self { allowances, rations_until: if rationing { LINGER } else { Duration::ZERO }, ..Self::default() }
    }

    pub(crate) fn round(&mut self, now: Duration, picture: &Picture<'_>) -> Plan {
        if picture.policy.quota_tables().next().is_none() {
            *self = Self::default();
            return Plan::default();
        }
        let census = Census::take(now, picture, &mut self.residues);
        let ceilings = self.patience.ceilings(now, &census);
        let shares = Shares::work_out(&census, &ceilings);
        let claimants = self.claimants(now, &census, &shares);

        let rationing = now < self.rations_until;
        let in_force = if rationing { &shares.rationed } else { &shares.limited };
        let rooms = self.move_caps(&census, &targets(&census, &shares, in_force, &ceilings));
        let mut outcome = self.recalls.round(now, (&census, &shares, &rooms), &claimants);
        outcome.served.iter().for_each(|&leaf| self.patience.note_served(&census.queues[leaf].path));
        if outcome.crowded || !outcome.keep.is_empty() && rationing {
            self.rations_until = now + LINGER;
        }
        for job in &census.jobs {
            let allowance = self.allowances.entry(job.id).or_default();
            allowance.keep = outcome.keep.remove(&job.id).unwrap_or_default();
            allowance.spare = census.axes.quota(rooms.above(&census, job.queue));
        }
        Plan {
            guidance: Guidance { rationing: now < self.rations_until, ..Guidance::default() },
            allowances: self.allowances.clone(),
            standings: standings(&census, in_force, &outcome.recalled),
        }
    }

    /// The leaves that have long lacked their guarantee. Any guaranteed leaf that lacks its share starts rationing.
    fn claimants(&mut self, now: Duration, census: &Census<'_>, shares: &Shares) -> Vec<Claimant> {
        let lack = |queue: usize, due: Amounts| due.min(shares.demand[queue]).beyond(census.queues[queue].used);
        let mut claimants = Vec::new();
        for (leaf, queue) in census.leaves().filter(|(_, queue)| queue.waiting.is_some()) {
            let guaranteed = census.lineage(leaf).filter_map(|it| Some((it, census.queues[it].guarantee?)));
            let lacks = guaranteed.map(|(it, named)| (lack(it, shares.assured[it]), named));
            let unmet = lacks.map(|(lack, named)| lack * f64::from(lack.bound_like(named, 0.0).is_some()));
            let Some(unmet) = unmet.reduce(Amounts::max) else { continue };

            let short = unmet.min(lack(leaf, shares.assured[leaf]));
            let ration = shares.rationed[leaf];
            let is_outdone = shares.scarce && lack(leaf, ration).bound_like(ration, 0.0).is_some();
            if (short.is_some() || is_outdone) && self.patience.has_run_out(now, &queue.path) {
                if is_outdone {
                    self.rations_until = now + LINGER;
                }
                claimants.extend(short.is_some().then_some(Claimant { leaf, short }));
            }
        }
        claimants
    }

    fn move_caps(&mut self, census: &Census<'_>, targets: &[Amounts]) -> Rooms {
        let mut earlier = std::mem::take(&mut self.allowances);
        let mut last = |job: &census::Job<'_>| {
            let acted_on = &job.usage.allowance;
            earlier.remove(&job.id).filter(|it| it.serial >= acted_on.serial).unwrap_or_else(|| acted_on.clone())
        };
        let published: Vec<_> = census.jobs.iter().map(&mut last).collect();
        let caps: Vec<_> = census.jobs.iter().zip(&published).map(|(job, it)| Caps::of(census, job, it)).collect();
        let mut rooms = Rooms::new(census, &caps);
        for (((job, mut allowance), caps), target) in census.jobs.iter().zip(published).zip(&caps).zip(targets) {
            let cap = census.axes.quota(rooms.approach(census, job, caps, *target));
            if cap != allowance.cap {
                (allowance.serial, allowance.cap) = (allowance.serial + 1, cap);
            }
            self.allowances.insert(job.id, allowance);
        }
        rooms
    }
}

/// The cap that each job should come to have.
fn targets(census: &Census<'_>, shares: &Shares, in_force: &[Amounts], ceilings: &[Option<Amounts>]) -> Vec<Amounts> {
    let mut targets = vec![Amounts::UNBOUND; census.jobs.len()];
    for (index, leaf) in census.leaves().filter(|(_, leaf)| !leaf.jobs.is_empty()) {
        // One whose demand is ignored still asks, or it could never show that it can use more.
        let share = if ceilings[index].is_some() { shares.limited[index] } else { in_force[index] };
        // A limit is filled even if the last container passes it. A ration is passed only to meet a guarantee.
        let assured = if shares.limited[index].exceeds(share) { shares.assured[index] } else { share };
        let jobs: Vec<_> = leaf.jobs.iter().map(|&job| &census.jobs[job]).collect();
        let dealt = caps::deal(
            &jobs,
            leaf.room_for_tasks(share),
            leaf.room_for_tasks(assured.bound_like(share, f64::INFINITY)),
        );
        leaf.jobs.iter().zip(dealt).for_each(|(&job, target)| targets[job] = target);
    }
    caps::ensure_progress(census, &mut targets);
    targets
}

fn standings(census: &Census<'_>, shares: &[Amounts], recalled: &[Amounts]) -> Vec<Standing> {
    let axes = &census.axes;
    let quota = |bound: Option<Amounts>| bound.map(|bound| axes.quota(bound)).unwrap_or_default();
    let queues = census.queues.iter().zip(shares).zip(recalled);
    let mut standings: Vec<_> = queues
        .filter(|((queue, _), recalled)| {
            queue.guarantee.or(queue.limit).is_some() || queue.children.is_empty() && recalled.is_some()
        })
        .map(|((queue, share), recalled)| Standing {
            queue: queue.path.clone(),
            guarantee: quota(queue.guarantee),
            limit: quota(queue.limit),
            used: axes.resources(queue.used),
            waiting: axes.resources(queue.waiting),
            share: axes.quota(*share),
            recalled: axes.resources(*recalled),
        })
        .collect();
    standings.sort_by(|a, b| a.queue.cmp(&b.queue));
    standings
}
