//! The console: pages drawn on the server, from the same methods that the operator's gRPC service calls.
//!
//! `session` says who may read and change, `layout` and `widgets` are what all pages share, and `history` keeps the
//! load for the charts. Each other module is a page or two.

mod applications;
mod history;
mod layout;
mod overview;
mod policy;
mod queues;
mod session;
mod subclusters;
mod widgets;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::{self, HeaderName, HeaderValue};
use plait_policy::MAX_POLICY_BYTES;

use self::history::History;
use self::layout::Problem;
use self::session::Sessions;
use super::Access;
use crate::Router;

/// A form may spell each byte of a policy as three.
const MAX_FORM_BYTES: usize = 3 * MAX_POLICY_BYTES + (64 << 10);

const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

struct Console {
    router: Arc<Router>,
    access: Arc<Access>,
    sessions: Sessions,
    history: History,
}

type State = axum::extract::State<Arc<Console>>;
type Answer<T> = Result<T, Problem>;

/// The routes, and the work beside them.
pub(super) fn routes(access: Arc<Access>) -> (axum::Router, impl Future<Output = ()>) {
    let router = access.router.clone();
    let console = Arc::new(Console { router, access, sessions: Sessions::default(), history: History::default() });
    let pages = axum::Router::new()
        .route("/", get(overview::page))
        .route("/subclusters", get(subclusters::page))
        .route("/queues", get(queues::page))
        .route("/applications", get(applications::list))
        .route("/applications/{id}", get(applications::one))
        .route("/policy", get(policy::page))
        .route("/policy/versions/{version}", get(policy::version))
        .route_layer(from_fn_with_state(console.clone(), session::admit_reader));
    let changes = axum::Router::new()
        .route("/subclusters/{id}/cordon", post(subclusters::cordon))
        .route("/subclusters/{id}/uncordon", post(subclusters::uncordon))
        .route("/applications/{id}/kill", post(applications::kill))
        .route("/policy/review", post(policy::review))
        .route("/policy/apply", post(policy::apply))
        .route("/policy/versions/{version}/restore", post(policy::restore))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(from_fn_with_state(console.clone(), session::admit_operator));
    let asset = |kind: &'static str, content: String| get(([(header::CONTENT_TYPE, kind)], content));
    let open = axum::Router::new()
        .route("/session", post(session::sign_in).delete(session::sign_out))
        .route(
            "/console.css",
            asset("text/css; charset=utf-8", [plait_chart::STYLE, include_str!("console.css")].join("\n")),
        )
        .route("/console.js", asset("text/javascript; charset=utf-8", include_str!("console.js").to_owned()))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg").to_owned()))
        .fallback(async || Problem::from(tonic::Status::not_found("there is no such page")).into_response());
    let routes = pages.merge(changes).merge(open).layer(from_fn(protect)).with_state(console.clone());
    (routes, async move { console.history.keep(&console.router).await })
}

async fn protect(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
