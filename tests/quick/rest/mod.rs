//! The Router's web port.

mod forwarding;
mod job_pages;
mod reads;
mod starting;

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::ConnectInfo;
use axum::response::{IntoResponse, Response as Answer};
use http::{Request, Response};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::federation::{Builder, Federation, ScriptedRm};

fn url(federation: &Federation, path: &str) -> String {
    format!("http://{}{path}", federation.routers[0].addresses.web)
}

async fn send(federation: &Federation, method: &str, path: &str, body: impl ToString) -> Response<String> {
    let request = Request::builder().method(method).uri(url(federation, &format!("/ws/v1/cluster{path}")));
    let request = request.header("content-type", "application/json").body(body.to_string()).unwrap();
    plait_harness::http::send(request).await.unwrap()
}

async fn get(federation: &Federation, path: &str) -> Response<String> {
    send(federation, "GET", path, "").await
}

#[track_caller]
fn json(answer: &Response<String>, status: u16) -> Value {
    assert_eq!(answer.status(), status, "{}", answer.body());
    serde_json::from_str(answer.body()).unwrap()
}

#[track_caller]
fn refusal(answer: &Response<String>, status: u16) -> String {
    json(answer, status)["RemoteException"]["message"].as_str().unwrap().to_owned()
}

/// A web server that answers as a test tells it to, and keeps the requests. It stops when it is dropped.
struct ScriptedWeb {
    url: String,
    seen: Arc<Mutex<Vec<Request<Bytes>>>>,
    _stop: DropGuard,
}

impl ScriptedWeb {
    async fn start<A: IntoResponse>(answer: impl Fn(&Request<Bytes>) -> A + Clone + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let kept = seen.clone();
        let app = axum::Router::new().fallback(async move |head: http::request::Parts, body: Bytes| -> Answer {
            let request = Request::from_parts(head, body);
            let answer = answer(&request).into_response();
            kept.lock().unwrap().push(request);
            answer
        });
        let stop = CancellationToken::new();
        let server = axum::serve(listener, app.into_make_service_with_connect_info::<std::net::SocketAddr>());
        tokio::spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Self { url, seen, _stop: stop.drop_guard() }
    }

    fn take_requests(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn peer_of(request: &Request<Bytes>) -> std::net::IpAddr {
    request.extensions().get::<ConnectInfo<std::net::SocketAddr>>().unwrap().ip()
}

/// A federation whose members `sc0`, `sc1` and so on have these web ports, and all the same client port.
fn over(webs: &[&ScriptedWeb], rm: &ScriptedRm) -> Builder {
    webs.iter().enumerate().fold(Federation::builder(), |builder, (number, web)| {
        let address = plait_proto::site::RmAddress { web: web.url.clone(), ..rm.address.clone() };
        builder.member(&format!("sc{number}"), &[address])
    })
}
