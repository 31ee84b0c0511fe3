//! The control port: gRPC for operators and for nodes, each behind its own secret.
//!
//! What the operator's calls do is written as methods of [`Router`], which the admin port shares.

mod access;
mod error;
mod explain;
mod generated;
mod node;
mod operator;
mod policy;
mod status;

use std::sync::Arc;

use plait_proto::control::Secret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use self::access::{Role, Secrets};
use crate::Router;

/// Each proxy with a live AM may hold one.
const MAX_CONNECTIONS: usize = 50_000;

pub(crate) async fn serve(
    listener: TcpListener,
    router: Arc<Router>,
    operator_secret: Secret,
    node_secret: Secret,
    stop: CancellationToken,
) {
    let secrets = Secrets { operator: operator_secret, node: node_secret };
    let (nodes, node_upkeep) = node::service(router.clone());
    let routes = Routes::new(secrets.guard(Role::Operator, operator::service(router)))
        .add_service(secrets.guard(Role::Node, nodes));
    let serve = crate::http::serve(listener, routes.prepare().into_axum_router(), MAX_CONNECTIONS, stop.clone());
    tokio::join!(serve, stop.run_until_cancelled(node_upkeep));
}
