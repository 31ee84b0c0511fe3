//! The connections to the present primary, and the task that keeps them up and checks that it is still the primary.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, PubSubSink, PubSubStream};
use redis::{ErrorKind, InfoDict, RedisError, RedisResult};
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::locator::{Locator, PATIENCE, connect};
use super::url::Address;
use crate::backend::Hint;

/// An answer counts only if the server was confirmed as the primary this recently.
pub(super) const TRUSTED_FOR: Duration = Duration::from_secs(3);
const CONFIRM_EVERY: Duration = Duration::from_millis(500);
const RECONNECT_AFTER: Duration = Duration::from_millis(200);
const REPLICA_WAIT_MS: u64 = 500;
/// Each wait holds up the writes behind it, so a replica that is stuck is left alone for this long.
const REPLICA_REST: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum State {
    Connecting,
    Up(Arc<Session>),
    Down(String),
}

pub(super) struct Session {
    reads: MultiplexedConnection,
    /// Apart, so that waiting for a replica delays no read.
    writes: MultiplexedConnection,
    standing: Mutex<Standing>,
    /// When the last wait for a replica began. It is held during one, or several could queue past the call's deadline.
    last_wait: tokio::sync::Mutex<Option<Instant>>,
    abandoned: CancellationToken,
}

#[derive(Default)]
struct Standing {
    confirmed: Option<Instant>,
    has_replica: bool,
    replica_was_late: Option<Instant>,
}

impl Session {
    pub(super) fn reads(&self) -> MultiplexedConnection {
        self.reads.clone()
    }

    pub(super) fn writes(&self) -> MultiplexedConnection {
        self.writes.clone()
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.standing.lock().confirmed.is_some_and(|at| at.elapsed() < TRUSTED_FOR)
    }

    pub(super) fn abandon(&self) {
        self.abandoned.cancel();
    }

    /// Gives a replica a moment to receive the writes so far. That makes losses rare; epochs make them safe.
    pub(super) async fn await_replica(&self) -> RedisResult<()> {
        let worth_it = || {
            let standing = self.standing.lock();
            standing.has_replica && standing.replica_was_late.is_none_or(|at| at.elapsed() > REPLICA_REST)
        };
        if !worth_it() {
            return Ok(());
        }
        let (written, mut last_wait) = (Instant::now(), self.last_wait.lock().await);
        if worth_it() && last_wait.is_none_or(|began| began <= written) {
            let began = Instant::now();
            let copies: u32 = redis::cmd("WAIT").arg(1).arg(REPLICA_WAIT_MS).query_async(&mut self.writes()).await?;
            *last_wait = Some(began);
            if copies == 0 {
                self.standing.lock().replica_was_late = Some(Instant::now());
            }
        }
        Ok(())
    }
}

pub(super) struct Replication {
    pub(super) id: String,
    is_primary: bool,
    has_replica: bool,
}

impl Replication {
    pub(super) async fn of(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        let info: InfoDict = redis::cmd("INFO").arg("replication").query_async(connection).await?;
        Ok(Self {
            id: info.get("master_replid").ok_or_else(|| fault("it is not a data server; is it a Sentinel?"))?,
            is_primary: info.get::<String>("role").is_some_and(|role| role == "master"),
            has_replica: info.get::<u32>("connected_slaves").is_some_and(|count| count > 0),
        })
    }
}

pub(super) fn fault(what: &'static str) -> RedisError {
    (ErrorKind::Client, what).into()
}

/// Keeps a session up until nobody listens to `states`.
pub(super) async fn keep(mut locator: Locator, states: watch::Sender<State>, hints: broadcast::Sender<Hint>) {
    let sessions = async {
        loop {
            let Err(error) = serve(&mut locator, &states, &hints).await;
            // Calls wait through one attempt to reconnect. Only if that fails too are they turned away.
            if matches!(*states.borrow(), State::Up(_)) {
                tracing::debug!(%error, "reconnecting to Redis");
                states.send_replace(State::Connecting);
            } else {
                states.send_replace(State::Down(error.to_string()));
            }
            sleep(RECONNECT_AFTER).await;
        }
    };
    tokio::select! {
        () = states.closed() => {}
        () = sessions => {}
    }
}

async fn serve(
    locator: &mut Locator,
    states: &watch::Sender<State>,
    hints: &broadcast::Sender<Hint>,
) -> RedisResult<Infallible> {
    let primary = locator.find().await?;
    let client = locator.client(&primary)?;
    let (reads, writes) = tokio::try_join!(connect(&client), connect(&client))?;
    let (standing, last_wait, abandoned) = Default::default();
    let session = Arc::new(Session { reads, writes, standing, last_wait, abandoned });
    let (mut subscription, messages) = patiently(client.get_async_pubsub()).await?.split();
    patiently(subscription.subscribe(locator.url.channel())).await?;

    confirm(&session, &primary, locator, &mut subscription).await?;
    states.send_replace(State::Up(session.clone()));
    let _ = hints.send(Hint::Gap);
    let confirmations = async {
        loop {
            sleep(CONFIRM_EVERY).await;
            confirm(&session, &primary, locator, &mut subscription).await?;
            states.send_replace(State::Up(session.clone()));
        }
    };
    tokio::select! {
        failed = confirmations => failed,
        () = pass_on(messages, hints) => Err(fault("it closed the connection")),
        () = session.abandoned.cancelled() => Err(fault("a call broke off")),
    }
}

async fn confirm(
    session: &Session,
    primary: &Address,
    locator: &mut Locator,
    subscription: &mut PubSubSink,
) -> RedisResult<()> {
    let asked = Instant::now();
    let replication = Replication::of(&mut session.reads()).await?;
    if !replication.is_primary {
        return Err(fault("it is a replica; name the primary, or its Sentinels"));
    }
    locator.confirm(primary, &mut session.reads()).await?;
    // A subscription that has died in silence would hide that hints are missed.
    patiently(subscription.ping::<()>()).await?;
    let mut standing = session.standing.lock();
    (standing.confirmed, standing.has_replica) = (Some(asked), replication.has_replica);
    Ok(())
}

async fn pass_on(mut messages: PubSubStream, hints: &broadcast::Sender<Hint>) {
    while let Some(message) = messages.next().await {
        for hint in String::from_utf8_lossy(message.get_payload_bytes()).lines() {
            let _ = hints.send(Hint::Published(hint.into()));
        }
    }
}

/// The client library puts no limit on the calls of a subscription.
async fn patiently<T>(call: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(PATIENCE, call).await.map_err(std::io::Error::from)?
}
