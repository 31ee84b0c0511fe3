//! The web port: a ResourceManager's REST API, jobs' own pages, and the health checks.
//!
//! `routes` gives each path a treatment. A `Call` is one caller's request on its way to the RMs, and `cluster`,
//! `administration`, `listing`, `application`, `submission`, `pages` and `job_pages` carry the treatments out on the
//! Router's core. `document` reads JSON and XML as one tree, `merge` holds the rules, and `reply` is the edge.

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
mod submission;

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;
use futures::FutureExt;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::call::Call;
use self::document::Format;
use self::reply::Fault;
use self::routes::{Route, Treatment};
pub(crate) use self::submission::resubmit;
use crate::Router;

const MAX_CONNECTIONS: usize = 4096;

struct Port {
    router: Arc<Router>,
    /// The address that the port is bound to, unless that is a wildcard.
    ip: Option<IpAddr>,
}

pub(crate) async fn serve(listener: TcpListener, router: Arc<Router>, stop: CancellationToken) {
    let ip = listener.local_addr().ok().map(|bound| bound.ip()).filter(|ip| !ip.is_unspecified());
    let app = axum::Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).fallback(answer);
    crate::http::serve(listener, app.with_state(Arc::new(Port { router, ip })), MAX_CONNECTIONS, stop).await;
}

async fn readiness(State(port): State<Arc<Port>>) -> (StatusCode, &'static str) {
    match port.router.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not every sub-cluster has been probed yet\n"),
    }
}

async fn answer(State(port): State<Arc<Port>>, request: Request) -> Response {
    let format = Format::accepted_by(call::header_text(request.headers(), http::header::ACCEPT));
    let origin = links::origin(request.headers()).unwrap_or_else(|| port.router.web_url().to_owned());
    respond(&port, request, format, &origin).await.unwrap_or_else(|fault| fault.into_response(format))
}

async fn respond(port: &Port, request: Request, format: Format, origin: &str) -> Result<Response, Fault> {
    let route = Route::find(request.method(), request.uri().path())?;
    let call = Call::admit(&port.router, route, request, format).await?;
    // Boxed one by one, so that a call pays only for the future of its own treatment.
    let treated = match (call.route.treatment, call.parameter(query::SUBCLUSTER)) {
        (Treatment::JobPage, _) => return call.job_page(port.ip, origin).boxed().await,
        (_, Some(named)) => call.at_named(named).boxed(),
        (Treatment::Any, _) => call.at_any().boxed(),
        (Treatment::Info, _) => call.info().boxed(),
        (Treatment::Merge(root, rule), _) => call.merged(root, rule).boxed(),
        (Treatment::Metrics, _) => call.metrics().boxed(),
        (Treatment::Statistics, _) => call.statistics().boxed(),
        (Treatment::Scheduler, _) => call.scheduler().boxed(),
        (Treatment::Node, _) => call.at_node().boxed(),
        (Treatment::NodeActivities, _) => call.node_activities().boxed(),
        (Treatment::Everywhere, _) => call.everywhere().boxed(),
        (Treatment::LabelNode, _) => call.label_node().boxed(),
        (Treatment::LabelNodes, _) => call.label_nodes().boxed(),
        (Treatment::Named, _) => call.at_the_one_meant().boxed(),
        (Treatment::Issuer, _) => call.at_issuer().boxed(),
        (Treatment::List, _) => call.list().boxed(),
        (Treatment::Application, _) => call.application().boxed(),
        (Treatment::Home, _) => call.about_application().boxed(),
        (Treatment::Kill, _) => call.kill().boxed(),
        (Treatment::Move, _) => call.move_to_queue().boxed(),
        (Treatment::Prioritize, _) => call.prioritize().boxed(),
        (Treatment::Containers, _) => call.containers().boxed(),
        (Treatment::Container, _) => call.at_container().boxed(),
        (Treatment::NewApplication, _) => call.new_application().boxed(),
        (Treatment::Submit, _) => call.submit().boxed(),
        (Treatment::SubmitReservation, _) => call.submit_reservation().boxed(),
        (Treatment::UpdateReservation, _) => call.update_reservation().boxed(),
        (Treatment::DeleteReservation, _) => call.delete_reservation().boxed(),
        (Treatment::ClusterPage, _) => call.cluster_page().boxed(),
    };
    let reply = treated.await.or_else(|fault| call.refusal_behind(fault))?;
    Ok(reply::finish(reply, origin))
}
