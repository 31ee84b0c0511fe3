//! Prints the events of one seed.

use std::fmt;

use bytes::Bytes;
use plait_amrmproxy::session::Method;
use plait_ipc::Exception;
use plait_proto::yarn::{AllocateRequest, AllocateResponse, ResourceRequest};
use prost::Message;

use super::world::World;

impl World {
    pub(super) fn trace(&self, what: fmt::Arguments<'_>) {
        if self.tracing {
            println!("{:8.3} {what}", self.now.as_secs_f64());
        }
    }

    pub(super) fn trace_call(
        &self,
        who: fmt::Arguments<'_>,
        method: Method,
        body: &Bytes,
        result: &Result<Bytes, Exception>,
    ) {
        if !self.tracing {
            return;
        }
        match (method, result) {
            (Method::Allocate, Ok(reply)) => {
                let (request, reply) =
                    (AllocateRequest::decode(&**body).unwrap(), AllocateResponse::decode(&**reply).unwrap());
                let ask = |it: &ResourceRequest| {
                    format!(
                        "{}/{} {}={}",
                        it.priority.priority, it.allocation_request_id, it.resource_name, it.num_containers
                    )
                };
                let asks: Vec<_> = request.ask.iter().map(ask).collect();
                let released: Vec<_> = request.release.iter().map(ToString::to_string).collect();
                let granted: Vec<_> =
                    reply.allocated_containers.iter().map(|it| format!("{}@{}", it.id, it.node_id)).collect();
                let ended: Vec<_> =
                    reply.completed_container_statuses.iter().map(|it| it.container_id.to_string()).collect();
                let id = request.response_id;
                self.trace(format_args!("{who} #{id} {asks:?} release {released:?} => {granted:?} ended {ended:?}"));
            }
            _ => self.trace(format_args!("{who} {method:?} => {:?}", result.as_ref().map(drop))),
        }
    }
}
