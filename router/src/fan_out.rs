//! Asking several sub-clusters at once. A slow one delays no other, and a dead one is not waited for.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use plait_ipc::{CallError, class};
use tokio::time::timeout;

use crate::{Error, Failure, Health, Result, Router, Upstream};

/// How long a sub-cluster has a call to itself that any other could answer.
const HEAD_START: Duration = Duration::from_secs(2);

/// The outcome of one call to each of several sub-clusters, in their order.
pub struct Gathered<T> {
    pub answers: Vec<(Arc<Upstream>, T)>,
    pub missing: Vec<Failure>,
}

impl<T> Gathered<T> {
    /// What stands in for an answer when there is none: a refusal if any RM gave one, and best not from an RM
    /// that is merely too old for the call.
    fn error(self) -> Error {
        let refusals = self.missing.iter().filter(|failure| !failure.is_silence());
        match refusals.min_by_key(|failure| failure.error.is(class::NO_SUCH_METHOD)) {
            Some(refusal) => refusal.clone().into(),
            None => Error::NoneAnswered(self.missing),
        }
    }
}

impl Upstream {
    /// Makes a call that gives way to the deadline, and to a failed probe. It is not made if one has just failed.
    pub(crate) async fn unless_down<T>(
        &self,
        deadline: Duration,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        if let Health::Down(cause) = self.health() {
            return Err(CallError::NotSent(cause));
        }
        tokio::select! {
            outcome = within(deadline, call) => outcome,
            cause = self.went_down() => Err(CallError::Unanswered(cause)),
        }
    }
}

async fn within<T>(deadline: Duration, call: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
    timeout(deadline, call).await.unwrap_or_else(|_| Err(CallError::Unanswered("it did not answer in time".into())))
}

impl Router {
    /// Calls each of the upstreams once. Those that are down are left out, unless all are.
    pub async fn ask<T, F>(&self, upstreams: &[Arc<Upstream>], call: impl Fn(Arc<Upstream>) -> F) -> Gathered<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let deadline = self.limits.call_timeout;
        let all_down = upstreams.iter().all(|upstream| upstream.is_down());
        let outcomes =
            join_all(upstreams.iter().map(|upstream| {
                let call = call(upstream.clone());
                async move {
                    if all_down { within(deadline, call).await } else { upstream.unless_down(deadline, call).await }
                }
            }));
        let mut gathered = Gathered { answers: Vec::new(), missing: Vec::new() };
        for (upstream, outcome) in upstreams.iter().zip(outcomes.await) {
            match outcome {
                Ok(answer) => gathered.answers.push((upstream.clone(), answer)),
                Err(error) => gathered.missing.push(upstream.failure(error)),
            }
        }
        gathered
    }

    /// Reads from every sub-cluster. It gives at least one answer, and waits for one while all are silent.
    pub(crate) async fn gather<T, F>(&self, read: impl Fn(Arc<Upstream>) -> F) -> Result<Gathered<T>>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut hold = self.hold();
        loop {
            let gathered = self.ask(&self.federation().upstreams, &read).await;
            if !gathered.answers.is_empty() {
                return Ok(gathered);
            }
            hold.pause(gathered.error()).await?;
        }
    }

    /// Makes a call that any sub-cluster can answer, at one after another until one does. A slow one is overtaken,
    /// so the call may run in several.
    pub(crate) async fn at_any<T, F>(&self, call: impl Fn(Arc<Upstream>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut hold = self.hold();
        loop {
            let mut tried = Gathered::<T> { answers: Vec::new(), missing: Vec::new() };
            let federation = self.federation();
            let (mut untried, mut calls) = (federation.upstreams.iter(), FuturesUnordered::new());
            loop {
                if let Some(upstream) = untried.next() {
                    let outcome = upstream.unless_down(self.limits.call_timeout, call(upstream.clone()));
                    calls.push(async move { outcome.await.map_err(|error| upstream.failure(error)) });
                }
                match timeout(HEAD_START, calls.next()).await {
                    Ok(Some(Ok(answer))) => return Ok(answer),
                    Ok(Some(Err(failure))) => tried.missing.push(failure),
                    Ok(None) => break,
                    Err(_slow) => {}
                }
            }
            hold.pause(tried.error()).await?;
        }
    }

    /// Makes a call about something that one of the upstreams holds. `denies` tells an error that means "not mine".
    /// Such an error is passed on only when all of them gave one.
    pub(crate) async fn at_holder<T, F>(
        &self,
        upstreams: &[Arc<Upstream>],
        denies: impl Fn(&CallError) -> bool,
        call: impl Fn(Arc<Upstream>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut hold = self.hold();
        loop {
            let Gathered { mut answers, missing } = self.ask(upstreams, &call).await;
            if !answers.is_empty() {
                return Ok(answers.swap_remove(0).1);
            }
            let telling = missing.into_iter().min_by_key(|failure| match failure {
                _ if denies(&failure.error) => 3,
                _ if failure.never_ran() => 2,
                _ if failure.is_silence() => 1,
                _ => 0,
            });
            match telling {
                Some(failure) if failure.never_ran() => hold.pause(failure.into()).await?,
                Some(failure) => return Err(failure.into()),
                None => hold.pause(Error::NoneAnswered(Vec::new())).await?,
            }
        }
    }
}
