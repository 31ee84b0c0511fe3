//! `plait router`.

use std::{
    net::{IpAddr, SocketAddr},
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{bail, ensure};
use plait_proto::control::{self, Secret};
use plait_proto::tls;
use plait_router::{Addresses, Config, Handle, Limits};
use plait_store::Store;

use super::{Bind, Process, Services, SharedStore, keys::Keys, required};
use crate::settings::{self, Ports, Subcluster};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    bind: Bind,
    #[command(flatten)]
    store: SharedStore,
    #[command(flatten)]
    router: RouterSettings,
    #[command(flatten)]
    pub process: Process,
}

impl Args {
    pub(crate) async fn start(self, services: &mut Services) -> anyhow::Result<()> {
        let config = self.router.config(self.bind.bind, &[]).await?;
        let Addresses { client, admin, web, control } =
            start(config, self.store.open().await?, services).await?.addresses;
        tracing::info!(%client, %admin, %web, %control, "the Router is listening");
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct RouterSettings {
    #[arg(long, env = "PLAIT_OPERATOR_SECRET", hide = true, value_parser = settings::secret)]
    pub operator_secret: Option<Secret>,
    #[arg(long, env = "PLAIT_NODE_SECRET", hide = true, value_parser = settings::secret)]
    pub node_secret: Option<Secret>,
    #[arg(long, env = "PLAIT_SEALING_SECRET", hide = true, value_parser = settings::secret)]
    pub sealing_secret: Option<Secret>,
    /// Where users reach the REST port, if that is not this host. Jobs' tracking URLs start with it
    #[arg(long, env = "PLAIT_WEB_URL", value_name = "URL")]
    web_url: Option<String>,
    /// Calls a second that one user may make
    #[arg(long, env = "PLAIT_USER_RATE", default_value_t = Limits::default().user_rate, value_name = "N")]
    user_rate: NonZeroU32,
    /// Calls that may be in flight to one sub-cluster [default: 512]
    #[arg(long, env = "PLAIT_CALLS_IN_FLIGHT", value_name = "N")]
    calls_in_flight: Option<NonZeroUsize>,
    /// Applications whose home is remembered, to spare the store
    #[arg(long, env = "PLAIT_CACHED_HOMES", default_value_t = Limits::default().cached_homes, value_name = "N")]
    cached_homes: u64,
    /// The largest request, a submission included [default: 4194304]
    #[arg(long, env = "PLAIT_REQUEST_BYTES", value_name = "N")]
    request_bytes: Option<NonZeroUsize>,
    #[command(flatten)]
    pub ports: Ports,
    /// For the plait commands and the proxies
    #[arg(long, env = "PLAIT_CONTROL_PORT", default_value_t = control::DEFAULT_PORT, value_name = "PORT")]
    pub control_port: u16,
    #[command(flatten)]
    keys: Keys,
    /// The certificate chain of the web port and the control port, in PEM
    #[arg(long, env = "PLAIT_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "PLAIT_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl RouterSettings {
    pub(super) async fn config(&self, ip: IpAddr, known: &[Subcluster]) -> anyhow::Result<Config> {
        let operator_secret = required(self.operator_secret.as_ref(), "operator_secret")?;
        let node_secret = required(self.node_secret.as_ref(), "node_secret")?;
        ensure!(
            !operator_secret.matches(node_secret.expose().as_bytes()),
            "operator_secret and node_secret are equal, which would let every node change the policy"
        );
        let (Ports { client_port, admin_port, web_port }, defaults) = (self.ports, Limits::default());
        let [client, admin, web, control] =
            [client_port, admin_port, web_port, self.control_port].map(|port| SocketAddr::new(ip, port));
        let mut config = Config::new(Addresses { client, admin, web, control }, operator_secret, node_secret);
        config.sealing_secret =
            self.sealing_secret.as_ref().map(|it| required(Some(it), "sealing_secret")).transpose()?;
        config.web_url.clone_from(&self.web_url);
        config.limits.user_rate = self.user_rate;
        config.limits.cached_homes = self.cached_homes;
        config.limits.calls_in_flight = self.calls_in_flight.map_or(defaults.calls_in_flight, NonZeroUsize::get);
        config.limits.request_bytes = self.request_bytes.map_or(defaults.request_bytes, NonZeroUsize::get);
        config.tls = match (&self.tls_cert, &self.tls_key) {
            (None, None) => None,
            (Some(chain), Some(key)) => Some(Arc::new(tls::server(chain, key)?)),
            _ => bail!("--tls-cert and --tls-key go together"),
        };
        config.keyring = self.keys.open(known).await?;
        ensure!(
            config.keyring.login.iter().all(|login| login.principal().host.is_some()),
            "Hadoop's clients need a Router's principal to name a host, as plait/_HOST@EXAMPLE.COM does"
        );
        Ok(config)
    }
}

pub(super) async fn start(config: Config, store: Store, services: &mut Services) -> anyhow::Result<Handle> {
    let router = plait_router::start(config, store, services.token()).await?;
    let ending = router.clone();
    services.add(async move { ending.stopped().await });
    Ok(router)
}
