//! The commands that run services: one role each, or every role in one process.

pub(crate) mod agent;
pub(crate) mod gpg;
mod keys;
mod process;
pub(crate) mod proxy;
pub(crate) mod router;
pub(crate) mod up;

use std::{net::IpAddr, pin::Pin};

use anyhow::{Context, ensure};
use plait_proto::control::Secret;
use plait_store::Store;
pub(crate) use process::{Process, stop_signal};
use tokio_util::sync::CancellationToken;

use crate::settings;

const SHORTEST_SECRET: usize = 16;

/// The services of one process, which stop together.
#[derive(Default)]
pub(crate) struct Services {
    stop: CancellationToken,
    endings: Vec<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Services {
    fn token(&self) -> CancellationToken {
        self.stop.clone()
    }

    fn add(&mut self, ending: impl Future<Output = ()> + 'static) {
        self.endings.push(Box::pin(ending));
    }

    /// Runs a task that has nothing to finish.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.token().run_until_cancelled_owned(task));
    }

    /// Stops every service, and waits until each has closed its ports and ended its processes.
    pub(crate) async fn stop(self) {
        self.stop.cancel();
        for ending in self.endings {
            ending.await;
        }
    }

    /// Runs what `start` starts until Ctrl-C or SIGTERM. If it fails half way, the rest is stopped too.
    pub(crate) async fn serve(start: impl AsyncFnOnce(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let (mut services, signal) = (Self::default(), stop_signal()?);
        let running = async {
            start(&mut services).await?;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            failure = running => failure,
            () = signal => Ok(()),
        };
        services.stop().await;
        outcome
    }
}

#[derive(clap::Args)]
pub(crate) struct Bind {
    /// The address to listen on. 0.0.0.0 means every interface
    #[arg(long, env = "PLAIT_BIND", default_value = "127.0.0.1", value_name = "IP")]
    bind: IpAddr,
}

#[derive(clap::Args)]
pub(crate) struct SharedStore {
    /// The federation's Redis: redis://, redis+sentinel:// or redis+cluster://, with rediss for TLS
    #[arg(long, env = "PLAIT_STORE", hide_env_values = true, value_name = "URL", value_parser = settings::secret)]
    store: Option<Secret>,
}

impl SharedStore {
    async fn open(&self) -> anyhow::Result<Store> {
        let url = self.store.as_ref().context("no store is given: pass --store redis://HOST, or set PLAIT_STORE")?;
        Ok(Store::open(url.expose()).await?)
    }
}

/// A secret that a service cannot run without.
fn required(secret: Option<&Secret>, key: &str) -> anyhow::Result<Secret> {
    let advice = format!("set PLAIT_{}, or {key} in the --config file", key.to_uppercase());
    let secret = secret.with_context(|| format!("a secret is missing: {advice}"))?;
    ensure!(
        secret.expose().len() >= SHORTEST_SECRET,
        "{key} is too easy to guess: use {SHORTEST_SECRET} characters or more"
    );
    ensure!(
        secret.expose().bytes().all(|byte| byte.is_ascii_graphic()),
        "{key} may hold only printable ASCII, with no spaces"
    );
    Ok(secret.clone())
}
