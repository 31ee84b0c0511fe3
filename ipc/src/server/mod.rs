//! The server: accepts connections, signs callers in, and runs each connection's calls side by side.

pub(crate) mod connection;
mod running;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use plait_proto::{Call, wire::Malformed};
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Admission, Budget, Caller, Exception, Lobby, class};

const MAX_CONNECTIONS: usize = 50_000;
const MAX_SIGNING_IN: usize = 2048;
/// Apart from the budget of calls, so that strangers cannot spend that.
const SIGN_IN_BUDGET: usize = 16 << 20;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// One protocol's behaviour.
pub trait Service: Send + Sync + 'static {
    /// One of [`plait_proto::protocol`].
    fn protocol(&self) -> &'static str;

    /// A port may take the calls of a second protocol, if their methods have other names.
    fn serves(&self, protocol: &str) -> bool {
        protocol == self.protocol()
    }

    /// It is asked for each new connection.
    fn admission(&self) -> Admission {
        Admission::default()
    }

    /// A larger frame ends its connection.
    fn max_request_bytes(&self) -> usize {
        16 << 20
    }

    /// Finds the password for a token's identifier. The caller has yet to prove that it knows it.
    fn check_token(&self, _identifier: Bytes) -> impl Future<Output = Result<TokenGrant, Exception>> + Send {
        async { Err(Exception::new(class::INVALID_TOKEN, "This server has issued no tokens")) }
    }

    /// Decides whether a caller who signed in with Kerberos may act for another user, as it asks to.
    fn check_proxy_user(&self, caller: &Caller) -> impl Future<Output = Result<(), Exception>> + Send {
        let real_user = caller.real_user.as_deref().unwrap_or_default();
        let message = format!("User: {real_user} is not allowed to impersonate {}", caller.user);
        async { Err(Exception::new(class::AUTHORIZATION, message)) }
    }

    /// Answers one call. It runs to its end even if the caller hangs up, so it must bound its own waits.
    fn call(&self, request: Request) -> impl Future<Output = Result<Bytes, Exception>> + Send;
}

/// A token's password, and the user that it stands for.
pub struct TokenGrant {
    pub password: Bytes,
    pub user: String,
}

pub struct Request {
    /// The same for all calls of a connection.
    pub caller: Arc<Caller>,
    pub method: String,
    pub body: Bytes,
    /// What the client wants an audit log to say of the call, still encoded.
    pub caller_context: Option<Bytes>,
}

impl Request {
    pub fn decode<M: Message + Default>(&self) -> Result<M, Exception> {
        Ok(M::decode(self.body.clone()).map_err(Malformed::from)?)
    }

    /// Decodes the request, and encodes what `handle` makes of it.
    pub fn answer<C: Call>(&self, handle: impl FnOnce(C) -> Result<C::Reply, Exception>) -> Result<Bytes, Exception> {
        Ok(handle(self.decode()?)?.encode_to_vec().into())
    }
}

/// Serves until `stop`. It then frees the port, gives running calls a moment to end, and closes every connection.
pub async fn serve<S: Service>(listener: TcpListener, service: Arc<S>, stop: CancellationToken) {
    let connections = TaskTracker::new();
    let mut signing_in = Lobby::new(MAX_SIGNING_IN);
    let budgets = [Budget::new(SIGN_IN_BUDGET), Budget::for_requests_of(service.max_request_bytes())];
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (stream, peer) = match accepted {
            Ok(_) if connections.len() >= MAX_CONNECTIONS => continue,
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        let doorway = connection::Doorway { peer, displaced: signing_in.enter(), budgets: budgets.clone() };
        connections.spawn(connection::run(stream, doorway, service.clone(), stop.clone()));
    }
    // A child process that is just starting holds a copy of the socket, and closing ours alone would leave it listening.
    let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
    drop((listener, signing_in));
    connections.close();
    connections.wait().await;
}
