//! The agent: it registers one sub-cluster, and keeps the store's picture of it up to date.
//!
//! It holds nothing that it could not read again, so two agents may watch the same ResourceManager.

mod apps;
mod inventory;
mod load;
mod metrics;
mod pages;
mod queues;
mod rm;
#[cfg(test)]
mod tests;

use std::time::Duration;

use plait_ipc::Keyring;
use plait_policy::SubclusterId;
use plait_proto::site::RmAddress;
use plait_store::{Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use rm::{PollError, Rm};

/// Each job rests this many times as long as it took, so that a big or busy ResourceManager is asked less often.
const REST_PER_WORK: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub struct Config {
    pub id: SubclusterId,
    /// One ResourceManager, or those of an HA set.
    pub rms: Vec<RmAddress>,
}

pub struct Handle(JoinHandle<()>);

impl Handle {
    /// Waits until the agent has stopped.
    pub async fn stopped(self) {
        self.0.await.expect("the agent does not panic");
    }
}

/// Registers the member, and polls until `stop`. The ResourceManager need not be up yet.
pub async fn start(config: Config, store: Store, stop: CancellationToken) -> Result<Handle, StoreError> {
    start_with(config, &Keyring::default(), store, stop).await
}

/// As [`start`], for a cluster that may demand Kerberos or TLS.
pub async fn start_with(
    config: Config,
    keyring: &Keyring,
    store: Store,
    stop: CancellationToken,
) -> Result<Handle, StoreError> {
    if !store.register(&config.id, &config.rms).await? {
        tracing::warn!(subcluster = %config.id, "an operator has removed it; `plait subcluster add` brings it back");
    }
    let agent = Agent { rm: Rm::new(&config.rms, keyring), config, store };
    Ok(Handle(tokio::spawn(async move {
        let jobs = async {
            tokio::join!(
                agent.repeat(load::Reporter::default()),
                agent.repeat(apps::EndWatcher::default()),
                agent.repeat(apps::Sweeper),
            )
        };
        stop.run_until_cancelled(jobs).await;
    })))
}

struct Agent {
    config: Config,
    store: Store,
    rm: Rm,
}

/// Something that the agent does again and again.
trait Job {
    /// Completes "cannot ..." in the log.
    const PURPOSE: &str;
    const EVERY: Duration;

    async fn run(&mut self, agent: &Agent) -> Result<(), PollError>;
}

impl Agent {
    async fn repeat<J: Job>(&self, mut job: J) {
        let mut failing = false;
        loop {
            let began = Instant::now();
            let outcome = job.run(self).await;
            match &outcome {
                Err(error) if !failing => tracing::warn!(subcluster = %self.config.id, %error, "cannot {}", J::PURPOSE),
                Ok(()) if failing => tracing::info!(subcluster = %self.config.id, "can {} again", J::PURPOSE),
                _ => {}
            }
            failing = outcome.is_err();
            metrics::count_poll(&self.config.id, began.elapsed(), failing);
            // Time spent on a ResourceManager that is away says nothing of the cost, and its return should show soon.
            let rest = if failing { Duration::ZERO } else { began.elapsed() * REST_PER_WORK };
            sleep(rest.min(LONGEST_REST).max(J::EVERY)).await;
        }
    }
}
