//! The AM's side: it sees one RM, with an RM's rules for registering and for response ids.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use plait_ipc::{Exception, class};
use plait_policy::SpanKind;
use plait_proto::yarn::{ContainerId, Token};
use serde::{Deserialize, Serialize};

use super::ledger::{ANY, Key};
use super::messages::{Heartbeat, next_response_id};
use super::{Action, CallId, HOME, Method, Session, Time};

/// A heartbeat waits this long at most for a home that has been quick, so that grants and errors come no later than
/// without a proxy. It never waits for a slow home, or for a secondary.
pub(super) const HOME_WAIT: Duration = Duration::from_millis(25);
/// The AM counts as present for this long after a call.
pub(super) const PRESENCE: Duration = Duration::from_secs(2);
/// Registering waits this long at most for the policy, so that it governs the first ask.
const VIEW_WAIT: Duration = Duration::from_secs(1);
/// And this long for the containers that an earlier attempt left in secondaries.
const INHERITANCE_WAIT: Duration = Duration::from_secs(8);
/// Asks, blacklist entries and other requests that one AM may have outstanding.
const MAX_ITEMS: usize = 1_000_000;
const MAX_WAITING_REPEATS: usize = 16;
const MAX_TOKENS: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Master {
    /// The launch token, then those from key rolls.
    pub tokens: Vec<Token>,
    /// The AM's register request.
    pub registration: Option<Bytes>,
    /// The home's reply to it. Until this is here, the token may be a forgery.
    pub confirmation: Option<Bytes>,
    /// The AM's register reply, kept for repeats until its first heartbeat.
    welcome: Option<Bytes>,
    welcomed: bool,
    response_id: i32,
    /// Kept for a repeat. It is emptied when the AM's next call shows that it has arrived.
    last_reply: Option<Bytes>,
    pub progress: f32,
    /// Its grants may then match no ask of the ledger.
    pub uses_scheduling_requests: bool,
    /// After a restart the AM may be ahead of `response_id`.
    #[serde(skip)]
    resumed: bool,
    #[serde(skip)]
    heard_at: Option<Time>,
    #[serde(skip)]
    registering: Vec<CallId>,
    #[serde(skip)]
    welcome_by: Option<Time>,
    #[serde(skip)]
    routers_away: bool,
    #[serde(skip)]
    waiting: Option<Waiting>,
    /// An error that the AM has caused, and not yet heard of.
    #[serde(skip)]
    error: Option<Exception>,
}

/// A heartbeat that has been taken in and not yet answered, and any repeats of it.
struct Waiting {
    calls: Vec<CallId>,
    until: Time,
    asked: BTreeSet<Key>,
}

impl Master {
    pub(super) fn new(token: Token, now: Time) -> Self {
        Self { tokens: vec![token], heard_at: Some(now), ..Self::default() }
    }

    pub(super) fn resume(&mut self) {
        self.resumed = true;
    }

    pub(super) fn kept_bytes(&self) -> usize {
        self.last_reply.as_ref().map_or(0, Bytes::len)
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.confirmation.is_some()
    }

    pub(super) fn is_registering(&self) -> bool {
        !self.registering.is_empty()
    }

    pub(super) fn is_present(&self, now: Time) -> bool {
        self.is_registering() || self.heard_at.is_some_and(|heard| now < heard + PRESENCE)
    }

    pub(super) fn stop_waiting_for_routers(&mut self) {
        self.routers_away = true;
    }

    pub(super) fn add_token(&mut self, token: Token) {
        // The launch token stays, because the AM's first connection outlives its key.
        if self.tokens.len() == MAX_TOKENS {
            self.tokens.remove(1);
        }
        self.tokens.push(token);
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        let registering = self.welcome_by.filter(|_| self.is_registering());
        self.waiting.as_ref().map(|waiting| waiting.until).or(registering)
    }
}

impl Session {
    pub(super) fn on_master(&mut self, call: CallId, method: Method, body: Bytes) {
        self.master.heard_at = Some(self.now);
        self.lifetime.heard_master(self.now);
        let taken = match (self.lifetime.failure(), method) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Method::Register) => self.on_register(call, &body),
            (None, Method::Allocate) => self.on_allocate(call, &body),
            (None, Method::Finish) => {
                self.on_finish(call, &body);
                Ok(())
            }
        };
        if let Err(exception) = taken {
            self.reply(call, Err(exception));
        }
    }

    pub(super) fn reply(&mut self, call: CallId, result: Result<Bytes, Exception>) {
        self.actions.push_back(Action::Reply { call, result });
    }

    fn on_register(&mut self, call: CallId, request: &[u8]) -> Result<(), Exception> {
        if self.master.welcomed {
            let app = self.attempt.application_id;
            let twice = || {
                Exception::new(
                    class::INVALID_MASTER_REQUEST,
                    format!("Application Master is already registered : {app}"),
                )
            };
            let welcome = self.master.welcome.clone().ok_or_else(twice)?;
            self.reply(call, Ok(welcome));
            return Ok(());
        }
        self.master.registration.get_or_insert_with(|| Bytes::copy_from_slice(request));
        self.master.registering.push(call);
        if self.master.registering.len() > MAX_WAITING_REPEATS {
            let oldest = self.master.registering.remove(0);
            self.reply(oldest, Err(too_many_repeats()));
        }
        Ok(())
    }

    fn on_allocate(&mut self, call: CallId, request: &[u8]) -> Result<(), Exception> {
        let attempt = self.attempt;
        if !self.master.welcomed {
            return Err(Exception::new(class::NOT_REGISTERED, format!("The AM of {attempt} has not registered.")));
        }
        let heartbeat = Heartbeat::read(request)?;
        let (expected, id) = (self.master.response_id, heartbeat.response_id);
        if let Some(reply) = self.master.last_reply.clone().filter(|_| next_response_id(id) == expected) {
            let outdated = || Exception::new(class::RETRIABLE, "The AM has made a later call than this one.");
            self.reply(call, if reply.is_empty() { Err(outdated()) } else { Ok(reply) });
            return Ok(());
        }
        if id != expected && !(self.master.resumed && id >= 0) {
            // Hadoop's own code reads the id out of these words.
            let message = format!("Wrong responseId from {attempt}, expect responseId to be {expected} but get {id}");
            return Err(Exception::new(class::INVALID_MASTER_REQUEST, message));
        }
        if let Some(waiting) = &mut self.master.waiting {
            if waiting.calls.len() == MAX_WAITING_REPEATS {
                return Err(too_many_repeats());
            }
            waiting.calls.push(call);
            return Ok(());
        }
        self.links_mut().for_each(|link| link.beat());
        self.check(&heartbeat)?;
        if id != expected {
            (self.master.response_id, self.master.last_reply) = (id, None);
        }
        self.master.last_reply.iter_mut().for_each(|reply| *reply = Bytes::new());
        self.master.resumed = false;
        self.master.welcome = None;
        self.master.progress = heartbeat.progress;

        let now = self.now;
        let until = if self.link(HOME).is_quick(now) { now + HOME_WAIT } else { now };
        let asked = heartbeat.asks.iter().map(|ask| ask.key).collect();
        if heartbeat.items() > 0 {
            self.take_in(heartbeat, &asked);
        }
        self.master.waiting = Some(Waiting { calls: vec![call], until, asked });
        Ok(())
    }

    fn check(&self, heartbeat: &Heartbeat<'_>) -> Result<(), Exception> {
        if heartbeat.items() == 0 {
            return Ok(());
        }
        if heartbeat.blacklist.blacklist_additions.iter().any(|place| place == ANY) {
            return Err(Exception::new(class::INVALID_BLACKLIST, "Cannot add * to the blacklist!"));
        }
        let asks = !heartbeat.scheduling.is_empty() || heartbeat.asks.iter().any(|ask| ask.count > 0);
        if asks && self.rules.as_ref().is_some_and(|rules| rules.kind == SpanKind::Reject) {
            let message = "The federation's policy has span = \"reject\" for this job, so it gets no containers.";
            return Err(Exception::new(class::YARN, message));
        }
        let requests: usize = self.links().map(|(_, link)| link.told.requests()).sum();
        if self.ledger.len() + self.withheld.len() + requests + heartbeat.items() > MAX_ITEMS {
            let message =
                format!("An AM may have at most {MAX_ITEMS} asks, releases and blacklist entries outstanding.");
            return Err(Exception::new(class::YARN, message));
        }
        Ok(())
    }

    fn take_in(&mut self, heartbeat: Heartbeat<'_>, asked: &BTreeSet<Key>) {
        // The AM's counts know nothing of grants that still wait here, so those are weighed against the new counts.
        let undelivered = self.take_back_grants(|grant| grant.claim.as_ref().is_some_and(|it| asked.contains(&it.key)));
        for ask in heartbeat.asks {
            self.places.note(ask.place);
            self.ledger.set(ask);
        }
        undelivered.into_iter().for_each(|grant| self.offer_again(grant));
        self.ledger.change_blacklist(heartbeat.blacklist);

        heartbeat.releases.into_iter().for_each(|id| self.release_for_master(id));
        heartbeat.updates.into_iter().for_each(|update| self.take_update(update));
        self.master.uses_scheduling_requests |= !heartbeat.scheduling.is_empty();
        heartbeat.scheduling.into_iter().for_each(|request| self.take_scheduling_request(request));
        self.link(HOME).told.pass_on(&heartbeat.rest);

        self.review_links();
        self.outbox.prune_ledger = true;
        self.unsaved = true;
    }

    fn release_for_master(&mut self, id: ContainerId) {
        match self.containers.site_of(id) {
            Some(site) => self.link(site).told.release(id),
            // It has ended. Another sub-cluster may have a live container of that id.
            None if self.containers.has_seen(id) => {}
            None => self.link(HOME).told.release_unknown(id),
        }
    }

    /// Passes on an error that the AM has caused. A refused call has no effect at an RM, so an ask is dropped if the
    /// call that brought it can still be failed. Otherwise it stays, and is refused again until the AM changes it.
    pub(super) fn blame_master(&mut self, exception: Exception, ask: Option<Key>) {
        if let Some(key) = ask.filter(|key| self.master.waiting.as_ref().is_some_and(|call| call.asked.contains(key))) {
            self.ledger.remove(key);
            self.placement.forget(key);
            self.unsaved = true;
        }
        self.master.error.get_or_insert(exception);
    }

    pub(super) fn fail_waiting_calls(&mut self, failure: &Exception) {
        let heartbeats = self.master.waiting.take().into_iter().flat_map(|waiting| waiting.calls);
        for call in std::mem::take(&mut self.master.registering).into_iter().chain(heartbeats) {
            self.reply(call, Err(failure.clone()));
        }
    }

    pub(super) fn answer_master(&mut self) {
        if self.master.is_registering() && self.master.is_confirmed() {
            self.welcome_when_ready();
        }
        let (now, home_has_answered) = (self.now, self.link(HOME).has_caught_up());
        let Some(waiting) = self.master.waiting.take_if(|waiting| home_has_answered || now >= waiting.until) else {
            return;
        };
        let result = self.master.error.take().map_or_else(|| Ok(self.next_reply()), Err);
        waiting.calls.into_iter().for_each(|call| self.reply(call, result.clone()));
    }

    fn next_reply(&mut self) -> Bytes {
        self.master.response_id = next_response_id(self.master.response_id);
        let reply = self.merge_reply(self.master.response_id);
        self.master.last_reply.insert(reply).clone()
    }

    fn welcome_when_ready(&mut self) {
        let later_attempt = self.attempt.attempt_id > 1;
        let wait = if later_attempt { INHERITANCE_WAIT } else { VIEW_WAIT };
        let until = *self.master.welcome_by.get_or_insert(self.now + wait);
        let ready = match &self.rules {
            Some(rules) => !rules.keep_containers || !self.is_taking_over(),
            None => self.master.routers_away,
        };
        if !ready && self.now < until {
            return;
        }
        let welcome = self.merge_welcome();
        for call in std::mem::take(&mut self.master.registering) {
            self.reply(call, Ok(welcome.clone()));
        }
        (self.master.welcome, self.master.welcomed) = (Some(welcome), true);
        self.unsaved = true;
    }
}

fn too_many_repeats() -> Exception {
    Exception::new(class::RETRIABLE, "This call is already waiting for the home ResourceManager.")
}
