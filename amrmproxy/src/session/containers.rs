//! Which sub-cluster granted which container.

use std::collections::BTreeMap;
use std::sync::Arc;

use plait_policy::Resources;
use plait_proto::yarn::ContainerId;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::messages::Granted;
use super::{HOME, SiteIndex};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Containers {
    /// Those that the AM has or is about to get, until it is told that they have ended. Neighbours that are alike
    /// share their description.
    #[serde(serialize_with = "store_held", deserialize_with = "restore_held")]
    held: BTreeMap<ContainerId, Arc<Held>>,
    /// The sum of `held`.
    usage: Resources,
    /// Every id that a site has ever shown. An AM must not see an id twice, even long after it ended.
    seen: BTreeMap<SiteIndex, IdSet>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Held {
    pub site: SiteIndex,
    pub size: Resources,
    pub priority: i32,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    New,
    /// This site has shown it before.
    Repeat,
    /// Another site has issued the same id, as RMs with one epoch do.
    Clash,
}

impl Containers {
    pub(super) fn around_master(container: ContainerId) -> Self {
        let mut containers = Self::default();
        containers.sight(HOME, container);
        containers
    }

    pub(super) fn sight(&mut self, site: SiteIndex, id: ContainerId) -> Sighting {
        let known = self.has_seen(id);
        match (self.seen.entry(site).or_default().insert(id), known) {
            (false, _) => Sighting::Repeat,
            (true, true) => Sighting::Clash,
            (true, false) => Sighting::New,
        }
    }

    pub(super) fn has_seen(&self, id: ContainerId) -> bool {
        self.seen.values().any(|ids| ids.contains(id))
    }

    pub(super) fn hold(&mut self, site: SiteIndex, container: &Granted) {
        let held = Held { site, size: container.size.clone(), priority: container.key.0 };
        self.usage += &held.size;
        let alike = self.held.range(..container.id).next_back().map(|(_, it)| it).filter(|it| ***it == held);
        let held = alike.cloned().unwrap_or_else(|| Arc::new(held));
        if let Some(earlier) = self.held.insert(container.id, held) {
            self.usage -= &earlier.size;
        }
    }

    pub(super) fn forget(&mut self, id: ContainerId) {
        if let Some(held) = self.held.remove(&id) {
            self.usage -= &held.size;
        }
    }

    pub(super) fn get(&self, id: ContainerId) -> Option<&Held> {
        self.held.get(&id).map(Arc::as_ref)
    }

    pub(super) fn site_of(&self, id: ContainerId) -> Option<SiteIndex> {
        self.held.get(&id).map(|held| held.site)
    }

    pub(super) fn held_at(&self, site: SiteIndex) -> Vec<ContainerId> {
        self.all().filter(|(_, held)| held.site == site).map(|(id, _)| id).collect()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (ContainerId, &Held)> {
        self.held.iter().map(|(id, held)| (*id, &**held))
    }

    pub(super) fn usage(&self) -> &Resources {
        &self.usage
    }
}

/// Stores neighbours that are alike as the first's id, their description, and the step from each number to the next.
fn store_held<S: Serializer>(held: &BTreeMap<ContainerId, Arc<Held>>, serializer: S) -> Result<S::Ok, S::Error> {
    let (mut batches, mut last) = (Vec::<(ContainerId, &Arc<Held>, Vec<i64>)>::new(), 0);
    for (id, held) in held {
        match batches.last_mut() {
            Some((first, like, steps)) if Arc::ptr_eq(like, held) && first.app_attempt_id == id.app_attempt_id => {
                steps.push(id.id.wrapping_sub(last))
            }
            _ => batches.push((*id, held, Vec::new())),
        }
        last = id.id;
    }
    batches.serialize(serializer)
}

fn restore_held<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<ContainerId, Arc<Held>>, D::Error> {
    let unpack = |(mut id, held, steps): (ContainerId, Arc<Held>, Vec<i64>)| {
        [0].into_iter().chain(steps).map(move |step| {
            id.id = id.id.wrapping_add(step);
            (id, held.clone())
        })
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().flat_map(unpack).collect())
}

/// An RM numbers an attempt's containers one after another, so a few runs hold any number of them.
/// Each run is its first id and its last number.
#[derive(Default, Serialize, Deserialize)]
struct IdSet(BTreeMap<ContainerId, i64>);

impl IdSet {
    fn run_before(&self, id: ContainerId) -> Option<(ContainerId, i64)> {
        let (first, last) = self.0.range(..=id).next_back()?;
        (first.app_attempt_id == id.app_attempt_id).then_some((*first, *last))
    }

    fn contains(&self, id: ContainerId) -> bool {
        self.run_before(id).is_some_and(|(_, last)| id.id <= last)
    }

    fn insert(&mut self, id: ContainerId) -> bool {
        if let Some(mut newest) = self.0.last_entry()
            && (newest.key().app_attempt_id, newest.get().checked_add(1)) == (id.app_attempt_id, Some(id.id))
        {
            newest.insert(id.id);
            return true;
        }
        let first = match self.run_before(id) {
            Some((_, last)) if id.id <= last => return false,
            Some((first, last)) if last + 1 == id.id => first,
            _ => id,
        };
        let following = id.id.checked_add(1).and_then(|next| self.0.remove(&ContainerId { id: next, ..id }));
        self.0.insert(first, following.unwrap_or(id.id));
        true
    }
}

#[cfg(test)]
mod tests {
    use plait_proto::yarn::ApplicationId;
    use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

    use super::*;

    #[test]
    fn ids_that_come_in_any_order_end_up_as_one_run_for_each_attempt_and_epoch() {
        let id = |attempt, epoch, counter| ApplicationId::new(1, 1).attempt(attempt).container(epoch, counter);
        let mut ids: Vec<_> = (1..=500).flat_map(|n| [id(1, 0, n), id(1, 7, n), id(2, 0, n)]).collect();
        ids.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(1));

        let mut set = IdSet::default();
        for id in ids {
            assert!(!set.contains(id) && set.insert(id));
            assert!(set.contains(id) && !set.insert(id));
        }
        assert_eq!(set.0.len(), 3);
        assert!(!set.contains(id(1, 0, 501)) && !set.contains(id(3, 0, 1)));
    }
}
