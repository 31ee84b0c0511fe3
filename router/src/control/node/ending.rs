//! Ends the secondaries of ended applications. Nothing in YARN ties them to their home, and their proxy may be dead.
//!
//! Agents mark applications as ended in the store. Every Router works through those, since each step is safe to repeat.

use std::time::Duration;

use futures::StreamExt;
use plait_ipc::{CallError, Identity, class};
use plait_policy::SubclusterId;
use plait_proto::yarn::{
    FinalApplicationStatus, FinishApplicationMasterRequest, KillApplicationRequest, RegisterApplicationMasterRequest,
    Token,
};
use plait_store::{AppRecord, Outcome, now_ms};
use tokio::time::sleep;

use super::Result;
use super::open::{START_WAIT, is_secondary_of, report, token_of};
use crate::{Router, Upstream};

const SWEEP_PAUSE: Duration = Duration::from_millis(500);
const RECORDS_PER_PAGE: usize = 500;
const AT_ONCE: usize = 32;
/// A slower RM is left for the next sweep, so that it does not hold up the others.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);

impl Router {
    pub(super) async fn end_left_over_secondaries(&self) {
        loop {
            sleep(SWEEP_PAUSE).await;
            let mut before = None;
            while self.federation().view.outage.is_none()
                && let Ok(page) = self.store.ended_with_secondaries(before, RECORDS_PER_PAGE).await
                && let Some(last) = page.last()
            {
                before = Some(last.id);
                futures::stream::iter(page).for_each_concurrent(AT_ONCE, |record| self.end_secondaries(record)).await;
            }
        }
    }

    async fn end_secondaries(&self, record: AppRecord) {
        let outcome = record.ended.map_or(Outcome::Unknown, |ended| ended.outcome);
        let live = record.secondaries.iter().filter(|(_, secondary)| !secondary.ended);
        let end = async |id| {
            if let Ok(Err(error)) = tokio::time::timeout(STEP_TIMEOUT, self.end_secondary(&record, id, outcome)).await {
                tracing::debug!(app = %record.id, subcluster = %id, %error, "cannot end a secondary yet");
            }
        };
        futures::future::join_all(live.map(|(id, _)| end(id))).await;
    }

    /// Ends it in its RM with the application's outcome, and then drops its token from the store.
    /// Returns whether it is over. If not, it may be on its way out.
    pub(super) async fn end_secondary(&self, record: &AppRecord, id: &SubclusterId, outcome: Outcome) -> Result<bool> {
        let federation = self.federation();
        let over = match federation.find(id.as_str()) {
            Some(upstream) => !upstream.is_down() && self.stop_secondary(record, upstream, outcome).await?,
            None => true,
        };
        if over {
            let mark = |record: &mut AppRecord| record.secondaries.get_mut(id).into_iter().for_each(|it| it.end());
            self.store.update_app(record.id, mark).await?;
        }
        Ok(over)
    }

    /// Returns whether it is over for certain.
    async fn stop_secondary(&self, record: &AppRecord, upstream: &Upstream, outcome: Outcome) -> Result<bool> {
        let Some(secondary) = record.secondaries.get(&upstream.id) else { return Ok(true) };
        let user = self.user(&Identity::user(&record.job.user));
        let Some(report) = report(&user, upstream, record.id).await? else {
            // Without a token, another Router may be about to submit it.
            let opening = START_WAIT + self.limits.call_timeout * 2;
            return Ok(secondary.token.is_some() || now_ms() > secondary.opened_ms + opening.as_millis() as i64);
        };
        if report.yarn_application_state().is_final() || !is_secondary_of(&report, &record.job.user) {
            return Ok(true);
        }
        let status = match outcome {
            Outcome::Succeeded => Some(FinalApplicationStatus::AppSucceeded),
            Outcome::Failed => Some(FinalApplicationStatus::AppFailed),
            Outcome::Killed | Outcome::Unknown => None,
        };
        let diagnostics = Some(format!("Its home, {}, no longer needs it.", record.home));
        if let (Some(status), Some(token)) = (status, token_of(secondary)) {
            let request = FinishApplicationMasterRequest {
                diagnostics: diagnostics.clone(),
                tracking_url: None,
                final_application_status: status.into(),
            };
            match finish(upstream, token, &request).await.map_err(|error| upstream.failure(error)) {
                Ok(()) => return Ok(false),
                Err(failure) if failure.is_silence() => return Err(failure.into()),
                // The token is too old, so it can only be killed.
                Err(_) => {}
            }
        }
        tracing::info!(app = %record.id, subcluster = %upstream.id, "killing a secondary");
        let kill = KillApplicationRequest { application_id: record.id, diagnostics };
        user.call(upstream, &kill).await.map_err(|error| upstream.failure(error))?;
        // An RM calls the kill of an unmanaged AM complete before it has stored it, and a restart would undo it.
        let after = self::report(&user, upstream, record.id).await?;
        Ok(after.is_none_or(|report| report.yarn_application_state().is_final()))
    }
}

async fn finish(upstream: &Upstream, token: Token, request: &FinishApplicationMasterRequest) -> Result<(), CallError> {
    let client = upstream.scheduler(token);
    match client.call(request, STEP_TIMEOUT).await {
        Err(error) if error.is(class::NOT_REGISTERED) => {
            client.call(&RegisterApplicationMasterRequest::default(), STEP_TIMEOUT).await?;
            client.call(request, STEP_TIMEOUT).await.map(drop)
        }
        outcome => outcome.map(drop),
    }
}
