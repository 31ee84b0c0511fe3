//! `plait status`.

use plait_policy::format_memory;
use plait_proto::control::operator::{Resources, StatusReply, StatusRequest, Subcluster, Usage};

use super::{Api, call, show, time};
use crate::client::ClientArgs;
use crate::output::table;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait status\n  plait status --router router1 --json")]
pub(crate) struct Args {
    #[command(flatten)]
    client: ClientArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        show(&self.client, &fetch(&self.client).await?, describe)
    }
}

pub(super) async fn fetch(client: &ClientArgs) -> anyhow::Result<StatusReply> {
    Ok(call(&client.link()?, StatusRequest {}, Api::status).await?)
}

fn describe(status: &StatusReply) -> String {
    let mut lines = Vec::new();
    if status.subclusters.is_empty() {
        lines.push("No sub-cluster has joined. Start `plait agent` for each.".to_owned());
    } else {
        let rows = status
            .subclusters
            .iter()
            .map(|it| row(&it.id, state(it), it.usage.as_ref().filter(|_| it.state != "down")));
        let total = row("total", String::new(), status.total.as_ref());
        lines.push(table(
            ["SUB-CLUSTER", "STATE", "NODES", "MEMORY", "VCORES", "RUNNING", "WAITING", "BACKLOG"],
            rows.chain([total]),
        ));
    }
    lines.push(String::new());
    lines.push(match status.policy_version {
        0 => "Policy: none, so the defaults apply".to_owned(),
        version => format!("Policy: version {version}"),
    });
    if !status.missing.is_empty() {
        lines.push(format!("Missing, and left out of the total: {}", status.missing.join(", ")));
    }
    lines.extend(status.store_outage.iter().map(|cause| format!("This is the last view of the store: {cause}")));
    for subcluster in &status.subclusters {
        lines.extend(remarks(subcluster).map(|remark| format!("{}: {remark}", subcluster.id)));
    }
    lines.join("\n")
}

fn row(name: &str, state: String, usage: Option<&Usage>) -> [String; 8] {
    let cell = |text: &dyn Fn(&Usage) -> String| usage.map_or("-".to_owned(), text);
    let memory = |resources: &Option<Resources>| format_memory(resources.as_ref().map_or(0, |it| it.memory_mb));
    let vcores = |resources: &Option<Resources>| resources.as_ref().map_or(0, |it| it.vcores);
    [
        name.to_owned(),
        state,
        cell(&|usage| usage.nodes.to_string()),
        cell(&|usage| format!("{} / {}", memory(&usage.used), memory(&usage.capacity))),
        cell(&|usage| format!("{} / {}", vcores(&usage.used), vcores(&usage.capacity))),
        cell(&|usage| usage.running_apps.to_string()),
        cell(&|usage| usage.pending_apps.to_string()),
        cell(&|usage| memory(&usage.pending)),
    ]
}

pub(super) fn state(subcluster: &Subcluster) -> String {
    format!("{}{}", subcluster.state, if subcluster.cordon.is_some() { ", cordoned" } else { "" })
}

/// What an operator should know of a sub-cluster, one line each.
pub(super) fn remarks(subcluster: &Subcluster) -> impl Iterator<Item = String> {
    let cordon =
        subcluster.cordon.iter().map(|it| format!("cordoned by {} at {}: {}", it.author, time(it.since_ms), it.reason));
    cordon.chain(subcluster.problem.clone()).map(|remark| remark.replace('\n', " "))
}
