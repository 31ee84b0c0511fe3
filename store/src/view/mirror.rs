//! A copy of the watched table that never goes back in time: what the store has lost is written back to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use plait_policy::SubclusterId;

use super::{DIGESTS, View, WATCHED, Watched};
use crate::backend::{Batch, Cell, Scan};
use crate::members::Membership;
use crate::store::{END, Tables, encode};
use crate::{Guidance, PolicyVersion, Report, Result, Secrets, StoreError};

/// Two for each sub-cluster, and the policy.
const MAX_KEYS: usize = 100_000;

#[derive(Default)]
pub(super) struct Mirror {
    /// Of each value as last seen in the store.
    digests: HashMap<String, Bytes>,
    members: BTreeMap<SubclusterId, Membership>,
    reports: BTreeMap<SubclusterId, Arc<Report>>,
    policy: Option<Arc<PolicyVersion>>,
    guidance: Arc<Guidance>,
    secrets: Arc<Secrets>,
    changed: bool,
}

impl Mirror {
    pub(super) async fn refresh(&mut self, tables: &Tables) -> Result<()> {
        let scan = Scan { table: DIGESTS, from: String::new(), before: END.into(), limit: MAX_KEYS };
        let (stored, _) = tokio::try_join!(tables.backend.scan(scan), tables.refresh_epoch())?;
        let stored: HashMap<_, _> = stored.into_iter().collect();
        let differs = |key: &&String| stored.get(*key) != self.digests.get(*key);
        let keys: BTreeSet<_> = stored.keys().chain(self.digests.keys()).filter(differs).cloned().collect();
        if keys.is_empty() {
            return Ok(());
        }
        let keys = Vec::from_iter(keys);
        let values = tables.backend.get(WATCHED, &keys).await?;
        let mut damage: Option<StoreError> = None;
        for (key, value) in keys.into_iter().zip(values) {
            let cell = Cell { table: WATCHED, key, value };
            match self.take_in(&cell) {
                Ok(None) => self.note(cell),
                Ok(Some(mut repair)) => {
                    tracing::warn!(key = cell.key, "writing back what the store has lost");
                    // Whoever wins this write, the next refresh reads the key again.
                    self.digests.insert(cell.key.clone(), Bytes::new());
                    repair.expected.push(cell);
                    tables.backend.commit(repair).await?;
                }
                // One bad value must not hide the others.
                Err(error) => damage = Some(error),
            }
        }
        damage.map_or(Ok(()), Err)
    }

    /// Takes the stored value in, or returns the writes that put a newer one back.
    fn take_in(&mut self, cell: &Cell) -> Result<Option<Batch>> {
        let Some(key) = Watched::parse(&cell.key) else { return Ok(None) };
        let mut repair = Batch::default();
        match &key {
            Watched::Member(id) => match (cell.decode::<Membership>()?, self.members.get(id)) {
                (Some(stored), known) if known.is_none_or(|known| known.changed_ms <= stored.changed_ms) => {
                    self.members.insert(id.clone(), stored);
                }
                (_, known) => known.into_iter().for_each(|known| repair.put_watched(&key, known)),
            },
            Watched::Policy => match (cell.decode::<PolicyVersion>()?, self.policy.as_deref()) {
                (Some(stored), known) if known.is_none_or(|known| known.applied_ms <= stored.applied_ms) => {
                    self.policy = Some(Arc::new(stored));
                }
                (_, known) => known.into_iter().for_each(|known| repair.put_policy(known)),
            },
            Watched::Guidance => self.guidance = Arc::new(cell.decode()?.unwrap_or_default()),
            Watched::Secrets => match cell.decode::<Secrets>()?.unwrap_or_default() {
                stored if self.secrets.changed_ms <= stored.changed_ms => self.secrets = Arc::new(stored),
                _ => repair.put_watched(&key, &*self.secrets),
            },
            // A lost report is kept here until its agent writes the next.
            Watched::Report(id) => self.reports.extend(cell.decode()?.map(|report| (id.clone(), Arc::new(report)))),
        }
        self.changed |= repair.writes.is_empty();
        Ok((!repair.writes.is_empty()).then_some(repair))
    }

    fn note(&mut self, cell: Cell) {
        match cell.value {
            Some(value) => self.digests.insert(cell.key, digest(&value)),
            None => self.digests.remove(&cell.key),
        };
    }

    pub(super) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    pub(super) fn view(&self) -> View {
        let present = self.members.iter().filter(|(_, membership)| !membership.removed);
        let members: BTreeMap<_, _> = present.map(|(id, present)| (id.clone(), present.member.clone())).collect();
        let mut reports = self.reports.clone();
        reports.retain(|id, _| members.contains_key(id));
        let removed = self.members.iter().filter(|(_, membership)| membership.removed);
        let removed = removed.map(|(id, membership)| (id.clone(), membership.changed_ms)).collect();
        View {
            members,
            reports,
            policy: self.policy.clone(),
            guidance: self.guidance.clone(),
            removed,
            secrets: self.secrets.clone(),
            outage: None,
        }
    }
}

pub(super) fn digest(value: &[u8]) -> Bytes {
    encode(&xxhash_rust::xxh3::xxh3_64(value))
}
