//! Who may read the console, and who may change things through it.
//!
//! There is no cookie. A browser would send one to every port of this host, and jobs serve pages on those. A session's
//! token stays in the storage of the console's own origin, and only the console's script adds it to a request. A
//! Kerberos ticket is sent unasked too, so all that it buys is a token, which no other origin can read.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use plait_ipc::token::fingerprint;
use plait_proto::control::Secret;
use tonic::Status;

use super::layout::Problem;
use super::{Answer, Console, State};
use crate::control::access::Operator;
use crate::security::Actor;

const LIFE: Duration = Duration::from_hours(12);
const MAX_SESSIONS: u64 = 10_000;
/// The author of a change, if whoever holds the secret gave no name.
const NAMELESS: &str = "console";

/// By the fingerprint of the token, with the name that changes are made under.
pub(super) struct Sessions(Cache<String, (Operator, String)>);

impl Default for Sessions {
    fn default() -> Self {
        let cache = Cache::builder().max_capacity(MAX_SESSIONS).eviction_policy(EvictionPolicy::lru());
        Self(cache.time_to_live(LIFE).build())
    }
}

fn token(headers: &HeaderMap) -> Option<String> {
    headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Session ").map(fingerprint)
}

impl Console {
    /// A session's rights are checked at each use, so that they end with the secret or the admin's standing.
    async fn operator(&self, request: &Parts) -> Result<Actor, Status> {
        let expired = || Status::unauthenticated("sign in first");
        if request.headers.get(AUTHORIZATION).is_some_and(|header| header.as_bytes().starts_with(b"Bearer ")) {
            return Ok(self.access.operator(request).await?.actor(&mut NAMELESS.to_owned()));
        }
        let (operator, mut name) =
            token(&request.headers).and_then(|token| self.sessions.0.get(&token)).ok_or_else(expired)?;
        let peer: SocketAddr = self.access.private_peer(request)?;
        match &operator {
            Operator::BySecret { fingerprint, .. } if !self.access.is_operators(fingerprint) => return Err(expired()),
            Operator::BySecret { .. } => {}
            Operator::ByKerberos(actor) => self.router.require_operator(&actor.name).await?,
        }
        Ok(Actor { peer, ..operator.actor(&mut name) })
    }
}

/// The pages show every user's jobs whatever their ACLs, so reading needs an operator even with Hadoop's security off.
pub(super) async fn admit_reader(console: State, request: Request, next: Next) -> Answer<Response> {
    let (head, body) = request.into_parts();
    console.operator(&head).await?;
    Ok(next.run(Request::from_parts(head, body)).await)
}

pub(super) async fn admit_operator(console: State, request: Request, next: Next) -> Answer<Response> {
    let (mut head, body) = request.into_parts();
    let actor = console.operator(&head).await?;
    head.extensions.insert(actor);
    // In a task of its own, so that hanging up cannot come between a change and its audit record.
    let change = tokio::spawn(next.run(Request::from_parts(head, body)));
    Ok(change.await.map_err(|_| Status::internal("the change was cut short"))?)
}

/// Takes `Bearer SECRET` or a ticket, and gives a token and a name.
pub(super) async fn sign_in(console: State, ConnectInfo(peer): ConnectInfo<SocketAddr>, head: Parts) -> Response {
    let operator = match console.access.operator(&head).await {
        Ok(operator) => operator,
        Err(refusal) => {
            let mut response = Problem::from(refusal).into_response();
            if console.router.has_keytab() && !head.headers.contains_key(AUTHORIZATION) {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Negotiate"));
            }
            return response;
        }
    };
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let given = query.filter(|(key, _)| key == "name").map(|(_, name)| format!("{:.100}", name.trim())).next();
    let mut name = given.filter(|name| !name.is_empty()).unwrap_or(NAMELESS.to_owned());
    let (actor, token) = (operator.actor(&mut name), Secret::random());
    tracing::info!(name = ?actor.name, proof = ?actor.proof, %peer, "an operator has signed in to the console");
    console.sessions.0.insert(fingerprint(token.expose().as_bytes()), (operator, name.clone()));
    axum::Json(serde_json::json!({ "token": token.expose(), "name": name })).into_response()
}

pub(super) async fn sign_out(console: State, headers: HeaderMap) -> StatusCode {
    token(&headers).into_iter().for_each(|token| console.sessions.0.invalidate(&token));
    StatusCode::NO_CONTENT
}
