//! The container protocol, which masters call on each real node.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{Admission, Exception, Request, Service, TokenGrant};
use plait_proto::yarn::{
    ContainerExceptionMap, ContainerId, ContainerState, ContainerStatus, ContainerTokenIdentifier,
    GetContainerStatusesRequest, GetContainerStatusesResponse, NmTokenIdentifier, SerializedException,
    StartContainerRequest, StartContainersRequest, StartContainersResponse, StopContainersRequest,
    StopContainersResponse,
};
use plait_proto::{Call, exit_status, protocol};
use prost::Message;

use super::signed_in_as;
use crate::builtin::cluster::Cluster;
use crate::builtin::rm::Refusal;

pub(super) struct ContainerService {
    pub(super) cluster: Arc<Cluster>,
    pub(super) port: u16,
}

impl Service for ContainerService {
    fn protocol(&self) -> &'static str {
        protocol::CONTAINER
    }

    fn admission(&self) -> Admission {
        Admission { simple: false, ..Admission::default() }
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        let (caller, password) = self.cluster.read(|rm, _| rm.check_node_token(&identifier))?;
        if caller.node_id.port != i32::from(self.port) {
            return Err(Refusal::BadToken("it is for another node").into());
        }
        Ok(TokenGrant { password, user: caller.app_attempt_id.to_string() })
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let caller: NmTokenIdentifier = signed_in_as(&request)?;
        match request.method.as_str() {
            StartContainersRequest::METHOD => request.answer(|call: StartContainersRequest| {
                let (succeeded_requests, failed_requests) =
                    split(call.start_container_request.into_iter().map(|it| self.start(&caller, it)));
                Ok(StartContainersResponse { succeeded_requests, failed_requests })
            }),
            StopContainersRequest::METHOD => request.answer(|call: StopContainersRequest| {
                let (succeeded_requests, failed_requests) =
                    split(call.container_id.into_iter().map(|id| (id, self.stop(&caller, id))));
                Ok(StopContainersResponse { succeeded_requests, failed_requests })
            }),
            GetContainerStatusesRequest::METHOD => request.answer(|call: GetContainerStatusesRequest| {
                let check = |id| (id, self.cluster.read(|rm, _| rm.check_access(&caller, id)));
                let (live, failed_requests) = split(call.container_id.into_iter().map(check));
                Ok(GetContainerStatusesResponse { status: live.into_iter().map(running).collect(), failed_requests })
            }),
            other => Err(Exception::no_such_method(other, protocol::CONTAINER)),
        }
    }
}

impl ContainerService {
    fn start(&self, caller: &NmTokenIdentifier, request: StartContainerRequest) -> (ContainerId, Result<(), Refusal>) {
        let id =
            ContainerTokenIdentifier::decode(&*request.container_token.identifier).unwrap_or_default().container_id;
        (id, self.cluster.change(|rm, _| rm.start_container(caller, request)))
    }

    /// Stopping a container that has already ended is no fault.
    fn stop(&self, caller: &NmTokenIdentifier, id: ContainerId) -> Result<(), Refusal> {
        self.cluster.change(|rm, now| match rm.check_access(caller, id) {
            Err(Refusal::UnknownContainer(_)) => Ok(()),
            access => {
                access.map(|()| rm.complete_container(now, id, exit_status::KILLED_BY_MASTER, "Stopped by its master."))
            }
        })
    }
}

fn running(container_id: ContainerId) -> ContainerStatus {
    ContainerStatus { container_id, state: ContainerState::CRunning.into(), ..Default::default() }
}

fn split(
    results: impl Iterator<Item = (ContainerId, Result<(), Refusal>)>,
) -> (Vec<ContainerId>, Vec<ContainerExceptionMap>) {
    let (mut succeeded, mut failed) = (Vec::new(), Vec::new());
    for (container_id, result) in results {
        match result.map_err(Exception::from) {
            Ok(()) => succeeded.push(container_id),
            Err(Exception { class, message }) => {
                let exception = SerializedException { message, trace: String::new(), class_name: class };
                failed.push(ContainerExceptionMap { container_id, exception });
            }
        }
    }
    (succeeded, failed)
}
