//! Limits that come from outside the job, such as a quota over all sub-clusters. By default there are none.

use plait_policy::{Quota, Resources};
use plait_proto::yarn::{ContainerId, Resource};

use super::Session;
use super::ledger::{Group, Key};

#[derive(Debug, Clone, Default)]
pub struct Allowance {
    /// The most that the attempt may hold. Asks past it are held back, and the AM sees no headroom past it.
    pub ceiling: Quota,
    /// Containers that each reply asks the AM to give back.
    pub wanted_back: Vec<ContainerId>,
    /// Containers to release now.
    pub revoked: Vec<ContainerId>,
}

impl Session {
    /// What the attempt's containers add up to, apart from the AM's own.
    pub fn usage(&self) -> Resources {
        self.containers.usage()
    }

    pub(super) fn on_allowance(&mut self, mut allowance: Allowance) {
        for id in std::mem::take(&mut allowance.revoked) {
            if let Some(site) = self.containers.site_of(id) {
                self.link(site).told.release(id);
            }
        }
        self.allowance = allowance;
    }

    /// How much more of each limited resource the attempt may take.
    pub(super) fn leeway(&self) -> Leeway {
        if self.allowance.ceiling.is_empty() {
            return Leeway(Quota::new());
        }
        let usage = self.usage();
        let left = |(name, most): (&String, &i64)| (name.clone(), most.saturating_sub(usage.get(name)).max(0));
        Leeway(self.allowance.ceiling.iter().map(left).collect())
    }
}

pub(super) struct Leeway(Quota);

impl Leeway {
    /// How many of each group's containers may be asked for. The most urgent come first.
    pub(super) fn permit<'a>(
        mut self,
        pending: impl Iterator<Item = (Key, &'a Group)>,
    ) -> impl Iterator<Item = (Key, &'a Group, u32)> {
        pending.filter_map(move |(key, group)| {
            let fitting = self.0.iter().filter_map(|(name, left)| left.checked_div(group.size.get(name).max(0)));
            let count = fitting.fold(i64::from(group.wanted()), i64::min);
            self.0.iter_mut().for_each(|(name, left)| *left -= count * group.size.get(name).max(0));
            (count > 0).then_some((key, group, count as u32))
        })
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn cap(&self, headroom: &mut Resource) {
        let mut capped = Resources::from(&*headroom);
        for (name, left) in &self.0 {
            let amount = capped.get(name).min(*left);
            capped = capped.with(name, amount);
        }
        headroom.memory = capped.memory_mb;
        headroom.virtual_cores = capped.vcores as i32;
        headroom.resource_value_map.iter_mut().for_each(|entry| entry.value = capped.get(&entry.key));
    }
}
