//! The service: it stands by until it gets the lease, and works for as long as it keeps it.

use std::sync::Arc;
use std::time::Duration;

use plait_ipc::Keyring;
use plait_policy::Policy;
use plait_store::{GENERATOR_LEASE, Lease, PolicyVersion, Store, StoreError, Watch};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::metrics::METRICS;
use crate::rms::Rms;
use crate::{cleanup, lost, rounds};

/// A standby takes over within this and one [`RETRY`] of the leader's last renewal.
const LEASE_LASTS: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct Config {
    /// Takes no lease, changes nothing, and logs what it would do.
    pub dry_run: bool,
    /// How long a sub-cluster must be silent before it counts as lost.
    pub lost_after: Duration,
    /// How often to look for orphaned secondaries and for jobs that run twice.
    pub clean_every: Duration,
    /// How long a record stays after its application has ended, at least. Old records are looked for this often.
    pub record_grace: Duration,
    pub keyring: Keyring,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dry_run: false,
            // As long as an RM waits for a silent node.
            lost_after: Duration::from_mins(10),
            clean_every: Duration::from_secs(30),
            record_grace: Duration::from_mins(10),
            keyring: Keyring::default(),
        }
    }
}

pub struct Handle(JoinHandle<()>);

impl Handle {
    /// Waits until the generator has stopped and given up its lease.
    pub async fn stopped(self) {
        self.0.await.expect("the generator does not panic");
    }
}

/// Leads or stands by until `stop`.
pub async fn start(config: Config, store: Store, stop: CancellationToken) -> Result<Handle, StoreError> {
    let watch = store.watch().await?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name = format!("{host}/{}/{:04x}", std::process::id(), rand::random::<u16>());
    Ok(Handle(tokio::spawn(async move {
        let term = |lease| Term::new(config.clone(), store.clone(), watch.clone(), lease);
        let serve = async {
            if config.dry_run {
                tracing::info!("this is a dry run: the generator changes nothing");
                return term(None).work().await;
            }
            loop {
                METRICS.set_leading(false);
                let lease = win(&store, &name).await;
                METRICS.set_leading(true);
                tracing::info!(generator = name, "leading");
                let term = term(Some(lease.clone()));
                tokio::select! {
                    () = keep(&store, &lease) => tracing::warn!(generator = name, "the lease is lost, so standing by"),
                    () = term.work() => {}
                }
            }
        };
        stop.run_until_cancelled(serve).await;
        // If this fails, the lease runs out by itself.
        let _ = timeout(RENEW_EVERY, store.release(GENERATOR_LEASE, &name)).await;
    })))
}

async fn win(store: &Store, name: &str) -> Lease {
    let mut announced = false;
    loop {
        match store.lease(GENERATOR_LEASE, name, LEASE_LASTS).await {
            Ok(Some(lease)) => return lease,
            Ok(None) if !std::mem::replace(&mut announced, true) => tracing::info!(generator = name, "standing by"),
            _ => {}
        }
        sleep(RETRY).await;
    }
}

/// Renews the lease, and returns once this tenure is over.
async fn keep(store: &Store, lease: &Lease) {
    let mut renewed = Instant::now();
    while renewed.elapsed() < LEASE_LASTS {
        sleep(RENEW_EVERY).await;
        let asked = Instant::now();
        match store.lease(GENERATOR_LEASE, &lease.holder, LEASE_LASTS).await {
            Ok(Some(held)) if held.fence == lease.fence => renewed = asked,
            Ok(_) => return,
            Err(_) => {}
        }
    }
}

/// One tenure of the lease, or a dry run. Nothing that it has learnt outlasts it.
pub(crate) struct Term {
    pub config: Config,
    pub store: Store,
    pub watch: Watch,
    pub rms: Rms,
    /// `None` in a dry run.
    pub lease: Option<Lease>,
    policy: Mutex<(Option<Arc<PolicyVersion>>, Arc<Policy>)>,
}

impl Term {
    fn new(config: Config, store: Store, watch: Watch, lease: Option<Lease>) -> Self {
        Self {
            rms: Rms::new(watch.clone(), config.keyring.clone()),
            config,
            store,
            watch,
            lease,
            policy: Mutex::default(),
        }
    }

    async fn work(&self) {
        tokio::join!(rounds::run(self), cleanup::kill_strays(self), cleanup::delete_records(self), lost::watch(self));
    }

    /// To be asked just before each change that the store itself cannot fence. False in a dry run.
    pub(crate) async fn may_act(&self) -> Result<bool, StoreError> {
        let Some(lease) = &self.lease else { return Ok(false) };
        self.store.check_tenure(lease).await.map(|()| true)
    }

    /// The policy in force, or the last that could be read.
    pub(crate) async fn policy(&self) -> Arc<Policy> {
        let mut known = self.policy.lock().await;
        let stored = self.watch.current().policy.clone();
        if let Some(stored) = stored.filter(|stored| known.0.as_ref().is_none_or(|known| !Arc::ptr_eq(known, stored))) {
            known.0 = Some(stored.clone());
            match plait_proto::aside(move || Policy::parse(&stored.text)).await {
                Ok(policy) => known.1 = Arc::new(policy),
                Err(error) => tracing::error!(%error, "keeping the earlier policy"),
            }
        }
        known.1.clone()
    }
}

/// Logs the first of a run of failures of something that is done again and again.
#[derive(Default)]
pub(crate) struct Trouble(bool);

impl Trouble {
    pub(crate) fn note(&mut self, purpose: &str, outcome: Result<(), StoreError>) {
        match outcome {
            Err(StoreError::Contended) => {}
            Err(error) if !std::mem::replace(&mut self.0, true) => tracing::warn!(%error, "cannot {purpose}"),
            Err(_) => {}
            Ok(()) => self.0 = false,
        }
    }
}
