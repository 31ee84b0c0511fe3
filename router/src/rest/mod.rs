//! The web port: a ResourceManager's REST API, jobs' own pages, the metrics and the health checks.
//!
//! `routes` gives each path a treatment. A `Call` is one caller's request on its way to the RMs, and `cluster`,
//! `administration`, `listing`, `application`, `submission`, `pages` and `job_pages` carry the treatments out on the
//! Router's core. `document` reads JSON and XML as one tree, `merge` holds the rules, and `reply` is the edge.
//! On a secure Router, `sign_in` comes first, and `tokens` answers the calls about delegation tokens.

mod administration;
mod application;
mod call;
mod cluster;
mod document;
mod job_pages;
mod links;
mod listing;
mod merge;
mod pages;
mod query;
mod reply;
mod routes;
mod sign_in;
mod submission;
mod tokens;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{ConnectInfo, Request, State};
use axum::response::Response;
use axum::routing::get;
use futures::FutureExt;
use http::{HeaderMap, StatusCode};
use plait_ipc::{Budget, Caller};
use tokio::net::TcpListener;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use self::call::Call;
use self::document::Format;
use self::reply::Fault;
use self::routes::{Route, Treatment};
pub(crate) use self::submission::resubmit;
use crate::http::Tls;
use crate::security::{Actor, NO_KEYTAB};
use crate::{Router, metrics};

const MAX_CONNECTIONS: usize = 4096;

struct Port {
    router: Arc<Router>,
    /// The address that the port is bound to, unless that is a wildcard.
    ip: Option<IpAddr>,
    tls: bool,
    budget: Budget,
}

pub(crate) async fn serve(
    listener: TcpListener,
    router: Arc<Router>,
    tls: Option<Arc<ServerConfig>>,
    stop: CancellationToken,
) {
    let ip = listener.local_addr().ok().map(|bound| bound.ip()).filter(|ip| !ip.is_unspecified());
    let app = axum::Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).fallback(answer);
    let port = Port { budget: Budget::for_requests_of(router.limits.request_bytes), router, ip, tls: tls.is_some() };
    let bounds = crate::http::Bounds::of_connections(MAX_CONNECTIONS);
    crate::http::serve(listener, app.with_state(Arc::new(port)), tls.as_deref().map(Tls::new), bounds, stop).await;
}

async fn readiness(State(port): State<Arc<Port>>) -> (StatusCode, &'static str) {
    match port.router.is_ready() {
        _ if port.router.is_secure() && !port.router.has_keytab() => (StatusCode::SERVICE_UNAVAILABLE, NO_KEYTAB),
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not every sub-cluster has been probed yet\n"),
    }
}

async fn answer(
    State(port): State<Arc<Port>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let format = Format::accepted_by(call::header_text(request.headers(), http::header::ACCEPT));
    let origin =
        links::origin(request.headers(), request.uri(), port.tls).unwrap_or_else(|| port.router.web_url().to_owned());
    let (began, call) = (Instant::now(), if request.method().is_safe() { "read" } else { "write" });
    let mut sign_in_headers = HeaderMap::new();
    let outcome = async {
        let caller = match port.router.is_secure() {
            true => Some(port.sign_in(request.headers(), request.uri(), peer, &mut sign_in_headers).boxed().await?),
            false => None,
        };
        if request.uri().path() == "/metrics" {
            return Ok(metrics::page());
        }
        respond(&port, request, caller.as_ref(), peer, format, &origin).await
    };
    let mut response = outcome.await.unwrap_or_else(|fault| fault.into_response(format));
    response.headers_mut().extend(sign_in_headers);
    metrics::Port::Rest.count(call, began, response.status() == StatusCode::SERVICE_UNAVAILABLE);
    response
}

async fn respond(
    port: &Port,
    request: Request,
    caller: Option<&Caller>,
    peer: SocketAddr,
    format: Format,
    origin: &str,
) -> Result<Response, Fault> {
    let route = Route::find(request.method(), request.uri().path())?;
    let call = Call::admit(port, caller, route, request, format).await?;
    // Boxed one by one, so that a call pays only for the future of its own treatment.
    let treated = match (call.route.treatment, call.parameter(query::SUBCLUSTER)) {
        (Treatment::JobPage, _) => return call.job_page(port.ip, origin).boxed().await,
        (Treatment::NewToken | Treatment::Issuer, _) if let Some(caller) = caller => call.own_token(caller).boxed(),
        (_, Some(named)) => call.at_named(named).boxed(),
        (Treatment::Any | Treatment::NewToken, _) => call.at_any().boxed(),
        (Treatment::Info, _) => call.info().boxed(),
        (Treatment::Merge(root, rule), _) => call.in_room(call.merged(root, rule)).boxed(),
        (Treatment::Metrics, _) => call.metrics().boxed(),
        (Treatment::Statistics, _) => call.statistics().boxed(),
        (Treatment::Scheduler, _) => call.in_room(call.scheduler()).boxed(),
        (Treatment::Node, _) => call.at_node().boxed(),
        (Treatment::NodeActivities, _) => call.node_activities().boxed(),
        (Treatment::Everywhere, _) => call.everywhere().boxed(),
        (Treatment::LabelNode, _) => call.label_node().boxed(),
        (Treatment::LabelNodes, _) => call.label_nodes().boxed(),
        (Treatment::Named, _) => call.at_the_one_meant().boxed(),
        (Treatment::Issuer, _) => call.at_issuer().boxed(),
        (Treatment::List, _) => call.in_room(call.list()).boxed(),
        (Treatment::Application, _) => call.application().boxed(),
        (Treatment::Home, _) => call.about_application().boxed(),
        (Treatment::Kill, _) => call.kill().boxed(),
        (Treatment::Move, _) => call.move_to_queue().boxed(),
        (Treatment::Prioritize, _) => call.prioritize().boxed(),
        (Treatment::Containers, _) => call.containers().boxed(),
        (Treatment::Container, _) => call.at_container().boxed(),
        (Treatment::NewApplication, _) => call.new_application().boxed(),
        (Treatment::Submit, _) => call.submit().boxed(),
        (Treatment::NewReservation, _) => call.new_reservation().boxed(),
        (Treatment::SubmitReservation, _) => call.submit_reservation().boxed(),
        (Treatment::UpdateReservation, _) => call.update_reservation().boxed(),
        (Treatment::DeleteReservation, _) => call.delete_reservation().boxed(),
        (Treatment::ClusterPage, _) => call.cluster_page().boxed(),
    };
    let reply = treated.await.or_else(|fault| call.refusal_behind(fault))?;
    if call.route.treatment.administers() && !call.request.method().is_safe() && reply.status().is_success() {
        let unproven = || Actor { name: call.user.name().to_owned(), proof: "none".to_owned(), peer };
        let change = format!("{} {}", call.request.method(), call.request.uri().path());
        port.router.audit(&caller.map_or_else(unproven, Actor::from), "rest", &change).boxed().await;
    }
    Ok(reply::finish(reply, origin))
}
