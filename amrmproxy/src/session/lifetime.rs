//! How a session ends: the AM finishes, the home disowns it, or it falls silent and turns out to be gone.

use std::time::Duration;

use bytes::Bytes;
use plait_ipc::{CallError, Exception, class};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::FinishApplicationMasterResponse;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Action, CallId, HOME, Session, SiteIndex, Time};

/// A finish call waits this long for the home. Then the AM hears "not yet", and calls again.
const FINISH_WAIT: Duration = Duration::from_secs(5);
/// An ended session stays to answer repeats, and to finish its secondaries. Routers end any that it misses.
const LINGER: Duration = Duration::from_secs(10);
/// After this much silence, and each time that has doubled, the home is asked whether the attempt still exists.
const FIRST_CHECK: Duration = Duration::from_secs(10);
/// No RM waits this long for an AM.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lifetime {
    /// The AM's finish request.
    finish: Option<Bytes>,
    /// The home has taken it. Only then do secondaries get it, or a next attempt would find them gone.
    finished: bool,
    /// The home has yet to hear the AM's latest finish call.
    #[serde(skip)]
    finish_due: bool,
    #[serde(skip)]
    finishing: Option<(CallId, Time)>,
    /// Why the attempt cannot go on. Each call of the AM gets this.
    #[serde(skip)]
    failure: Option<Exception>,
    #[serde(skip)]
    pub started_at: Time,
    #[serde(skip)]
    silent_since: Time,
    #[serde(skip)]
    check_at: Time,
    #[serde(skip)]
    ends_at: Option<Time>,
}

impl Lifetime {
    pub(super) fn starting(now: Time) -> Self {
        let mut lifetime = Self::default();
        lifetime.resume(now);
        lifetime
    }

    pub(super) fn resume(&mut self, now: Time) {
        self.started_at = now;
        self.heard_master(now);
    }

    pub(super) fn heard_master(&mut self, now: Time) {
        self.silent_since = now;
        self.check_at = now + FIRST_CHECK;
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn failure(&self) -> Option<&Exception> {
        self.failure.as_ref()
    }

    pub(super) fn finish_for(&self, site: SiteIndex) -> Option<&Bytes> {
        self.finish.as_ref().filter(|_| if site == HOME { self.finish_due } else { self.finished })
    }

    pub(super) fn deadline(&self) -> Time {
        let finishing = self.finishing.map(|(_, until)| until);
        [finishing, self.ends_at].into_iter().flatten().fold(self.check_at, Time::min)
    }
}

impl Session {
    /// Whether the job still takes containers.
    pub(crate) fn is_running(&self) -> bool {
        self.master.is_confirmed() && !self.lifetime.finished && !self.lifetime.has_failed()
    }

    pub(super) fn on_finish(&mut self, call: CallId, request: &[u8]) {
        self.answer_finish(Ok(not_yet()));
        self.lifetime.finishing = Some((call, self.now + FINISH_WAIT));
        self.lifetime.finish_due = true;
        // As at an RM, the first request counts.
        if !self.lifetime.finished {
            self.lifetime.finish = Some(Bytes::copy_from_slice(request));
            self.unsaved = true;
        }
    }

    pub(super) fn on_home_finished(&mut self, result: Result<Bytes, Exception>) {
        self.lifetime.finish_due = false;
        if let Ok(reply) = &result {
            self.unsaved |= !std::mem::replace(&mut self.lifetime.finished, true);
            if wire::find(reply, FinishApplicationMasterResponse::IS_UNREGISTERED) == Ok(Some(Value::Varint(1))) {
                self.lifetime.ends_at.get_or_insert(self.now + LINGER);
            }
        }
        self.answer_finish(result);
    }

    fn answer_finish(&mut self, result: Result<Bytes, Exception>) {
        if let Some((call, _)) = self.lifetime.finishing.take() {
            self.reply(call, result);
        }
    }

    /// Leaves the secondaries alone: they belong to the application, which may have another attempt.
    pub(super) fn fail(&mut self, failure: Exception) {
        self.answer_finish(Err(failure.clone()));
        self.fail_waiting_calls(&failure);
        self.lifetime.failure = Some(failure);
        self.lifetime.ends_at.get_or_insert(self.now + LINGER);
    }

    pub(super) fn on_superseded(&mut self) {
        if self.is_running() && self.lifetime.finish.is_none() {
            self.fail(Exception::new(class::ATTEMPT_NOT_FOUND, format!("Attempt {} has ended.", self.attempt)));
        }
    }

    pub(super) fn on_verified(&mut self, result: Result<(), CallError>) {
        let still_silent = self.now >= self.lifetime.silent_since + FIRST_CHECK;
        if still_silent && result.is_err_and(|error| error.is(class::INVALID_TOKEN)) {
            self.lifetime.ends_at = Some(self.now);
        }
    }

    pub(super) fn end_if_over(&mut self) {
        if self.lifetime.finishing.is_some_and(|(_, until)| self.now >= until) {
            self.answer_finish(Ok(not_yet()));
        }
        let silence = self.now - self.lifetime.silent_since;
        let pointless =
            !self.master.is_confirmed() && !self.master.is_registering() && self.lifetime.finishing.is_none();
        if pointless || silence >= ABANDONED || self.lifetime.ends_at.is_some_and(|end| self.now >= end) {
            self.fail(Exception::new(class::ATTEMPT_NOT_FOUND, format!("Attempt {} has ended.", self.attempt)));
            self.unsaved = false;
            self.actions.push_back(Action::End);
        } else if self.now >= self.lifetime.check_at {
            self.lifetime.check_at = self.now + silence;
            self.actions.push_back(Action::Verify);
        }
    }
}

fn not_yet() -> Bytes {
    FinishApplicationMasterResponse { is_unregistered: false }.encode_to_vec().into()
}
