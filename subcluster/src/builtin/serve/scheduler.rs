//! The scheduler protocol, which masters call with their tokens.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{Admission, Exception, Request, Service, TokenGrant};
use plait_proto::yarn::{
    AllocateRequest, AmrmTokenIdentifier, FinishApplicationMasterRequest, RegisterApplicationMasterRequest,
};
use plait_proto::{Call, protocol};

use super::signed_in_as;
use crate::builtin::cluster::{Cluster, Port};

pub(super) struct SchedulerService(pub(super) Arc<Cluster>);

impl Service for SchedulerService {
    fn protocol(&self) -> &'static str {
        protocol::SCHEDULER
    }

    fn admission(&self) -> Admission {
        Admission { simple: false, ..Admission::default() }
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        let (caller, password) = self.0.read(|rm, _| rm.check_master_token(&identifier))?;
        Ok(TokenGrant { password, user: caller.app_attempt_id.to_string() })
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let answer = self.answer(&request);
        self.0.before_answering(Port::Scheduler).await;
        answer
    }
}

impl SchedulerService {
    fn answer(&self, request: &Request) -> Result<Bytes, Exception> {
        let caller: AmrmTokenIdentifier = signed_in_as(request)?;
        let attempt = caller.app_attempt_id;
        match request.method.as_str() {
            RegisterApplicationMasterRequest::METHOD => request.answer::<RegisterApplicationMasterRequest>(|it| {
                Ok(self.0.change(|rm, now| rm.register(now, attempt, it))?)
            }),
            AllocateRequest::METHOD => {
                request.answer::<AllocateRequest>(|it| Ok(self.0.change(|rm, now| rm.allocate(now, &caller, it))?))
            }
            FinishApplicationMasterRequest::METHOD => request.answer::<FinishApplicationMasterRequest>(|it| {
                Ok(self.0.change(|rm, now| rm.finish(now, attempt, it))?)
            }),
            other => Err(Exception::no_such_method(other, protocol::SCHEDULER)),
        }
    }
}
