//! How attempts start, fail and are recovered, and how applications end.

use plait_proto::exit_status;
use plait_proto::yarn::{
    ApplicationAttemptId, ApplicationId, ContainerId, FinalApplicationStatus, YarnApplicationState,
};

use super::application::{Attempt, AttemptState, Outcome, Session};
use super::asks::{Asks, Key};
use super::{Millis, Refusal, ResourceManager, millis};

const MASTER_KEY: Key = Key { priority: 0, request_id: -1 };
/// However an application's masters end, it gets no more attempts than this.
const MOST_ATTEMPTS: usize = 100;

impl ResourceManager {
    /// Kills an application, unless it has already ended.
    pub fn kill(&mut self, now: Millis, id: ApplicationId, diagnostics: &str) -> Result<(), Refusal> {
        let application = self.application(id)?;
        if application.live_attempt().is_some() {
            let (state, status) = (YarnApplicationState::Killed, FinalApplicationStatus::AppKilled);
            self.decide(now, id, state, status, diagnostics.to_owned());
            self.close(now, id);
        }
        Ok(())
    }

    pub(crate) fn fail_attempt(
        &mut self,
        now: Millis,
        id: ApplicationAttemptId,
        diagnostics: &str,
    ) -> Result<(), Refusal> {
        if self.application(id.application_id)?.live_attempt().is_some_and(|attempt| attempt.id == id) {
            self.end_attempt(now, id.application_id, true, diagnostics.to_owned());
        }
        Ok(())
    }

    pub(super) fn start_attempt(&mut self, now: Millis, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let unmanaged = application.context.unmanaged_am;
        application.attempts.push(Attempt {
            id: id.attempt(application.attempts.len() as i32 + 1),
            state: if unmanaged { AttemptState::AppAttemptLaunched } else { AttemptState::AppAttemptScheduled },
            started_at: now,
            ended_at: 0,
            master: None,
            containers_granted: 0,
            registration: None,
            diagnostics: String::new(),
        });
        if unmanaged {
            application.launched_at = now;
        }
        application.progress = 0.0;
        application.session.restart(now);
        application.asks = Asks::default();
        for (name, ask) in &application.master_asks {
            application.asks.set(MASTER_KEY, name, ask.clone());
        }
        self.rebook(id);
    }

    pub(super) fn master_ended(&mut self, now: Millis, master: ContainerId, exit_status: i32, diagnostics: &str) {
        let diagnostics = format!("The application master in {master} exited with code {exit_status}.\n{diagnostics}");
        self.end_attempt(now, master.application(), !exit_status::is_loss(exit_status), diagnostics);
    }

    /// The current attempt's master is gone. Another attempt follows, if the application is unfinished and has any left.
    fn end_attempt(&mut self, now: Millis, id: ApplicationId, is_its_fault: bool, diagnostics: String) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        if application.outcome.is_some() {
            return self.close(now, id);
        }
        application.failed_attempts += i32::from(is_its_fault);
        let (context, failed) = (&application.context, application.failed_attempts);
        let allowed = match context.max_app_attempts {
            asked @ 1.. => asked.min(self.settings.max_attempts),
            _ => self.settings.max_attempts,
        };
        let is_last = context.unmanaged_am || failed >= allowed || application.attempts.len() >= MOST_ATTEMPTS;
        let keeps_containers = context.keep_containers_across_application_attempts;
        let Some(attempt) = application.live_attempt_mut() else { return };
        attempt.diagnostics.clone_from(&diagnostics);
        if is_last {
            let diagnostics = format!("Attempt {}, the last, failed. {diagnostics}", attempt.id.attempt_id);
            return self.fail(now, id, diagnostics);
        }
        (attempt.state, attempt.ended_at) = (AttemptState::AppAttemptFailed, now);
        let master = attempt.master;
        if !keeps_containers {
            application.session = Session::default();
        }
        self.drop_containers(now, id, |container, held| {
            !(keeps_containers && held.started) || Some(container) == master
        });
        self.start_attempt(now, id);
    }

    pub(super) fn fail(&mut self, now: Millis, id: ApplicationId, diagnostics: String) {
        self.decide(now, id, YarnApplicationState::Failed, FinalApplicationStatus::AppFailed, diagnostics);
        self.close(now, id);
    }

    /// Settles how an application ends. The first decision stands.
    pub(super) fn decide(
        &mut self,
        now: Millis,
        id: ApplicationId,
        state: YarnApplicationState,
        status: FinalApplicationStatus,
        diagnostics: String,
    ) {
        if let Some(application) = self.applications.get_mut(&id).filter(|application| application.outcome.is_none()) {
            application.outcome = Some(Outcome { state, status, at: now });
            application.diagnostics = diagnostics;
            application.progress = 1.0;
            application.asks = Asks::default();
        }
    }

    /// Frees all that a decided application holds, and puts it on the list of ended ones.
    pub(super) fn close(&mut self, now: Millis, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let state = match application.state() {
            YarnApplicationState::Finished => AttemptState::AppAttemptFinished,
            YarnApplicationState::Killed => AttemptState::AppAttemptKilled,
            _ => AttemptState::AppAttemptFailed,
        };
        if let Some(attempt) = application.live_attempt_mut() {
            (attempt.state, attempt.ended_at) = (state, now);
        }
        application.session = Session::default();
        application.context.am_container_spec = Default::default();
        self.waiting.remove(&application.arrival);
        self.drop_containers(now, id, |_, _| true);

        self.ended.push_back(id);
        while self.ended.len() > self.settings.kept_applications
            && let Some(oldest) = self.ended.pop_front()
        {
            self.applications.remove(&oldest);
        }
    }

    pub(super) fn expire_masters(&mut self, now: Millis) {
        let expiry = self.settings.am_expiry;
        let silent = self.applications.values().filter(|application| {
            application.live_attempt().is_some_and(Attempt::has_master)
                && now - application.session.heard_at >= millis(expiry)
        });
        for id in silent.map(|application| application.id()).collect::<Vec<_>>() {
            self.end_attempt(
                now,
                id,
                true,
                format!("The application master was silent for {expiry:?}, and timed out."),
            );
        }
    }

    /// Keeps of an application only what a stock ResourceManager finds in its store and hears from its nodes.
    pub(super) fn recover(&mut self, now: Millis, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let Some(attempt) = application.live_attempt_mut().filter(|attempt| attempt.has_master()) else { return };
        attempt.containers_granted = 0;
        if attempt.state == AttemptState::AppAttemptRunning {
            attempt.state = AttemptState::AppAttemptLaunched;
        }
        application.asks = Asks::default();
        application.session.restart(now);
        self.drop_containers(now, id, |_, held| !held.started);
    }
}
