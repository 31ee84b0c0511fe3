//! `plait policy explain`.

use std::path::PathBuf;

use anyhow::Context;
use plait_policy::parse_memory;
use plait_proto::control::operator::{ExplainRequest, Explanation, Resources, Verdict};
use plait_proto::login_name;

use super::{Api, call, count, show};
use crate::client::ClientArgs;
use crate::output::table;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait policy explain --queue etl\n  \
                        plait policy explain --user ml-ann --type SPARK --tag gpu --resource yarn.io/gpu=1\n  \
                        plait policy explain --queue etl --policy draft.toml")]
pub(crate) struct Args {
    #[arg(long, short, default_value = "default")]
    queue: String,
    /// Who submits it [default: your login name]
    #[arg(long, short)]
    user: Option<String>,
    /// The application's name
    #[arg(long, default_value = "", hide_default_value = true)]
    name: String,
    /// The application's type, such as SPARK or MAPREDUCE
    #[arg(long = "type", value_name = "TYPE", default_value = "YARN")]
    application_type: String,
    /// An application tag. Repeat it for more
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// The memory of its AM
    #[arg(long, default_value = "1GiB", value_parser = parse_memory)]
    memory: i64,
    /// The cores of its AM
    #[arg(long, default_value_t = 1)]
    vcores: u32,
    /// Another resource that its AM needs. Repeat it for more
    #[arg(long = "resource", value_name = "NAME=AMOUNT", value_parser = named_amount)]
    resources: Vec<(String, i64)>,
    /// Its node label expression
    #[arg(long)]
    label: Option<String>,
    /// A host or rack that its AM would like. Repeat it for more
    #[arg(long, value_name = "HOST")]
    near: Vec<String>,
    /// Try this policy file in place of the one in force
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
}

fn named_amount(text: &str) -> anyhow::Result<(String, i64)> {
    let (name, amount) = text.split_once('=').context("write it as in yarn.io/gpu=2")?;
    Ok((name.trim().to_owned(), amount.trim().parse()?))
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let am = Resources {
            memory_mb: self.memory,
            vcores: self.vcores.into(),
            other: self.resources.into_iter().collect(),
        };
        let request = ExplainRequest {
            user: self.user.unwrap_or_else(login_name),
            queue: self.queue,
            name: self.name,
            application_type: self.application_type,
            tags: self.tags,
            am: Some(am),
            label: self.label,
            near: self.near,
            policy: self.policy.as_deref().map(super::policy::read).transpose()?,
        };
        let explanation = call(&self.client.link()?, request, Api::explain).await?;
        show(&self.client, &explanation, describe)
    }
}

fn describe(it: &Explanation) -> String {
    let mut span = it.span.clone();
    if !it.span_to.is_empty() {
        span += &format!(", over {}", it.span_to.join(", "));
        span.extend(it.max_subclusters.map(|most| format!(", in {} at most", count(most, "sub-cluster"))));
    }
    let mut parts =
        vec![format!("Queue:     {}\nSettings:  {}\nRoute:     {}\nSpan:      {span}", it.queue, it.scope, it.route)];

    let row = |verdict: &str, it: &Verdict| [it.subcluster.clone(), verdict.to_owned(), it.reason.clone()];
    let candidates =
        it.candidates.iter().enumerate().map(|(place, it)| row(if place == 0 { "home" } else { "fallback" }, it));
    let rows: Vec<_> = candidates.chain(it.ruled_out.iter().map(|it| row("ruled out", it))).collect();
    if !rows.is_empty() {
        parts.push(table(["SUB-CLUSTER", "VERDICT", "WHY"], rows));
    }
    parts.extend(it.refusal.iter().map(|refusal| format!("It would not start: {refusal}")));
    parts.join("\n\n")
}
