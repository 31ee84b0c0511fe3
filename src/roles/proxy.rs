//! `plait amrmproxy`.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use plait_amrmproxy::{Config, Handle, Home, Settings};
use plait_policy::SubclusterId;
use plait_proto::{
    control::{Proof, Secret},
    site::Site,
    tls::Trust,
};

use super::{Bind, Process, Services, required};
use crate::settings::{self, Authorities, FollowedSecret, Subcluster, distinct};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// This node's sub-cluster: its ResourceManager's configuration folder, or the scheduler addresses that it binds
    #[arg(long, env = "PLAIT_HOME", required = true, value_name = "ID=CONF_DIR|HOST[:PORT]", value_parser = Subcluster::parse_home)]
    home: Vec<Subcluster>,
    /// A Router's control address. Repeat it for each Router
    #[arg(long, env = "PLAIT_ROUTER", required = true, value_name = "HOST[:PORT]", value_delimiter = ',')]
    router: Vec<String>,
    #[arg(long, env = "PLAIT_NODE_SECRET", hide = true, value_parser = settings::secret)]
    node_secret: Option<Secret>,
    /// The NodeManager's configuration folder [default: $HADOOP_CONF_DIR, else /etc/hadoop/conf]
    #[arg(long, env = "PLAIT_HADOOP_CONF", value_name = "DIR")]
    hadoop_conf: Option<PathBuf>,
    /// Where to keep running jobs' state over a restart [default: ~/.local/state/plait/amrmproxy]
    #[arg(long, env = "PLAIT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    bind: Bind,
    #[command(flatten)]
    proxy: ProxySettings,
    #[command(flatten)]
    authorities: Authorities,
    #[command(flatten)]
    pub process: Process,
}

impl Args {
    pub(crate) async fn start(self, services: &mut Services) -> anyhow::Result<()> {
        distinct(&self.home)?;
        let mut homes = self.proxy.homes(&self.home)?;
        match &mut homes[..] {
            [only] if only.local_dirs.is_empty() || self.hadoop_conf.is_some() => {
                learn_from_node(only, &node_site(self.hadoop_conf.as_deref())?)?
            }
            homes => ensure!(
                homes.iter().all(|home| !home.local_dirs.is_empty()),
                "with several homes, each needs a --local-dir"
            ),
        }
        let data = self.data.or_else(|| Some(settings::state_dir()?.join("amrmproxy")));
        let data = data.context("there is no home folder: pass --data DIR")?;
        let node_secret =
            Arc::new(FollowedSecret::new("node_secret", required(self.node_secret.as_ref(), "node_secret")?));
        let config = self.proxy.config(self.bind.bind, homes, self.router, node_secret, data);
        let proxy = start(Config { trust: self.authorities.trust()?, ..config }, services).await?;
        tracing::info!(address = %proxy.address, "the AMRMProxy is listening");
        Ok(())
    }
}

/// Fills in what the command line left open. A home that is given by its hosts has the node's own security settings.
fn learn_from_node(home: &mut Home, site: &Site) -> anyhow::Result<()> {
    if home.local_dirs.is_empty() {
        home.local_dirs = site.local_dirs()?;
    }
    for rm in home.rms.iter_mut().filter(|rm| rm.security.is_off()) {
        rm.security = site.security()?;
    }
    Ok(())
}

pub(crate) fn node_site(named: Option<&Path>) -> anyhow::Result<Site> {
    let usual = || std::env::var_os("HADOOP_CONF_DIR").unwrap_or_else(|| "/etc/hadoop/conf".into()).into();
    let site = Site::load_dir(&named.map_or_else(usual, Path::to_owned));
    site.context("cannot learn the NodeManager's folders: pass --hadoop-conf DIR or --local-dir ID=DIR")
}

#[derive(clap::Args)]
pub(super) struct ProxySettings {
    /// A yarn.nodemanager.local-dirs entry of a node of that sub-cluster. Its masters' tokens are read there
    #[arg(long, env = "PLAIT_LOCAL_DIR", value_name = "ID=DIR")]
    local_dir: Vec<LocalDir>,
    /// The port on which application masters ask for containers
    #[arg(long, env = "PLAIT_PROXY_PORT", default_value_t = plait_amrmproxy::DEFAULT_PORT, value_name = "PORT")]
    proxy_port: u16,
}

impl ProxySettings {
    /// Each sub-cluster with the folders that were named for it.
    pub(super) fn homes(&self, subclusters: &[Subcluster]) -> anyhow::Result<Vec<Home>> {
        if let Some(stray) = self.local_dir.iter().find(|dir| subclusters.iter().all(|known| known.id != dir.id)) {
            bail!("--local-dir names {}, which is not among the sub-clusters", stray.id);
        }
        let home = |Subcluster { id, rms, .. }: &Subcluster| {
            let local_dirs = self.local_dir.iter().filter(|dir| dir.id == *id).map(|dir| dir.path.clone()).collect();
            Home { id: id.clone(), rms: rms.clone(), local_dirs }
        };
        Ok(subclusters.iter().map(home).collect())
    }

    pub(super) fn config(
        &self,
        ip: IpAddr,
        homes: Vec<Home>,
        routers: Vec<String>,
        node_secret: Arc<dyn Proof>,
        state_dir: PathBuf,
    ) -> Config {
        Config {
            bind: (ip, self.proxy_port).into(),
            homes,
            routers,
            node_secret,
            trust: Trust::default(),
            state_dir,
            settings: Settings::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct LocalDir {
    id: SubclusterId,
    pub path: PathBuf,
}

impl FromStr for LocalDir {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (id, path) = text.split_once('=').context("expected ID=DIR")?;
        Ok(Self { id: id.trim().parse()?, path: path.trim().into() })
    }
}

pub(super) async fn start(config: Config, services: &mut Services) -> anyhow::Result<Handle> {
    let proxy = plait_amrmproxy::start(config, services.token()).await?;
    let ending = proxy.clone();
    services.add(async move { ending.stopped().await });
    Ok(proxy)
}
