//! Carries a call about an application on to its secondaries.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use plait_ipc::CallError;
use plait_policy::{Job, SubclusterId};
use plait_proto::Call;
use plait_proto::yarn::{
    ApplicationId, KillApplicationRequest, MoveApplicationAcrossQueuesRequest, Priority,
    UpdateApplicationPriorityRequest,
};

use crate::{Footprint, Router, Upstream, User};

/// A secondary that is slower than this is left out, so that it does not hold up the home's answer.
const SECONDARY_DEADLINE: Duration = Duration::from_secs(3);

impl Router {
    /// Calls each secondary once, with a short deadline.
    pub(crate) async fn ask_secondaries<T, F>(
        &self,
        footprint: &Footprint,
        call: impl Fn(Arc<Upstream>) -> F,
    ) -> Vec<(Arc<Upstream>, Result<T, CallError>)>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let secondaries = self.secondaries(footprint);
        let calls = secondaries.iter().map(|upstream| upstream.unless_down(SECONDARY_DEADLINE, call(upstream.clone())));
        let outcomes = join_all(calls).await;
        secondaries.into_iter().zip(outcomes).collect()
    }

    /// Follows a kill that the home has taken.
    pub(crate) async fn kill_secondaries(&self, user: &User, application_id: ApplicationId, footprint: &Footprint) {
        let diagnostics = Some(format!("It was killed at its home, {}.", footprint.home));
        let kill = KillApplicationRequest { application_id, diagnostics };
        self.spread(user, application_id, footprint, |_| kill.clone()).await;
    }

    /// Follows a change of priority that the home has taken.
    pub(crate) async fn prioritize_secondaries(
        &self,
        user: &User,
        application_id: ApplicationId,
        footprint: &Footprint,
        priority: i32,
    ) {
        let update = UpdateApplicationPriorityRequest { application_id, application_priority: Priority { priority } };
        self.spread(user, application_id, footprint, |_| update).await;
    }

    /// Follows a move that the home has taken, and records the queue for the secondaries still to come.
    pub(crate) async fn move_secondaries(
        &self,
        user: &User,
        application_id: ApplicationId,
        footprint: &Footprint,
        queue: &str,
    ) {
        let recorded = self.store.update_app(application_id, |record| {
            queue.clone_into(&mut record.job.queue);
            if let Some(placement) = &mut record.placement {
                placement.queue = plait_policy::full_queue_name(queue);
            }
        });
        if let Err(error) = recorded.await {
            tracing::warn!(app = %application_id, %error, "cannot record an application's new queue");
        }
        self.spread(user, application_id, footprint, |id| MoveApplicationAcrossQueuesRequest {
            application_id,
            target_queue: self.queue_in(user, queue, id).unwrap_or_else(|| queue.to_owned()),
        })
        .await;
    }

    /// The name in one sub-cluster of the queue that a user means, if it has another there.
    pub(crate) fn queue_in(&self, user: &User, queue: &str, subcluster: &SubclusterId) -> Option<String> {
        let job = Job { user: user.name().to_owned(), queue: queue.to_owned(), ..Job::default() };
        let federation = self.federation();
        federation.queue_in(&federation.policy.settings(&job).span, queue, subcluster)
    }

    /// The home has the last word, so a secondary's failure does not fail the call.
    async fn spread<C: Call>(
        &self,
        user: &User,
        application: ApplicationId,
        footprint: &Footprint,
        request: impl Fn(&SubclusterId) -> C,
    ) {
        let outcomes = self.ask_secondaries(footprint, |upstream| {
            let request = request(&upstream.id);
            async move { user.call(&upstream, &request).await.map(drop) }
        });
        for (upstream, outcome) in outcomes.await {
            if let Err(error) = outcome {
                let (subcluster, call) = (&upstream.id, C::METHOD);
                tracing::warn!(app = %application, %subcluster, call, %error, "a secondary did not follow its home");
            }
        }
    }
}
