//! What proxies ask of a Router: the `view` of the federation for one job, and to `open` its secondaries. A node's
//! secret is weak, so whatever yields or changes a token also needs the AM's own, which its home must vouch for.
//! With no help from any proxy, `waiting` keeps secondaries alive between attempts, and `ending` ends those of ended
//! applications. `meter` serves global quota.

mod ending;
mod meter;
mod open;
mod view;
mod waiting;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use plait_ipc::{Identity, class};
use plait_policy::SubclusterId;
use plait_proto::control::node::node_server::{Node, NodeServer};
use plait_proto::control::node::{
    Attempt, MeterReply, MeterRequest, OpenReply, OpenRequest, PublishReply, PublishRequest, SurveyReply,
    SurveyRequest, View,
};
use plait_proto::yarn::{ApplicationAttemptId, ApplicationId};
use plait_store::{AppRecord, StoreError};
use tokio::sync::watch;
use tonic::{Code, Request, Response, Status};

use crate::federation::LACKS_POLICY;
use crate::homes::Search;
use crate::{Error, Failure, Router};

type Result<T, E = NodeError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
enum NodeError {
    #[error("the {0} is missing or malformed")]
    Invalid(&'static str),
    #[error("{application} is at home in {home}")]
    WrongHome { application: ApplicationId, home: SubclusterId },
    #[error("attempt {0} is over")]
    Superseded(ApplicationAttemptId),
    #[error("the policy lets {application} open no secondary in {subcluster}")]
    NotAllowed { application: ApplicationId, subcluster: SubclusterId },
    #[error("sub-cluster {0} has not started the secondary yet")]
    NotStarted(SubclusterId),
    #[error("sub-cluster {0} has not ended the secondary yet")]
    NotEnded(SubclusterId),
    #[error(transparent)]
    Router(#[from] Error),
}

impl From<StoreError> for NodeError {
    fn from(error: StoreError) -> Self {
        Self::Router(error.into())
    }
}

impl From<Failure> for NodeError {
    fn from(failure: Failure) -> Self {
        Self::Router(failure.into())
    }
}

impl From<NodeError> for Status {
    fn from(error: NodeError) -> Self {
        let code = match &error {
            NodeError::Invalid(_) => Code::InvalidArgument,
            NodeError::WrongHome { .. } | NodeError::Superseded(_) => Code::PermissionDenied,
            NodeError::Router(error) if error.is(class::INVALID_TOKEN) || error.is(class::SASL) => {
                Code::PermissionDenied
            }
            NodeError::NotAllowed { .. } => Code::FailedPrecondition,
            NodeError::Router(Error::ApplicationNotFound(_) | Error::UnknownSubcluster(_)) => Code::NotFound,
            NodeError::NotStarted(_) | NodeError::NotEnded(_) | NodeError::Router(_) => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

pub(super) struct Nodes {
    router: Arc<Router>,
    changes: watch::Receiver<()>,
    meters: Arc<meter::Meters>,
}

/// The service, and the work beside it. Watches end when that work is dropped.
pub(super) fn service(router: Arc<Router>) -> (NodeServer<Nodes>, impl Future<Output = ()>) {
    let (changed, changes) = watch::channel(());
    let meters = Arc::<meter::Meters>::default();
    let service = NodeServer::new(Nodes { router: router.clone(), changes, meters: meters.clone() });
    (service, async move {
        tokio::join!(
            router.announce_changes(changed),
            router.end_left_over_secondaries(),
            router.keep_waiting_secondaries(),
            meters.exchange(&router)
        );
    })
}

impl Nodes {
    /// The proxy then asks another Router, and its jobs keep the rules that they have.
    fn require_policy(&self) -> Result<(), Status> {
        if self.router.federation().lacks_policy { Err(Status::unimplemented(LACKS_POLICY)) } else { Ok(()) }
    }
}

#[tonic::async_trait]
impl Node for Nodes {
    type WatchStream = BoxStream<'static, Result<View, Status>>;

    async fn watch(&self, request: Request<Attempt>) -> Result<Response<Self::WatchStream>, Status> {
        self.require_policy()?;
        let Attempt { id, home, queue } = request.into_inner();
        let attempt = id.ok_or(NodeError::Invalid("attempt"))?;
        let record = self.router.record_at_home(attempt.application_id, &home).await?;
        Ok(Response::new(
            view::follow(self.router.clone(), attempt, queue, record, self.changes.clone()).map(Ok).boxed(),
        ))
    }

    async fn survey(&self, request: Request<SurveyRequest>) -> Result<Response<SurveyReply>, Status> {
        Ok(Response::new(self.router.survey(request.into_inner()).await))
    }

    async fn open(&self, request: Request<OpenRequest>) -> Result<Response<OpenReply>, Status> {
        self.require_policy()?;
        Ok(Response::new(self.router.open_secondary(request.into_inner()).await?))
    }

    async fn meter(&self, request: Request<MeterRequest>) -> Result<Response<MeterReply>, Status> {
        Ok(Response::new(self.meters.take(&self.router.federation(), request.into_inner())?))
    }

    async fn publish(&self, request: Request<PublishRequest>) -> Result<Response<PublishReply>, Status> {
        self.router.publish_secondary(request.into_inner()).await?;
        Ok(Response::new(PublishReply {}))
    }
}

impl Router {
    /// Any RM takes any application id, so a token for that id from elsewhere than its home proves nothing.
    async fn record_at_home(&self, application: ApplicationId, home: &str) -> Result<AppRecord> {
        let mut record = self.store.app(application).await?;
        if record.as_ref().is_none_or(|record| !record.accepted && record.home.as_str() != home) {
            // It did not come through a Router, or the store has lost it. A search records what it finds.
            if let Search::Unsure(error) = self.search(&self.user(&Identity::Own), application).await {
                return Err(error.into());
            }
            record = self.store.app(application).await?;
        }
        match record.ok_or(Error::ApplicationNotFound(application))? {
            record if record.home.as_str() == home => Ok(record),
            record => Err(NodeError::WrongHome { application, home: record.home }),
        }
    }
}
