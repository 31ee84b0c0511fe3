//! The client port: YARN's `ApplicationClientProtocol`, as a table of how each call is treated.

mod application;
mod cluster;
mod listing;
mod reports;
mod reservations;
mod submission;
mod tokens;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use plait_ipc::{Admission, CallError, Caller, Exception, Request, Service, TokenGrant};
use plait_proto::protocol;
use prost::Message;

use self::application::Subject;
use self::submission::Capabilities;
use crate::merge::{Rules, tables};
use crate::metrics::Port;
use crate::{Cost, Error, Repeat, Result, Router, Upstream, User};

enum Treatment {
    /// Goes to the home of the application that the request is about.
    Home(Subject, Repeat),
    /// Goes to every sub-cluster, and the replies are merged.
    Merge(&'static Rules),
    /// With Kerberos, the Routers answer these two. Else they go to any sub-cluster, and to the token's issuer.
    NewToken,
    Issuer,
    NewApplication,
    Submit,
    Report,
    List,
    Nodes,
    Attempts(Subject),
    Kill,
    Move,
    Priority,
    Containers,
    /// Goes to the home or to the secondary that has the container.
    Container(Repeat),
    Queue,
    NewReservation,
    SubmitReservation,
    UpdateReservation,
    DeleteReservation,
    ListReservations,
}

impl Treatment {
    fn of(method: &str) -> Option<Self> {
        Some(match method {
            "getNewApplication" => Self::NewApplication,
            "submitApplication" => Self::Submit,
            "getApplicationReport" => Self::Report,
            "getApplications" => Self::List,
            "forceKillApplication" => Self::Kill,
            "moveApplicationAcrossQueues" => Self::Move,
            "updateApplicationPriority" => Self::Priority,
            "updateApplicationTimeouts" => Self::Home(Subject::Application, Repeat::Safe),
            "failApplicationAttempt" => Self::Home(Subject::Attempt, Repeat::Unsafe),
            "getApplicationAttemptReport" => Self::Attempts(Subject::Attempt),
            "getApplicationAttempts" => Self::Attempts(Subject::Application),
            "getContainers" => Self::Containers,
            "getContainerReport" => Self::Container(Repeat::Safe),
            "signalToContainer" => Self::Container(Repeat::Unsafe),
            "getClusterMetrics" => Self::Merge(&tables::METRICS),
            "getClusterNodes" => Self::Nodes,
            "getQueueInfo" => Self::Queue,
            "getQueueUserAcls" => Self::Merge(&tables::QUEUE_ACLS),
            "getClusterNodeLabels" => Self::Merge(&tables::LABELS),
            "getNodeToLabels" => Self::Merge(&tables::NODES_TO_LABELS),
            "getLabelsToNodes" => Self::Merge(&tables::LABELS_TO_NODES),
            "getClusterNodeAttributes" => Self::Merge(&tables::ATTRIBUTES),
            "getAttributesToNodes" => Self::Merge(&tables::ATTRIBUTES_TO_NODES),
            "getNodesToAttributes" => Self::Merge(&tables::NODES_TO_ATTRIBUTES),
            "getResourceProfiles" => Self::Merge(&tables::PROFILES),
            "getResourceProfile" => Self::Merge(&tables::PROFILE),
            "getResourceTypeInfo" => Self::Merge(&tables::RESOURCE_TYPES),
            "getNewReservation" => Self::NewReservation,
            "submitReservation" => Self::SubmitReservation,
            "updateReservation" => Self::UpdateReservation,
            "deleteReservation" => Self::DeleteReservation,
            "listReservations" => Self::ListReservations,
            "getDelegationToken" => Self::NewToken,
            "renewDelegationToken" | "cancelDelegationToken" => Self::Issuer,
            _ => return None,
        })
    }

    fn cost(&self) -> Cost {
        match self {
            Self::Merge(_) | Self::List | Self::Nodes | Self::Queue | Self::ListReservations => Cost::Heavy,
            Self::Submit | Self::Issuer | Self::SubmitReservation | Self::NewToken => Cost::Heavy,
            _ => Cost::Light,
        }
    }
}

pub(crate) struct ClientService {
    router: Arc<Router>,
    capabilities: Capabilities,
}

impl ClientService {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        Self { router, capabilities: Capabilities::default() }
    }

    async fn treat(&self, treatment: Treatment, call: &Call<'_>) -> Result<Bytes> {
        match treatment {
            Treatment::Home(subject, repeat) => Ok(call.at_home(subject, repeat).await?.0),
            Treatment::Merge(rules) => call.merged(rules).await,
            Treatment::Nodes => call.in_room(call.merged(&tables::NODES)).await,
            Treatment::NewToken => call.router.at_any(|upstream| call.forward(upstream)).await,
            Treatment::Issuer => call.at_issuer().await,
            Treatment::NewApplication => call.new_application(&self.capabilities).await,
            Treatment::Submit => call.submit().await,
            Treatment::Report => call.report().await,
            Treatment::List => call.in_room(call.list()).await,
            Treatment::Attempts(subject) => call.attempts(subject).await,
            Treatment::Kill => call.kill().await,
            Treatment::Move => call.move_to_queue().await,
            Treatment::Priority => call.prioritize().await,
            Treatment::Containers => call.containers().await,
            Treatment::Container(repeat) => call.at_container(repeat).await,
            Treatment::Queue => call.in_room(call.queue()).await,
            Treatment::NewReservation => call.new_reservation().await,
            Treatment::SubmitReservation => call.submit_reservation().await,
            Treatment::UpdateReservation => call.update_reservation().await,
            Treatment::DeleteReservation => call.delete_reservation().await,
            Treatment::ListReservations => call.list_reservations().await,
        }
    }
}

impl Service for ClientService {
    fn protocol(&self) -> &'static str {
        protocol::CLIENT
    }

    fn admission(&self) -> Admission {
        self.router.admission()
    }

    /// A request somewhat over the limit is still read, so that its caller is told of the limit and stays connected.
    fn max_request_bytes(&self) -> usize {
        self.router.limits.request_bytes.saturating_mul(2).max(16 << 20)
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        Ok(self.router.token_grant(&identifier).await?)
    }

    async fn check_proxy_user(&self, caller: &Caller) -> Result<(), Exception> {
        Ok(self.router.check_proxy_user(caller).await?)
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let (Request { caller, method, body, caller_context }, began) = (request, Instant::now());
        let treatment = Treatment::of(&method).ok_or_else(|| Exception::no_such_method(&method, protocol::CLIENT))?;
        let mut was_unavailable = false;
        let mut refuse = |error: Error| {
            was_unavailable = error.is_transient();
            Exception::from(error)
        };
        let outcome = match self.router.admit_caller(&caller, treatment.cost(), body.len()).await {
            Err(error) => Err(refuse(error)),
            Ok(user) => {
                let user = user.with_caller_context(caller_context);
                let call = Call { router: &self.router, user, method: &method, body };
                // Most calls are reports. Boxing the others keeps their state out of what each report allocates.
                match treatment {
                    Treatment::Report => call.report().await.map_err(refuse),
                    Treatment::NewToken | Treatment::Issuer if self.router.has_keytab() => {
                        Box::pin(call.own_token(&caller)).await
                    }
                    other => Box::pin(self.treat(other, &call)).await.map_err(refuse),
                }
            }
        };
        Port::Client.count(&method, began, was_unavailable);
        outcome
    }
}

/// One call of a client.
struct Call<'a> {
    router: &'a Router,
    user: User,
    method: &'a str,
    body: Bytes,
}

impl Call<'_> {
    fn decode<M: Message + Default>(&self) -> Result<M> {
        Ok(M::decode(self.body.clone())?)
    }

    async fn in_room(&self, merged: impl Future<Output = Result<Bytes>>) -> Result<Bytes> {
        let place = self.router.room.take((self.user.name(), self.method, &self.body)).await?;
        Ok(place.fill(merged.await?))
    }

    /// Passes the request on as it came.
    fn forward(&self, upstream: Arc<Upstream>) -> impl Future<Output = Result<Bytes, CallError>> {
        self.send(upstream, self.body.clone())
    }

    async fn send(&self, upstream: Arc<Upstream>, body: Bytes) -> Result<Bytes, CallError> {
        self.user.forward(&upstream, protocol::CLIENT, self.method, body).await
    }

    /// Passes the request on, with the queue at `path` under the name that it has in that sub-cluster.
    async fn send_renamed(
        &self,
        upstream: Arc<Upstream>,
        path: &[u32],
        queue: Option<String>,
    ) -> Result<Bytes, CallError> {
        let Some(queue) = queue else { return self.forward(upstream).await };
        self.send(upstream, plait_proto::wire::replace(&self.body, path, queue.as_str().into())?.into()).await
    }
}
