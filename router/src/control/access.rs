//! Which secret opens which service.

use plait_proto::control::Secret;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Operator,
    Node,
}

#[derive(Clone)]
pub(super) struct Secrets {
    pub operator: Secret,
    pub node: Secret,
}

impl Secrets {
    /// Lets only the role's own secret through. Nothing of a refused call's body is read.
    pub(super) fn guard<S>(&self, role: Role, service: S) -> InterceptedService<S, Guard> {
        InterceptedService::new(service, Guard { secrets: self.clone(), role })
    }
}

#[derive(Clone)]
pub(super) struct Guard {
    secrets: Secrets,
    role: Role,
}

impl Interceptor for Guard {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization");
        let Some(offered) = header.and_then(|header| header.as_bytes().strip_prefix(b"Bearer ")) else {
            return Err(Status::unauthenticated("this call needs the header `authorization: Bearer SECRET`"));
        };
        let (operator, node) = (self.secrets.operator.matches(offered), self.secrets.node.matches(offered));
        match self.role {
            Role::Operator if operator => Ok(request),
            Role::Node if node => Ok(request),
            Role::Operator if node => Err(Status::permission_denied("that is the node secret; use the operator's")),
            // It would work, but then it would come to lie on every node.
            Role::Node if operator => {
                Err(Status::permission_denied("that is the operator's secret; use the node secret"))
            }
            Role::Operator => Err(Status::unauthenticated("wrong secret; use the Router's operator_secret")),
            Role::Node => Err(Status::unauthenticated("wrong secret; use the Router's node_secret")),
        }
    }
}
