//! One sub-cluster as a Router reaches it: its addresses, its health and the bound on calls to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use plait_ipc::{CallError, Client, Endpoints, Identity, WebClient};
use plait_policy::SubclusterId;
use plait_proto::protocol;
use plait_proto::site::RmAddress;
use plait_proto::yarn::{GetClusterMetricsRequest, Token};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{sleep, timeout};

use crate::Failure;
use crate::metrics::Counters;
use crate::security::Security;

const PROBE_PAUSE: Duration = Duration::from_secs(1);
/// With the pause, this bounds how long a dead sub-cluster passes for a live one.
const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a call queues for its turn before it counts as not sent.
const TURN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Upstream {
    pub id: SubclusterId,
    pub rms: Vec<RmAddress>,
    pub web: WebClient,
    /// Differs from that of an earlier upstream with the same id and other addresses.
    pub(crate) serial: u64,
    client: Endpoints,
    admin: Endpoints,
    scheduler: Endpoints,
    pub(crate) counters: Counters,
    turns: Semaphore,
    most_turns: usize,
    health: watch::Sender<Health>,
}

/// What this Router's latest probe found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Unprobed,
    Up,
    Down(String),
}

impl Upstream {
    /// It is probed for as long as it exists.
    pub(crate) fn start(
        id: SubclusterId,
        rms: Vec<RmAddress>,
        calls_in_flight: usize,
        security: &Arc<Security>,
    ) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        if rms.iter().any(|rm| rm.security.kerberos.is_some()) {
            security.note_secure_member(&id);
        }
        let keyring = &security.keyring;
        let upstream = Arc::new(Self {
            counters: Counters::of(&id),
            id,
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            client: keyring.endpoints(&rms, |rm| &rm.client),
            admin: keyring.endpoints(&rms, |rm| &rm.admin),
            scheduler: keyring.endpoints(&rms, |rm| &rm.scheduler),
            web: keyring.web(&rms),
            rms,
            turns: Semaphore::new(calls_in_flight),
            most_turns: calls_in_flight,
            health: watch::Sender::new(Health::Unprobed),
        });
        let client = Client::new(upstream.client.clone(), protocol::CLIENT, Identity::Own);
        tokio::spawn(probe(Arc::downgrade(&upstream), client, security.clone()));
        upstream
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.health.borrow(), Health::Down(_))
    }

    /// Runs a call within the bound on calls in flight, so that a slow sub-cluster ties up only its own share.
    pub(crate) async fn guard<T>(&self, call: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
        self.turn().await?.end(call.await)
    }

    /// The first half of [`Self::guard`], whose state holds its call twice over.
    pub(crate) async fn turn(&self) -> Result<Turn<'_>, CallError> {
        let permit = match self.turns.try_acquire() {
            Ok(permit) => permit,
            Err(_) => match Box::pin(timeout(TURN_TIMEOUT, self.turns.acquire())).await {
                Ok(Ok(permit)) => permit,
                _ => return Err(CallError::NotSent("too many calls are waiting for its ResourceManager".into())),
            },
        };
        Ok(Turn { counters: &self.counters, _permit: permit })
    }

    pub(crate) fn calls_in_flight(&self) -> usize {
        self.most_turns - self.turns.available_permits()
    }

    pub(crate) fn failure(&self, error: CallError) -> Failure {
        Failure { subcluster: self.id.clone(), error }
    }

    /// Waits until a probe has failed, and gives the cause.
    pub(crate) async fn went_down(&self) -> String {
        let mut health = self.health.subscribe();
        loop {
            if let Health::Down(cause) = &*health.borrow_and_update() {
                return cause.clone();
            }
            // The sender is in `self`, so this cannot fail.
            let _ = health.changed().await;
        }
    }

    /// A client of its scheduler port, on a connection of its own.
    pub(crate) fn scheduler(&self, token: Token) -> Client {
        Client::new(self.scheduler.clone(), protocol::SCHEDULER, Identity::Token(token))
    }

    pub(crate) fn endpoints(&self, protocol: &str) -> Endpoints {
        if protocol == protocol::ADMIN { self.admin.clone() } else { self.client.clone() }
    }
}

/// One call's place among those in flight.
pub(crate) struct Turn<'a> {
    counters: &'a Counters,
    _permit: SemaphorePermit<'a>,
}

impl Turn<'_> {
    pub(crate) fn end<T>(self, outcome: Result<T, CallError>) -> Result<T, CallError> {
        outcome.inspect_err(|error| self.counters.note(error))
    }
}

async fn probe(upstream: Weak<Upstream>, client: Client, security: Arc<Security>) {
    loop {
        let outcome = client.call(&GetClusterMetricsRequest {}, PROBE_TIMEOUT).await;
        let Some(upstream) = upstream.upgrade() else { return };
        // Its agent was given only its host, and so could not tell.
        if matches!(&outcome, Err(CallError::Remote(refusal)) if refusal.message.contains("SIMPLE authentication is not"))
        {
            security.note_secure_member(&upstream.id);
        }
        // An RM that refuses the Router's own user is alive, and may well serve the callers.
        let silence = outcome.err().map(|error| upstream.failure(error)).filter(Failure::is_silence);
        match (&silence, upstream.is_down()) {
            (Some(Failure { error, .. }), false) => tracing::warn!(subcluster = %upstream.id, %error, "it is down"),
            (None, true) => tracing::info!(subcluster = %upstream.id, "it is back"),
            _ => {}
        }
        upstream.health.send_replace(silence.map_or(Health::Up, |failure| Health::Down(failure.error.to_string())));
        drop(upstream);
        sleep(PROBE_PAUSE).await;
    }
}
