//! The control port: gRPC for operators and for nodes, each behind its own secret, and the console.
//!
//! What the operator's calls do is written as methods of [`Router`](crate::Router), which the admin port and
//! the console share.

mod access;
mod apps;
mod backup;
mod console;
mod doctor;
mod error;
mod explain;
mod generated;
mod members;
mod node;
mod operator;
mod policy;
mod secrets;
mod status;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

pub(crate) use self::access::Access;
pub(crate) use self::apps::Index;
use crate::http::{self, Bounds, Tls};

/// Each proxy with a live AM holds a connection, and each of its AMs a stream on it.
const BOUNDS: Bounds = Bounds { connections: 50_000, streams: 20_000 };

pub(crate) async fn serve(
    listener: TcpListener,
    access: Arc<Access>,
    tls: Option<Arc<ServerConfig>>,
    stop: CancellationToken,
) {
    let (nodes, node_upkeep) = node::service(access.router.clone());
    let (console, console_upkeep) = console::routes(access.clone());
    let operators = axum::Router::new()
        .route_service("/plait.operator.Operator/{call}", operator::service(access.clone()))
        .route_layer(from_fn_with_state(access.clone(), access::admit_operator));
    let nodes = axum::Router::new()
        .route_service("/plait.node.Node/{call}", nodes)
        .route_layer(from_fn_with_state(access, access::admit_node));
    // Commands and proxies on this machine may dial an address that the certificate does not name.
    let tls = tls.map(|config| Tls::new(&config).unless_local());
    let serve = http::serve(listener, operators.merge(nodes).merge(console), tls, BOUNDS, stop.clone());
    tokio::join!(serve, stop.run_until_cancelled(node_upkeep), stop.run_until_cancelled(console_upkeep));
}
