//! The admin protocol. Only calls with nothing to do are served: there are no files to `refresh` from, and no node
//! is ever decommissioning.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{Exception, Request, Service};
use plait_proto::yarn::CheckForDecommissioningNodesRequest;
use plait_proto::{Call, protocol};

use crate::builtin::cluster::{Cluster, Port};
use crate::builtin::rm::Refusal;

pub(super) struct AdminService(pub(super) Arc<Cluster>);

impl Service for AdminService {
    fn protocol(&self) -> &'static str {
        protocol::ADMIN
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        self.0.before_answering(Port::Admin).await;
        match request.method.starts_with("refresh") || request.method == CheckForDecommissioningNodesRequest::METHOD {
            true => Ok(Bytes::new()),
            false => Err(Refusal::Unsupported("admin calls other than refreshes").into()),
        }
    }
}
