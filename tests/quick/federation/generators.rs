//! Generators for the in-process federation.

use std::time::Duration;

use plait_gpg::{Config, Handle};
use plait_harness::eventually;
use plait_store::{Store, now_ms};
use tokio_util::sync::CancellationToken;

use super::Federation;

pub(crate) struct Generator {
    handle: Handle,
    stop: CancellationToken,
}

impl Federation {
    /// One that cleans up all the time, and takes a sub-cluster for lost after a second. It returns once one leads.
    pub(crate) async fn start_generator(&self) -> Generator {
        let started = now_ms();
        let generator = self.start_generator_with(|_| {}).await;
        let leads = async || self.store.standings().await.unwrap().filter(|it| it.written_ms >= started);
        eventually("a generator to lead", leads).await;
        generator
    }

    pub(crate) async fn start_generator_with(&self, adjust: impl FnOnce(&mut Config)) -> Generator {
        let soon = Duration::from_millis(100);
        let mut config =
            Config { lost_after: Duration::from_secs(1), clean_every: soon, record_grace: soon, ..Config::default() };
        adjust(&mut config);
        let (store, stop) = (Store::on(self.backend.clone()).await.unwrap(), self.stop.child_token());
        Generator { handle: plait_gpg::start(config, store, stop.clone()).await.unwrap(), stop }
    }
}

impl Generator {
    pub(crate) async fn stop(self) {
        self.stop.cancel();
        self.handle.stopped().await;
    }
}
