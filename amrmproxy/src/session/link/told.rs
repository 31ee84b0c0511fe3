//! What one RM has been told, and so what it must hear next.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::iter::Peekable;

use bytes::Bytes;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{
    AllocateRequest, ContainerId, Priority, ResourceBlacklistRequest, ResourceRequest, ResourceSizing,
    SchedulingRequest,
};
use serde::{Deserialize, Serialize};

use super::Context;
use crate::session::ledger::{ANY, Entry, Group, Key};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    /// The RM may not know it.
    Due,
    InFlight,
    Known,
}

#[derive(Serialize, Deserialize)]
struct Tracked<T>(T, State);

impl<T> Tracked<T> {
    fn send_if_due(&mut self) -> Option<&T> {
        (self.1 == State::Due).then(|| {
            self.1 = State::InFlight;
            &self.0
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Ask {
    /// What is left of it there, by the grants that we have seen.
    count: u32,
    revision: u64,
    /// An RM files opportunistic asks by size as well, so only the same message cancels one.
    opportunistic: Option<Bytes>,
}

/// What caused a refusal. An RM refuses a whole call for one bad item, and does not say which.
pub(in crate::session) enum Blame {
    Group(Key),
    /// The call's items will go again one by one.
    Undecided,
    /// Anything but an ask. What may have caused it is dropped.
    Other,
}

#[derive(Default, Serialize, Deserialize)]
pub(in crate::session) struct Told {
    asks: BTreeMap<Key, BTreeMap<String, Tracked<Ask>>>,
    /// Whether each place is on the blacklist or off it.
    blacklist: BTreeMap<String, Tracked<bool>>,
    /// Whether to keep each until its container has ended, because a restarted RM must hear it again.
    releases: BTreeMap<ContainerId, Tracked<bool>>,
    updates: BTreeMap<ContainerId, Tracked<Bytes>>,
    /// Each request, with how many containers it has left.
    scheduling: BTreeMap<Key, Tracked<(Bytes, u32)>>,
    /// Whole fields, passed on unread.
    rest: Option<Tracked<Bytes>>,
    /// Nothing has changed since the last comparison, which spares idle heartbeats one.
    #[serde(skip)]
    settled: bool,
    #[serde(skip)]
    in_flight: bool,
    /// The groups in the call in flight. `None` stands for its scheduling requests.
    #[serde(skip)]
    suspects: Vec<Option<Key>>,
    /// How many more calls carry one suspect only.
    #[serde(skip)]
    isolating: usize,
}

impl Told {
    pub(in crate::session) fn review(&mut self) {
        self.settled = false;
    }

    pub(in crate::session) fn release(&mut self, id: ContainerId) {
        self.releases.entry(id).or_insert(Tracked(true, State::Due));
        self.review();
    }

    pub(in crate::session) fn release_unknown(&mut self, id: ContainerId) {
        self.releases.insert(id, Tracked(false, State::Due));
    }

    pub(in crate::session) fn drop_releases(&mut self, which: impl Fn(ContainerId) -> bool) {
        self.releases.retain(|id, _| !which(*id));
    }

    pub(in crate::session) fn update(&mut self, id: ContainerId, request: Bytes) {
        if self.updates.get(&id).is_none_or(|Tracked(earlier, _)| *earlier != request) {
            self.updates.insert(id, Tracked(request, State::Due));
        }
    }

    pub(in crate::session) fn is_updating(&self, id: ContainerId) -> bool {
        self.updates.contains_key(&id)
    }

    pub(in crate::session) fn end_update(&mut self, id: ContainerId) {
        if self.updates.get(&id).is_some_and(|update| update.1 != State::Due) {
            self.updates.remove(&id);
        }
    }

    pub(in crate::session) fn container_ended(&mut self, id: ContainerId) {
        self.releases.remove(&id);
        self.end_update(id);
    }

    pub(in crate::session) fn schedule(&mut self, key: Key, request: Bytes, count: u32) {
        self.scheduling.insert(key, Tracked((request, count), State::Due));
    }

    /// How many containers of a scheduling request are still to come.
    pub(in crate::session) fn scheduled(&self, key: Key) -> u32 {
        self.scheduling.get(&key).map_or(0, |Tracked((_, left), _)| *left)
    }

    pub(in crate::session) fn end_scheduling(&mut self, request: &SchedulingRequest) {
        self.scheduling.remove(&Key::of_scheduling(request));
    }

    /// A container that the AM cannot have is asked for again.
    pub(in crate::session) fn granted_scheduled(&mut self, key: Key, usable: bool) {
        match self.scheduling.get_mut(&key) {
            Some(Tracked((_, 0 | 1), _)) if usable => drop(self.scheduling.remove(&key)),
            Some(Tracked((_, left), _)) if usable => *left -= 1,
            Some(Tracked(_, state)) => (*state, self.settled) = (State::Due, false),
            None => {}
        }
    }

    pub(in crate::session) fn pass_on(&mut self, fields: &[u8]) {
        if !fields.is_empty() {
            self.rest = Some(Tracked(Bytes::copy_from_slice(fields), State::Due));
        }
    }

    /// An earlier attempt may have put these on the blacklist.
    pub(in crate::session) fn doubt_blacklist(&mut self, places: Vec<String>) {
        self.blacklist.extend(places.into_iter().map(|place| (place, Tracked(false, State::Due))));
    }

    pub(in crate::session) fn granted(&mut self, key: Key, place: Option<&str>) {
        let asks = self.asks.entry(key).or_default();
        if !asks.contains_key(ANY) {
            // An earlier attempt's ask, of unknown size.
            asks.insert(ANY.to_owned(), Tracked(Ask::default(), State::Due));
        }
        for name in [ANY].into_iter().chain(place) {
            let Some(Tracked(ask, state)) = asks.get_mut(name) else { continue };
            // A grant in the reply to a new count may be older than that count.
            if *state == State::InFlight && ask.count > 0 {
                *state = State::Due;
            }
            ask.count = ask.count.saturating_sub(1);
        }
        self.review();
    }

    pub(in crate::session) fn doubt_group(&mut self, key: Key) {
        let asks = self.asks.entry(key).or_default();
        asks.entry(ANY.to_owned()).or_insert(Tracked(Ask::default(), State::Due));
        asks.values_mut().for_each(|ask| ask.1 = State::Due);
        self.review();
    }

    /// We no longer know which calls the RM has run. What is safe to repeat goes again, and so does the last call.
    pub(super) fn doubt(&mut self) {
        self.change_states(State::InFlight, State::Due);
        self.repeatable_states().for_each(|state| *state = State::Due);
        self.review();
    }

    /// A release that has gone unanswered for so long is of a container that the RM has forgotten. It goes once more.
    pub(super) fn repeat(&mut self) {
        if self.has_asks() || !self.releases.is_empty() {
            self.releases.values_mut().for_each(|Tracked(kept, state)| *kept &= *state != State::Known);
            self.doubt();
        }
    }

    /// The containers whose release has gone for the last time.
    pub(in crate::session) fn last_releases(&self) -> Vec<ContainerId> {
        let releases = self.releases.iter().take_while(|_| self.in_flight);
        releases.filter(|(_, Tracked(kept, state))| !kept && *state == State::InFlight).map(|(id, _)| *id).collect()
    }

    /// The RM has restarted, and keeps only containers.
    pub(super) fn forgotten(&mut self) {
        self.asks.clear();
        self.blacklist.clear();
        self.change_states(State::Known, State::Due);
        self.doubt();
    }

    /// The call in flight has run. Returns whether it held anything that must not be sent twice.
    pub(in crate::session) fn confirm(&mut self) -> bool {
        if !std::mem::take(&mut self.in_flight) {
            return false;
        }
        self.change_states(State::InFlight, State::Known);
        self.blacklist.retain(|_, Tracked(listed, state)| *listed || *state != State::Known);
        self.releases.retain(|_, Tracked(kept, state)| *kept || *state != State::Known);
        self.rest.take_if(|rest| rest.1 == State::Known);
        self.asks.retain(|_, asks| {
            asks.retain(|_, Tracked(ask, state)| ask.count > 0 || *state != State::Known);
            !asks.is_empty()
        });
        !(self.updates.is_empty() && self.scheduling.is_empty())
    }

    /// The call in flight has had no effect.
    pub(super) fn refused(&mut self, for_a_release: bool) -> Blame {
        let suspects =
            if std::mem::take(&mut self.in_flight) { std::mem::take(&mut self.suspects) } else { Vec::new() };
        let blame = match suspects[..] {
            _ if for_a_release => Blame::Other,
            [Some(key)] => {
                self.asks.entry(key).or_default().values_mut().for_each(|ask| ask.0.opportunistic = None);
                Blame::Group(key)
            }
            [None] => {
                self.scheduling.retain(|_, request| request.1 != State::InFlight);
                Blame::Other
            }
            [] => {
                self.updates.retain(|_, update| update.1 != State::InFlight);
                self.rest.take_if(|rest| rest.1 == State::InFlight);
                Blame::Other
            }
            [..] => {
                self.isolating = suspects.len();
                Blame::Undecided
            }
        };
        self.change_states(State::InFlight, State::Due);
        self.review();
        blame
    }

    pub(super) fn is_isolating(&self) -> bool {
        self.isolating > 0
    }

    pub(super) fn has_asks(&self) -> bool {
        self.asks.values().any(|asks| asks.get(ANY).is_some_and(|total| total.0.count > 0))
    }

    pub(in crate::session) fn requests(&self) -> usize {
        self.releases.len() + self.updates.len() + self.scheduling.len()
    }

    fn repeatable_states(&mut self) -> impl Iterator<Item = &mut State> {
        let asks = self.asks.values_mut().flat_map(|asks| asks.values_mut().map(|ask| &mut ask.1));
        asks.chain(self.blacklist.values_mut().chain(self.releases.values_mut()).map(|it| &mut it.1))
    }

    fn change_states(&mut self, from: State, to: State) {
        let change = |state: &mut State| *state = if *state == from { to } else { *state };
        self.repeatable_states().for_each(change);
        self.updates.values_mut().chain(&mut self.rest).for_each(|it| change(&mut it.1));
        self.scheduling.values_mut().for_each(|it| change(&mut it.1));
    }

    /// Writes, as fields of an allocate request, whatever differs from what the RM has been told.
    pub(super) fn write_news(&mut self, context: &Context<'_>, out: &mut Vec<u8>) {
        if self.settled {
            return;
        }
        self.settled = !self.is_isolating();
        self.suspects.clear();
        self.write_cancels(context, out);
        let most_suspects = if self.is_isolating() { 1 } else { usize::MAX };
        for (key, count) in context.placement.asked_of(context.site) {
            let Some(group) = context.ledger.group(key).filter(|_| self.suspects.len() < most_suspects) else {
                continue;
            };
            self.write_group(key, group, count, context, out);
        }
        if self.suspects.len() < most_suspects {
            self.write_scheduling(out);
        }
        self.isolating = if self.suspects.is_empty() { 0 } else { self.isolating.saturating_sub(1) };

        self.write_blacklist(context, out);
        for (id, release) in &mut self.releases {
            release.send_if_due().inspect(|_| wire::put_message(out, AllocateRequest::RELEASE, id));
        }
        for update in self.updates.values_mut().filter_map(Tracked::send_if_due) {
            wire::put(out, AllocateRequest::UPDATE_REQUESTS, Value::Bytes(update));
        }
        self.rest.as_mut().and_then(Tracked::send_if_due).inspect(|fields| out.extend_from_slice(fields));
        self.in_flight = !out.is_empty();
    }

    fn write_cancels(&mut self, context: &Context<'_>, out: &mut Vec<u8>) {
        self.asks.retain(|key, asks| {
            let group = context.ledger.group(*key).filter(|_| context.placement.asked(*key, context.site) > 0);
            let mut entries = group.into_iter().flat_map(|group| &group.entries).peekable();
            asks.retain(|place, Tracked(ask, state)| {
                let entry = seek(&mut entries, place);
                if entry.is_some_and(|entry| is_for(context, place, entry)) {
                    return true;
                }
                if ask.count == 0 && *state == State::Known {
                    return false;
                }
                (ask.count, *state) = (0, State::InFlight);
                match &ask.opportunistic {
                    Some(template) => put_ask(out, template, 0),
                    None => wire::put_message(out, AllocateRequest::ASK, &cancel(*key, place)),
                }
                true
            });
            !asks.is_empty()
        });
    }

    fn write_group(&mut self, key: Key, group: &Group, total: u32, context: &Context<'_>, out: &mut Vec<u8>) {
        let (asks, start) = (self.asks.entry(key).or_default(), out.len());
        let (mut known, mut new) = (asks.iter_mut().peekable(), Vec::new());
        for (place, entry) in group.entries.iter().filter(|(place, entry)| is_for(context, place, entry)) {
            let count = if place == ANY { total } else { entry.count };
            let told = seek(&mut known, place);
            if told
                .as_ref()
                .is_some_and(|it| (it.0.count, it.0.revision, it.1) == (count, entry.revision, State::Known))
            {
                continue;
            }
            put_ask(out, &entry.template, count);
            let opportunistic = group.opportunistic.then(|| entry.template.clone());
            let sent = Tracked(Ask { count, revision: entry.revision, opportunistic }, State::InFlight);
            match told {
                Some(told) => *told = sent,
                None => new.push((place.clone(), sent)),
            }
        }
        asks.extend(new);
        self.suspects.extend((out.len() > start).then_some(Some(key)));
    }

    fn write_scheduling(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        for (request, left) in self.scheduling.values_mut().filter_map(Tracked::send_if_due) {
            let count = [SchedulingRequest::RESOURCE_SIZING, ResourceSizing::NUM_ALLOCATIONS];
            let request = wire::replace(request, &count, i64::from(*left).into()).unwrap_or_else(|_| request.to_vec());
            wire::put(out, AllocateRequest::SCHEDULING_REQUESTS, Value::Bytes(&request));
        }
        self.suspects.extend((out.len() > start).then_some(None));
    }

    /// Every RM gets the whole blacklist, so it holds even for hosts whose owner we do not know.
    fn write_blacklist(&mut self, context: &Context<'_>, out: &mut Vec<u8>) {
        let wanted = &context.ledger.blacklist;
        for place in wanted {
            if !self.blacklist.contains_key(place) {
                self.blacklist.insert(place.clone(), Tracked(true, State::Due));
            }
        }
        let mut change = ResourceBlacklistRequest::default();
        for (place, entry) in &mut self.blacklist {
            if entry.0 != wanted.contains(place) {
                *entry = Tracked(!entry.0, State::Due);
            }
            match entry.send_if_due() {
                Some(true) => change.blacklist_additions.push(place.clone()),
                Some(false) => change.blacklist_removals.push(place.clone()),
                None => {}
            }
        }
        if change != ResourceBlacklistRequest::default() {
            wire::put_message(out, AllocateRequest::BLACKLIST_REQUEST, &change);
        }
    }
}

/// Looks a place up in a sorted map, by walking on from the last one. That beats a search for each of thousands.
fn seek<'a, T>(entries: &mut Peekable<impl Iterator<Item = (&'a String, T)>>, place: &str) -> Option<T> {
    loop {
        match entries.peek()?.0.as_str().cmp(place) {
            Ordering::Less => drop(entries.next()),
            Ordering::Equal => return entries.next().map(|(_, value)| value),
            Ordering::Greater => return None,
        }
    }
}

fn is_for(context: &Context<'_>, place: &str, entry: &Entry) -> bool {
    entry.count > 0 && (place == ANY || context.places.concerns(place, context.site))
}

fn put_ask(out: &mut Vec<u8>, template: &[u8], count: u32) {
    let count_bytes = prost::encoding::uint32::encoded_len(ResourceRequest::NUM_CONTAINERS, &count);
    wire::open(out, AllocateRequest::ASK, template.len() + count_bytes);
    out.extend_from_slice(template);
    wire::put(out, ResourceRequest::NUM_CONTAINERS, i64::from(count).into());
}

/// An RM checks the size and label of an ask even when its count is zero, so a cancel has neither.
fn cancel(Key(priority, allocation_request_id): Key, place: &str) -> ResourceRequest {
    ResourceRequest {
        priority: Priority { priority },
        resource_name: place.to_owned(),
        allocation_request_id,
        ..ResourceRequest::default()
    }
}
