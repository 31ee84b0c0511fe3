//! What the AM still wants: the table of asks that one RM would keep for it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use plait_policy::Resources;
use plait_proto::yarn::{Container, ExecutionType, ResourceBlacklistRequest, SchedulingRequest};
use serde::{Deserialize, Serialize};

use super::messages::{Ask, Granted};

/// The place name of a group's total.
pub(super) const ANY: &str = "*";

/// A priority and an allocation request id. As in an RM, neither size nor execution type is part of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Key(pub i32, pub i64);

impl Key {
    pub(super) fn of_scheduling(request: &SchedulingRequest) -> Self {
        Self(request.priority.priority, request.allocation_request_id)
    }

    pub(super) fn of_container(container: &Container) -> Self {
        Self(container.priority.priority, container.allocation_request_id)
    }
}

pub(super) fn is_rack(place: &str) -> bool {
    place.starts_with('/')
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    groups: BTreeMap<Key, Group>,
    pub blacklist: BTreeSet<String>,
    revisions: u64,
}

/// The asks under one key: a total, and the hosts and racks that it prefers or needs.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Group {
    pub entries: BTreeMap<String, Entry>,
    pub size: Resources,
    pub label: String,
    pub opportunistic: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub count: u32,
    pub relaxed: bool,
    /// The AM's own message, less its count.
    pub template: Bytes,
    /// Changes whenever RMs must hear the entry again, whatever its count.
    pub revision: u64,
}

/// What one grant took out of the ledger.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub key: Key,
    pub place: Option<String>,
}

impl Claim {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        [ANY].into_iter().chain(self.place.as_deref())
    }
}

impl Group {
    pub(super) fn total(&self) -> Option<&Entry> {
        self.entries.get(ANY)
    }

    pub(super) fn wanted(&self) -> u32 {
        self.total().map_or(0, |total| total.count)
    }

    /// Whether only the named hosts and racks will do.
    pub(super) fn is_strict(&self) -> bool {
        self.total().is_some_and(|total| !total.relaxed)
    }

    /// Headroom and surveys say nothing of labelled nodes, or of containers that queue on a node.
    pub(super) fn needs_common_room(&self) -> bool {
        self.label.is_empty() && !self.opportunistic
    }

    /// The hosts and racks that are still wanted.
    pub(super) fn located(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let wanted = self.entries.iter().filter(|(place, entry)| entry.count > 0 && *place != ANY);
        wanted.map(|(place, entry)| (place.as_str(), entry))
    }

    /// The entry that a container answers, if it is certain. The outer `None` says that the group cannot use it.
    fn place_of(&self, container: &Granted, is_there: impl Fn(&str) -> bool) -> Option<Option<String>> {
        let wanted = |place: &String| self.entries.get(place).is_some_and(|entry| entry.count > 0);
        let node = (self.entries.len() > 1).then(|| container.node());
        let host = node.and_then(|node| [node.host.clone(), node.to_string()].into_iter().find(wanted));
        if host.is_some() || !self.is_strict() {
            return Some(host);
        }
        // A container does not name its rack. Where it could be either of two, the RM's own count decides.
        let mut racks = self.located().filter(|(place, entry)| is_rack(place) && entry.relaxed && is_there(place));
        let (first, _) = racks.next()?;
        Some(racks.next().is_none().then(|| first.to_owned()))
    }
}

impl Ledger {
    pub(super) fn set(&mut self, ask: Ask<'_>) {
        let group = self.groups.entry(ask.key).or_default();
        let known = group.entries.get_mut(ask.place);
        let template = ask.template(known.as_ref().map(|known| &known.template));
        self.revisions += 1;
        let mut revision = self.revisions;
        if let Some(total) = &ask.total {
            group.size = Resources::from(&total.capability);
            group.label = total.node_label_expression().trim().to_owned();
            let execution = total.execution_type_request.map(|request| request.execution_type());
            group.opportunistic = execution == Some(ExecutionType::Opportunistic);
            // We know what each RM has left of a total. Of a rack we do not, so that is always passed on.
            revision = known.as_ref().filter(|old| old.template == template).map_or(revision, |old| old.revision);
        }
        let entry = Entry { count: ask.count, relaxed: ask.relaxed, template, revision };
        match known {
            Some(known) => *known = entry,
            None => drop(group.entries.insert(ask.place.to_owned(), entry)),
        }
    }

    /// An RM adds first and then removes.
    pub(super) fn change_blacklist(&mut self, change: ResourceBlacklistRequest) {
        self.blacklist.extend(change.blacklist_additions);
        for place in &change.blacklist_removals {
            self.blacklist.remove(place);
        }
    }

    /// Counts a container against its ask, if there is one for it. `is_there` knows the racks of its sub-cluster.
    pub(super) fn claim(&mut self, container: &Granted, is_there: impl Fn(&str) -> bool) -> Option<Claim> {
        let key = container.key;
        let group = self.groups.get(&key)?;
        if group.wanted() == 0 || container.size.memory_mb < group.size.memory_mb {
            return None;
        }
        let claim = Claim { key, place: group.place_of(container, is_there)? };
        self.adjust(&claim, |count| count - 1);
        Some(claim)
    }

    pub(super) fn restore(&mut self, claim: &Claim) {
        self.adjust(claim, |count| count + 1);
    }

    fn adjust(&mut self, claim: &Claim, change: fn(u32) -> u32) {
        let Some(group) = self.groups.get_mut(&claim.key) else { return };
        for name in claim.names() {
            if let Some(entry) = group.entries.get_mut(name) {
                entry.count = change(entry.count);
            }
        }
    }

    /// Forgets what is used up. No claim may be restored afterwards.
    pub(super) fn prune(&mut self) {
        self.groups.retain(|_, group| {
            group.entries.retain(|_, entry| entry.count > 0);
            !group.entries.is_empty()
        });
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.groups.remove(&key);
    }

    pub(super) fn group(&self, key: Key) -> Option<&Group> {
        self.groups.get(&key)
    }

    /// The groups that still want containers, most urgent first.
    pub(super) fn pending(&self) -> impl Iterator<Item = (Key, &Group)> {
        self.groups.iter().filter(|(_, group)| group.wanted() > 0).map(|(key, group)| (*key, group))
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        self.groups.values().flat_map(|group| group.located().map(|(place, _)| place))
    }

    pub(super) fn len(&self) -> usize {
        self.blacklist.len() + self.groups.values().map(|group| group.entries.len()).sum::<usize>()
    }
}
