//! Submits an application: the store calls, searches and sends that [`machine`] asks for.

mod machine;
#[cfg(test)]
mod simulation;

use std::sync::Arc;

use bytes::Bytes;
use machine::{Event, Step, Submission};
use plait_ipc::{CallError, SendBy};
use plait_policy::{Job, OnLost, Refusal, SubclusterId};
use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext, SubmitApplicationRequest};
use plait_proto::{HOME_TAG_PREFIX, SECONDARY_TAG, wire};
use plait_store::{AppRecord, Claim, Evidence, SEND_WITHIN, Searched, StoreError};
use tokio::time::Instant;

use crate::federation::LACKS_POLICY;
use crate::homes::Search;
use crate::restart::Original;
use crate::{Error, Failure, Footprint, Result, Router, Upstream, User};

/// What an RM says to the slower of two copies that it handles at the same moment.
pub(crate) const ALREADY_PRESENT: &str = "is already present";

/// What changes in a submission on its way to one sub-cluster.
pub(crate) struct Edits {
    /// The queue's name there, if it differs.
    pub queue: Option<String>,
    /// Its RM must not cancel the job's tokens, because a restart elsewhere would need them.
    pub keep_tokens: bool,
}

impl Edits {
    /// Edits the request of the RPC.
    pub(crate) fn apply(&self, request: &Bytes) -> Result<Bytes, wire::Malformed> {
        let queue = self.queue.as_deref().map(|queue| (ApplicationSubmissionContext::QUEUE, queue.into()));
        let tokens = self.keep_tokens.then_some((ApplicationSubmissionContext::CANCEL_TOKENS_WHEN_COMPLETE, 0.into()));
        queue.into_iter().chain(tokens).try_fold(request.clone(), |request, (field, value)| {
            Ok(wire::replace(&request, &[SubmitApplicationRequest::APPLICATION_SUBMISSION_CONTEXT, field], value)?
                .into())
        })
    }
}

impl Router {
    /// Gives an application its one home, and has `send` submit it there. `send` may be called several times, and must
    /// fail if the RM turns the submission down. It must heed the [`SendBy`], after which the claim may have been lost
    /// unnoticed. `original` is called only for a job that may have to be restarted.
    pub(crate) async fn submit<T, F>(
        &self,
        user: &User,
        context: &ApplicationSubmissionContext,
        original: impl Fn() -> Original,
        send: impl Fn(Arc<Upstream>, Edits, SendBy) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        check(context)?;
        let mut hold = self.hold();
        let mut errand = Errand::new(self, user, context).await?;
        loop {
            match errand.machine.step().clone() {
                Step::Claim => errand.claim(&original).await,
                Step::Search => errand.search().await,
                Step::Send(home) => {
                    if let Some(answer) = errand.send(home, &send).await? {
                        return self.tie_tokens_to(context).await.map(|()| answer);
                    }
                }
                Step::Pause => {
                    hold.pause(errand.obstacle.clone()).await?;
                    errand.machine.handle(Event::Paused);
                }
            }
        }
    }
}

fn check(context: &ApplicationSubmissionContext) -> Result<()> {
    if context.application_id == ApplicationId::default() {
        return Err(Error::Invalid("the submission has no application id; ask for a new application first".into()));
    }
    // An RM puts tags in lower case.
    let mut tags = context.application_tags.iter().map(|tag| tag.to_lowercase());
    match tags.find(|tag| tag == SECONDARY_TAG || tag.starts_with(HOME_TAG_PREFIX)) {
        Some(tag) => Err(Error::Invalid(format!("the tag {tag:?} is kept for Plait's own use; submit without it"))),
        None => Ok(()),
    }
}

struct Errand<'a> {
    router: &'a Router,
    user: &'a User,
    context: &'a ApplicationSubmissionContext,
    id: ApplicationId,
    job: Job,
    /// The holder of the job's reservation, which leaves routing no choice.
    reserved: Option<SubclusterId>,
    /// The full name of the queue whose settings apply.
    queue: String,
    /// It has neither an AM of its own making nor a reservation, so it could start in any sub-cluster.
    is_movable: bool,
    machine: Submission,
    /// When the claim or the search that named the home was made.
    confirmed: Instant,
    /// The search that the store last demanded, and the last that found nothing.
    demanded: Option<Searched>,
    searched: Option<Searched>,
    /// What the caller is told if the submission gives up.
    obstacle: Error,
}

impl<'a> Errand<'a> {
    async fn new(router: &'a Router, user: &'a User, context: &'a ApplicationSubmissionContext) -> Result<Self> {
        let job = router.job(user, context).await;
        let reserved = match context.reservation_id {
            Some(reservation) => router.reservation_holder(user, reservation, &job.queue).await?,
            None => None,
        };
        Ok(Self {
            router,
            user,
            context,
            id: context.application_id,
            queue: job.queue.clone(),
            job,
            reserved,
            is_movable: !context.unmanaged_am && context.reservation_id.is_none(),
            machine: Submission::new(rand::random()),
            confirmed: Instant::now(),
            demanded: None,
            searched: None,
            obstacle: StoreError::Contended.into(),
        })
    }

    async fn claim(&mut self, original: impl Fn() -> Original) {
        let Router { store, homes, ids, .. } = self.router;
        let proposal = self.propose();
        let evidence = Evidence { age: ids.age(self.id), searched: self.searched };
        let stamp = homes.stamp(self.id);
        self.confirmed = Instant::now();
        let claim = store.claim(self.id, evidence, |stored| self.machine.amend(stored, proposal.as_ref().ok())).await;
        let claim = match claim {
            Ok(Claim::Stands(Some(record))) if record.restart.is_none() && !record.accepted && self.may_restart() => {
                self.router.keep_submission(self.id, self.user, original()).await.map(|()| Claim::Stands(Some(record)))
            }
            claim => claim,
        };
        let error = match claim {
            Ok(Claim::Stands(record)) if self.confirmed.elapsed() < SEND_WITHIN => {
                if let Some(record) = &record {
                    homes.put(self.id, stamp, Arc::new(Footprint::from(&**record)));
                }
                // A claim that others hold stands whatever routing now says.
                if let Err(refusal) = proposal
                    && record.as_ref().is_none_or(|record| !record.accepted && record.senders.is_empty())
                {
                    self.obstacle = refusal.into();
                }
                return self.machine.handle(Event::Claimed(record.as_deref()));
            }
            Ok(Claim::SearchFirst(demanded)) => {
                self.demanded = Some(demanded);
                return self.machine.handle(Event::Doubted);
            }
            Ok(Claim::Stands(_)) => StoreError::Unavailable { store: store.name().into(), cause: "it is slow".into() },
            Err(error) => error,
        };
        self.obstacle = error.into();
        self.machine.handle(Event::ClaimFailed);
    }

    fn may_restart(&self) -> bool {
        self.is_movable
            && self.router.federation().policy.settings_in(&self.queue, &self.job).on_lost == OnLost::Resubmit
    }

    /// The record that the application gets if it has no home yet.
    fn propose(&mut self) -> Result<AppRecord, Refusal> {
        if self.router.federation().lacks_policy {
            let reasons = LACKS_POLICY.to_owned();
            return Err(Refusal::Unavailable { queue: self.queue.clone(), reasons });
        }
        let mut placement = self.router.place(&self.job, self.machine.avoided());
        self.queue.clone_from(&placement.queue);
        let home = match (&self.reserved, placement.refusal()) {
            (_, Some(refusal @ (Refusal::Rejected { .. } | Refusal::OverLimit(_)))) | (None, Some(refusal)) => {
                return Err(refusal);
            }
            (None, None) => placement.candidates[0].id.clone(),
            (Some(holder), _) if self.machine.avoided().contains(holder) => {
                let reasons = format!("{holder} holds the reservation, and does not answer");
                return Err(Refusal::Unavailable { queue: placement.queue, reasons });
            }
            (Some(holder), _) => {
                placement.candidates.retain(|candidate| candidate.id == *holder);
                holder.clone()
            }
        };
        Ok(AppRecord {
            job: self.job.clone(),
            placement: Some(placement),
            keep_containers: self.context.keep_containers_across_application_attempts,
            log_context: self.context.log_aggregation_context.clone(),
            ..AppRecord::new(self.id, home)
        })
    }

    async fn search(&mut self) {
        let demanded = self.demanded.take();
        let event = match self.router.search(self.user, self.id).await {
            Search::Found(home, _) => Event::Found(home.id.clone()),
            Search::Nowhere { .. } => {
                self.searched = demanded;
                Event::FoundNowhere
            }
            Search::Unsure(error) => {
                if demanded.is_some() {
                    self.obstacle = error;
                }
                Event::SearchFailed
            }
        };
        self.confirmed = Instant::now();
        self.machine.handle(event);
    }

    /// Gives the RM's answer, or nothing if the submission goes on.
    async fn send<T, F>(
        &mut self,
        home: SubclusterId,
        send: impl Fn(Arc<Upstream>, Edits, SendBy) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let federation = self.router.federation();
        let span = federation.policy.settings_in(&self.queue, &self.job).span;
        let queue = federation.queue_in(&span, &self.job.queue, &home);
        let edits = Edits { queue, keep_tokens: self.may_restart() };
        let outcome = match federation.find(home.as_str()) {
            Some(upstream) => send(upstream.clone(), edits, SendBy(self.confirmed + SEND_WITHIN)).await,
            None => Err(CallError::NotSent("it is this application's home, and has left the federation".into())),
        };
        let error = match outcome {
            Ok(answer) => {
                federation.find(home.as_str()).into_iter().for_each(|upstream| upstream.counters.submissions.inc());
                tracing::debug!(app = %self.id, %home, user = self.job.user, "submitted");
                return Ok(Some(answer));
            }
            Err(CallError::Remote(exception)) if exception.summary().contains(ALREADY_PRESENT) => {
                CallError::Unanswered(exception.to_string())
            }
            Err(error) => error,
        };
        let failure = Failure { subcluster: home, error };
        if !failure.is_silence() {
            // The ticket stays, because an RM can keep an application that it has thrown for, as a failed one.
            let refuse = |record: &mut AppRecord| {
                record.refused = !record.accepted;
                record.restart.take_if(|_| record.refused);
            };
            let _ = self.router.store.update_app(self.id, refuse).await;
            return Err(failure.into());
        }
        self.machine.handle(if failure.never_ran() { Event::NotSent } else { Event::Unanswered });
        self.obstacle = failure.into();
        Ok(None)
    }
}
