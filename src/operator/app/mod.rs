//! `plait app`.

mod describe;
mod logs;

use plait_proto::control::operator::{
    ApplicationDetail, KillApplicationRequest, ListApplicationsReply, ListApplicationsRequest, ShowApplicationRequest,
};
use plait_proto::login_name;

use super::{Api, call, show};
use crate::client::ClientArgs;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find applications, newest first
    #[command(after_help = "Examples:\n  plait app list\n  plait app list --state active --subcluster sc2\n  \
                            plait app list nightly load --user ann -n 500 --json")]
    List(List),
    /// Show how an application stands, and what it holds in each sub-cluster
    #[command(after_help = "Example:\n  plait app status application_1700000000000_0042")]
    Status(Named),
    /// Tell why an application has its home, why not another, and why its asks still wait
    #[command(after_help = "Example:\n  plait app why application_1700000000000_0042")]
    Why(Named),
    /// Print an application's logs, from every sub-cluster that it runs in
    Logs(logs::Args),
    /// Kill an application, in every sub-cluster
    #[command(after_help = "Example:\n  plait app kill application_1700000000000_0042 --reason \"wrong input\"")]
    Kill {
        /// Its owner reads this in its diagnostics
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        #[command(flatten)]
        named: Named,
    },
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Words that must all occur in its id, name, user, queue, type or tags
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    #[arg(long, short)]
    user: Option<String>,
    /// A queue, with those below it
    #[arg(long, short)]
    queue: Option<String>,
    /// Its home, or where it has had a secondary
    #[arg(long, value_name = "ID")]
    subcluster: Option<String>,
    /// active, succeeded, failed, killed, ended or refused
    #[arg(long)]
    state: Option<String>,
    /// Only those older than this application
    #[arg(long, value_name = "APPLICATION")]
    before: Option<String>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 50, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(clap::Args)]
pub(crate) struct Named {
    #[arg(value_name = "APPLICATION")]
    id: String,
    #[command(flatten)]
    client: ClientArgs,
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List(list) => show(&list.client, &list.fetch().await?, describe::list),
            Self::Status(named) => show(&named.client, &named.fetch().await?, describe::status),
            Self::Why(named) => show(&named.client, &named.fetch().await?, describe::why),
            Self::Logs(args) => args.run().await,
            Self::Kill { reason, named: Named { id, client } } => {
                let request = KillApplicationRequest { id, reason, author: login_name() };
                let killed = call(&client.link()?, request, Api::kill_application).await?;
                show(&client, &killed, describe::killed)
            }
        }
    }
}

impl List {
    async fn fetch(&self) -> anyhow::Result<ListApplicationsReply> {
        let [user, queue, subcluster, state, before] =
            [&self.user, &self.queue, &self.subcluster, &self.state, &self.before]
                .map(|it| it.clone().unwrap_or_default());
        let search = self.words.join(" ");
        let request = ListApplicationsRequest { search, user, queue, subcluster, state, before, limit: self.limit };
        let link = self.client.link()?;
        let page = async |request: ListApplicationsRequest| call(&link, request, Api::list_applications).await;

        let mut all = page(request.clone()).await?;
        while let (Some(before), limit @ 1..) =
            (all.next.clone(), self.limit.saturating_sub(all.applications.len() as u32))
        {
            let more = page(ListApplicationsRequest { before, limit, ..request.clone() }).await?;
            all.applications.extend(more.applications);
            all.next = more.next;
        }
        Ok(all)
    }
}

impl Named {
    async fn fetch(&self) -> anyhow::Result<ApplicationDetail> {
        let request = ShowApplicationRequest { id: self.id.clone() };
        Ok(call(&self.client.link()?, request, Api::show_application).await?)
    }
}
