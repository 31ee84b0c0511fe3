//! The web port: the readable part of the REST API in JSON, and the nodes' logs.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use plait_proto::yarn::{
    ApplicationId, ApplicationReport, ContainerId, GetApplicationsRequest, NodeId, YarnApplicationState,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::json;
use crate::builtin::cluster::{Cluster, Port};
use crate::builtin::node::Folders;
use crate::builtin::rm::ResourceManager;

const CLOSING_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Web {
    cluster: Arc<Cluster>,
    folders: Arc<Folders>,
    stop: CancellationToken,
}

type Parameters = Query<HashMap<String, String>>;
type Answer = Result<Json<Value>, Fault>;

pub(super) async fn serve(
    listener: TcpListener,
    cluster: Arc<Cluster>,
    folders: Arc<Folders>,
    stop: CancellationToken,
) {
    let show = |body: fn(&ResourceManager) -> Value| {
        get(move |State(web): State<Web>| async move { Json(web.cluster.read(|rm, _| body(rm))) })
    };
    let web = Web { cluster, folders, stop: stop.clone() };
    let routes = Router::new()
        .route("/ws/v1/cluster", show(json::info))
        .route("/ws/v1/cluster/info", show(json::info))
        .route("/ws/v1/cluster/metrics", show(json::metrics))
        .route("/ws/v1/cluster/scheduler", show(json::scheduler))
        // No mapping rules, which tells the Router that a queue it does not see does not exist.
        .route("/ws/v1/cluster/scheduler-conf", show(|_| json!({"property": []})))
        // No filter on lists, so a Router may show everybody the jobs here while this port is silent.
        .route("/conf", show(|_| json!({"properties": []})))
        .route("/ws/v1/cluster/nodes", get(nodes))
        .route("/ws/v1/cluster/nodes/{node}", get(node))
        .route("/ws/v1/cluster/apps", get(applications))
        .route("/ws/v1/cluster/apps/{id}", get(application))
        .route("/ws/v1/cluster/apps/{id}/state", get(application_state))
        .route("/ws/v1/node/apps/{id}", get(logged_containers))
        .route("/ws/v1/node/containers/{container}/logs", get(logs))
        .route("/ws/v1/node/containers/{container}/logs/{name}", get(log))
        .fallback(async || Fault::NotFound("the built-in sub-cluster does not serve this path".to_owned()))
        .layer(middleware::from_fn_with_state(web.clone(), hold_answer))
        .with_state(web);
    tokio::select! {
        _ = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned()) => {}
        () = async { stop.cancelled().await; tokio::time::sleep(CLOSING_TIME).await } => {}
    }
}

async fn hold_answer(State(web): State<Web>, request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    let held = web.stop.run_until_cancelled(web.cluster.before_answering(Port::Web)).await;
    held.map_or_else(|| StatusCode::SERVICE_UNAVAILABLE.into_response(), |()| response)
}

async fn nodes(State(web): State<Web>, Query(query): Parameters) -> Answer {
    let states = listed(&query, "states");
    let wanted = states.is_empty() || states.iter().any(|state| state.eq_ignore_ascii_case("RUNNING"));
    let nodes = web.cluster.read(|rm, now| rm.node_reports(now));
    Ok(Json(json!({"nodes": json::list("node", nodes.iter().filter(|_| wanted).map(json::node))})))
}

async fn node(State(web): State<Web>, Path(id): Path<String>) -> Answer {
    let id: NodeId = parse(&id)?;
    let node = web.cluster.read(|rm, now| rm.node_reports(now)).into_iter().find(|node| node.node_id == id);
    Ok(Json(json!({"node": json::node(&node.ok_or_else(|| Fault::NotFound(format!("no node has the id {id}")))?)})))
}

async fn applications(State(web): State<Web>, Query(query): Parameters) -> Answer {
    let number = |name| query.get(name).map(|text| parse(text)).transpose();
    let state = |name: String| {
        let state = YarnApplicationState::from_str_name(&name.to_uppercase());
        state.map(i32::from).ok_or_else(|| Fault::BadRequest(format!("{name:?} is not an application state")))
    };
    let states = listed(&query, "states").into_iter().chain(listed(&query, "state"));
    let filter = GetApplicationsRequest {
        application_states: states.map(state).collect::<Result<_, _>>()?,
        application_types: listed(&query, "applicationTypes"),
        application_tags: listed(&query, "applicationTags"),
        users: listed(&query, "user"),
        queues: listed(&query, "queue"),
        name: query.get("name").cloned(),
        limit: number("limit")?,
        start_begin: number("startedTimeBegin")?,
        start_end: number("startedTimeEnd")?,
        finish_begin: number("finishedTimeBegin")?,
        finish_end: number("finishedTimeEnd")?,
        scope: None,
    };
    let has_status = |report: &&ApplicationReport| {
        query.get("finalStatus").is_none_or(|wanted| wanted == json::final_status(report.final_application_status()))
    };
    let reports = web.cluster.read(|rm, now| rm.list(now, "", &filter));
    Ok(Json(json!({"apps": json::list("app", reports.iter().filter(has_status).map(json::application))})))
}

async fn application(State(web): State<Web>, Path(id): Path<String>) -> Answer {
    let report = report(&web, &id)?;
    let mut application = json::application(&report);
    let asks = web.cluster.read(|rm, _| rm.pending_asks(report.application_id));
    application["resourceRequests"] = asks.iter().map(json::ask).collect();
    Ok(Json(json!({"app": application})))
}

async fn application_state(State(web): State<Web>, Path(id): Path<String>) -> Answer {
    Ok(Json(json!({"state": report(&web, &id)?.yarn_application_state().as_str_name()})))
}

fn report(web: &Web, id: &str) -> Result<ApplicationReport, Fault> {
    let id = parse(id)?;
    let report = web.cluster.read(|rm, now| rm.report(now, "", id));
    report.map_err(|_| Fault::NotFound(format!("app with id: {id} not found")))
}

async fn logged_containers(State(web): State<Web>, Path(id): Path<String>) -> Answer {
    let id: ApplicationId = parse(&id)?;
    let containers = web.folders.on_disk(move |folders| Ok(folders.logged_containers(id))).await.unwrap_or_default();
    Ok(Json(json!({"app": {"id": id, "containerids": containers}})))
}

async fn logs(State(web): State<Web>, Path(container): Path<String>) -> Answer {
    let container: ContainerId = parse(&container)?;
    let files = web.folders.on_disk(move |folders| Ok(folders.log_files(container))).await.unwrap_or_default();
    if files.is_empty() {
        return Err(Fault::NotFound(format!("{container} has no logs here")));
    }
    let files: Vec<_> =
        files.iter().map(|(name, bytes)| json!({"fileName": name, "fileSize": bytes.to_string()})).collect();
    Ok(Json(json!({"containerLogsInfo": [{"containerId": container, "containerLogInfo": files}]})))
}

/// With `size=-N`, it gives the last N bytes under a NodeManager's heading.
async fn log(
    State(web): State<Web>,
    Path((container, name)): Path<(String, String)>,
    Query(query): Parameters,
) -> Result<Response, Fault> {
    let container: ContainerId = parse(&container)?;
    let last: Option<u64> = query.get("size").and_then(|size| size.strip_prefix('-')).map(parse).transpose()?;
    let read = web.folders.on_disk(move |folders| folders.read_log(container, &name, last.unwrap_or(u64::MAX))).await;
    let (mut text, length) = read.map_err(|_| Fault::NotFound(format!("{container} has no such log here")))?;
    if last.is_some() {
        text.splice(..0, format!("Container: {container}\nLogLength:{length}\nLogContents:\n").into_bytes());
    }
    let as_plain_text =
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((as_plain_text, text).into_response())
}

fn listed(query: &HashMap<String, String>, name: &str) -> Vec<String> {
    let items = query.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim);
    items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T, Fault> {
    text.parse().map_err(|error: T::Err| Fault::BadRequest(error.to_string()))
}

enum Fault {
    BadRequest(String),
    NotFound(String),
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let (status, exception, message) = match self {
            Self::BadRequest(message) => (StatusCode::BAD_REQUEST, "BadRequestException", message),
            Self::NotFound(message) => (StatusCode::NOT_FOUND, "NotFoundException", message),
        };
        let class = format!("org.apache.hadoop.yarn.webapp.{exception}");
        let body = json!({"RemoteException": {"exception": exception, "message": message, "javaClassName": class}});
        (status, Json(body)).into_response()
    }
}
