//! A bounded cache of where applications run, kept fresh by the store's feed of changes.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use plait_proto::yarn::ApplicationId;
use plait_store::FootprintChange;
use quick_cache::unsync::Cache;

use super::Footprint;

const STRIPES: usize = 4096;

/// A change does not remove an entry but outdates it, by counting up in the stripe of its id. So a change that comes
/// while an entry is being read is not missed, and an outdated entry still serves while the store is away.
pub(crate) struct Homes {
    entries: Mutex<Cache<ApplicationId, (Stamp, Arc<Footprint>)>>,
    /// Most applications have one of a few footprints, and share it.
    footprints: Mutex<HashSet<Arc<Footprint>>>,
    changes: Box<[AtomicU32]>,
}

/// Taken before reading what is to be cached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u32);

pub(super) enum Entry {
    Fresh(Arc<Footprint>),
    Outdated(Arc<Footprint>),
    Absent,
}

impl Homes {
    pub(crate) fn new(capacity: u64) -> Self {
        Self {
            entries: Mutex::new(Cache::new(capacity as usize)),
            footprints: Mutex::default(),
            changes: (0..STRIPES).map(|_| AtomicU32::new(0)).collect(),
        }
    }

    pub(super) fn get(&self, id: ApplicationId) -> Entry {
        match self.entries.lock().get(&id).cloned() {
            Some((stamp, footprint)) if stamp == self.stamp(id) => Entry::Fresh(footprint),
            Some((_, footprint)) => Entry::Outdated(footprint),
            None => Entry::Absent,
        }
    }

    pub(crate) fn stamp(&self, id: ApplicationId) -> Stamp {
        Stamp(self.stripe(id).load(Ordering::Acquire))
    }

    pub(crate) fn put(&self, id: ApplicationId, stamp: Stamp, footprint: Arc<Footprint>) {
        let mut footprints = self.footprints.lock();
        let footprint = footprints.get(&footprint).cloned().unwrap_or(footprint);
        footprints.insert(footprint.clone());
        self.entries.lock().insert(id, (stamp, footprint));
    }

    pub(super) fn forget(&self, id: ApplicationId) {
        self.entries.lock().remove(&id);
    }

    pub(crate) fn note(&self, change: FootprintChange) {
        let stripes = match change {
            FootprintChange::Changed(id) => std::slice::from_ref(self.stripe(id)),
            FootprintChange::Gap => &self.changes,
        };
        for stripe in stripes {
            stripe.fetch_add(1, Ordering::Release);
        }
    }

    pub(crate) fn sweep(&self) -> u64 {
        self.footprints.lock().retain(|footprint| Arc::strong_count(footprint) > 1);
        self.entries.lock().len() as u64
    }

    fn stripe(&self, id: ApplicationId) -> &AtomicU32 {
        &self.changes[id.cluster_timestamp.wrapping_mul(61).wrapping_add(id.id.into()) as usize % STRIPES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: ApplicationId = ApplicationId { cluster_timestamp: 1_700_000_000_000, id: 7 };

    fn footprint() -> Arc<Footprint> {
        Arc::new(Footprint { home: "a".parse().unwrap(), secondaries: Vec::new(), confirmed: true })
    }

    #[test]
    fn a_change_during_the_read_outdates_what_was_read() {
        let homes = Homes::new(10);
        let stamp = homes.stamp(ID);
        homes.note(FootprintChange::Changed(ID));
        homes.put(ID, stamp, footprint());
        assert!(matches!(homes.get(ID), Entry::Outdated(_)));
    }

    #[test]
    fn a_gap_outdates_an_entry_and_the_next_applications_change_does_not() {
        let homes = Homes::new(10);
        homes.put(ID, homes.stamp(ID), footprint());
        homes.note(FootprintChange::Changed(ApplicationId { id: 8, ..ID }));
        assert!(matches!(homes.get(ID), Entry::Fresh(_)));
        homes.note(FootprintChange::Gap);
        assert!(matches!(homes.get(ID), Entry::Outdated(_)));
    }
}
