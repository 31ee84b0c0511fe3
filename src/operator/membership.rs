//! `plait subcluster add` and `plait subcluster remove`.

use std::path::PathBuf;

use plait_proto::control::operator::{AddSubclusterRequest, RemoveSubclusterRequest, Removed};
use plait_proto::login_name;

use super::{Api, call, show};
use crate::client::ClientArgs;
use crate::settings::Subcluster;

#[derive(clap::Args)]
#[command(after_help = "`plait up` then watches it too. Beside `plait router`, start a `plait agent` for it.

Examples:
  plait subcluster add sc4=/etc/sc4/conf
  plait subcluster add sc4=rm1,rm2")]
pub(crate) struct Add {
    /// Its ResourceManager's configuration folder, or its hosts on the default ports
    #[arg(value_name = "ID=CONF_DIR|HOST")]
    subcluster: Subcluster,
    /// For the proxy of `plait up`: a yarn.nodemanager.local-dirs entry of one of its nodes on that machine
    #[arg(long, value_name = "DIR")]
    local_dir: Vec<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
}

impl Add {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { subcluster, mut local_dir, client } = self;
        if local_dir.is_empty() {
            local_dir = subcluster.dirs_on_this_machine()?;
        }
        let absolute = |dir| Ok(std::path::absolute(dir)?.display().to_string());
        let request = AddSubclusterRequest {
            id: subcluster.id.to_string(),
            resource_managers: serde_json::to_string(&subcluster.rms)?,
            local_dirs: local_dir.iter().map(absolute).collect::<anyhow::Result<_>>()?,
            author: login_name(),
        };
        let added = call(&client.link()?, request, Api::add_subcluster).await?;
        show(&client, &added, |it| format!("{} is a member. Check it with `plait doctor`.", it.id))
    }
}

#[derive(clap::Args)]
#[command(after_help = "It stays out, even if its agent runs on or restarts, until `plait subcluster add`.

Examples:
  plait subcluster drain sc2 && plait subcluster remove sc2
  plait subcluster remove sc2 --force")]
pub(crate) struct Remove {
    /// The sub-cluster
    id: String,
    /// Remove it though it is not drained, or does not answer. Routers can then no longer reach its jobs
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    client: ClientArgs,
}

impl Remove {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let request = RemoveSubclusterRequest { id: self.id, force: self.force, author: login_name() };
        let link = self.client.link()?;
        let removed = call(&link, request, Api::remove_subcluster).await?;
        show(&self.client, &removed, |Removed { id, policy_names_it }| {
            let policy =
                if *policy_names_it { "\nThe policy still names it: take it out at the next change." } else { "" };
            format!("{id} is no longer a member. Its agents and proxies can be stopped.{policy}")
        })
    }
}
