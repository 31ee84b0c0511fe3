//! The admin port. `yarn rmadmin` is passed on to the ResourceManagers, and `yarn routeradmin` is answered here.

mod federation;
mod policies;
mod relay;

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{Admission, Caller, Exception, Request, Service};
use plait_proto::yarn::get_service_status_response::HaServiceState;
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::security::Actor;
use crate::{Cost, Router, User};

pub(crate) async fn serve(listener: TcpListener, router: Arc<Router>, stop: CancellationToken) {
    plait_ipc::serve(listener, Arc::new(AdminService(router)), stop).await;
}

struct AdminService(Arc<Router>);

impl Service for AdminService {
    fn protocol(&self) -> &'static str {
        protocol::ADMIN
    }

    fn serves(&self, protocol: &str) -> bool {
        [protocol::ADMIN, protocol::HIGH_AVAILABILITY].contains(&protocol)
    }

    /// As on an RM, a token gives no admin rights.
    fn admission(&self) -> Admission {
        Admission { tokens: false, ..self.0.admission() }
    }

    async fn check_proxy_user(&self, caller: &Caller) -> Result<(), Exception> {
        Ok(self.0.check_proxy_user(caller).await?)
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let user = self.0.admit_caller(&request.caller, Cost::Heavy, request.body.len()).await?;
        let user = user.with_caller_context(request.caller_context.clone());
        let admin = Admin { router: &self.0, user, actor: Actor::from(&*request.caller) };
        Ok(match request.method.as_str() {
            // Clients take the Routers for an HA set, and `yarn logs` looks for an active one before its REST calls.
            GetServiceStatusRequest::METHOD => {
                GetServiceStatusResponse { state: HaServiceState::Active.into() }.encode_to_vec()
            }
            GetGroupsForUserRequest::METHOD => admin.groups(request.decode()?).await?.encode_to_vec(),
            GetSubClustersRequest::METHOD => admin.subclusters().encode_to_vec(),
            DeregisterSubClusterRequest::METHOD => admin.deregister(request.decode()?).await?.encode_to_vec(),
            DeleteFederationApplicationRequest::METHOD => admin.forget(request.decode()?).await?.encode_to_vec(),
            QueryFederationQueuePoliciesRequest::METHOD => {
                admin.list_policies(request.decode()?).await?.encode_to_vec()
            }
            SaveFederationQueuePolicyRequest::METHOD => admin.save_policy(request.decode()?).await?.encode_to_vec(),
            BatchSaveFederationQueuePoliciesRequest::METHOD => {
                admin.save_batch(request.decode()?).await?.encode_to_vec()
            }
            DeleteFederationQueuePoliciesRequest::METHOD => {
                admin.delete_policies(request.decode()?).await?.encode_to_vec()
            }
            method => admin.relay(method, &request.body).await?,
        }
        .into())
    }
}

/// One admin call's Router and caller.
struct Admin<'a> {
    router: &'a Router,
    user: User,
    actor: Actor,
}

impl Admin<'_> {
    async fn require_admin(&self) -> Result<(), Exception> {
        self.router.require_admin(&self.user).await?;
        Ok(self.router.require_named_admins(&self.actor).await?)
    }
}

/// A refusal that a stock client shows and does not retry.
fn refusal(message: impl ToString) -> Exception {
    Exception::new(plait_ipc::class::YARN, message.to_string())
}
