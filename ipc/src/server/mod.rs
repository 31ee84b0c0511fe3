//! The server: accepts connections, signs callers in, and runs each connection's calls side by side.

mod connection;

use std::{
    collections::VecDeque,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use plait_proto::{Call, wire::Malformed};
use prost::Message;
use tokio::{net::TcpListener, sync::oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Caller, Exception, Security, class};

const MAX_CONNECTIONS: usize = 50_000;
/// Past this many, the oldest unfinished sign-in is dropped, so that stalled peers cannot lock others out.
const MAX_SIGNING_IN: usize = 2048;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// One protocol's behaviour.
pub trait Service: Send + Sync + 'static {
    /// One of [`plait_proto::protocol`].
    fn protocol(&self) -> &'static str;

    /// Whether a caller may simply say who it is. A scheduler port takes tokens only.
    fn accepts_simple(&self) -> bool {
        true
    }

    /// Whether to offer sign-in by token. A stock client that holds one for this address tries nothing else.
    fn accepts_tokens(&self) -> bool {
        true
    }

    fn security(&self) -> &Security {
        static DEFAULT: LazyLock<Security> = LazyLock::new(Security::default);
        &DEFAULT
    }

    /// A larger frame ends its connection.
    fn max_request_bytes(&self) -> usize {
        64 << 20
    }

    /// Finds the password for a token's identifier. The caller has yet to prove that it knows it.
    fn check_token(&self, _identifier: Bytes) -> impl Future<Output = Result<TokenGrant, Exception>> + Send {
        async { Err(Exception::new(class::INVALID_TOKEN, "This server has issued no tokens")) }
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
    let mut signing_in: VecDeque<oneshot::Sender<()>> = VecDeque::new();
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
        if signing_in.len() == MAX_SIGNING_IN {
            signing_in.retain(|place| !place.is_closed());
            signing_in.drain(..(signing_in.len() + 1).saturating_sub(MAX_SIGNING_IN));
        }
        let (place, displaced) = oneshot::channel();
        signing_in.push_back(place);
        connections.spawn(connection::run(stream, peer, service.clone(), displaced, stop.child_token()));
    }
    drop((listener, signing_in));
    connections.close();
    connections.wait().await;
}
