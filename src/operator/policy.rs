//! `plait policy`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use plait_policy::{DEFAULT_POLICY, MAX_POLICY_BYTES, Policy};
use plait_proto::control::operator::*;
use plait_proto::login_name;

use super::{Api, call, count, explain, generated, show, time};
use crate::client::ClientArgs;
use crate::output::{self, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the policy in force with its tuned weights and quota usage, or an earlier version
    #[command(after_help = "Examples:\n  plait policy show > policy.toml\n  plait policy show 12")]
    Show {
        version: Option<u64>,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Check a policy file, and show what it changes and what it would do to recent jobs
    #[command(after_help = "Example:\n  plait policy plan policy.toml")]
    Plan {
        /// The policy, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Put a policy file in force on every Router
    #[command(after_help = "Examples:\n  plait policy apply policy.toml\n  \
                            plait policy apply policy.toml --base 12 -m \"move etl to sc2\"")]
    Apply {
        /// The policy, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        by: By,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// List the policy's versions, newest first
    #[command(after_help = "Example:\n  plait policy history -n 5")]
    History {
        /// How many. The last 100 are kept
        #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Put an earlier version in force again, as a new version
    #[command(after_help = "Examples:\n  plait policy rollback\n  plait policy rollback 12")]
    Rollback {
        /// 0 is no policy [default: the version before the one in force]
        version: Option<u64>,
        #[command(flatten)]
        by: By,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show where an imagined job would go now, and why
    Explain(explain::Args),
}

#[derive(clap::Args)]
pub(crate) struct By {
    /// Why, for the history
    #[arg(long, short = 'm', default_value = "", hide_default_value = true)]
    note: String,
    /// Who, for the history [default: your login name]
    #[arg(long)]
    author: Option<String>,
    /// Fail unless this version is still in force
    #[arg(long, value_name = "VERSION")]
    base: Option<u64>,
}

impl From<By> for Authorship {
    fn from(By { note, author, base }: By) -> Self {
        Self { author: author.unwrap_or_else(login_name), note, base }
    }
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show { version, client } => print_version(&client, &fetch(&client, version).await?),
            Self::Plan { file, client } => {
                let request = PlanPolicyRequest { text: read(&file)? };
                let plan = call(&client.link()?, request, Api::plan_policy).await?;
                show(&client, &plan, |plan| describe_plan(plan, &file))
            }
            Self::Apply { file, by, client } => {
                let request = ApplyPolicyRequest { text: read(&file)?, by: Some(by.into()) };
                let applied = call(&client.link()?, request, Api::apply_policy).await?;
                show(&client, &applied, describe_applied)
            }
            Self::History { limit, client } => {
                let request = PolicyHistoryRequest { limit };
                let history = call(&client.link()?, request, Api::policy_history).await?;
                show(&client, &history.revisions, |revisions| describe_history(revisions))
            }
            Self::Rollback { version, by, client } => {
                show(&client, &roll_back(&client, version, by).await?, describe_applied)
            }
            Self::Explain(args) => args.run().await,
        }
    }
}

/// Reads a policy file, and checks all that can be checked without a Router.
pub(crate) fn read(file: &Path) -> anyhow::Result<String> {
    let read = || {
        let text = crate::input::read(file, MAX_POLICY_BYTES)?;
        // That is far more often a failed export than a wish for the defaults.
        ensure!(!text.trim().is_empty(), "it is empty; to go back to the defaults, use `plait policy rollback 0`");
        Policy::parse(&text)?;
        Ok(text)
    };
    read().with_context(|| file.display().to_string())
}

async fn fetch(client: &ClientArgs, version: Option<u64>) -> anyhow::Result<PolicyVersion> {
    let request = ShowPolicyRequest { version };
    Ok(call(&client.link()?, request, Api::show_policy).await?)
}

async fn roll_back(client: &ClientArgs, version: Option<u64>, mut by: By) -> anyhow::Result<Applied> {
    // The version is settled here, so that a call repeated on another Router does not go back twice.
    let version = match version {
        Some(version) => version,
        None => {
            let current = fetch(client, None).await?.revision.unwrap_or_default().version;
            by.base.get_or_insert(current).checked_sub(1).context("no policy has been applied yet")?
        }
    };
    let request = RollbackPolicyRequest { version, by: Some(by.into()) };
    Ok(call(&client.link()?, request, Api::rollback_policy).await?)
}

/// Only the document goes to standard output, so that it can be edited and applied again.
fn print_version(client: &ClientArgs, policy: &PolicyVersion) -> anyhow::Result<()> {
    if client.json {
        return output::print_json(policy);
    }
    let heading = match policy.revision.as_ref().filter(|revision| revision.version > 0) {
        Some(it) => format!("Version {}, applied by {} at {}", it.version, it.author, time(it.applied_ms)),
        None => "No policy has been applied. These are the defaults.".to_owned(),
    };
    eprintln!("{}", output::plain(&heading));
    let text = if policy.text.is_empty() { DEFAULT_POLICY } else { &policy.text };
    output::print(output::plain_with_tabs(text.strip_suffix('\n').unwrap_or(text)))?;
    if let Some(generated) = policy.generated.as_ref().and_then(generated::describe) {
        eprintln!("\n{}", output::plain(&generated));
    }
    Ok(())
}

fn describe_plan(plan: &Plan, file: &Path) -> String {
    if !plan.text_differs {
        return format!("This is the policy in force, version {}.", plan.base);
    }
    let touched: u32 = plan.effects.iter().map(|effect| effect.jobs).sum();
    let mut parts = vec![describe_changes(&plan.changes)];
    if plan.replayed > 0 {
        parts.push(format!("It would treat {touched} of the last {} differently.", count(plan.replayed, "job")));
    }
    if touched > 0 {
        parts.push(table(
            ["QUEUE", "BY", "JOBS", "RAN IN", "WOULD GO TO", "SPANNING"],
            plan.effects.iter().map(effect_row),
        ));
    }
    parts.extend(describe_warnings(&plan.warnings));
    parts.push(format!("To apply it: plait policy apply {} --base {}", file.display(), plan.base));
    parts.join("\n\n")
}

fn effect_row(effect: &Effect) -> [String; 6] {
    let homes = |homes: &BTreeMap<String, u32>, refused: u32| {
        let counts = homes.iter().map(|(id, jobs)| format!("{id} ({jobs})"));
        counts.chain((refused > 0).then(|| format!("nowhere ({refused})"))).collect::<Vec<_>>().join(", ")
    };
    [
        effect.queue.clone(),
        effect.scope.clone(),
        effect.jobs.to_string(),
        homes(&effect.before, 0),
        homes(&effect.after, effect.refused),
        if effect.span_changes { "changes" } else { "same" }.to_owned(),
    ]
}

fn describe_applied(applied: &Applied) -> String {
    if !applied.stored {
        return format!("This policy is in force already, as version {}.", applied.version);
    }
    let mut parts = vec![describe_changes(&applied.changes)];
    parts.extend(describe_warnings(&applied.warnings));
    parts.push(format!("Version {} is in force.", applied.version));
    parts.join("\n\n")
}

fn describe_changes(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "No key changes, only comments or layout.".to_owned();
    }
    let value = |value: &Option<String>| value.clone().unwrap_or("-".to_owned());
    let row = |it: &Change| [it.place.clone(), it.key.clone(), value(&it.before), value(&it.after)];
    table(["WHERE", "KEY", "BEFORE", "AFTER"], changes.iter().map(row))
}

fn describe_warnings(warnings: &[String]) -> Option<String> {
    let lines: Vec<_> = warnings.iter().map(|warning| format!("Warning: {warning}.")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn describe_history(revisions: &[Revision]) -> String {
    if revisions.is_empty() {
        return "No policy has been applied.".to_owned();
    }
    let row = |it: &Revision| [it.version.to_string(), time(it.applied_ms), it.author.clone(), it.note.clone()];
    table(["VERSION", "APPLIED", "AUTHOR", "NOTE"], revisions.iter().map(row))
}
