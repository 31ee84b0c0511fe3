//! `plait up`: every role in one process.

mod added;
mod built_in;
mod data_dir;
mod federation;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use plait_amrmproxy::Home;
use plait_store::Store;
use plait_subcluster::builtin;

use self::{
    data_dir::{CLIENT_FILE, DataDir, NODE_FILE, SEALING_FILE},
    federation::Federation,
};
use super::{
    Bind, Process, Services, SharedStore, agent,
    gpg::{self, GeneratorSettings},
    proxy::{self, ProxySettings},
    router::{self, RouterSettings},
};
use crate::{
    output,
    settings::{self, Subcluster, distinct},
};

const READY_POLL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to keep the store, the secrets and logs [default: ~/.local/state/plait/data]
    #[arg(long, env = "PLAIT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// A stock cluster: its ResourceManager's configuration folder, or its hosts [default: three built-in ones]
    #[arg(long, env = "PLAIT_SUBCLUSTER", value_name = "ID=CONF_DIR|HOST")]
    subcluster: Vec<Subcluster>,
    #[command(flatten)]
    bind: Bind,
    #[command(flatten)]
    store: SharedStore,
    #[command(flatten)]
    proxy: ProxySettings,
    #[command(flatten)]
    router: RouterSettings,
    #[command(flatten)]
    generator: GeneratorSettings,
    #[command(flatten)]
    pub process: Process,
}

impl Args {
    pub(crate) async fn start(self, services: &mut Services) -> anyhow::Result<()> {
        let federation = self.start_federation(services).await?;
        if let Err(error) = federation.data.announce() {
            tracing::warn!(error = %output::causes(&error), "client commands will need --config");
        }
        output::print(&federation)?;
        services.add(async move { drop(federation) });
        Ok(())
    }

    /// Built-in sub-clusters on free ports, whatever the environment says.
    pub(crate) fn for_demo(data: &Path) -> anyhow::Result<Self> {
        use clap::{Args as _, FromArgMatches};
        let command = Self::augment_args(clap::Command::new("up")).mut_args(|arg| {
            let is_port = arg.get_id().as_str().ends_with("_port");
            if is_port { arg.default_value("0") } else { arg }.env(None)
        });
        Ok(Self { data: Some(data.to_owned()), ..Self::from_arg_matches(&command.try_get_matches_from(["up"])?)? })
    }

    /// Starts every role, and waits until each sub-cluster has been probed.
    pub(crate) async fn start_federation(mut self, services: &mut Services) -> anyhow::Result<Federation> {
        distinct(&self.subcluster)?;
        let path = self.data.or_else(|| Some(settings::state_dir()?.join("data")));
        let data = DataDir::open(&path.context("there is no home folder: pass --data DIR")?)?;
        let ip = self.bind.bind;
        self.router.operator_secret.get_or_insert_with(|| data.secret(CLIENT_FILE, "operator_secret"));
        self.router.node_secret.get_or_insert_with(|| data.secret(NODE_FILE, "node_secret"));
        // A rotation rewrites the other two, and what was sealed before it must still open.
        if self.router.sealing_secret.is_none() && self.store.store.is_none() {
            let sealing_secret =
                self.router.sealing_secret.insert(data.secret(SEALING_FILE, "sealing_secret")).expose();
            data.write_private(SEALING_FILE, &toml::toml! { sealing_secret = sealing_secret })?;
        }
        let config = self.router.config(ip, &self.subcluster).await?;

        let (subclusters, built_in) = match self.subcluster.is_empty() {
            true => built_in::start(&data, ip, services).await?.into_iter().unzip(),
            false => (self.subcluster, Vec::new()),
        };
        let mut homes = self.proxy.homes(&subclusters)?;
        for (index, home) in homes.iter_mut().enumerate() {
            home.local_dirs.extend(built_in.get(index).into_iter().flat_map(builtin::Handle::local_dirs));
            find_local_dirs(home, &subclusters[index])?;
        }
        let store = match self.store.store {
            Some(_) => self.store.open().await?,
            None => embedded_store(&data, &subclusters).await?,
        };
        for subcluster in &subclusters {
            agent::start(subcluster, &config.keyring, store.clone(), services).await?;
        }
        gpg::start(self.generator.config(config.keyring.clone()), store.clone(), services).await?;
        let named = subclusters.iter().map(|subcluster| subcluster.id.clone()).collect();
        let added = added::Follower { named, store: store.clone(), keyring: config.keyring.clone() };
        let watch = store.watch().await?;
        homes.extend(added.homes(&watch.current()));
        let router = router::start(config.clone(), store, services).await?;

        let routers = vec![dialable(router.addresses.control).to_string()];
        let (node_secret, state_dir) = (Arc::new(router.own_node_secret.clone()), data.join("amrmproxy"));
        let proxy = proxy::start(self.proxy.config(ip, homes, routers, node_secret, state_dir), services).await?;
        services.spawn(added.run(watch, proxy.clone()));
        let proxy = proxy.address;
        built_in.iter().for_each(|cluster| cluster.point_masters_at(dialable(proxy)));

        let federation = Federation { router: config, addresses: router.addresses, proxy, subclusters, data };
        federation.write_files()?;
        while !router.router.is_ready() {
            tokio::time::sleep(READY_POLL).await;
        }
        Ok(federation)
    }
}

/// Where no `--local-dir` is given, a sub-cluster's own settings may name folders of this machine.
fn find_local_dirs(home: &mut Home, subcluster: &Subcluster) -> anyhow::Result<()> {
    if home.local_dirs.is_empty() {
        home.local_dirs = subcluster.dirs_on_this_machine()?;
    }
    if home.local_dirs.is_empty() {
        tracing::warn!(subcluster = %home.id, "no --local-dir is given, so this proxy cannot serve the masters that run there");
    }
    Ok(())
}

/// No other process uses this store, so its members are those named now and those that an operator added.
async fn embedded_store(data: &DataDir, named: &[Subcluster]) -> anyhow::Result<Store> {
    let store = Store::embedded(&data.join("store.redb")).await?;
    let view = store.watch().await?.current();
    for Subcluster { id, rms, .. } in named {
        store.add_member(id, rms, None).await?;
    }
    let earlier = view.members.values().filter(|member| member.added.is_none()).map(|member| &member.id);
    for id in earlier.filter(|id| named.iter().all(|subcluster| subcluster.id != **id)) {
        tracing::info!(subcluster = %id, "removing a member that is no longer named");
        store.remove_member(id).await?;
    }
    Ok(store)
}

/// How this machine reaches a server that listens on `bound`.
fn dialable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}
