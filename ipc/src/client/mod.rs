//! The client: many calls of one identity share one connection, and their replies may overtake each other.

mod connection;
mod dial;
mod endpoints;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
pub use endpoints::Endpoints;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use plait_proto::Call;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use self::connection::Connection;
use crate::{CallError, Identity, SendBy, class};

/// A connection, or the attempt to make one, which all waiting calls share.
type Dialled = Shared<BoxFuture<'static, Result<Arc<Connection>, CallError>>>;

/// Connects when first used, finds the active server, reconnects after a failure and hangs up when idle.
/// It never repeats a call that may have run. Its clones share the connection.
#[derive(Clone)]
pub struct Client {
    line: Arc<Line>,
    caller_context: Option<Bytes>,
    send_by: Option<SendBy>,
}

struct Line {
    target: Arc<Target>,
    dialled: Mutex<Option<Dialled>>,
}

struct Target {
    endpoints: Endpoints,
    protocol: &'static str,
    identity: Identity,
}

impl Client {
    pub fn new(endpoints: Endpoints, protocol: &'static str, identity: Identity) -> Self {
        let target = Arc::new(Target { endpoints, protocol, identity });
        Self { line: Arc::new(Line { target, dialled: Mutex::default() }), caller_context: None, send_by: None }
    }

    /// The same client, but its calls pass on a [`Request::caller_context`](crate::Request::caller_context).
    pub fn with_caller_context(&self, caller_context: Option<Bytes>) -> Self {
        Self { line: self.line.clone(), caller_context, send_by: self.send_by }
    }

    pub fn sending_by(self, send_by: Option<SendBy>) -> Self {
        Self { send_by, ..self }
    }

    pub fn identity(&self) -> &Identity {
        &self.line.target.identity
    }

    pub fn endpoints(&self) -> &Endpoints {
        &self.line.target.endpoints
    }

    /// Connects and signs in now, for a caller that must know when its next call leaves.
    pub async fn connect(&self, timeout: Duration) -> Result<(), CallError> {
        self.line.connection(Instant::now() + timeout).await.map(drop)
    }

    pub async fn call<C: Call>(&self, request: &C, timeout: Duration) -> Result<C::Reply, CallError> {
        let reply = self.forward(C::METHOD, request.encode_to_vec().into(), timeout).await?;
        C::Reply::decode(reply).map_err(|_| CallError::BadReply)
    }

    /// Sends an encoded request, and gives the encoded reply. The time-out covers connecting too.
    pub async fn forward(&self, method: &str, request: Bytes, timeout: Duration) -> Result<Bytes, CallError> {
        let deadline = Instant::now() + timeout;
        let mut tries_left = self.endpoints().addresses().len();
        loop {
            let connection = self.line.connection(self.send_by.map_or(deadline, |it| it.0.min(deadline))).await?;
            if self.send_by.is_some_and(SendBy::has_passed) {
                return Err(CallError::NotSent(SendBy::MISSED.into()));
            }
            let outcome = connection.call(method, &request, self.caller_context.clone(), deadline).await;
            match &outcome {
                // Neither of these ran, so the next server may have it.
                Err(error) if error.is(class::STANDBY) => connection.give_up(),
                Err(CallError::NotSent(_)) => {}
                _ => return outcome,
            }
            if tries_left == 0 {
                return outcome;
            }
            tries_left -= 1;
        }
    }
}

impl Line {
    async fn connection(&self, deadline: Instant) -> Result<Arc<Connection>, CallError> {
        let dialled = {
            let endpoints = &self.target.endpoints;
            let mut slot = self.dialled.lock();
            match slot.as_ref().map(|dialled| (dialled, dialled.peek())) {
                Some((_, Some(Ok(open)))) if open.takes_calls() && open.address_index == endpoints.active() => {
                    return Ok(open.clone());
                }
                Some((dialling, None)) => dialling.clone(),
                Some((_, Some(Ok(old)))) => {
                    old.retire();
                    let suspect = old.was_given_up() && old.address_index == endpoints.active();
                    slot.insert(self.dial(endpoints.active() + usize::from(suspect))).clone()
                }
                Some((_, Some(Err(_)))) | None => slot.insert(self.dial(endpoints.active())).clone(),
            }
        };
        let late = |_| {
            CallError::NotSent(format!(
                "{} did not take a connection in time",
                self.target.endpoints.addresses().join(" or ")
            ))
        };
        // Boxed, so that the timer takes no room in the state of calls that find a connection.
        Box::pin(timeout_at(deadline, dialled)).await.map_err(late)?
    }

    fn dial(&self, first_address: usize) -> Dialled {
        let dialled = dial::any(self.target.clone(), first_address).boxed().shared();
        // It goes on when its callers time out, so that the next call finds an outcome rather than a stale attempt.
        tokio::spawn(dialled.clone());
        dialled
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(Ok(connection)) = self.dialled.get_mut().as_ref().and_then(Shared::peek) {
            connection.retire();
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("addresses", &self.endpoints().addresses()).finish_non_exhaustive()
    }
}
