//! `plait subcluster`.

use std::process::ExitCode;

use plait_proto::control::operator::{CordonRequest, Subcluster, UncordonRequest};
use plait_proto::login_name;

use super::{Api, call, drain, membership, show, status};
use crate::client::ClientArgs;
use crate::output::table;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the sub-clusters, with their ResourceManagers and cordons
    #[command(after_help = "Examples:\n  plait subcluster list\n  plait subcluster list --json")]
    List {
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Send no new work to a sub-cluster. What runs there goes on
    #[command(after_help = "Example:\n  plait subcluster cordon sc2 --reason \"kernel upgrade until 14:00\"")]
    Cordon {
        /// The sub-cluster
        id: String,
        /// Why. Operators see it, and so do users whose jobs it keeps from running
        #[arg(long, short = 'm')]
        reason: String,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Let a cordoned sub-cluster take work again
    #[command(after_help = "Example:\n  plait subcluster uncordon sc2")]
    Uncordon {
        /// The sub-cluster
        id: String,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Cordon a sub-cluster, and wait until no job is left in it
    Drain(drain::Args),
    /// Take a drained sub-cluster out of the federation
    Remove(membership::Remove),
    /// Make a running cluster a member, or bring a removed one back. Nothing restarts
    Add(membership::Add),
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Drain(args) => return args.run().await,
            Self::Remove(args) => args.run().await,
            Self::Add(args) => args.run().await,
            Self::List { client } => show(&client, &status::fetch(&client).await?.subclusters, |all| list(all)),
            Self::Cordon { id, reason, client } => {
                let request = CordonRequest { id, reason, author: login_name() };
                let cordoned = call(&client.link()?, request, Api::cordon).await?;
                show(&client, &cordoned, |it| {
                    format!("{0} gets no new work until `plait subcluster uncordon {0}`.", it.id)
                })
            }
            Self::Uncordon { id, client } => {
                let request = UncordonRequest { id, author: login_name() };
                let open = call(&client.link()?, request, Api::uncordon).await?;
                show(&client, &open, |it| format!("{} is not cordoned, and is {}.", it.id, it.state))
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(subclusters: &[Subcluster]) -> String {
    let row = |it: &Subcluster| {
        let remarks = status::remarks(it).collect::<Vec<_>>().join("; ");
        [
            it.id.clone(),
            status::state(it),
            it.scheduler.clone(),
            it.hadoop_version.clone(),
            it.resource_managers.join(", "),
            remarks,
        ]
    };
    table(["SUB-CLUSTER", "STATE", "SCHEDULER", "VERSION", "RESOURCE MANAGERS", "NOTES"], subclusters.iter().map(row))
}
