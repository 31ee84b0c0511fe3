//! Which sub-cluster is asked for how many of each group's containers.
//!
//! Except under `broadcast`, a group's shares add up to what the AM wants, or to less while the job gives way to smaller
//! ones (`courtesy`). The only ask beyond that is a scout: while a share is stuck with nowhere to go, each other open
//! sub-cluster and those with the shortest lines are asked for one container.

mod courtesy;
mod outlook;
mod round;

use std::collections::BTreeMap;
use std::time::Duration;

use plait_ipc::Exception;

use super::ledger::{Group, Key};
use super::{HOME, Session, SiteIndex, Time};
use courtesy::Courtesy;
use round::Round;

/// A share is stuck once its RM has gone this long without granting any of it.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a site that refused a group, or showed room and did not serve it, is passed over for that group.
const SHUN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Placement {
    plans: BTreeMap<Key, Plan>,
    needs_room: bool,
    courtesy: Courtesy,
    /// Seeds the rounding of splits.
    splits: u64,
}

#[derive(Default)]
struct Plan {
    shares: BTreeMap<SiteIndex, Share>,
    /// Of the group's total. A changed ask gets a new chance where it was refused.
    revision: u64,
    /// The home's refusal, which the AM gets if no other sub-cluster takes the ask.
    refusal: Option<Exception>,
}

#[derive(Default)]
struct Share {
    count: u32,
    scout: bool,
    /// The part of `count` for which the site has no room.
    excess: u32,
    /// When `count` last rose.
    placed_at: Time,
    /// When the site last granted, or got its first ask.
    progress_at: Time,
    cold_until: Time,
    refused_until: Time,
}

impl Share {
    fn asked(&self) -> u32 {
        self.count.max(self.scout.into())
    }
}

impl Placement {
    pub(super) fn asked(&self, key: Key, site: SiteIndex) -> u32 {
        self.plans.get(&key).and_then(|plan| plan.shares.get(&site)).map_or(0, Share::asked)
    }

    pub(super) fn asked_of(&self, site: SiteIndex) -> impl Iterator<Item = (Key, u32)> {
        let asked = self.plans.iter().filter_map(move |(key, plan)| Some((*key, plan.shares.get(&site)?.asked())));
        asked.filter(|(_, count)| *count > 0)
    }

    pub(super) fn has_asks(&self) -> bool {
        !self.plans.is_empty()
    }

    /// Whether some ask would gain from knowing where there is room.
    pub(super) fn needs_room(&self) -> bool {
        self.needs_room
    }

    pub(super) fn granted(&mut self, key: Key, site: SiteIndex, now: Time) {
        if let Some(share) = self.plans.get_mut(&key).and_then(|plan| plan.shares.get_mut(&site)) {
            (share.count, share.progress_at, share.cold_until) = (share.count.saturating_sub(1), now, Time::ZERO);
        }
    }

    pub(super) fn refused(&mut self, key: Key, site: SiteIndex, exception: Exception, now: Time) {
        let Some(plan) = self.plans.get_mut(&key) else { return };
        plan.shares.insert(site, Share { refused_until: now + SHUN, ..Share::default() });
        if site == HOME {
            plan.refusal = Some(exception);
        }
    }

    pub(super) fn forget(&mut self, key: Key) {
        self.plans.remove(&key);
    }

    fn all_asked(&self) -> Vec<(Key, SiteIndex, u32)> {
        let shares =
            self.plans.iter().flat_map(|(key, plan)| plan.shares.iter().map(move |(site, it)| (key, site, it)));
        shares.map(|(key, site, share)| (*key, *site, share.asked())).filter(|(.., count)| *count > 0).collect()
    }
}

impl Session {
    pub(super) fn place_asks(&mut self) {
        if !self.placement.has_asks() && self.ledger.pending().next().is_none() {
            return;
        }
        let mut placement = std::mem::take(&mut self.placement);
        let before = placement.all_asked();
        let wanted: Vec<_> = self.leeway_to_ask().permit(self.ledger.pending()).collect();
        let gives_way = placement.courtesy.is_due(self, &wanted);
        let refusals = self.run_rounds(&mut placement, &wanted, gives_way);
        let after = placement.all_asked();
        self.placement = placement;

        if before != after {
            for (_, site, _) in after {
                self.add_link(site);
            }
            self.review_links();
        }
        for (key, exception) in refusals {
            self.blame_master(exception, Some(key));
        }
    }

    /// The other sub-clusters are looked at only if the home may not do, which spares most heartbeats that work.
    fn run_rounds(
        &self,
        placement: &mut Placement,
        wanted: &[(Key, &Group, u32)],
        gives_way: bool,
    ) -> Vec<(Key, Exception)> {
        if self.linked_end == HOME + 1 && !placement.needs_room && !gives_way {
            let at_home = Round::new(self, HOME + 1, placement.splits, false);
            if at_home.home_takes_all(placement, wanted) {
                let refusals = at_home.place(placement, wanted);
                if !placement.needs_room {
                    return refusals;
                }
            }
        }
        Round::new(self, self.linked_end.max(self.weighted_end), placement.splits, gives_way).place(placement, wanted)
    }
}
