//! One application's view of a stock RM and its nodes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use plait_amrmproxy::session::Method;
use plait_ipc::{Exception, class};
use plait_proto::yarn::*;
use prost::Message;

pub(crate) const SLOT_MB: i64 = 1024;
pub(crate) const APPLICATION: ApplicationId = ApplicationId { id: 1, cluster_timestamp: 1 };

/// A priority and an allocation request id.
pub(crate) type Key = (i32, i64);

pub(crate) struct Rm {
    pub name: String,
    pub rack: String,
    pub nodes: Vec<Node>,
    pub up: bool,
    /// Counts restarts. Messages on their way to an earlier life are lost.
    pub life: u32,
    /// Registering starts the response ids again, so no client could be safe from an allocate call that is older than
    /// that. The network is taken to lose those.
    pub registrations: u32,
    pub epoch: i64,
    pub largest_slots: i64,
    /// Reported in place of the true headroom.
    pub false_headroom: Option<i64>,
    pub attempt: Option<Attempt>,
    /// Its secondary has ended, so the id is of no more use here.
    pub spent: bool,
    pub live: BTreeMap<ContainerId, Live>,
    /// Those that were released after a master had started them.
    pub released: Vec<ContainerId>,
    key: i32,
    next_key: Option<i32>,
}

pub(crate) struct Node {
    pub host: String,
    pub slots: i64,
    /// Slots that other jobs hold.
    pub taken: i64,
}

pub(crate) struct Live {
    pub container: Container,
    fetched: bool,
    pub started: bool,
}

#[derive(Default)]
pub(crate) struct Attempt {
    pub id: ApplicationAttemptId,
    unmanaged: bool,
    keeps_containers: bool,
    /// `None` until it registers.
    pub last_reply: Option<AllocateResponse>,
    pub asks: BTreeMap<Key, BTreeMap<String, ResourceRequest>>,
    pub blacklist: BTreeSet<String>,
    counter: i64,
    ended: Vec<ContainerId>,
    /// Sent, but not yet acknowledged by a further call. Nodes report these again after a restart.
    ended_and_sent: Vec<ContainerId>,
    hosts_with_tokens: BTreeSet<String>,
    pub finished: bool,
}

pub(crate) fn token(attempt: ApplicationAttemptId, key_id: i32) -> Token {
    let identifier = AmrmTokenIdentifier { app_attempt_id: attempt, key_id }.encode_to_vec().into();
    Token { identifier, ..Token::default() }
}

pub(crate) fn size(slots: i64) -> Resource {
    Resource { memory: slots * SLOT_MB, virtual_cores: 1, ..Resource::default() }
}

impl Rm {
    pub(crate) fn new(name: String, rack: String, slots: [i64; 2], epoch: i64) -> Self {
        let node = |(index, slots)| Node { host: format!("n{index}.{name}"), slots, taken: 0 };
        Self {
            nodes: slots.into_iter().enumerate().map(node).collect(),
            name,
            rack,
            up: true,
            life: 0,
            registrations: 0,
            epoch,
            largest_slots: 2,
            false_headroom: None,
            attempt: None,
            spent: false,
            live: BTreeMap::new(),
            released: Vec::new(),
            key: 0,
            next_key: None,
        }
    }

    /// Starts the next attempt of a managed application. Its AM has the first container id.
    pub(crate) fn start_attempt(&mut self, id: ApplicationAttemptId, keeps_containers: bool) -> ContainerId {
        self.live.retain(|_, live| keeps_containers && live.fetched);
        let earlier = self.attempt.take().filter(|_| keeps_containers).unwrap_or_default();
        let ended = [earlier.ended, earlier.ended_and_sent].concat();
        self.attempt = Some(Attempt { id, keeps_containers, counter: 1, ended, ..Attempt::default() });
        id.container(self.epoch, 1)
    }

    pub(crate) fn start_secondary(&mut self) {
        let id = APPLICATION.attempt(1);
        self.attempt = Some(Attempt { id, unmanaged: true, keeps_containers: true, ..Attempt::default() });
    }

    pub(crate) fn end_secondary(&mut self) {
        self.spent |= self.attempt.take().is_some();
        self.live.clear();
    }

    pub(crate) fn newest_token(&self) -> Option<Token> {
        Some(token(self.attempt.as_ref()?.id, self.next_key.unwrap_or(self.key)))
    }

    /// What an application report shows: a secondary's token, but only before it registers.
    pub(crate) fn reported_token(&self) -> Option<Token> {
        self.newest_token().filter(|_| self.attempt.as_ref().is_some_and(|attempt| attempt.last_reply.is_none()))
    }

    /// The old key works until the new one has been used: the window is long against a heartbeat.
    pub(crate) fn roll_key(&mut self) {
        self.next_key.get_or_insert(self.key + 1);
    }

    /// Only keys, the attempt and started containers survive.
    pub(crate) fn restart(&mut self) {
        (self.life, self.epoch) = (self.life + 1, self.epoch + 1);
        self.live.retain(|_, live| live.started);
        if let Some(old) = self.attempt.take() {
            let Attempt { id, unmanaged, keeps_containers, finished, .. } = old;
            let ended = [old.ended, old.ended_and_sent].concat();
            self.attempt = Some(Attempt { id, unmanaged, keeps_containers, finished, ended, ..Attempt::default() });
        }
    }

    pub(crate) fn complete(&mut self, id: ContainerId) {
        if let (Some(_), Some(attempt)) = (self.live.remove(&id), &mut self.attempt) {
            attempt.ended.push(id);
        }
    }

    pub(crate) fn free_on(&self, node: &Node) -> i64 {
        let there = self.live.values().filter(|live| live.container.node_id.host == node.host);
        node.slots - node.taken - there.map(|live| live.container.resource.memory / SLOT_MB).sum::<i64>()
    }

    pub(crate) fn asked_slots(&self) -> i64 {
        let totals = self.attempt.iter().flat_map(|attempt| attempt.asks.values()).filter_map(|asks| asks.get("*"));
        totals.map(|total| i64::from(total.num_containers) * total.capability.memory / SLOT_MB).sum()
    }

    pub(crate) fn free(&self) -> i64 {
        self.nodes.iter().map(|node| self.free_on(node).max(0)).sum()
    }

    /// A node's heartbeat: grants one container if it can, by the rules for hosts, racks and `*`.
    pub(crate) fn schedule(&mut self, node: usize) -> bool {
        let (host, free) = (&self.nodes[node].host, self.free_on(&self.nodes[node]));
        let Some(attempt) = self.attempt.as_mut().filter(|it| !it.blacklist.contains(host) && !it.finished) else {
            return false;
        };
        for (&(priority, allocation_request_id), asks) in &mut attempt.asks {
            let wanted = |place: &str| asks.get(place).filter(|ask| ask.num_containers > 0);
            let Some(total) = wanted("*").filter(|total| total.capability.memory <= free * SLOT_MB) else { continue };
            let rack_allows = asks.get(&self.rack).is_none_or(|rack| rack.relax_locality);
            let places: &[&str] = match (wanted(host), wanted(&self.rack)) {
                (Some(_), Some(_)) => &[host, &self.rack, "*"],
                (None, Some(_)) if rack_allows => &[&self.rack, "*"],
                _ if rack_allows && total.relax_locality => &["*"],
                _ => continue,
            };
            attempt.counter += 1;
            let container = Container {
                id: attempt.id.container(self.epoch, attempt.counter),
                node_id: NodeId { host: host.clone(), port: 1 },
                resource: total.capability.clone(),
                priority: Priority { priority },
                allocation_request_id,
                ..Container::default()
            };
            for place in places {
                asks.get_mut(*place).unwrap().num_containers -= 1;
                asks.retain(|name, ask| name != place || ask.num_containers > 0);
            }
            self.live.insert(container.id, Live { container, fetched: false, started: false });
            return true;
        }
        false
    }

    pub(crate) fn sign_in(&mut self, token: &Token) -> Result<i32, Exception> {
        let AmrmTokenIdentifier { app_attempt_id, key_id } = Message::decode(token.identifier.clone()).unwrap();
        if self.attempt.as_ref().is_none_or(|attempt| attempt.id != app_attempt_id) || key_id < self.key {
            return Err(Exception::new(class::INVALID_TOKEN, "no such attempt or key"));
        }
        self.key = self.next_key.take_if(|next| *next == key_id).unwrap_or(self.key);
        Ok(key_id)
    }

    pub(crate) fn call(&mut self, token: &Token, method: Method, body: Bytes) -> Result<Bytes, Exception> {
        self.sign_in(token)?;
        let attempt = self.attempt.as_mut().unwrap();
        let reply = match (method, &attempt.last_reply) {
            (Method::Register, Some(_)) if !attempt.unmanaged => {
                return Err(Exception::new(
                    class::INVALID_MASTER_REQUEST,
                    "Application Master is already registered : ",
                ));
            }
            (Method::Register, _) => self.register().encode_to_vec(),
            (_, None) => return Err(Exception::new(class::NOT_REGISTERED, "register first")),
            (Method::Allocate, _) => self.allocate(Message::decode(body).unwrap())?.encode_to_vec(),
            (Method::Finish, _) => {
                let is_unregistered = std::mem::replace(&mut attempt.finished, true) || attempt.unmanaged;
                if attempt.unmanaged {
                    self.end_secondary();
                }
                FinishApplicationMasterResponse { is_unregistered }.encode_to_vec()
            }
        };
        Ok(reply.into())
    }

    /// A secondary may register again. Its asks, its blacklist and even its last reply stay.
    fn register(&mut self) -> RegisterApplicationMasterResponse {
        self.registrations += 1;
        let attempt = self.attempt.as_mut().unwrap();
        attempt.last_reply.get_or_insert_default().response_id = 0;
        let mut reply = RegisterApplicationMasterResponse::default();
        if attempt.keeps_containers {
            attempt.hosts_with_tokens.clear();
            reply.containers_from_previous_attempts = self.live.values().map(|live| live.container.clone()).collect();
            reply.nm_tokens_from_previous_attempts = attempt.node_tokens(&reply.containers_from_previous_attempts);
        }
        reply
    }

    fn allocate(&mut self, request: AllocateRequest) -> Result<AllocateResponse, Exception> {
        let attempt = self.attempt.as_mut().unwrap();
        let (last, id) = (attempt.last_reply.as_ref().unwrap(), request.response_id);
        let response_id = id.wrapping_add(1) & i32::MAX;
        if response_id == last.response_id {
            return Ok(last.clone());
        }
        if id != last.response_id {
            let message = format!("Invalid responseId, expect responseId to be {} but get {id}", last.response_id);
            return Err(Exception::new(class::INVALID_MASTER_REQUEST, message));
        }
        if request.ask.iter().any(|ask| ask.capability.memory > self.largest_slots * SLOT_MB) {
            return Err(Exception::new(class::INVALID_RESOURCE_REQUEST, "too large"));
        }
        if !attempt.keeps_containers && request.release.iter().any(|id| id.app_attempt_id != attempt.id) {
            return Err(Exception::new(class::INVALID_RELEASE, "another attempt's"));
        }
        for ask in request.ask {
            let asks = attempt.asks.entry((ask.priority.priority, ask.allocation_request_id)).or_default();
            asks.insert(ask.resource_name.clone(), ask);
        }
        let change = request.blacklist_request.unwrap_or_default();
        attempt.blacklist.extend(change.blacklist_additions);
        attempt.blacklist.retain(|place| !change.blacklist_removals.contains(place));
        for id in request.release {
            self.released.extend(self.live.get(&id).filter(|live| live.started).map(|_| id));
            self.complete(id);
        }

        let limit = Some(size(self.false_headroom.unwrap_or(self.free())));
        let attempt = self.attempt.as_mut().unwrap();
        let fresh = self
            .live
            .values_mut()
            .filter_map(|live| (!std::mem::replace(&mut live.fetched, true)).then(|| live.container.clone()));
        let allocated_containers: Vec<_> = fresh.collect();
        attempt.ended_and_sent = std::mem::take(&mut attempt.ended);
        let status = |id: &ContainerId| ContainerStatus { container_id: *id, exit_status: 0, ..Default::default() };
        let reply = AllocateResponse {
            response_id,
            nm_tokens: attempt.node_tokens(&allocated_containers),
            allocated_containers,
            completed_container_statuses: attempt.ended_and_sent.iter().map(status).collect(),
            limit,
            num_cluster_nodes: self.nodes.len() as i32,
            am_rm_token: self.next_key.map(|key| token(attempt.id, key)),
            application_priority: Some(Priority::default()),
            ..AllocateResponse::default()
        };
        Ok(attempt.last_reply.insert(reply).clone())
    }
}

impl Attempt {
    /// Each node's token is sent once.
    fn node_tokens(&mut self, containers: &[Container]) -> Vec<NmToken> {
        let new = containers.iter().filter(|container| self.hosts_with_tokens.insert(container.node_id.host.clone()));
        new.map(|container| NmToken { node_id: container.node_id.clone(), token: Token::default() }).collect()
    }
}
