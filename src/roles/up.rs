//! `plait up`: every role in one process.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use plait_amrmproxy::Home;
use plait_proto::site::Site;
use plait_router::Addresses;
use plait_store::Store;
use plait_subcluster::builtin;

use super::{
    Bind, Process, Services, SharedStore, added, agent,
    data_dir::{CLIENT_FILE, DataDir, NODE_FILE, SEALING_FILE},
    gpg::{self, GeneratorSettings},
    proxy::{self, ProxySettings},
    router::{self, RouterSettings},
};
use crate::{
    client::ClientArgs,
    output,
    settings::{self, Ports, Subcluster, distinct},
};

const BUILT_IN: [&str; 3] = ["sc1", "sc2", "sc3"];
/// Each restart of a ResourceManager adds 1 to its epoch, so this keeps container ids apart for a long time.
const EPOCH_SPACING: i64 = 1000;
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

/// A federation that runs in this process.
pub(crate) struct Federation {
    /// How client commands reach it.
    pub client: ClientArgs,
    addresses: Addresses,
    proxy: SocketAddr,
    web_scheme: &'static str,
    subclusters: Vec<Subcluster>,
    data: DataDir,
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
            true => start_built_in(&data, ip, services).await?.into_iter().unzip(),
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

        let Addresses { client, admin, web, control } = router.addresses;
        let ports = Ports { client_port: client.port(), admin_port: admin.port(), web_port: web.port() };
        let routers = vec![dialable(control).to_string()];
        let (node_secret, state_dir) = (Arc::new(router.own_node_secret.clone()), data.join("amrmproxy"));
        let proxy =
            proxy::start(self.proxy.config(ip, homes, routers.clone(), node_secret, state_dir), services).await?;
        services.spawn(added.run(watch, proxy.clone()));
        let proxy = proxy.address;
        built_in.iter().for_each(|cluster| cluster.point_masters_at(dialable(proxy)));

        let mut client_file = toml::Table::try_from(ports)?;
        client_file.insert("router".into(), routers.clone().into());
        client_file.insert("proxy".into(), dialable(proxy).to_string().into());
        client_file.insert("operator_secret".into(), config.operator_secret.expose().into());
        let router_principal = config.keyring.login.as_ref().map(|login| login.principal().to_string());
        client_file.extend(router_principal.clone().map(|principal| ("router_principal".into(), principal.into())));
        data.write_private(CLIENT_FILE, &client_file)?;
        let (node_routers, node_secret) = (routers.clone(), config.node_secret.expose());
        data.write_private(NODE_FILE, &toml::toml! { router = node_routers node_secret = node_secret })?;

        while !router.router.is_ready() {
            tokio::time::sleep(READY_POLL).await;
        }
        let client = ClientArgs {
            router: routers,
            operator_secret: Some(config.operator_secret),
            router_principal,
            authorities: Default::default(),
            json: false,
            ports,
        };
        let web_scheme = if config.tls.is_some() { "https" } else { "http" };
        Ok(Federation { client, addresses: router.addresses, web_scheme, proxy, subclusters, data })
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

async fn start_built_in(
    data: &DataDir,
    ip: IpAddr,
    services: &mut Services,
) -> anyhow::Result<Vec<(Subcluster, builtin::Handle)>> {
    if let Some(warning) = exposure(ip) {
        tracing::warn!("{warning}");
    }
    let mut started = Vec::new();
    for (id, number) in BUILT_IN.into_iter().zip(1..) {
        let bind = dialable((ip, 0).into()).ip();
        let config =
            builtin::Config { bind, epoch: number * EPOCH_SPACING, ..builtin::Config::real(id, data.join(id)) };
        let cluster = builtin::start(config, services.token()).await?;
        let ending = cluster.clone();
        services.add(async move { ending.ended().await });
        started.push((Subcluster { id: id.parse()?, rms: vec![cluster.address()], site: Site::default() }, cluster));
    }
    Ok(started)
}

/// Built-in sub-clusters run whatever is submitted, and nobody has to sign in.
fn exposure(ip: IpAddr) -> Option<String> {
    (!ip.to_canonical().is_loopback()).then(|| {
        format!(
            "anyone who can reach this machine at {ip} can run commands as {} through the built-in sub-clusters; \
             leave --bind out to listen on loopback only",
            plait_proto::login_name()
        )
    })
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
pub(super) fn dialable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}

impl std::fmt::Display for Federation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Addresses { client, admin, web, control } = self.addresses;
        let ids: Vec<_> = self.subclusters.iter().map(|subcluster| subcluster.id.as_str()).collect();
        writeln!(f, "Plait is up, in front of {}.", ids.join(", "))?;
        writeln!(f, "  YARN clients   {client}")?;
        writeln!(f, "  YARN admin     {admin}")?;
        writeln!(f, "  AMRMProxy      {}", self.proxy)?;
        writeln!(f, "  REST           {}://{web}/ws/v1/cluster", self.web_scheme)?;
        writeln!(f, "  Control        {control}, with {}", self.data.join(CLIENT_FILE).display())?;
        let console = format!("{}://{}/", self.web_scheme, dialable(control));
        writeln!(f, "  Console        {console}, where the operator_secret in that file allows changes")?;
        write!(f, "Try `plait status`, or `plait run -n 4 -- hostname`. Ctrl-C stops it.")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn built_in_sub_clusters_off_loopback_come_with_a_warning() {
        let warned = ["127.0.0.2", "::1", "0.0.0.0", "::", "192.0.2.1"].map(|ip| super::exposure(ip.parse().unwrap()));
        assert_eq!(warned.map(|warning| warning.is_some()), [false, false, true, true, true]);
    }
}
