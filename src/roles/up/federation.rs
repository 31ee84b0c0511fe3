//! How people and commands learn of a running `plait up`: its greeting, and the files that it leaves.

use std::net::SocketAddr;

use plait_router::{Addresses, Config};

use super::data_dir::{CLIENT_FILE, DataDir, NODE_FILE};
use super::dialable;
use crate::client::ClientArgs;
use crate::settings::{Ports, Subcluster};

/// A federation that runs in this process.
pub(crate) struct Federation {
    pub(super) router: Config,
    /// Where the Router listens. Its settings may leave the ports to the system.
    pub(super) addresses: Addresses,
    pub(super) proxy: SocketAddr,
    pub(super) subclusters: Vec<Subcluster>,
    pub(super) data: DataDir,
}

impl Federation {
    /// How client commands reach it.
    pub(crate) fn client(&self) -> ClientArgs {
        let Addresses { client, admin, web, control } = self.addresses;
        ClientArgs {
            router: vec![dialable(control).to_string()],
            operator_secret: Some(self.router.operator_secret.clone()),
            router_principal: self.router.keyring.login.as_ref().map(|login| login.principal().to_string()),
            authorities: Default::default(),
            json: false,
            ports: Ports { client_port: client.port(), admin_port: admin.port(), web_port: web.port() },
        }
    }

    /// Writes the settings for operators' commands, and for proxies that run apart.
    pub(super) fn write_files(&self) -> anyhow::Result<()> {
        let ClientArgs { router, router_principal, ports, .. } = self.client();
        let mut client_file = toml::Table::try_from(ports)?;
        client_file.insert("router".into(), router.clone().into());
        client_file.insert("proxy".into(), dialable(self.proxy).to_string().into());
        client_file.insert("operator_secret".into(), self.router.operator_secret.expose().into());
        client_file.extend(router_principal.map(|principal| ("router_principal".into(), principal.into())));
        self.data.write_private(CLIENT_FILE, &client_file)?;
        let node_secret = self.router.node_secret.expose();
        self.data.write_private(NODE_FILE, &toml::toml! { router = router node_secret = node_secret })
    }
}

impl std::fmt::Display for Federation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Addresses { client, admin, web, control } = self.addresses;
        let scheme = if self.router.tls.is_some() { "https" } else { "http" };
        let ids: Vec<_> = self.subclusters.iter().map(|subcluster| subcluster.id.as_str()).collect();
        writeln!(f, "Plait is up, in front of {}.", ids.join(", "))?;
        writeln!(f, "  YARN clients   {client}")?;
        writeln!(f, "  YARN admin     {admin}")?;
        writeln!(f, "  AMRMProxy      {}", self.proxy)?;
        writeln!(f, "  REST           {scheme}://{web}/ws/v1/cluster")?;
        writeln!(f, "  Control        {control}, with {}", self.data.join(CLIENT_FILE).display())?;
        let console = format!("{scheme}://{}/", dialable(control));
        writeln!(f, "  Console        {console}, where you sign in with the operator_secret in that file")?;
        write!(f, "Try `plait status`, or `plait run -n 4 -- hostname`. Ctrl-C stops it.")
    }
}
