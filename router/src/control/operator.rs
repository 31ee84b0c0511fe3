//! The operator's gRPC service: each call is one method of the Router.

use std::sync::Arc;

use plait_policy::MAX_POLICY_BYTES;
use plait_proto::control::operator::operator_server::{Operator, OperatorServer};
use plait_proto::control::operator::*;
use tonic::{Request, Response, Status};

use crate::Router;

/// Roomy enough that a policy just past its limit is refused in the policy's own words.
const MAX_REQUEST_BYTES: usize = 2 * MAX_POLICY_BYTES;

pub(super) fn service(router: Arc<Router>) -> OperatorServer<impl Operator> {
    OperatorServer::new(Service(router)).max_decoding_message_size(MAX_REQUEST_BYTES)
}

struct Service(Arc<Router>);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Operator for Service {
    async fn status(&self, _: Request<StatusRequest>) -> Reply<StatusReply> {
        Ok(self.0.status().into())
    }

    async fn cordon(&self, request: Request<CordonRequest>) -> Reply<Subcluster> {
        Ok(self.0.cordon(request.get_ref()).await?.into())
    }

    async fn uncordon(&self, request: Request<UncordonRequest>) -> Reply<Subcluster> {
        Ok(self.0.uncordon(request.get_ref()).await?.into())
    }

    async fn locate_nodes(&self, request: Request<LocateNodesRequest>) -> Reply<LocateNodesReply> {
        Ok(self.0.locate_nodes(request.into_inner().nodes).await.into())
    }

    async fn show_policy(&self, request: Request<ShowPolicyRequest>) -> Reply<PolicyVersion> {
        Ok(self.0.show_policy(request.get_ref().version).await?.into())
    }

    async fn plan_policy(&self, request: Request<PlanPolicyRequest>) -> Reply<Plan> {
        Ok(self.0.plan_policy(request.into_inner().text).await?.into())
    }

    async fn apply_policy(&self, request: Request<ApplyPolicyRequest>) -> Reply<Applied> {
        let ApplyPolicyRequest { text, by } = request.into_inner();
        Ok(self.0.apply_policy(text, &by.unwrap_or_default()).await?.into())
    }

    async fn rollback_policy(&self, request: Request<RollbackPolicyRequest>) -> Reply<Applied> {
        let RollbackPolicyRequest { version, by } = request.into_inner();
        Ok(self.0.rollback_policy(version, by.unwrap_or_default()).await?.into())
    }

    async fn policy_history(&self, request: Request<PolicyHistoryRequest>) -> Reply<PolicyHistoryReply> {
        Ok(self.0.policy_history(request.get_ref().limit).await?.into())
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<Explanation> {
        Ok(self.0.explain(request.into_inner()).await?.into())
    }
}
