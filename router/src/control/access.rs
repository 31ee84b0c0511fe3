//! Who may use the control port: nodes by their secret, and operators by theirs or by Kerberos.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::AUTHORIZATION;
use http::request::Parts;
use plait_ipc::token::fingerprint;
use plait_proto::control::Secret;
use tonic::Status;

use crate::Router;
use crate::http::Private;
use crate::security::Actor;

pub(crate) struct Access {
    pub(super) router: Arc<Router>,
    /// The fingerprints of the secrets that this Router was started with. Comparing those gives no secret away.
    pub(super) operator: String,
    pub(super) node: String,
    own_node: String,
}

/// An operator who has signed in. Each request behind [`admit_operator`] has one among its extensions.
#[derive(Debug, Clone)]
pub(crate) enum Operator {
    BySecret { fingerprint: String, peer: SocketAddr },
    ByKerberos(Actor),
}

impl Operator {
    /// A secret names nobody, so its holder's word is taken. A ticket overrides that word.
    pub(crate) fn actor(&self, author: &mut String) -> Actor {
        match self {
            Self::BySecret { peer, .. } => Actor { name: author.clone(), proof: "secret".to_owned(), peer: *peer },
            Self::ByKerberos(actor) => {
                author.clone_from(&actor.name);
                actor.clone()
            }
        }
    }
}

impl Access {
    /// Takes the operator's secret, the nodes', and that of a proxy in this process.
    pub(crate) fn new(router: Arc<Router>, secrets: [&Secret; 3]) -> Arc<Self> {
        let [operator, node, own_node] = secrets.map(|secret| fingerprint(secret.expose().as_bytes()));
        Arc::new(Self { router, operator, node, own_node })
    }

    /// Checks `Authorization: Bearer SECRET`, or `Negotiate` by an admin of every sub-cluster. No cookie of the web
    /// port counts here, because jobs' own pages are served there.
    pub(crate) async fn operator(&self, request: &Parts) -> Result<Operator, Status> {
        let peer = self.private_peer(request)?;
        let negotiated = self.router.negotiate(&request.headers, peer).await;
        if let Some((caller, _)) = negotiated.map_err(|error| Status::unauthenticated(error.to_string()))? {
            let allowed = self.router.require_operator(&caller.user).await;
            allowed.map_err(|error| Status::permission_denied(error.to_string()))?;
            return Ok(Operator::ByKerberos(Actor::from(&caller)));
        }
        match bearer(request)? {
            fingerprint if self.is_operators(&fingerprint) => Ok(Operator::BySecret { fingerprint, peer }),
            other if self.is_nodes(&other) => {
                Err(Status::permission_denied("that is the node secret; use the operator's"))
            }
            _ => Err(Status::unauthenticated("wrong secret; use the Router's operator_secret")),
        }
    }

    fn node(&self, request: &Parts) -> Result<(), Status> {
        self.private_peer(request)?;
        match bearer(request)? {
            offered if self.is_nodes(&offered) => Ok(()),
            // It would work, but then it would come to lie on every node.
            other if self.is_operators(&other) => {
                Err(Status::permission_denied("that is the operator's secret; use the node secret"))
            }
            _ => Err(Status::unauthenticated("wrong secret; use the Router's node_secret")),
        }
    }

    pub(crate) fn is_operators(&self, fingerprint: &str) -> bool {
        self.router.federation().view.secrets.operator.accepts(&self.operator, fingerprint)
    }

    pub(super) fn is_nodes(&self, fingerprint: &str) -> bool {
        fingerprint == self.own_node || self.router.federation().view.secrets.node.accepts(&self.node, fingerprint)
    }

    pub(super) fn private_peer(&self, request: &Parts) -> Result<SocketAddr, Status> {
        match (request.extensions.get(), request.extensions.get::<Private>()) {
            (Some(ConnectInfo(peer)), private) if private.is_some() || !self.router.is_secure() => Ok(*peer),
            _ => Err(Status::permission_denied("a secure federation's control port needs TLS from another machine")),
        }
    }
}

fn bearer(request: &Parts) -> Result<String, Status> {
    let secret = request.headers.get(AUTHORIZATION).and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
    let missing = || Status::unauthenticated("this call needs the header `authorization: Bearer SECRET`");
    secret.map(fingerprint).ok_or_else(missing)
}

/// Nothing of a refused call's body is read.
pub(super) async fn admit_operator(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    match access.operator(&head).await {
        Ok(operator) => head.extensions.insert(operator),
        Err(refusal) => return refusal.into_http(),
    };
    // In a task of its own, so that hanging up cannot come between a change and its audit record.
    let call = tokio::spawn(next.run(Request::from_parts(head, body)));
    call.await.unwrap_or_else(|_| Status::internal("the call was cut short").into_http())
}

pub(super) async fn admit_node(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    match access.node(&head) {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(refusal) => refusal.into_http(),
    }
}
