//! A reservation lives in one sub-cluster, its holder. Every call about it goes there, and so do its applications.

use std::sync::Arc;

use plait_ipc::CallError;
use plait_policy::{Job, SubclusterId};
use plait_proto::yarn::{ApplicationId, ReservationId, ReservationListRequest};

use crate::{Error, Result, Router, Upstream, User};

/// How an RM says that it does not hold a reservation. It has no exception class for that.
const NOT_HELD: [&str; 2] = ["is unknown", "Reservation is not enabled"];

impl Router {
    /// An RM's own ids carry the time at which it started, which says nothing of their age.
    pub(crate) fn new_reservation_id(&self) -> ReservationId {
        let ApplicationId { cluster_timestamp, id } = self.new_application_id();
        ReservationId { cluster_timestamp, id: id.into() }
    }

    /// Has `send` submit a reservation to the sub-clusters that the policy picks for its queue, until one takes it.
    /// `send` gets the queue's name in that sub-cluster if it differs.
    pub(crate) async fn submit_reservation<T, F>(
        &self,
        user: &User,
        id: ReservationId,
        queue: &str,
        send: impl Fn(Arc<Upstream>, Option<String>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let job = Job { user: user.name().to_owned(), queue: queue.to_owned(), ..Job::default() };
        let mut hold = self.hold();
        let placement = loop {
            let placement = self.place(&job, &[]);
            let Some(refusal) = placement.refusal() else { break placement };
            hold.pause(refusal.into()).await?;
        };
        let mut candidates: Vec<_> = loop {
            match self.unrecorded_holder(user, id, queue).await {
                Ok(Some(holder)) => break vec![holder],
                Ok(None) => break placement.candidates.into_iter().map(|candidate| candidate.id).collect(),
                Err(error) => hold.pause(error).await?,
            }
        };
        let mut first_refusal = None;
        loop {
            let holder = self.store.claim_reservation(id, &candidates[0]).await?;
            let upstream = [self.federation().upstream(holder.as_str())?.clone()];
            let send = |upstream| send(upstream, self.queue_in(user, queue, &holder));
            let failure = match self.at_holder(&upstream, |_| false, send).await {
                Err(Error::Upstream(failure)) if failure.never_ran() || !failure.is_silence() => failure,
                outcome => return outcome,
            };
            // While another copy may have got in there, it goes nowhere else. The last to be refused moves on.
            if !self.store.withdraw_reservation(id, &holder).await? || failure.never_ran() {
                return Err(failure.into());
            }
            candidates.retain(|candidate| *candidate != holder);
            if candidates.is_empty() {
                return Err(first_refusal.unwrap_or(failure).into());
            }
            first_refusal.get_or_insert(failure);
        }
    }

    /// Makes a call at a reservation's holder. Without a record of that, all are asked, and the holder answers.
    pub(crate) async fn at_reservation<T, F>(&self, id: ReservationId, call: impl Fn(Arc<Upstream>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let upstreams =
            self.recorded_holder(id).await.map_or_else(|| self.federation().upstreams.clone(), |it| vec![it]);
        let denies = |error: &CallError| NOT_HELD.iter().any(|words| error.to_string().contains(words));
        self.at_holder(&upstreams, denies, call).await
    }

    /// Follows the deletion of a reservation at its holder.
    pub(crate) async fn forget_reservation(&self, id: ReservationId) {
        if let Err(error) = self.store.remove_reservation(id).await {
            tracing::warn!(reservation = %id, %error, "cannot remove a deleted reservation's record");
        }
    }

    /// Nothing if no sub-cluster holds it. The RM that then gets the application says so.
    pub(crate) async fn reservation_holder(
        &self,
        user: &User,
        id: ReservationId,
        queue: &str,
    ) -> Result<Option<SubclusterId>> {
        if let Some(holder) = self.recorded_holder(id).await {
            return Ok(Some(holder.id.clone()));
        }
        let federation = self.federation();
        let listed = self.ask(&federation.upstreams, |upstream| async move {
            let queue = self.queue_in(user, queue, &upstream.id).or_else(|| Some(queue.to_owned()));
            let (start_time, end_time) = (Some(-1), Some(-1));
            let request = ReservationListRequest { queue, reservation_id: Some(id.to_string()), start_time, end_time };
            user.call(&upstream, &request).await
        });
        let listed = listed.await;
        if let Some((holder, _)) = listed.answers.iter().find(|(_, list)| !list.reservations.is_empty()) {
            return Ok(Some(holder.id.clone()));
        }
        listed.missing.into_iter().find(|failure| failure.is_silence()).map_or(Ok(None), |it| Err(Error::from(it)))
    }

    /// The holder of a reservation whose record the store has lost. Only an id from before a loss is searched for, so
    /// a silent sub-cluster does not stop new reservations.
    async fn unrecorded_holder(&self, user: &User, id: ReservationId, queue: &str) -> Result<Option<SubclusterId>> {
        let minted_as = i32::try_from(id.id).map(|number| ApplicationId::new(id.cluster_timestamp, number));
        let age = minted_as.ok().and_then(|id| self.ids.age(id));
        if self.store.reservation_home(id).await?.is_some() || !self.store.doubts_reservation(id, age).await? {
            return Ok(None);
        }
        self.reservation_holder(user, id, queue).await
    }

    async fn recorded_holder(&self, id: ReservationId) -> Option<Arc<Upstream>> {
        let holder = self.store.reservation_home(id).await.ok()??;
        self.federation().find(holder.as_str()).cloned()
    }
}
