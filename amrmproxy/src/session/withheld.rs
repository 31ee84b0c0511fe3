//! Scheduling requests and container increases. They pass the ledger by, so a job's cap holds them back here.
//!
//! A scheduling request goes to the home in instalments, each once the last is used up. That suits both kinds of RM:
//! one in which a request replaces the earlier count, and one in which it adds to it.

use std::collections::BTreeMap;

use bytes::Bytes;
use plait_policy::{Containers, Resources};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{ContainerId, ContainerUpdateType, SchedulingRequest, UpdateContainerRequest};
use serde::{Deserialize, Serialize};

use super::ledger::Key;
use super::messages::Piece;
use super::{HOME, Session, SiteIndex};

/// An encoded placement constraint that every node meets. An RM throws at the second instalment of a request that
/// has no constraint, when it compares the two.
const ALL_OF_NOTHING: &[u8] = &[0x12, 2, 0x08, 1];

/// Each stays until its RM has served or refused all of it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Withheld {
    scheduling: BTreeMap<Key, Scheduling>,
    increases: BTreeMap<ContainerId, Increase>,
}

#[derive(Serialize, Deserialize)]
struct Scheduling {
    request: Bytes,
    size: Resources,
    /// How many containers the home has not been asked for yet.
    unsent: u32,
}

#[derive(Serialize, Deserialize)]
struct Increase {
    request: Bytes,
    site: SiteIndex,
    growth: Resources,
    is_sent: bool,
}

impl Withheld {
    pub(super) fn len(&self) -> usize {
        self.scheduling.len() + self.increases.len()
    }

    pub(super) fn size_of(&self, key: Key) -> Option<&Resources> {
        self.scheduling.get(&key).map(|it| &it.size)
    }

    /// A container that it was granted was beyond the cap.
    pub(super) fn want_again(&mut self, key: Key) {
        self.scheduling.get_mut(&key).into_iter().for_each(|it| it.unsent += 1);
    }

    /// By how much each container may grow at any moment.
    pub(super) fn growing(&self) -> impl Iterator<Item = &Resources> {
        self.increases.values().filter(|it| it.is_sent).map(|it| &it.growth)
    }
}

impl Session {
    pub(super) fn take_scheduling_request(&mut self, Piece { view, mut raw }: Piece<SchedulingRequest>) {
        if view.placement_constraint.is_none() && self.meter.is_some() {
            let mut constrained = raw.to_vec();
            wire::put(&mut constrained, SchedulingRequest::PLACEMENT_CONSTRAINT, Value::Bytes(ALL_OF_NOTHING));
            raw = constrained.into();
        }
        let (key, sizing) = (Key::of_scheduling(&view), &view.resource_sizing);
        let (size, unsent) = (Resources::from(&sizing.resources), sizing.num_allocations.max(0) as u32);
        let home = &mut self.link(HOME).told;
        if unsent == 0 || home.scheduled(key) > 0 {
            home.schedule(key, raw.clone(), 0);
        }
        self.withheld.scheduling.insert(key, Scheduling { request: raw, size, unsent });
    }

    pub(super) fn take_update(&mut self, Piece { view, raw }: Piece<UpdateContainerRequest>) {
        let id = view.container_id;
        if self.withheld.increases.get(&id).is_some_and(|earlier| earlier.request == raw) {
            return;
        }
        let held = self.containers.get(id);
        let (site, increases) = (held.map_or(HOME, |it| it.site), &mut self.withheld.increases);
        match (held, &view.capability) {
            (Some(held), Some(target)) if view.update_type() == ContainerUpdateType::IncreaseResource => {
                let mut growth = Resources::from(target);
                growth -= &held.size;
                increases.insert(id, Increase { request: raw, site, growth, is_sent: false });
            }
            _ => {
                increases.remove(&id);
                self.link(site).told.update(id, raw);
            }
        }
    }

    /// Passes on what the cap allows, which is everything for a job with none.
    pub(super) fn pass_on_withheld(&mut self) {
        if self.withheld.len() == 0 {
            return;
        }
        let (mut increases, mut instalments) = (Vec::new(), Vec::new());
        let mut leeway = self.leeway_to_ask();
        for (&id, increase) in self.withheld.increases.iter().filter(|(_, it)| !it.is_sent) {
            // If the container has ended, its RM says so.
            if self.containers.site_of(id).is_none() || leeway.take(&increase.growth, 1) == 1 {
                increases.push(id);
            }
        }
        for (&key, it) in self.withheld.scheduling.iter().filter(|(key, _)| self.scheduled(**key) == 0) {
            instalments.extend(Some((key, leeway.ask_for(&it.size, it.unsent))).filter(|(_, count)| *count > 0));
        }

        let mut withheld = std::mem::take(&mut self.withheld);
        if !(increases.is_empty() && instalments.is_empty()) {
            self.review_links();
            self.unsaved = true;
        }
        withheld.increases.retain(|id, it| {
            if increases.binary_search(id).is_ok() {
                it.is_sent = true;
                self.link(it.site).told.update(*id, it.request.clone());
            }
            !it.is_sent || self.link(it.site).told.is_updating(*id) && self.containers.site_of(*id).is_some()
        });
        for (key, count) in instalments {
            let Some(it) = withheld.scheduling.get_mut(&key) else { continue };
            it.unsent -= count;
            self.link(HOME).told.schedule(key, it.request.clone(), count);
        }
        withheld.scheduling.retain(|key, it| it.unsent > 0 || self.scheduled(*key) > 0);
        self.withheld = withheld;
    }

    /// The size of each scheduling request, and how many of it the home may grant at any moment.
    pub(super) fn instalments(&self) -> impl Iterator<Item = (&Resources, u32)> {
        self.withheld.scheduling.iter().map(|(key, it)| (&it.size, self.scheduled(*key)))
    }

    /// Adds what the AM waits for here to a job's usage. An increase counts as one more container.
    pub(super) fn count_withheld(&self, wanted: &mut Containers, asked: &mut Containers) {
        for (it, (size, sent)) in self.withheld.scheduling.values().zip(self.instalments()) {
            wanted.add(it.unsent.saturating_add(sent), self.granted_size(size));
            asked.add(sent, self.granted_size(size));
        }
        for increase in self.withheld.increases.values() {
            wanted.add(1, &increase.growth);
            asked.add(increase.is_sent.into(), &increase.growth);
        }
    }

    fn scheduled(&self, key: Key) -> u32 {
        self.sites[HOME].link.as_deref().map_or(0, |home| home.told.scheduled(key))
    }
}
