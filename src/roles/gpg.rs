//! `plait gpg`.

use std::time::Duration;

use plait_gpg::Config;
use plait_ipc::Keyring;
use plait_store::Store;

use super::{Process, Services, SharedStore, keys::Keys};
use crate::settings;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take no lease and change nothing, but log what would be done
    #[arg(long, env = "PLAIT_DRY_RUN")]
    dry_run: bool,
    #[command(flatten)]
    generator: GeneratorSettings,
    #[command(flatten)]
    store: SharedStore,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    pub process: Process,
}

impl Args {
    pub(crate) async fn start(self, services: &mut Services) -> anyhow::Result<()> {
        let config = self.generator.config(self.keys.open(&[]).await?);
        start(Config { dry_run: self.dry_run, ..config }, self.store.open().await?, services).await
    }
}

#[derive(clap::Args)]
pub(super) struct GeneratorSettings {
    /// How long a sub-cluster must be silent before its jobs with on_lost = "resubmit" start elsewhere [default: 10m]
    #[arg(long, env = "PLAIT_LOST_AFTER", value_name = "TIME", value_parser = settings::duration)]
    lost_after: Option<Duration>,
    /// How long an ended job's record stays at least. It also stays while its ResourceManager knows the job [default: 10m]
    #[arg(long, env = "PLAIT_KEEP_RECORDS", value_name = "TIME", value_parser = settings::duration)]
    keep_records: Option<Duration>,
}

impl GeneratorSettings {
    pub(super) fn config(&self, keyring: Keyring) -> Config {
        let defaults = Config::default();
        let record_grace = self.keep_records.unwrap_or(defaults.record_grace);
        Config { lost_after: self.lost_after.unwrap_or(defaults.lost_after), record_grace, keyring, ..defaults }
    }
}

pub(super) async fn start(config: Config, store: Store, services: &mut Services) -> anyhow::Result<()> {
    services.add(plait_gpg::start(config, store, services.token()).await?.stopped());
    Ok(())
}
