//! `plait site`: the Hadoop settings that point clients and nodes at Plait.

use plait_proto::site::{Property, RmAddress, render};
use serde::Serialize;

use crate::{
    client::ClientArgs,
    output,
    settings::{HostPort, Subcluster},
};

const SCHEDULER: &str = "yarn.resourcemanager.scheduler.address";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// For the yarn-site.xml of machines that submit jobs
    #[command(after_help = "Example:\n  plait site client --router router1 --router router2 > yarn-site.xml")]
    Client(Fleet),
    /// For the yarn-site.xml of one sub-cluster's NodeManagers, and for the proxy beside each
    #[command(
        after_help = "Example:\n  plait site node --subcluster sc1=/etc/sc1-rm/conf --router router1 --router router2"
    )]
    Node {
        /// The nodes' sub-cluster: its ResourceManager's configuration folder, or its hosts
        #[arg(long, value_name = "ID=CONF_DIR|HOST")]
        subcluster: Subcluster,
        #[command(flatten)]
        fleet: Fleet,
    },
}

#[derive(clap::Args)]
pub(crate) struct Fleet {
    /// Where an application master finds the proxy of its own node
    #[arg(long, env = "PLAIT_PROXY", default_value = "127.0.0.1:8049", value_name = "HOST:PORT")]
    proxy: HostPort,
    /// The nodes run no proxy, so each job stays in its home sub-cluster
    #[arg(long)]
    no_proxy: bool,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Serialize)]
struct Printout {
    properties: Vec<Property>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proxy_settings: Option<String>,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (fleet, printout, advice) = match &self {
            Self::Client(fleet) => {
                let printout = Printout { properties: fleet.client_properties()?, proxy_settings: None };
                (fleet, printout, "For clients only. Keep these out of every daemon's files.")
            }
            Self::Node { subcluster, fleet } => {
                let properties = fleet.node_properties(subcluster)?;
                let printout = Printout { properties, proxy_settings: fleet.proxy_settings(subcluster) };
                (
                    fleet,
                    printout,
                    "Add these to each NodeManager's yarn-site.xml, in place of the same keys. ResourceManagers keep theirs.",
                )
            }
        };
        if fleet.client.json {
            return output::print_json(&printout);
        }
        let proxy = printout.proxy_settings.map(|settings| {
            format!("\n\nRun `plait amrmproxy` on each node, as the NodeManager's user, with node_secret and these settings:\n\n{settings}")
        });
        // A comment may not hold two hyphens in a row. The escape means the same to TOML.
        let comment = format!("{advice}{}", proxy.unwrap_or_default()).replace("--", r"-\u002d");
        output::print(format_args!("<!-- {comment} -->\n{}", render(&printout.properties).trim_end()))
    }
}

impl Fleet {
    /// The Routers under the ids by which clients know them, as if they were ResourceManagers of one HA cluster.
    /// A lone Router is listed twice, because a job with no proxy needs an id for each RM of its home's pair.
    fn routers(&self, port: u16) -> anyhow::Result<Vec<(String, String)>> {
        let addresses = self.client.addresses(port)?;
        let listed = addresses.iter().cycle().take(addresses.len().max(2));
        Ok(listed.enumerate().map(|(index, address)| (format!("plait{}", index + 1), address.clone())).collect())
    }

    fn router_ids(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.routers(0)?.into_iter().map(|(id, _)| id).collect())
    }

    fn client_properties(&self) -> anyhow::Result<Vec<Property>> {
        let (ids, ports) = (self.router_ids()?, self.client.ports);
        let mut properties = vec![
            Property::new("yarn.resourcemanager.ha.enabled", "true"),
            Property::new("yarn.resourcemanager.ha.rm-ids", ids.join(",")),
        ];
        let mut addresses = vec![
            ("address", ports.client_port),
            ("admin.address", ports.admin_port),
            ("webapp.address", ports.web_port),
        ];
        if self.client.authorities.tls_ca.is_some() || self.client.router.iter().any(|it| it.starts_with("https:")) {
            properties.push(Property::new("yarn.http.policy", "HTTPS_ONLY"));
            addresses.push(("webapp.https.address", ports.web_port));
        }
        if let Some(principal) = &self.client.router_principal {
            // The principal itself stays the RMs', because jobs name it as the renewer of their HDFS tokens.
            let pattern = principal.replace("_HOST", "*") + if principal.contains('@') { "" } else { "@*" };
            // The second is read by `yarn logs`, when it asks which Router is active.
            let keys = ["yarn.resourcemanager.principal.pattern", "hadoop.security.service.user.name.key.pattern"];
            properties.extend(keys.map(|key| Property::new(key, &pattern)));
        }
        for (name, port) in addresses {
            let key = |id| format!("yarn.resourcemanager.{name}.{id}");
            properties.extend(self.routers(port)?.into_iter().map(|(id, address)| Property::new(key(id), address)));
        }
        // With no proxy, the nodes' final settings override this.
        let proxy = self.proxy.to_string();
        properties.extend(scheduler_keys(&ids).map(|key| Property::new(key, &proxy)));
        properties.extend([
            // On a client, these two only shuffle the list, which spreads the load, and enable `yarn routeradmin`.
            Property::new("yarn.federation.enabled", "true"),
            Property::new("yarn.federation.failover.random.order", "true"),
            // Hadoop would sleep for 30 s between tries. These keep its 15 minutes of patience.
            Property::new("yarn.client.failover-sleep-base-ms", "500"),
            Property::new("yarn.client.failover-sleep-max-ms", "3000"),
            Property::new("yarn.client.failover-max-attempts", "300"),
        ]);
        Ok(properties)
    }

    /// A job carries its client's settings to its master, so the node's must be final to count.
    fn node_properties(&self, home: &Subcluster) -> anyhow::Result<Vec<Property>> {
        let rms = || home.rms.iter();
        let own_ids = rms().filter(|rm| !rm.id.is_empty()).map(|rm| (format!("{SCHEDULER}.{}", rm.id), rm));
        let client_ids = self.router_ids()?.into_iter().map(|id| format!("{SCHEDULER}.{id}")).zip(rms().cycle());
        let keys = [SCHEDULER.to_owned()].into_iter().zip(rms()).chain(own_ids).chain(client_ids);
        let proxy = self.proxy.to_string();
        let target = |rm: &RmAddress| if self.no_proxy { rm.scheduler.clone() } else { proxy.clone() };
        Ok(keys.map(|(key, rm)| Property { is_final: true, ..Property::new(key, target(rm)) }).collect())
    }

    fn proxy_settings(&self, home: &Subcluster) -> Option<String> {
        if self.no_proxy {
            return None;
        }
        let schedulers = home.rms.iter().map(|rm| rm.scheduler.as_str()).collect::<Vec<_>>().join(",");
        let (home, router) = (format!("{}={schedulers}", home.id), self.client.router.clone());
        let (bind, proxy_port) = (self.proxy.ip_to_bind().to_string(), self.proxy.port);
        let mut settings = toml::toml! { home = [home] router = router bind = bind proxy_port = proxy_port };
        let authorities = self.client.authorities.tls_ca.as_ref();
        settings.extend(authorities.map(|file| ("tls_ca".to_owned(), file.display().to_string().into())));
        Some(settings.to_string())
    }
}

fn scheduler_keys(ids: &[String]) -> impl Iterator<Item = String> {
    [SCHEDULER.to_owned()].into_iter().chain(ids.iter().map(|id| format!("{SCHEDULER}.{id}")))
}
