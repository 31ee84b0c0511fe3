//! The AM protocol towards one RM: one call at a time, repeated as it was until it is answered.

mod told;

use std::time::Duration;

use bytes::Bytes;
use plait_ipc::{CallError, Exception, class};
use plait_proto::wire::{self, Malformed};
use plait_proto::yarn::{AllocateRequest, Resource, Token};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::master::HOME_WAIT;
use super::messages::{Allocation, Registration, previous_response_id};
use super::placement::Placement;
use super::places::Places;
use super::{HOME, Method, SiteIndex, Time};
pub(super) use told::Blame;
use told::Told;

/// An RM that leaves a call unanswered for this long gets no asks, if any other can take them.
const LAG: Duration = Duration::from_secs(3);
/// An RM stores a secondary and its attempt before it gives the token, so this may well take longer than a heartbeat.
const SLOW_START: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// After news, a secondary is polled at doubling intervals, so that its grants are here for the AM's next call.
const FIRST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// When the RM's response id is in doubt, a call may be taken for a repeat and ignored. So two empty ones go first:
/// one fetches the last reply in case we missed it, and one settles any call still on its way.
const PROBES: u8 = 2;
/// What is outstanding is said again this often, which mends any count that the RM has lowered unseen.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Phase {
    /// A Router has yet to give the token.
    #[default]
    Opening,
    Registering,
    /// Registering again, because another registration may have used up node tokens that we never saw.
    Rejoining,
    Probing(u8),
    Ready,
    /// Somebody else has used the token. That may be a later attempt's proxy.
    Disputed,
    Closed,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Link {
    phase: Phase,
    pub token: Option<Token>,
    response_id: i32,
    /// Only a secondary can register twice.
    is_secondary: bool,
    pub told: Told,
    pub gauges: Gauges,
    /// Whether its scheduler looks at anything but memory.
    pub counts_cores: bool,
    /// The AM has been told that its nodes there are lost.
    pub lost: bool,
    pub clashed: bool,
    #[serde(skip)]
    pub timing: Timing,
    #[serde(skip)]
    unanswered: Option<(Method, Bytes)>,
    /// The AM has called since this RM was last called.
    #[serde(skip)]
    beat_due: bool,
}

#[derive(Default)]
pub(super) struct Timing {
    /// When the call in flight left.
    sent_at: Option<Time>,
    waiting_since: Option<Time>,
    failures: u32,
    not_before: Time,
    slow: bool,
    poll_at: Option<Time>,
    news_at: Time,
    repeated_at: Time,
    pub heard_at: Time,
    /// The moment that its last answer speaks of. A slow one may show no more than how things stood when we called.
    pub seen_at: Time,
    pub ready_at: Time,
    /// When it was first asked for a container.
    pub asked_at: Option<Time>,
    pub has_granted: bool,
}

/// The figures of an RM's last reply.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gauges {
    pub limit: Bytes,
    pub nodes: i32,
    pub pending: i32,
    pub cores: i32,
}

impl Gauges {
    pub(super) fn headroom(&self) -> Resource {
        Resource::decode(self.limit.clone()).unwrap_or_default()
    }

    fn update(&mut self, allocation: &Allocation<'_>) {
        if self.limit != allocation.limit {
            self.limit = Bytes::copy_from_slice(allocation.limit);
        }
        let load = allocation.load.unwrap_or_default();
        (self.nodes, self.pending, self.cores) = (allocation.nodes, load.total_pending_count, load.total_active_cores);
    }
}

/// What a link reads of its session to make its next call.
pub(super) struct Context<'a> {
    pub site: SiteIndex,
    pub registration: Option<&'a Bytes>,
    pub finish: Option<&'a Bytes>,
    pub progress: f32,
    pub ledger: &'a Ledger,
    pub placement: &'a Placement,
    pub places: &'a Places,
}

pub(super) struct Request {
    pub method: Method,
    pub body: Bytes,
    pub has_news: bool,
}

pub(super) enum Outcome<'a> {
    Registered(Registration),
    AlreadyRegistered(Exception),
    Allocated(Box<Allocation<'a>>),
    Finished(Result<&'a Bytes, Exception>),
    /// The RM has forgotten our asks. The link registers and asks again by itself.
    Restarted(Exception),
    Refused(Exception, Blame),
    /// The attempt no longer exists there.
    Gone(Exception),
    FirstFailure(String),
    Nothing,
}

impl Link {
    pub(super) fn with_token(token: Token) -> Self {
        Self { phase: Phase::Registering, token: Some(token), ..Self::default() }
    }

    pub(super) fn resume(&mut self) {
        if matches!(self.phase, Phase::Probing(_) | Phase::Ready) {
            self.phase = Phase::Probing(PROBES);
        }
        self.told.doubt();
        self.doubt_first_call();
    }

    /// If a late copy of a registration has followed the call with id 0, a repeat of that call would run anew, and the
    /// RM's first reply would be lost. Rejoining fetches it.
    fn doubt_first_call(&mut self) {
        if self.is_secondary && self.response_id == 0 && matches!(self.phase, Phase::Probing(_)) {
            (self.phase, self.unanswered) = (Phase::Rejoining, None);
        }
    }

    pub(super) fn close(&mut self) {
        *self = Self { phase: Phase::Closed, lost: self.lost, ..Self::default() };
    }

    pub(super) fn beat(&mut self) {
        self.beat_due = true;
    }

    pub(super) fn end_dispute(&mut self) {
        if self.phase == Phase::Disputed {
            self.phase = Phase::Rejoining;
        }
    }

    /// Registering again makes the RM send each node's token anew.
    pub(super) fn rejoin(&mut self) {
        self.phase = Phase::Rejoining;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub(super) fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Opening | Phase::Registering)
    }

    /// No Router could open it, so it may not exist.
    pub(super) fn failed_to_open(&self) -> bool {
        self.phase == Phase::Opening && self.timing.failures > 0
    }

    pub(super) fn silence(&self, now: Time) -> Duration {
        self.timing.waiting_since.map_or(Duration::ZERO, |since| now - since)
    }

    pub(super) fn is_lagging(&self, now: Time) -> bool {
        self.silence(now) >= LAG || self.failed_to_open()
    }

    /// It is joining, and nothing has gone wrong yet.
    pub(super) fn is_starting(&self, now: Time) -> bool {
        self.is_joining() && self.timing.failures == 0 && self.silence(now) < SLOW_START
    }

    pub(super) fn is_answering(&self, now: Time) -> bool {
        !(self.is_closed() || self.is_lagging(now))
    }

    pub(super) fn is_quick(&self, now: Time) -> bool {
        self.phase == Phase::Ready && !self.timing.slow && self.timing.failures == 0 && self.silence(now) < HOME_WAIT
    }

    /// Whether the RM has answered all that the AM has said, or is not about to.
    pub(super) fn has_caught_up(&self) -> bool {
        let busy = self.beat_due || self.timing.sent_at.is_some() || self.told.is_isolating();
        !busy || self.timing.failures > 0
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        let timing = &self.timing;
        timing.sent_at.is_none().then(|| timing.poll_at.map_or(timing.not_before, |poll| poll.max(timing.not_before)))
    }

    fn may_send(&self, now: Time) -> bool {
        self.timing.sent_at.is_none() && now >= self.timing.not_before
    }

    fn sending(&mut self, now: Time) {
        self.timing.sent_at = Some(now);
        self.timing.poll_at = None;
        self.timing.waiting_since.get_or_insert(now);
    }

    /// Whether to ask a Router for the secondary now.
    pub(super) fn start_opening(&mut self, now: Time) -> bool {
        let due = self.phase == Phase::Opening && self.may_send(now);
        if due {
            self.sending(now);
        }
        due
    }

    pub(super) fn opened(&mut self, token: Token, not_before: Time) {
        (self.phase, self.token, self.is_secondary) = (Phase::Registering, Some(token), true);
        self.timing = Timing { not_before, ..Timing::default() };
    }

    /// Returns whether this is the first failure in a row.
    pub(super) fn failed(&mut self, now: Time) -> bool {
        let pause = (FIRST_RETRY * 2u32.pow(self.timing.failures.min(8))).min(LONGEST_RETRY);
        self.timing.failures += 1;
        self.timing.sent_at = None;
        self.timing.not_before = now + pause;
        self.timing.failures == 1
    }

    pub(super) fn next_request(&mut self, context: &Context<'_>, now: Time) -> Option<Request> {
        if !self.may_send(now) {
            return None;
        }
        let repeat = |(method, body): (Method, &Bytes)| Request { method, body: body.clone(), has_news: false };
        let request = match (&self.unanswered, self.phase, context.registration, context.finish) {
            (Some((method, body)), ..) => repeat((*method, body)),
            (_, Phase::Opening | Phase::Closed, ..) => return None,
            (_, Phase::Registering | Phase::Rejoining, Some(registration), _) => {
                repeat((Method::Register, registration))
            }
            (.., Some(finish)) => repeat((Method::Finish, finish)),
            (_, Phase::Registering | Phase::Rejoining | Phase::Disputed, ..) => return None,
            (_, Phase::Probing(_) | Phase::Ready, ..) => self.next_allocate(context, now)?,
        };
        self.unanswered = Some((request.method, request.body.clone()));
        self.sending(now);
        Some(request)
    }

    fn next_allocate(&mut self, context: &Context<'_>, now: Time) -> Option<Request> {
        let mut body = Vec::new();
        if self.phase == Phase::Ready {
            if self.beat_due && now >= self.timing.repeated_at.max(self.timing.ready_at) + REPEAT_AFTER {
                self.timing.repeated_at = now;
                self.told.repeat();
            }
            self.told.write_news(context, &mut body);
            let polling = context.site != HOME && self.timing.poll_at.is_some_and(|poll| now >= poll);
            if body.is_empty() && !self.beat_due && !polling {
                return None;
            }
            self.beat_due = false;
        }
        let has_news = !body.is_empty();
        if has_news {
            self.timing.news_at = now;
            self.timing.asked_at = self.timing.asked_at.or(self.told.has_asks().then_some(now));
        }
        body.reserve_exact(16);
        wire::put(&mut body, AllocateRequest::RESPONSE_ID, i64::from(self.response_id).into());
        wire::put(&mut body, AllocateRequest::PROGRESS, context.progress.into());
        Some(Request { method: Method::Allocate, body: body.into(), has_news })
    }

    pub(super) fn answered<'a>(&mut self, result: Result<&'a Bytes, &CallError>, now: Time) -> Outcome<'a> {
        let (Some((method, _)), Some(sent_at)) = (&self.unanswered, self.timing.sent_at) else {
            return Outcome::Nothing;
        };
        let method = *method;
        let outcome = match result {
            Ok(reply) => self.accept(method, reply, now).map_err(|_| CallError::BadReply.to_string()),
            Err(CallError::Remote(exception)) if !is_passing(exception, method) => {
                Ok(self.rebuffed(method, exception.clone()))
            }
            Err(error) => Err(error.to_string()),
        };
        if outcome.is_err() {
            self.doubt_first_call();
        }
        match outcome {
            Err(cause) if self.failed(now) => Outcome::FirstFailure(cause),
            Err(_) => Outcome::Nothing,
            Ok(outcome) => {
                self.unanswered = None;
                let timing = &mut self.timing;
                (timing.sent_at, timing.failures, timing.heard_at) = (None, 0, now);
                timing.slow = now - sent_at > HOME_WAIT;
                timing.seen_at = if timing.slow { sent_at } else { now };
                timing.waiting_since.take_if(|_| self.phase != Phase::Disputed);
                if matches!(outcome, Outcome::Refused(_, Blame::Other)) {
                    timing.not_before = now + FIRST_RETRY;
                }
                outcome
            }
        }
    }

    fn accept<'a>(&mut self, method: Method, reply: &'a Bytes, now: Time) -> Result<Outcome<'a>, Malformed> {
        match method {
            Method::Finish => Ok(Outcome::Finished(Ok(reply))),
            Method::Register => {
                let registration = Registration::read(reply)?;
                // The RM keeps its last reply, under id 0.
                (self.phase, self.response_id) = match self.phase {
                    Phase::Rejoining => (Phase::Probing(PROBES), previous_response_id(0)),
                    _ => (Phase::Probing(1), 0),
                };
                self.counts_cores = registration.counts_cores;
                // The time that it took to join is no sign that it will not grant.
                self.timing.ready_at = now;
                Ok(Outcome::Registered(registration))
            }
            Method::Allocate => {
                let allocation = Allocation::read(reply)?;
                self.response_id = allocation.response_id;
                self.gauges.update(&allocation);
                if let Phase::Probing(left) = self.phase {
                    self.phase = if left > 1 { Phase::Probing(left - 1) } else { Phase::Ready };
                    self.timing.ready_at = now;
                }
                if !allocation.granted.is_empty() {
                    (self.timing.news_at, self.timing.has_granted) = (now, true);
                }
                let pause = (now - self.timing.news_at).max(FIRST_POLL);
                self.timing.poll_at = (self.told.has_asks() && pause <= LONGEST_POLL).then(|| now + pause);
                Ok(Outcome::Allocated(Box::new(allocation)))
            }
        }
    }

    fn rebuffed<'a>(&mut self, method: Method, exception: Exception) -> Outcome<'a> {
        let invalid = exception.is(class::INVALID_MASTER_REQUEST);
        if exception.is(class::NOT_REGISTERED) {
            self.phase = Phase::Registering;
            self.told.forgotten();
            Outcome::Restarted(exception)
        } else if invalid && exception.message.contains("already registered") {
            self.phase = Phase::Probing(PROBES);
            Outcome::AlreadyRegistered(exception)
        } else if let Some(expected) = expected_response_id(&exception.message).filter(|_| invalid) {
            // After a restart of ours the RM is merely ahead.
            let disputed = self.is_secondary && (self.phase == Phase::Ready || expected < self.response_id);
            self.phase = if disputed { Phase::Disputed } else { Phase::Probing(PROBES) };
            self.response_id = previous_response_id(expected);
            self.told.doubt();
            Outcome::Nothing
        } else if invalid || exception.is(class::ATTEMPT_NOT_FOUND) || exception.is(class::INVALID_TOKEN) {
            Outcome::Gone(exception)
        } else {
            match method {
                Method::Register => Outcome::Gone(exception),
                Method::Finish => Outcome::Finished(Err(exception)),
                Method::Allocate => {
                    let blame = self.told.refused(exception.is(class::INVALID_RELEASE));
                    Outcome::Refused(exception, blame)
                }
            }
        }
    }
}

/// Whether an exception speaks of the RM's condition rather than of the request.
fn is_passing(exception: &Exception, method: Method) -> bool {
    // That is how an RM refuses a wrong password.
    if method == Method::Register && exception.is(class::SASL) {
        return false;
    }
    ["org.apache.hadoop.ipc.", "org.apache.hadoop.net.", "java.io.", "java.net.", "javax.security."]
        .iter()
        .any(|package| exception.class.starts_with(package))
}

fn expected_response_id(message: &str) -> Option<i32> {
    message.split_once(" expect responseId to be ")?.1.split_once(' ')?.0.parse().ok()
}
