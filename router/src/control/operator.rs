//! The operator's gRPC service: each call is one method of the Router.

use std::sync::Arc;

use futures::stream::BoxStream;
use plait_proto::control::operator::operator_server::{Operator, OperatorServer};
use plait_proto::control::operator::*;
use tonic::{Request, Response, Status};

use super::access::{self, Access};
use super::error::OperatorError;
use crate::Router;
use crate::security::Actor;

/// A backup is the largest. A policy just past its limit is so refused in the policy's own words.
const MAX_REQUEST_BYTES: usize = plait_store::Backup::MAX_BYTES;

pub(super) fn service(access: Arc<Access>) -> OperatorServer<impl Operator> {
    OperatorServer::new(Service { router: access.router.clone(), access }).max_decoding_message_size(MAX_REQUEST_BYTES)
}

struct Service {
    router: Arc<Router>,
    access: Arc<Access>,
}

type Reply<T> = Result<Response<T>, Status>;

fn signed_in<T>(request: &Request<T>) -> Result<access::Operator, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::unauthenticated("no operator has signed in"))
}

/// Who makes a change, and the request with that name as its author.
fn authored<T>(request: Request<T>, author: fn(&mut T) -> &mut String) -> Result<(Actor, T), Status> {
    let (operator, mut request) = (signed_in(&request)?, request.into_inner());
    Ok((operator.actor(author(&mut request)), request))
}

#[tonic::async_trait]
impl Operator for Service {
    async fn add_subcluster(&self, request: Request<AddSubclusterRequest>) -> Reply<Subcluster> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let id = self.router.add_subcluster(&request).await?;
        self.router.audit(&actor, "subcluster add", id.as_str()).await;
        Ok(self.router.subcluster(&id)?.into())
    }

    async fn show_remaining(&self, request: Request<RemainingRequest>) -> Reply<Remaining> {
        Ok(self.router.remaining(&request.get_ref().id).await?.into())
    }

    async fn remove_subcluster(&self, request: Request<RemoveSubclusterRequest>) -> Reply<Removed> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let removed = self.router.remove_subcluster(&request).await?;
        let action = if request.force { "subcluster remove --force" } else { "subcluster remove" };
        self.router.audit(&actor, action, &removed.id).await;
        Ok(removed.into())
    }

    async fn doctor(&self, request: Request<DoctorRequest>) -> Reply<Diagnosis> {
        let (_, request) = authored(request, |request| &mut request.author)?;
        Ok(self.router.doctor(request.user.as_ref().unwrap_or(&request.author)).await.into())
    }

    async fn backup(&self, _: Request<BackupRequest>) -> Reply<BackupFile> {
        Ok(self.router.backup().await?.into())
    }

    async fn restore(&self, request: Request<RestoreRequest>) -> Reply<Restored> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let restored = self.router.restore(request).await?;
        let Restored { added, cordoned, policy_version, .. } = &restored;
        let detail = format!("added {added:?}, cordoned {cordoned:?}, policy version {policy_version}");
        self.router.audit(&actor, "restore", &detail).await;
        Ok(restored.into())
    }

    async fn status(&self, _: Request<StatusRequest>) -> Reply<StatusReply> {
        Ok(self.router.status().into())
    }

    async fn cordon(&self, request: Request<CordonRequest>) -> Reply<Subcluster> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        Ok(self.router.cordon(&request.id, &request.reason, &actor).await?.into())
    }

    async fn uncordon(&self, request: Request<UncordonRequest>) -> Reply<Subcluster> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        Ok(self.router.uncordon(&request.id, &actor).await?.into())
    }

    async fn locate_nodes(&self, request: Request<LocateNodesRequest>) -> Reply<LocateNodesReply> {
        Ok(self.router.locate_nodes(request.into_inner().nodes).await.into())
    }

    async fn show_policy(&self, request: Request<ShowPolicyRequest>) -> Reply<PolicyVersion> {
        Ok(self.router.show_policy(request.get_ref().version).await?.into())
    }

    async fn plan_policy(&self, request: Request<PlanPolicyRequest>) -> Reply<Plan> {
        Ok(self.router.plan_policy(request.into_inner().text).await?.into())
    }

    async fn apply_policy(&self, request: Request<ApplyPolicyRequest>) -> Reply<Applied> {
        let (actor, request) = authored(request, |request| &mut request.by.get_or_insert_default().author)?;
        Ok(self.router.apply_policy(request.text, &request.by.unwrap_or_default(), &actor).await?.into())
    }

    async fn rollback_policy(&self, request: Request<RollbackPolicyRequest>) -> Reply<Applied> {
        let (actor, request) = authored(request, |request| &mut request.by.get_or_insert_default().author)?;
        Ok(self.router.rollback_policy(request.version, request.by.unwrap_or_default(), &actor).await?.into())
    }

    async fn add_secrets(&self, request: Request<AddSecretsRequest>) -> Reply<AddSecretsReply> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        self.access.add_secrets(&request, &actor).await?;
        Ok(AddSecretsReply {}.into())
    }

    async fn retire_secrets(&self, request: Request<RetireSecretsRequest>) -> Reply<RetireSecretsReply> {
        let by = signed_in(&request)?;
        Ok(self.access.retire_secrets(&by, &by.actor(&mut request.into_inner().author)).await?.into())
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Reply<AuditReply> {
        let AuditRequest { before, limit } = request.into_inner();
        let records =
            self.router.store.audit_records(before, limit.max(1) as usize).await.map_err(OperatorError::from)?;
        let shown = |plait_store::AuditRecord { number, time_ms, author, proof, address, action, detail }| {
            AuditRecord { number, time_ms, author, proof, address, action, detail }
        };
        Ok(AuditReply { records: records.into_iter().map(shown).collect() }.into())
    }

    async fn list_applications(&self, request: Request<ListApplicationsRequest>) -> Reply<ListApplicationsReply> {
        Ok(self.router.list_applications(request.get_ref()).await?.into())
    }

    async fn show_application(&self, request: Request<ShowApplicationRequest>) -> Reply<ApplicationDetail> {
        Ok(self.router.show_application(&request.get_ref().id).await?.into())
    }

    async fn kill_application(&self, request: Request<KillApplicationRequest>) -> Reply<Application> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        Ok(self.router.kill_application(&request, &actor).await?.into())
    }

    type ApplicationLogsStream = BoxStream<'static, Result<LogPiece, Status>>;

    async fn application_logs(&self, request: Request<ApplicationLogsRequest>) -> Reply<Self::ApplicationLogsStream> {
        Ok(self.router.application_logs(request.into_inner()).await?.into())
    }

    async fn policy_history(&self, request: Request<PolicyHistoryRequest>) -> Reply<PolicyHistoryReply> {
        Ok(self.router.policy_history(request.get_ref().limit).await?.into())
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<Explanation> {
        Ok(self.router.explain(request.into_inner()).await?.into())
    }
}
