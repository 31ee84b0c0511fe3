//! An AM that behaves like a stock one, and holds each reply against what one RM could have sent it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use plait_amrmproxy::session::Method;
use plait_proto::yarn::*;
use prost::Message;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::Random;
use crate::model::rm::{Key, Rm, size};

const LOST: i32 = -100;

/// A stock client does not mix strict and relaxed asks, or sizes, at one priority.
const STRICT: i32 = 3;
const LARGE: i32 = 2;

pub(super) struct Task {
    pub key: Key,
    /// A host and its rack.
    pub place: Option<(String, String)>,
}

impl Task {
    pub(super) fn slots(&self) -> i64 {
        slots(self.key)
    }

    pub(super) fn accepts(&self, host: &str) -> bool {
        self.key.0 != STRICT || self.place.as_ref().is_some_and(|(wanted, _)| wanted == host)
    }
}

fn slots((priority, _): Key) -> i64 {
    if priority == LARGE { 2 } else { 1 }
}

#[derive(Default)]
pub(super) struct Master {
    pub attempt: ApplicationAttemptId,
    pub token: Token,
    /// The call that it repeats until it is answered.
    pub calling: Option<(Method, Bytes)>,
    pub registered: bool,
    pub finishing: bool,
    pub unregistered: bool,
    pub waiting: Vec<Task>,
    /// With the index of each one's RM.
    pub running: BTreeMap<ContainerId, usize>,
    /// Released, or reported as lost.
    pub given_up: BTreeSet<(ContainerId, usize)>,
    pub blacklist: BTreeSet<String>,
    pub from_secondaries: u64,
    response_id: i32,
    next: AllocateRequest,
    /// What one RM would still owe it.
    owed: BTreeMap<(Key, String), i32>,
    changed: BTreeSet<(Key, String)>,
    seen: BTreeSet<ContainerId>,
    ended: BTreeSet<ContainerId>,
    hosts_with_tokens: BTreeSet<String>,
}

impl Master {
    pub(super) fn new(attempt: ApplicationAttemptId, token: Token) -> Self {
        Self { attempt, token, ..Self::default() }
    }

    /// Asks, cancels, releases and blacklists at random.
    pub(super) fn change_its_mind(&mut self, rms: &[Rm], random: &mut Random) {
        let rm = rms.choose(random).unwrap();
        let host = rm.nodes.choose(random).unwrap().host.clone();
        match random.random_range(0..10) {
            0..5 if self.waiting.len() < 12 => {
                let key = (random.random_range(1..=STRICT), random.random_range(-1..1));
                let place = (key.0 == STRICT || random.random_bool(0.3)).then(|| (host, rm.rack.clone()));
                for _ in 0..random.random_range(1..5) {
                    self.waiting.push(Task { key, place: place.clone() });
                    self.note_change(self.waiting.len() - 1);
                }
            }
            5 if !self.waiting.is_empty() => self.drop_task(random.random_range(0..self.waiting.len())),
            6 | 7 => self.running.keys().copied().choose(random).into_iter().for_each(|id| self.release(id)),
            8 => {
                let change = self.next.blacklist_request.get_or_insert_default();
                if let Some(listed) = self.blacklist.pop_first() {
                    change.blacklist_removals.push(listed);
                } else if !change.blacklist_removals.contains(&host) {
                    self.blacklist.insert(host.clone());
                    change.blacklist_additions.push(host);
                }
            }
            _ => {}
        }
    }

    fn release(&mut self, id: ContainerId) {
        self.given_up.insert((id, self.running[&id]));
        self.next.release.push(id);
    }

    fn note_change(&mut self, task: usize) {
        let Task { key, place } = &self.waiting[task];
        let places = place.iter().flat_map(|(host, rack)| [host.as_str(), rack]).chain(["*"]);
        self.changed.extend(places.map(|place| (*key, place.to_owned())));
    }

    fn drop_task(&mut self, task: usize) {
        self.note_change(task);
        self.waiting.remove(task);
    }

    pub(super) fn has_more_to_say(&self) -> bool {
        self.next != AllocateRequest::default() || !self.changed.is_empty()
    }

    pub(super) fn next_call(&mut self) -> (Method, Bytes) {
        let call = self.calling.take().unwrap_or_else(|| match (self.registered, self.finishing) {
            (false, _) => (Method::Register, RegisterApplicationMasterRequest::default().encode_to_vec().into()),
            (_, true) => (Method::Finish, FinishApplicationMasterRequest::default().encode_to_vec().into()),
            _ => (Method::Allocate, self.next_heartbeat().encode_to_vec().into()),
        });
        self.calling.insert(call).clone()
    }

    fn next_heartbeat(&mut self) -> AllocateRequest {
        let mut request = AllocateRequest { response_id: self.response_id, ..std::mem::take(&mut self.next) };
        for (key, place) in std::mem::take(&mut self.changed) {
            let names = |task: &&Task| task.place.as_ref().is_some_and(|(host, rack)| *host == place || *rack == place);
            let count = self.waiting.iter().filter(|task| task.key == key && (place == "*" || names(task))).count();
            request.ask.push(ResourceRequest {
                priority: Priority { priority: key.0 },
                allocation_request_id: key.1,
                resource_name: place.clone(),
                capability: size(slots(key)),
                num_containers: count as i32,
                relax_locality: key.0 != STRICT || place.starts_with('n'),
                ..ResourceRequest::default()
            });
            self.owed.insert((key, place), count as i32);
        }
        request
    }

    pub(super) fn answered(&mut self, reply: Bytes, rms: &mut [Rm], random: &mut Random) {
        match self.calling.take().unwrap().0 {
            Method::Register => {
                let welcome = RegisterApplicationMasterResponse::decode(reply).unwrap();
                self.registered = true;
                welcome.containers_from_previous_attempts.iter().for_each(|container| self.start(container, rms));
            }
            Method::Allocate => self.take(AllocateResponse::decode(reply).unwrap(), rms, random),
            Method::Finish => {
                self.unregistered = FinishApplicationMasterResponse::decode(reply).unwrap().is_unregistered
            }
        }
    }

    fn take(&mut self, reply: AllocateResponse, rms: &mut [Rm], random: &mut Random) {
        assert_eq!(reply.response_id, self.response_id + 1);
        assert!(reply.limit.is_some() && reply.application_priority.is_some(), "a field that RMs always set is absent");
        self.response_id = reply.response_id;
        self.token = reply.am_rm_token.unwrap_or(self.token.clone());
        self.hosts_with_tokens.extend(reply.nm_tokens.into_iter().map(|token| token.node_id.host));
        for container in reply.containers_from_previous_attempts.iter().chain(&reply.allocated_containers) {
            assert!(self.hosts_with_tokens.contains(&container.node_id.host), "{} has no node token", container.id);
            self.start(container, rms);
        }
        reply.allocated_containers.iter().for_each(|container| self.assign(container, random));
        for ContainerStatus { container_id: id, exit_status, .. } in reply.completed_container_statuses {
            assert!(self.ended.insert(id), "{id} ended twice");
            let Some(rm) = self.running.remove(&id) else { continue };
            if exit_status == LOST {
                self.given_up.insert((id, rm));
            } else {
                assert!(!rms[rm].live.contains_key(&id), "{id} is said to have ended, but runs");
            }
        }
    }

    fn start(&mut self, container: &Container, rms: &mut [Rm]) {
        assert!(self.seen.insert(container.id), "{} came twice", container.id);
        assert!(!self.ended.contains(&container.id), "{} came after it had ended", container.id);
        let rm = rms.iter().position(|rm| rm.nodes.iter().any(|node| node.host == container.node_id.host)).unwrap();
        self.from_secondaries += u64::from(rm > 0);
        // A node refuses a container that its RM has since forgotten.
        if let Some(live) = rms[rm].live.get_mut(&container.id) {
            live.started = true;
            self.running.insert(container.id, rm);
        }
    }

    fn assign(&mut self, container: &Container, random: &mut Random) {
        let (key, host) = ((container.priority.priority, container.allocation_request_id), &container.node_id.host);
        for place in ["*", host].into_iter().take(if key.0 == STRICT { 2 } else { 1 }) {
            let owed = self.owed.entry((key, place.to_owned())).or_default();
            assert!(*owed > 0, "{} is more than was asked for at {place}", container.id);
            *owed -= 1;
        }
        assert_eq!(container.resource, size(slots(key)));
        let task = self.waiting.iter().position(|task| task.key == key && task.accepts(host)).unwrap();
        // Some AMs send their lowered counts, and some leave the counting to the RM.
        if random.random_bool(0.5) {
            self.note_change(task);
        }
        self.waiting.remove(task);
    }
}
