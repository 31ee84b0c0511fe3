//! Global quota, for a job that the Routers say is under one: report usage, hold asks to the allowance that comes
//! back, and give up recalled containers. For any other job nothing here does any work.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plait_policy::{ALLOWANCE_LASTS, Allowance, Containers, Quota, RECALL_NOTICE, Resources, SubclusterId, Usage};
use plait_proto::exit_status;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{ContainerId, ContainerStatus, Resource};
use serde::{Deserialize, Serialize};

use super::ledger::{Group, Key};
use super::{Action, Notice, Session, Time};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Until its first allowance comes, a job under a limit gets nothing.
const FIRST_REPORTS_EVERY: Duration = Duration::from_millis(250);
/// How long after a recall the job asks nothing of that sub-cluster. Its RM might hand the freed room straight back.
const STAND_ASIDE: Duration = Duration::from_secs(10);
/// How many sizes of ask are remembered with the size that RMs made of them.
const MAX_SIZES: usize = 64;
const RECALLED: &str = "Container preempted by Plait, because another queue needs its guarantee back";

/// What a job under quota is told of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Metering {
    pub queue: String,
    pub master: Resources,
    /// The tightest of the limits above it.
    pub limit: Quota,
}

/// It is not saved. After a restart the job waits for its allowance as a new one does.
#[derive(Default)]
pub(super) struct Meter {
    terms: Metering,
    allowance: Allowance,
    /// When the allowance was last confirmed.
    renewed_at: Option<Time>,
    lapses_at: Time,
    /// Absent while a report is on its way.
    report_at: Option<Time>,
    /// When the AM was first asked for each.
    recalled: BTreeMap<ContainerId, Time>,
    released: BTreeSet<ContainerId>,
    /// When each sub-cluster was last named in a recall.
    recalled_in: BTreeMap<SubclusterId, Time>,
    /// An RM rounds an ask up. These are the sizes asked for, each with the largest granted for it.
    sizes: Vec<(Resources, Resources)>,
}

impl Meter {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.recalled.values().map(|at| *at + RECALL_NOTICE).chain(self.report_at).min()
    }

    pub(super) fn recalled(&self) -> impl Iterator<Item = ContainerId> {
        self.recalled.keys().copied()
    }

    pub(super) fn stands_aside(&self, subcluster: &SubclusterId, now: Time) -> bool {
        self.recalled_in.get(subcluster).is_some_and(|at| now < *at + STAND_ASIDE)
    }

    fn granted_size(&self, asked: &Resources) -> Option<&Resources> {
        self.sizes.iter().find(|(known, _)| known == asked).map(|(_, granted)| granted)
    }
}

impl Session {
    /// Starts, stops and does the metering that is due.
    pub(super) fn meter(&mut self) {
        let terms = self.rules.as_ref().and_then(|rules| rules.metering.as_ref()).filter(|_| self.is_running());
        let Some(terms) = terms else {
            if self.meter.take().is_some() {
                self.actions.push_back(Action::Meter(None));
            }
            return;
        };
        let now = self.now;
        let first = || Box::new(Meter { lapses_at: now + ALLOWANCE_LASTS, report_at: Some(now), ..Meter::default() });
        let meter = self.meter.get_or_insert_with(first);
        if meter.terms != *terms {
            meter.terms = terms.clone();
            meter.allowance.cap.extend(terms.limit.keys().map(|name| (name.clone(), 0)));
            self.unsaved = true;
        }
        if now >= meter.lapses_at {
            // With nobody to ask, the job keeps what it has, and may always have one container.
            let held = self.containers.usage();
            let cap = terms.limit.iter().map(|(name, most)| (name.clone(), held.get(name).max((*most).min(1))));
            meter.allowance = Allowance { serial: meter.allowance.serial, cap: cap.collect(), ..Allowance::default() };
            meter.lapses_at = Time::MAX;
            meter.recalled.clear();
        }
        if meter.report_at.take_if(|at| now >= *at).is_some() {
            self.actions.push_back(Action::Meter(self.usage().map(Box::new)));
        }
        self.release_recalled();
    }

    pub(super) fn on_metered(&mut self, allowance: Option<Allowance>) {
        let Some(meter) = &mut self.meter else { return };
        if let Some(allowance) = allowance.filter(|it| it.serial >= meter.allowance.serial) {
            (meter.allowance, meter.renewed_at) = (allowance, Some(self.now));
            meter.lapses_at = self.now + ALLOWANCE_LASTS;
        }
        let is_waiting = meter.renewed_at.is_none() && meter.lapses_at != Time::MAX && !meter.terms.limit.is_empty();
        meter.report_at = Some(self.now + if is_waiting { FIRST_REPORTS_EVERY } else { REPORT_EVERY });
        let keep = meter.allowance.keep.clone();
        meter.recalled_in.extend(keep.keys().map(|id| (id.clone(), self.now)));
        self.choose_recalled(&keep);
    }

    fn usage(&self) -> Option<Usage> {
        let meter = self.meter.as_ref()?;
        let touched = self.sites.iter().filter(|site| site.is_touched());
        let mut held: BTreeMap<_, _> = touched.map(|site| (site.info.id.clone(), Containers::default())).collect();
        for (_, container) in self.containers.all() {
            held.entry(self.sites[container.site].info.id.clone()).or_default().add(1, &container.size);
        }
        let (mut wanted, mut asked) = (Containers::default(), Containers::default());
        for (key, group) in self.ledger.pending() {
            let size = self.granted_size(&group.size);
            let at_rms = (0..self.sites.len()).map(|site| self.placement.asked(key, site)).fold(0, u32::saturating_add);
            // Beyond what the cap lets through, a broadcast's grants are released at once.
            let at_rms = at_rms.min(self.leeway().containers_of(size)).min(group.wanted());
            wanted.add(group.wanted(), size);
            asked.add(at_rms, size);
        }
        self.count_withheld(&mut wanted, &mut asked);
        Some(Usage {
            queue: meter.terms.queue.clone(),
            home: self.home().clone(),
            priority: self.outbox.priority(),
            master: meter.terms.master.clone(),
            held,
            wanted,
            asked: asked.resources,
            allowance: meter.allowance.clone(),
        })
    }

    /// Those already asked for stay first, so that their notice runs on. Then the least urgent, and the newest.
    fn choose_recalled(&mut self, keep: &BTreeMap<SubclusterId, u32>) {
        let Some(meter) = &mut self.meter else { return };
        meter.released.retain(|id| self.containers.site_of(*id).is_some());
        let earlier = std::mem::take(&mut meter.recalled);
        for (index, site) in self.sites.iter().enumerate() {
            let Some(&keep) = keep.get(&site.info.id) else { continue };
            let held = self.containers.all().filter(|(id, it)| it.site == index && !meter.released.contains(id));
            let since = |id| earlier.get(&id).copied().unwrap_or(self.now);
            let mut held: Vec<_> = held.map(|(id, it)| (since(id), Reverse((it.priority, id)))).collect();
            held.sort();
            held.truncate(held.len().saturating_sub(keep as usize));
            meter.recalled.extend(held.into_iter().map(|(since, Reverse((_, id)))| (id, since)));
        }
    }

    fn release_recalled(&mut self) {
        let (Some(meter), now) = (&mut self.meter, self.now) else { return };
        let due: Vec<_> = meter.recalled.extract_if(.., |_, at| now >= *at + RECALL_NOTICE).map(|(id, _)| id).collect();
        meter.released.extend(&due);
        for id in due {
            if let Some(site) = self.containers.site_of(id) {
                self.link(site).told.release(id);
                self.report(site, Notice::Recalled(id));
            }
        }
    }

    /// An RM calls a recalled container "released". To the AM it was preempted, which is no fault of its task.
    pub(super) fn status_for_master<'a>(&self, id: ContainerId, status: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.meter.as_ref().is_some_and(|meter| meter.released.contains(&id)) {
            return status.into();
        }
        let mut status = status.to_vec();
        wire::put(&mut status, ContainerStatus::EXIT_STATUS, i64::from(exit_status::PREEMPTED).into());
        wire::put(&mut status, ContainerStatus::DIAGNOSTICS, Value::from(RECALLED));
        status.into()
    }

    /// Whether a grant is within the cap. One may not be, if the cap fell or the grant is larger than the ask.
    pub(super) fn may_hold(&mut self, key: Key, granted: &Resources) -> bool {
        let Some(meter) = &mut self.meter else { return true };
        if let Some(size) = self.ledger.group(key).map(|group| &group.size).or(self.withheld.size_of(key))
            && meter.granted_size(size).is_none_or(|known| known.memory_mb < granted.memory_mb)
        {
            meter.sizes.retain(|(known, _)| known != size);
            meter.sizes.truncate(MAX_SIZES - 1);
            meter.sizes.insert(0, (size.clone(), granted.clone()));
        }
        self.leeway().containers_of(granted) > 0
    }

    /// What RMs make of an ask of this size, as far as we know.
    pub(super) fn granted_size<'a>(&'a self, asked: &'a Resources) -> &'a Resources {
        self.meter.as_ref().and_then(|meter| meter.granted_size(asked)).unwrap_or(asked)
    }

    /// How much more of each capped resource the attempt may take. An increase counts once it is sent, because it
    /// cannot be given back unseen.
    pub(super) fn leeway(&self) -> Leeway<'_> {
        let (meter, held) = (self.meter.as_deref(), self.containers.usage());
        let cap = meter.into_iter().flat_map(|meter| &meter.allowance.cap);
        let left = cap.map(|(name, most)| (name.as_str(), most.saturating_sub(held.get(name))));
        let mut leeway = Leeway { meter, left: left.collect() };
        self.withheld.growing().for_each(|growth| leeway.spend(growth, 1));
        leeway
    }

    /// The same, less what scheduling requests may bring in.
    pub(super) fn leeway_to_ask(&self) -> Leeway<'_> {
        let mut leeway = self.leeway();
        self.instalments().for_each(|(size, count)| leeway.spend(self.granted_size(size), count));
        leeway
    }
}

pub(super) struct Leeway<'a> {
    meter: Option<&'a Meter>,
    left: Vec<(&'a str, i64)>,
}

impl Leeway<'_> {
    /// How many of each group's containers may be asked for. The most urgent come first.
    pub(super) fn permit<'g>(
        mut self,
        pending: impl Iterator<Item = (Key, &'g Group)>,
    ) -> impl Iterator<Item = (Key, &'g Group, u32)> {
        let permitted = pending.map(move |(key, group)| (key, group, self.ask_for(&group.size, group.wanted())));
        permitted.filter(|(.., count)| *count > 0)
    }

    /// Takes room for as many of the wanted containers as may be asked for, and tells how many.
    pub(super) fn ask_for(&mut self, size: &Resources, wanted: u32) -> u32 {
        let known = self.meter.and_then(|meter| meter.granted_size(size));
        // Under a limit, one container first shows what size the RM makes of an ask.
        let is_probe = known.is_none() && self.meter.is_some_and(|meter| !meter.terms.limit.is_empty());
        self.take(known.unwrap_or(size), if is_probe { wanted.min(1) } else { wanted })
    }

    pub(super) fn take(&mut self, size: &Resources, most: u32) -> u32 {
        let count = self.containers_of(size).min(most);
        self.spend(size, count);
        count
    }

    fn spend(&mut self, size: &Resources, count: u32) {
        for (name, left) in &mut self.left {
            *left = left.saturating_sub(size.get(name).max(0).saturating_mul(count.into()));
        }
    }

    /// The last may pass the cap, so that a job whose containers are larger than its cap still runs.
    fn containers_of(&self, size: &Resources) -> u32 {
        let needed = self.left.iter().filter(|(name, _)| size.get(name) > 0);
        let counts = needed.map(|&(name, left)| (left.max(0) as u64).div_ceil(size.get(name) as u64));
        counts.fold(u32::MAX.into(), u64::min) as u32
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.left.is_empty()
    }

    pub(super) fn cap(&self, headroom: &mut Resource) {
        let mut capped = Resources::from(&*headroom);
        for &(name, left) in &self.left {
            let spare = self.meter.and_then(|meter| meter.allowance.spare.get(name)).copied().unwrap_or(0);
            let amount = capped.get(name).min(left.max(0).saturating_add(spare));
            capped = capped.with(name, amount);
        }
        headroom.memory = capped.memory_mb;
        headroom.virtual_cores = capped.vcores as i32;
        headroom.resource_value_map.iter_mut().for_each(|entry| entry.value = capped.get_in(&entry.key, &entry.units));
    }
}
