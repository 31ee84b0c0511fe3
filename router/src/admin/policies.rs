//! `yarn routeradmin -policy`, on the same document as `plait policy`.

use plait_ipc::Exception;
use plait_policy::{HadoopError, HadoopQueuePolicy, Policy};
use plait_proto::control::operator::Authorship;
use plait_proto::yarn::*;

use super::{Admin, refusal};

impl Admin<'_> {
    pub(super) async fn list_policies(
        &self,
        request: QueryFederationQueuePoliciesRequest,
    ) -> Result<QueryFederationQueuePoliciesResponse, Exception> {
        let QueryFederationQueuePoliciesRequest { page_size, current_page, queue, mut queues } = request;
        if page_size < 1 || current_page < 1 {
            return Err(refusal("--pageSize and --currentPage must be 1 or more"));
        }
        queues.extend(queue);
        queues.retain(|queue| !queue.trim().is_empty());
        let members: Vec<_> = self.router.federation().view.members.keys().cloned().collect();
        let policies = self.router.current_policy().await.1.hadoop_policies(&queues, &members);
        let (size, earlier_pages) = (page_size as usize, current_page as usize - 1);
        Ok(QueryFederationQueuePoliciesResponse {
            total_size: policies.len() as i32,
            total_page: policies.len().div_ceil(size) as i32,
            current_page,
            page_size,
            federation_queue_weights: policies
                .into_iter()
                .skip(earlier_pages.saturating_mul(size))
                .take(size)
                .map(to_wire)
                .collect(),
        })
    }

    pub(super) async fn save_policy(
        &self,
        request: SaveFederationQueuePolicyRequest,
    ) -> Result<SaveFederationQueuePolicyResponse, Exception> {
        let SaveFederationQueuePolicyRequest { queue, federation_queue_weight, policy_manager_class_name } = request;
        let weight = FederationQueueWeight { queue, policy_manager_class_name, ..federation_queue_weight };
        Ok(SaveFederationQueuePolicyResponse { message: self.save(vec![weight]).await? })
    }

    /// A batch is one version: all of it is saved, or none.
    pub(super) async fn save_batch(
        &self,
        request: BatchSaveFederationQueuePoliciesRequest,
    ) -> Result<BatchSaveFederationQueuePoliciesResponse, Exception> {
        Ok(BatchSaveFederationQueuePoliciesResponse { message: self.save(request.federation_queue_weights).await? })
    }

    pub(super) async fn delete_policies(
        &self,
        request: DeleteFederationQueuePoliciesRequest,
    ) -> Result<DeleteFederationQueuePoliciesResponse, Exception> {
        let note = note("delete", request.queues.iter());
        let message = self.edit(note, move |policy| policy.without_hadoop_policies(&request.queues)).await?;
        Ok(DeleteFederationQueuePoliciesResponse { message })
    }

    async fn save(&self, weights: Vec<FederationQueueWeight>) -> Result<String, Exception> {
        let note = note("save", weights.iter().map(|weight| &weight.queue));
        let policies: Vec<_> = weights.into_iter().map(from_wire).collect();
        let view = self.router.federation().view.clone();
        let save = move |policy: &Policy| {
            // Only what is being saved is held against the members: the rest may name one that has since left.
            Policy::default().with_hadoop_policies(&policies)?.check_subclusters(view.members.keys())?;
            policy.with_hadoop_policies(&policies)
        };
        self.edit(note, save).await
    }

    async fn edit(
        &self,
        note: String,
        edit: impl Fn(&Policy) -> Result<Policy, HadoopError> + Send + Sync + 'static,
    ) -> Result<String, Exception> {
        self.require_admin().await?;
        let by = Authorship { author: self.user.name().to_owned(), note, base: None };
        let applied = self.router.change_policy(&by, move |policy| Ok(edit(policy)?)).await?;
        self.router.audit_policy(&self.actor, &applied, &by.note).await;
        let outcome = if applied.stored { "Success" } else { "Nothing to change" };
        Ok(format!("{outcome}: policy version {} is in force.", applied.version))
    }
}

fn note<'a>(action: &str, queues: impl Iterator<Item = &'a String>) -> String {
    let queues = queues.map(String::as_str).collect::<Vec<_>>().join(", ");
    format!("yarn routeradmin: {action} {queues:.200}")
}

fn from_wire(weight: FederationQueueWeight) -> HadoopQueuePolicy {
    HadoopQueuePolicy {
        queue: weight.queue,
        manager: weight.policy_manager_class_name,
        router_weights: weight.router_weight,
        amrm_weights: weight.amrm_weight,
        headroom_alpha: weight.head_room_alpha,
    }
}

fn to_wire(policy: HadoopQueuePolicy) -> FederationQueueWeight {
    FederationQueueWeight {
        queue: policy.queue,
        policy_manager_class_name: policy.manager,
        router_weight: policy.router_weights,
        amrm_weight: policy.amrm_weights,
        head_room_alpha: policy.headroom_alpha,
    }
}
