//! `plait agent`.

use plait_ipc::Keyring;
use plait_store::Store;
use plait_subcluster::agent;

use super::{Process, Services, SharedStore, keys::Keys};
use crate::settings::{Subcluster, distinct};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A sub-cluster to watch: its ResourceManager's configuration folder, or its hosts on the default ports
    #[arg(long, env = "PLAIT_SUBCLUSTER", required = true, value_name = "ID=CONF_DIR|HOST")]
    subcluster: Vec<Subcluster>,
    #[command(flatten)]
    store: SharedStore,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    pub process: Process,
}

impl Args {
    pub(crate) async fn start(self, services: &mut Services) -> anyhow::Result<()> {
        distinct(&self.subcluster)?;
        let keyring = self.keys.open(&self.subcluster).await?;
        let store = self.store.open().await?;
        for subcluster in &self.subcluster {
            start(subcluster, &keyring, store.clone(), services).await?;
            tracing::info!(subcluster = %subcluster.id, "the agent is watching");
        }
        Ok(())
    }
}

pub(super) async fn start(
    subcluster: &Subcluster,
    keyring: &Keyring,
    store: Store,
    services: &mut Services,
) -> anyhow::Result<()> {
    let config = agent::Config { id: subcluster.id.clone(), rms: subcluster.rms.clone() };
    services.add(agent::start_with(config, keyring, store, services.token()).await?.stopped());
    Ok(())
}
