//! The operator's gRPC service: each call is one method of the Router.

use std::sync::Arc;

use futures::stream::BoxStream;
use plait_policy::MAX_POLICY_BYTES;
use plait_proto::control::operator::operator_server::{Operator, OperatorServer};
use plait_proto::control::operator::*;
use tonic::{Request, Response, Status};

use super::access::{self, Access};
use super::error::OperatorError;
use crate::Router;
use crate::security::Actor;

/// Roomy enough that a policy just past its limit is refused in the policy's own words.
const MAX_REQUEST_BYTES: usize = 2 * MAX_POLICY_BYTES;

pub(super) fn service(access: Arc<Access>) -> OperatorServer<impl Operator> {
    OperatorServer::new(Service(access.router.clone(), access)).max_decoding_message_size(MAX_REQUEST_BYTES)
}

struct Service(Arc<Router>, Arc<Access>);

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
        let id = self.0.add_subcluster(&request).await?;
        self.0.audit(&actor, "subcluster add", id.as_str()).await;
        Ok(self.0.subcluster(&id)?.into())
    }

    async fn show_remaining(&self, request: Request<RemainingRequest>) -> Reply<Remaining> {
        Ok(self.0.remaining(&request.get_ref().id).await?.into())
    }

    async fn remove_subcluster(&self, request: Request<RemoveSubclusterRequest>) -> Reply<Removed> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let removed = self.0.remove_subcluster(&request).await?;
        let action = if request.force { "subcluster remove --force" } else { "subcluster remove" };
        self.0.audit(&actor, action, &removed.id).await;
        Ok(removed.into())
    }

    async fn doctor(&self, request: Request<DoctorRequest>) -> Reply<Diagnosis> {
        let (_, request) = authored(request, |request| &mut request.author)?;
        Ok(self.0.doctor(request.user.as_ref().unwrap_or(&request.author)).await.into())
    }

    async fn backup(&self, _: Request<BackupRequest>) -> Reply<BackupFile> {
        Ok(self.0.backup().await?.into())
    }

    async fn restore(&self, request: Request<RestoreRequest>) -> Reply<Restored> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let restored = self.0.restore(request).await?;
        let Restored { added, cordoned, policy_version, .. } = &restored;
        let detail = format!("added {added:?}, cordoned {cordoned:?}, policy version {policy_version}");
        self.0.audit(&actor, "restore", &detail).await;
        Ok(restored.into())
    }

    async fn status(&self, _: Request<StatusRequest>) -> Reply<StatusReply> {
        Ok(self.0.status().into())
    }

    async fn cordon(&self, request: Request<CordonRequest>) -> Reply<Subcluster> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let cordoned = self.0.cordon(&request).await?;
        self.0.audit(&actor, "subcluster cordon", &format!("{}: {}", cordoned.id, request.reason)).await;
        Ok(cordoned.into())
    }

    async fn uncordon(&self, request: Request<UncordonRequest>) -> Reply<Subcluster> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        let open = self.0.uncordon(&request).await?;
        self.0.audit(&actor, "subcluster uncordon", &open.id).await;
        Ok(open.into())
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
        let (actor, request) = authored(request, |request| &mut request.by.get_or_insert_default().author)?;
        let by = request.by.unwrap_or_default();
        let applied = self.0.apply_policy(request.text, &by).await?;
        self.0.audit_policy(&actor, &applied, &by.note).await;
        Ok(applied.into())
    }

    async fn rollback_policy(&self, request: Request<RollbackPolicyRequest>) -> Reply<Applied> {
        let (actor, request) = authored(request, |request| &mut request.by.get_or_insert_default().author)?;
        let applied = self.0.rollback_policy(request.version, request.by.unwrap_or_default()).await?;
        self.0.audit_policy(&actor, &applied, &format!("back to version {}", request.version)).await;
        Ok(applied.into())
    }

    async fn add_secrets(&self, request: Request<AddSecretsRequest>) -> Reply<AddSecretsReply> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        self.1.add_secrets(&request, &actor).await?;
        Ok(AddSecretsReply {}.into())
    }

    async fn retire_secrets(&self, request: Request<RetireSecretsRequest>) -> Reply<RetireSecretsReply> {
        let by = signed_in(&request)?;
        Ok(self.1.retire_secrets(&by, &by.actor(&mut request.into_inner().author)).await?.into())
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Reply<AuditReply> {
        let AuditRequest { before, limit } = request.into_inner();
        let records = self.0.store.audit_records(before, limit.max(1) as usize).await.map_err(OperatorError::from)?;
        let shown = |plait_store::AuditRecord { number, time_ms, author, proof, address, action, detail }| {
            AuditRecord { number, time_ms, author, proof, address, action, detail }
        };
        Ok(AuditReply { records: records.into_iter().map(shown).collect() }.into())
    }

    async fn list_applications(&self, request: Request<ListApplicationsRequest>) -> Reply<ListApplicationsReply> {
        Ok(self.0.list_applications(request.get_ref()).await?.into())
    }

    async fn show_application(&self, request: Request<ShowApplicationRequest>) -> Reply<ApplicationDetail> {
        Ok(self.0.show_application(&request.get_ref().id).await?.into())
    }

    async fn kill_application(&self, request: Request<KillApplicationRequest>) -> Reply<Application> {
        let (actor, request) = authored(request, |request| &mut request.author)?;
        Ok(self.0.kill_application(&request, &actor).await?.into())
    }

    type ApplicationLogsStream = BoxStream<'static, Result<LogPiece, Status>>;

    async fn application_logs(&self, request: Request<ApplicationLogsRequest>) -> Reply<Self::ApplicationLogsStream> {
        Ok(self.0.application_logs(request.into_inner()).await?.into())
    }

    async fn policy_history(&self, request: Request<PolicyHistoryRequest>) -> Reply<PolicyHistoryReply> {
        Ok(self.0.policy_history(request.get_ref().limit).await?.into())
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<Explanation> {
        Ok(self.0.explain(request.into_inner()).await?.into())
    }
}
