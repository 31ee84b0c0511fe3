//! The service: it stands by until it gets the lease, and works for as long as it keeps it.

use std::time::Duration;

use plait_ipc::Keyring;
use plait_store::{GENERATOR_LEASE, Lease, Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::metrics::METRICS;
use crate::term::Term;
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
                return work(term(None)).await;
            }
            loop {
                METRICS.set_leading(false);
                let lease = win(&store, &name).await;
                METRICS.set_leading(true);
                tracing::info!(generator = name, "leading");
                let term = term(Some(lease.clone()));
                tokio::select! {
                    () = keep(&store, &lease) => tracing::warn!(generator = name, "the lease is lost, so standing by"),
                    () = work(term) => {}
                }
            }
        };
        stop.run_until_cancelled(serve).await;
        // If this fails, the lease runs out by itself.
        let _ = timeout(RENEW_EVERY, store.release(GENERATOR_LEASE, &name)).await;
    })))
}

async fn work(term: Term) {
    tokio::join!(rounds::run(&term), cleanup::kill_strays(&term), cleanup::delete_records(&term), lost::watch(&term));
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
