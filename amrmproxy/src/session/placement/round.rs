//! One pass over all pending groups: trim shares, place new asks, and move those that will not be served soon.

use std::cmp::Reverse;
use std::time::Duration;

use plait_ipc::Exception;
use plait_policy::{SpanKind, split};

use super::outlook::Outlook;
use super::{PATIENCE, Placement, Plan, SHUN, Share, courtesy};
use crate::session::ledger::{Group, Key, is_rack};
use crate::session::places::Places;
use crate::session::{HOME, Session, SiteIndex, Time};

/// An ask that this many RMs refuse, the home among them, is the AM's mistake.
const ENOUGH_REFUSALS: usize = 3;
/// An ask that the AM was blamed for is tried again after this long. An RM's limits change as its nodes come and go.
const RETRY_REFUSED: Duration = Duration::from_secs(5);
/// Asks beyond a site's headroom stay while it has free nodes and grants at least this often: it may lend them.
const BORROWING_GRACE: Duration = Duration::from_millis(1500);
/// An ask that has waited this long may have to move soon.
const LOOK_AROUND_AFTER: Duration = Duration::from_secs(1);
/// While an ask is stuck, scouts also go to this many sub-clusters, those with the shortest lines.
const SHORTEST_LINES: usize = 3;

pub(super) struct Round<'a> {
    sites: Vec<Outlook<'a>>,
    places: &'a Places,
    kind: SpanKind,
    headroom_alpha: f64,
    may_span: bool,
    gives_way: bool,
    /// How many more sub-clusters the job may touch.
    spare: usize,
    splits: u64,
    now: Time,
}

/// One group in one round.
struct Task<'a> {
    group: &'a Group,
    wanted: u32,
    /// The most that each site may be asked for.
    caps: Vec<u32>,
}

impl<'a> Round<'a> {
    /// It considers the sites before `end`.
    pub(super) fn new(session: &'a Session, end: SiteIndex, splits: u64, gives_way: bool) -> Self {
        let (kind, headroom_alpha) = session.rules.as_ref().map(|it| (it.kind, it.headroom_alpha)).unwrap_or_default();
        Self {
            sites: (0..end).map(|site| session.outlook(site)).collect(),
            places: &session.places,
            kind,
            headroom_alpha,
            may_span: session.may_span(),
            gives_way,
            spare: session.spare_subclusters(),
            splits: splits.max((session.attempt.application_id.id as u64) << 32),
            now: session.now,
        }
    }

    /// Whether every new ask would go to the home, whatever the other sites are like.
    pub(super) fn home_takes_all(&self, placement: &Placement, wanted: &[(Key, &Group, u32)]) -> bool {
        let home = &self.sites[HOME];
        let takes = |(key, group, _): &(Key, &Group, u32)| {
            let share = placement.plans.get(key).and_then(|plan| plan.shares.get(&HOME));
            let is_shunned = share.is_some_and(|share| self.now < share.cold_until.max(share.refused_until));
            !is_shunned && home.suits(group) && !group.is_strict() && group.located().next().is_none()
        };
        matches!(self.kind, SpanKind::Spill | SpanKind::Home) && home.usable && wanted.iter().all(takes)
    }

    /// Returns the groups that no sub-cluster takes, each with the home's refusal.
    pub(super) fn place(mut self, placement: &mut Placement, wanted: &[(Key, &Group, u32)]) -> Vec<(Key, Exception)> {
        placement.plans.retain(|key, _| wanted.binary_search_by_key(key, |(key, ..)| *key).is_ok());
        let mut refusals = Vec::new();
        let crowded = if self.gives_way { courtesy::crowded(&self.sites, placement, wanted) } else { Vec::new() };
        // Shares that are already placed take their room first, so that new ones go where there is some left.
        let mut tasks = Vec::with_capacity(wanted.len());
        for &(key, group, wanted) in wanted {
            let plan = placement.plans.entry(key).or_default();
            let task = Task { group, wanted, caps: self.caps(plan, group, wanted, &crowded) };
            refusals.extend(self.final_refusal(plan, &task).map(|exception| (key, exception)));
            self.trim(plan, &task);
            tasks.push(task);
        }
        placement.needs_room = self.gives_way;
        for (plan, task) in placement.plans.values_mut().zip(&tasks) {
            if self.kind == SpanKind::Broadcast {
                self.broadcast(plan, task);
                continue;
            }
            if !(self.may_span && self.places.is_looking_up(task.group, self.now)) {
                self.place_new(plan, task);
            }
            self.move_waiting(plan, task);
            placement.needs_room |= plan.shares.iter().any(|(site, share)| self.may_have_to_move(*site, share));
        }
        placement.splits = self.splits;
        refusals
    }

    fn caps(&self, plan: &mut Plan, group: &Group, wanted: u32, crowded: &[SiteIndex]) -> Vec<u32> {
        let revision = group.total().map_or(0, |total| total.revision);
        if std::mem::replace(&mut plan.revision, revision) != revision {
            plan.shares.values_mut().for_each(|share| share.refused_until = Time::ZERO);
            plan.refusal = None;
        }
        let refuses = |site| plan.shares.get(&site).is_some_and(|share| self.now < share.refused_until);
        let given_up = refuses(HOME) && (0..self.sites.len()).filter(|site| refuses(*site)).count() >= ENOUGH_REFUSALS;
        let cap = |(site, outlook): (SiteIndex, &Outlook<'_>)| {
            let is_named = || group.located().any(|(place, _)| self.places.owners(place) == [site]);
            let usable = outlook.usable || (outlook.awaited && is_named());
            let open = usable && (outlook.touched || self.spare > 0) && !refuses(site) && !given_up;
            match open && outlook.suits(group) {
                true if group.is_strict() => self.reach(group, site).min(wanted),
                true => wanted,
                false => 0,
            }
        };
        let mut caps: Vec<_> = self.sites.iter().enumerate().map(cap).collect();
        // What nobody else can take waits at home, as it would without a federation.
        if caps.iter().all(|cap| *cap == 0) && !refuses(HOME) && !self.sites[HOME].yielded {
            caps[HOME] = wanted;
        }
        let first = caps.iter().position(|cap| *cap > 0);
        for &site in crowded.iter().filter(|_| courtesy::covers(group)) {
            // One ask stays, so that the job moves on.
            caps[site] = (Some(site) == first).into();
        }
        caps
    }

    /// How many of a strict group's containers a site could grant.
    fn reach(&self, group: &Group, site: SiteIndex) -> u32 {
        let usable = group.located().filter(|(place, entry)| entry.relaxed && self.places.concerns(place, site));
        usable.map(|(_, entry)| entry.count).fold(0, u32::saturating_add)
    }

    fn final_refusal(&self, plan: &mut Plan, task: &Task<'_>) -> Option<Exception> {
        let refusal = plan.refusal.take_if(|_| task.caps.iter().all(|cap| *cap == 0))?;
        let retry_at = self.now + RETRY_REFUSED;
        plan.shares.values_mut().for_each(|share| share.refused_until = share.refused_until.min(retry_at));
        Some(refusal)
    }

    /// Cuts shares down to what is allowed and wanted, longest waiting first, and books the rest against room.
    fn trim(&mut self, plan: &mut Plan, task: &Task<'_>) {
        let mut shares: Vec<_> = plan.shares.iter_mut().collect();
        shares.sort_by_key(|(site, share)| (Reverse(share.progress_at), **site));
        let mut left = task.wanted;
        for (&site, share) in shares {
            share.count = share.count.min(task.caps[site]).min(left);
            share.scout = false;
            if self.kind != SpanKind::Broadcast {
                left -= share.count;
            }
            let room = self.sites[site].room_for(task.group);
            share.excess = room.map_or(0, |room| share.count.saturating_sub(room));
            self.sites[site].take_room(task.group, share.count);
        }
    }

    /// How many more of the group's asks a site may be given.
    fn opening(&self, plan: &Plan, task: &Task<'_>, site: SiteIndex) -> u32 {
        let within_limit = self.sites[site].touched || self.spare > 0;
        if within_limit { task.caps[site] - plan.shares.get(&site).map_or(0, |share| share.count) } else { 0 }
    }

    fn touch(&mut self, site: SiteIndex) {
        if !std::mem::replace(&mut self.sites[site].touched, true) {
            self.spare -= 1;
        }
    }

    /// Gives a site up to `count` more asks, and returns how many it took.
    fn give(&mut self, plan: &mut Plan, task: &Task<'_>, site: SiteIndex, count: u32) -> u32 {
        let count = count.min(self.opening(plan, task, site));
        if count > 0 {
            self.touch(site);
            let share = plan.shares.entry(site).or_default();
            if share.count == 0 {
                share.progress_at = self.now;
            }
            (share.count, share.placed_at) = (share.count + count, self.now);
            share.excess += self.sites[site].room_for(task.group).map_or(0, |room| count.saturating_sub(room));
            self.sites[site].take_room(task.group, count);
        }
        count
    }

    /// Sites that could take more, best first: the home, then open ones to keep the footprint small, then by room.
    fn candidates(&self, plan: &Plan, task: &Task<'_>) -> Vec<SiteIndex> {
        self.ranked(plan, task, 0..self.sites.len())
    }

    fn ranked(&self, plan: &Plan, task: &Task<'_>, sites: impl Iterator<Item = SiteIndex>) -> Vec<SiteIndex> {
        let mut sites: Vec<_> = sites.filter(|site| self.opening(plan, task, *site) > 0).collect();
        sites.sort_by_cached_key(|&site| {
            let outlook = &self.sites[site];
            let weight = Reverse(outlook.info.weight.to_bits());
            (self.is_cold(plan, site), site != HOME, !outlook.touched, Reverse(outlook.room_for(task.group)), weight)
        });
        sites
    }

    fn is_cold(&self, plan: &Plan, site: SiteIndex) -> bool {
        plan.shares.get(&site).is_some_and(|share| self.now < share.cold_until)
    }

    fn broadcast(&mut self, plan: &mut Plan, task: &Task<'_>) {
        for site in self.candidates(plan, task) {
            self.give(plan, task, site, task.wanted);
        }
    }

    fn place_new(&mut self, plan: &mut Plan, task: &Task<'_>) {
        let mut left = task.wanted - plan.shares.values().map(|share| share.count).sum::<u32>();
        if left == 0 {
            return;
        }
        for (site, target) in self.local_targets(task) {
            let short = target.saturating_sub(plan.shares.get(&site).map_or(0, |share| share.count));
            left -= self.give(plan, task, site, short.min(left));
        }
        if self.kind == SpanKind::Weighted {
            for (site, count) in self.weighted_parts(plan, task, left) {
                left -= self.give(plan, task, site, count);
            }
        }
        for site in self.candidates(plan, task) {
            left -= self.give(plan, task, site, left);
        }
    }

    /// Divides the asks that name hosts, or else racks, among their owners. A task names each host that has a copy of
    /// its data, so the counts give proportions only. A place that several sub-clusters have points nowhere.
    fn local_targets(&mut self, task: &Task<'_>) -> Vec<(SiteIndex, u32)> {
        let names_hosts = task.group.located().any(|(place, _)| !is_rack(place));
        let mut counts = vec![0u32; self.sites.len()];
        for (place, entry) in task.group.located() {
            let counts_alone = if is_rack(place) { !names_hosts || task.group.is_strict() } else { true };
            if let (&[owner], true) = (self.places.owners(place), counts_alone && entry.relaxed)
                && let Some(count) = counts.get_mut(owner)
            {
                *count = count.saturating_add(entry.count);
            }
        }
        let owners: Vec<_> = (0..counts.len()).filter(|site| counts[*site] > 0 && task.caps[*site] > 0).collect();
        let total = owners.iter().map(|site| counts[*site]).fold(0, u32::saturating_add).min(task.wanted);
        self.split(total, &owners, |site, _| plait_policy::Share { weight: counts[site].into(), headroom: None })
    }

    fn weighted_parts(&mut self, plan: &Plan, task: &Task<'_>, total: u32) -> Vec<(SiteIndex, u32)> {
        let mut sites = self.candidates(plan, task);
        sites.retain(|site| !self.is_cold(plan, *site));
        sites.sort_by_key(|site| (!self.sites[*site].touched, Reverse(self.sites[*site].info.weight.to_bits())));
        sites.truncate(sites.iter().filter(|site| self.sites[**site].touched).count().saturating_add(self.spare));
        self.split(total, &sites, |_, outlook| plait_policy::Share {
            weight: outlook.info.weight,
            headroom: outlook.room_for(task.group).map(i64::from),
        })
    }

    fn split(
        &mut self,
        total: u32,
        sites: &[SiteIndex],
        share: impl Fn(SiteIndex, &Outlook<'_>) -> plait_policy::Share,
    ) -> Vec<(SiteIndex, u32)> {
        if total == 0 {
            return Vec::new();
        }
        self.splits += 1;
        let shares: Vec<_> = sites.iter().map(|site| share(*site, &self.sites[*site])).collect();
        sites.iter().copied().zip(split(total, &shares, self.headroom_alpha, self.splits)).collect()
    }

    fn may_have_to_move(&self, site: SiteIndex, share: &Share) -> bool {
        share.count > 0 && (share.excess > 0 || self.sites[site].seen_at >= share.progress_at + LOOK_AROUND_AFTER)
    }

    /// Whether the site has had its time, and answered since, without granting.
    fn is_stuck(&self, site: SiteIndex, share: &Share) -> bool {
        let outlook = &self.sites[site];
        share.count > 0 && outlook.seen_at >= share.progress_at.max(outlook.ready_at) + PATIENCE
    }

    /// How much of a share the site has no room for, once it has answered.
    fn hopeless(&self, site: SiteIndex, share: &Share, group: &Group) -> u32 {
        let outlook = &self.sites[site];
        if outlook.heard_at <= share.placed_at {
            0
        } else if self.now < share.progress_at + BORROWING_GRACE {
            share.excess.min(share.count.saturating_sub(outlook.surveyed_room_for(group)))
        } else {
            share.excess
        }
    }

    fn move_waiting(&mut self, plan: &mut Plan, task: &Task<'_>) {
        let mut starving = false;
        for from in plan.shares.keys().copied().collect::<Vec<_>>() {
            let share = plan.shares.entry(from).or_default();
            let stuck = self.is_stuck(from, share);
            if stuck && share.excess < share.count {
                share.cold_until = self.now + SHUN;
            }
            let movable = if stuck { share.count } else { self.hopeless(from, share, task.group) };
            if movable == 0 {
                continue;
            }
            let mut left = movable;
            let may_have_room = |site: &SiteIndex| self.sites[*site].room_for(task.group) != Some(0);
            for to in self.ranked(plan, task, (0..self.sites.len()).filter(may_have_room)) {
                // Unknown room is worth a try only for asks that are going nowhere.
                let room = self.sites[to].room_for(task.group).unwrap_or(if stuck { left } else { 0 });
                if to != from && !self.is_cold(plan, to) {
                    left -= self.give(plan, task, to, left.min(room));
                }
            }
            let share = plan.shares.entry(from).or_default();
            share.count -= movable - left;
            share.excess = share.excess.saturating_sub(movable - left);
            starving |= stuck && left > 0;
        }
        if starving {
            self.send_scouts(plan, task);
        }
    }

    fn send_scouts(&mut self, plan: &mut Plan, task: &Task<'_>) {
        let mut sites: Vec<_> = (0..self.sites.len()).filter(|site| self.opening(plan, task, *site) > 0).collect();
        sites.sort_by_key(|site| (!self.sites[*site].is_surveyed(), self.sites[*site].line_mb));
        for (rank, site) in sites.into_iter().enumerate() {
            // A scheduler that looks at memory alone still grants when its cores seem used up.
            let outlook = &self.sites[site];
            // The ranking changes with each survey, and a secondary stays until the job ends.
            let has_few = || self.sites.iter().filter(|site| site.touched).count() <= SHORTEST_LINES;
            let is_hopeful =
                outlook.has_memory_for(task.group) || rank < SHORTEST_LINES && outlook.is_surveyed() && has_few();
            if outlook.touched || (self.spare > 0 && is_hopeful) {
                self.touch(site);
                plan.shares.entry(site).or_default().scout = true;
            }
        }
    }
}
