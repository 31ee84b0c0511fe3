//! Taking lent containers back for queues that have waited for their guarantee.
//!
//! A recall says how many containers a job may keep in one sub-cluster, so containers that end by themselves count. It
//! stands unchanged for as long as it is needed, because the AM's notice runs from when it is first told.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use plait_policy::SubclusterId;
use plait_proto::yarn::ApplicationId;

use super::amounts::{Amounts, ceil, floor};
use super::caps::Rooms;
use super::census::{Census, ROOT, pending};
use super::shares::Shares;

/// How long containers that were given back take to show as the claimant's.
const SETTLING: Duration = Duration::from_secs(8);
/// How many claimants get new recalls in one round. They take turns.
const NEW_CLAIMS: usize = 16;

/// A leaf that has waited long enough, and what it lacks of its guarantee.
pub(super) struct Claimant {
    pub leaf: usize,
    pub short: Amounts,
}

#[derive(Default)]
pub(super) struct Recalls {
    /// By the claimant's path, oldest first.
    standing: HashMap<String, Vec<Recall>>,
    returned: Vec<Returned>,
    turn: usize,
}

struct Recall {
    job: ApplicationId,
    site: SubclusterId,
    keep: u32,
    /// What it has still to bring in.
    owed: Amounts,
}

struct Returned {
    claimant: String,
    amounts: Amounts,
    until: Duration,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub keep: HashMap<ApplicationId, BTreeMap<SubclusterId, u32>>,
    /// For each queue, what is being taken from it.
    pub recalled: Vec<Amounts>,
    /// The leaves for which something came back in this round.
    pub served: Vec<usize>,
    /// Some claimant waits where there is no room.
    pub crowded: bool,
}

/// A job's containers in one sub-cluster.
struct Holding<'a> {
    job: usize,
    site: &'a SubclusterId,
    unit: Amounts,
    /// Those not yet recalled.
    kept: u32,
}

struct Round<'a> {
    census: &'a Census<'a>,
    shares: &'a Shares,
    /// Those of the least important job first.
    holdings: Vec<Holding<'a>>,
    /// Indexes into `holdings`, for each site of the census.
    by_site: Vec<Vec<usize>>,
    free: Vec<Amounts>,
    outcome: Outcome,
}

impl Recalls {
    pub(super) fn round(
        &mut self,
        now: Duration,
        (census, shares, rooms): (&Census<'_>, &Shares, &Rooms),
        claimants: &[Claimant],
    ) -> Outcome {
        self.returned.retain(|returned| now < returned.until);
        let mut earlier = std::mem::take(&mut self.standing);
        let mut round = Round::new(census, shares, !claimants.is_empty());
        let places: HashMap<_, _> =
            round.holdings.iter().enumerate().map(|(index, it)| ((census.jobs[it.job].id, it.site), index)).collect();

        let mut lacking = Vec::new();
        for Claimant { leaf, short } in claimants {
            let path = &census.queues[*leaf].path;
            // What others hold beyond a limit must go too, before anything under it is free.
            let overdrawn = Amounts::NONE.beyond(rooms.above(census, *leaf));
            let mut short = if rooms.denied[*leaf].is_some() { *short + overdrawn } else { *short };
            let mut renewed = Vec::new();
            for recall in earlier.remove(path).unwrap_or_default() {
                let holding = places.get(&(recall.job, &recall.site)).copied();
                let due = holding.map_or(0, |it| round.holdings[it].kept.saturating_sub(recall.keep));
                let owed = holding.map_or(Amounts::NONE, |it| round.holdings[it].unit * due.into());
                if recall.owed.exceeds(owed) {
                    let amounts = recall.owed.beyond(owed);
                    self.returned.push(Returned { claimant: path.clone(), amounts, until: now + SETTLING });
                    round.outcome.served.push(*leaf);
                }
                renewed.extend(holding.and_then(|it| round.take(*leaf, it, due, &mut short, &shares.assured)));
            }
            self.standing.insert(path.clone(), renewed);
            lacking.push((*leaf, short));
        }

        self.turn = (self.turn + NEW_CLAIMS) % lacking.len().max(1);
        lacking.rotate_left(self.turn);
        for (leaf, short) in lacking.into_iter().filter(|(_, short)| short.is_some()).take(NEW_CLAIMS) {
            let path = &census.queues[leaf].path;
            let settling = self.returned.iter().filter(|it| it.claimant == *path).map(|it| it.amounts).sum();
            let recalls = round.claim(leaf, short.beyond(settling), rooms);
            self.standing.entry(path.clone()).or_default().extend(recalls);
        }
        round.outcome
    }
}

impl<'a> Round<'a> {
    fn new(census: &'a Census<'a>, shares: &'a Shares, has_claims: bool) -> Self {
        let sites: HashMap<_, _> = census.sites.iter().enumerate().map(|(index, site)| (site.id, index)).collect();
        let (mut holdings, mut by_site) = (Vec::new(), vec![Vec::new(); sites.len()]);
        for (job, it) in census.jobs.iter().enumerate().rev().filter(|_| has_claims) {
            for (site, held) in it.usage.held.iter().filter(|(_, held)| held.count > 0) {
                let Some(&index) = sites.get(site).filter(|&&index| census.sites[index].free.is_some()) else {
                    continue;
                };
                let unit = census.axes.of(&held.resources) * f64::from(held.count).recip();
                by_site[index].push(holdings.len());
                holdings.push(Holding { job, site, unit, kept: held.count });
            }
        }
        let free = census.sites.iter().map(|site| site.free.unwrap_or_default()).collect();
        let outcome = Outcome { recalled: vec![Amounts::NONE; census.queues.len()], ..Outcome::default() };
        let mut round = Self { census, shares, holdings, by_site: Vec::new(), free, outcome };
        by_site.iter_mut().for_each(|holdings| holdings.retain(|&holding| round.may_lend(holding)));
        round.by_site = by_site;
        round
    }

    /// Makes room where a leaf's asks wait, and then under the limit that keeps the rest of them from being asked.
    fn claim(&mut self, leaf: usize, mut short: Amounts, rooms: &Rooms) -> Vec<Recall> {
        let census = self.census;
        let mut recalls = Vec::new();
        let (backlogs, denied) = (&census.queues[leaf].backlogs, rooms.denied[leaf]);
        // A proxy may so far have let out one ask of many. The rest will wait in the same places.
        let asked: f64 = backlogs.iter().map(|(_, seen)| pending(&census.axes, seen)[0]).sum();
        let to_come = ((short - denied)[0] / asked.max(1.0)).max(1.0);
        let asking = census.queues[leaf].jobs.iter().map(|&job| &census.jobs[job]).filter(|job| job.asked.is_some());
        let unit = asking.fold(Amounts::NONE, |largest, job| largest.max(job.unit));
        for &(site, seen) in backlogs {
            let waiting = (pending(&census.axes, seen) * to_come).min(short);
            // Room for part of a container is of no use.
            let need = waiting.max(unit * ceil(waiting[0] / unit[0].max(1.0))).beyond(self.free[site]);
            self.free[site] = self.free[site].beyond(waiting);
            short -= waiting;
            if need.is_some() {
                self.outcome.crowded = true;
                let mut candidates = std::mem::take(&mut self.by_site[site]);
                let before = recalls.len();
                recalls.extend(self.gather(leaf, ROOT, candidates.iter().copied(), need));
                if recalls.len() == before {
                    candidates.retain(|&holding| self.may_lend(holding));
                }
                self.by_site[site] = candidates;
            }
        }
        let is_full = |queue: &usize| ceil(denied.times_in(rooms.left[*queue])) == 0.0;
        if let Some(full) = census.limiting(leaf).find(is_full).filter(|_| denied.is_some()) {
            let need = short.bound_like(rooms.left[full], 0.0).min(denied.beyond(rooms.left[full]));
            recalls.extend(self.gather(leaf, full, 0..self.holdings.len(), need));
        }
        recalls
    }

    /// Recalls `need` from the jobs under one queue: first what is beyond fair shares, then all else that is borrowed.
    fn gather(
        &mut self,
        claimant: usize,
        under: usize,
        candidates: impl Iterator<Item = usize> + Clone,
        mut need: Amounts,
    ) -> Vec<Recall> {
        let (census, shares, mut recalls) = (self.census, self.shares, Vec::new());
        for entitled in [&shares.rationed, &shares.assured] {
            for index in candidates.clone() {
                if !need.is_some() {
                    return recalls;
                }
                let Holding { job, kept, .. } = self.holdings[index];
                let leaf = census.jobs[job].queue;
                if self.kept_by(leaf).exceeds(entitled[leaf]) && census.lineage(leaf).any(|queue| queue == under) {
                    recalls.extend(self.take(claimant, index, kept, &mut need, entitled));
                }
            }
        }
        recalls
    }

    /// What a queue will use once the recalls so far are met.
    fn kept_by(&self, queue: usize) -> Amounts {
        self.census.queues[queue].used - self.outcome.recalled[queue]
    }

    fn may_lend(&self, holding: usize) -> bool {
        let Holding { job, unit, kept, .. } = self.holdings[holding];
        let leaf = self.census.jobs[job].queue;
        kept > 0 && !(self.shares.assured[leaf] + unit).exceeds(self.kept_by(leaf))
    }

    /// Recalls up to `most` containers of a holding towards `need`, and leaves its queues what they are `entitled` to.
    fn take(
        &mut self,
        claimant: usize,
        holding: usize,
        most: u32,
        need: &mut Amounts,
        entitled: &[Amounts],
    ) -> Option<Recall> {
        let (census, holding) = (self.census, &mut self.holdings[holding]);
        let job = &census.jobs[holding.job];
        // A parent that the two have in common loses nothing.
        let lenders = census.lineage(job.queue).take_while(|&queue| census.lineage(claimant).all(|own| own != queue));
        let spare = |queue: usize| {
            let used = census.queues[queue].used - self.outcome.recalled[queue];
            let above = |entitled: Amounts| floor(holding.unit.times_for(used.beyond(entitled)));
            above(entitled[queue]).min(floor(holding.unit.times_in(used.beyond(self.shares.assured[queue]))))
        };
        let count = lenders.map(spare).reduce(f64::min)?.min(ceil(holding.unit.times_for(*need))).min(most.into());
        if count < 1.0 {
            return None;
        }
        let owed = holding.unit * count;
        holding.kept -= count as u32;
        *need = need.beyond(owed);
        census.lineage(job.queue).for_each(|queue| self.outcome.recalled[queue] += owed);
        self.outcome.keep.entry(job.id).or_default().insert(holding.site.clone(), holding.kept);
        Some(Recall { job: job.id, site: holding.site.clone(), keep: holding.kept, owed })
    }
}
