//! `plait subcluster drain`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};
use plait_proto::control::operator::{CordonRequest, Remaining, RemainingApplication, RemainingRequest};
use plait_proto::login_name;
use serde::Serialize;
use tonic::Code;

use super::{Api, UNMET, call, count, show, status, time};
use crate::client::ClientArgs;
use crate::output::{plain, table};
use crate::settings;

const POLL: Duration = Duration::from_secs(1);
/// By then every Router has seen the cordon, and has sent what it had placed before.
const CORDON_TAKES_HOLD: Duration = plait_store::SEND_WITHIN.saturating_add(Duration::from_secs(1));

#[derive(clap::Args)]
#[command(
    after_help = "Exit code: 0 once it is empty, 3 if work is left at the deadline. It stays cordoned either way.

Examples:
  plait subcluster drain sc2 --reason \"moving racks\"
  plait subcluster drain sc2 --deadline 8h && plait subcluster remove sc2"
)]
pub(crate) struct Args {
    /// The sub-cluster
    id: String,
    /// Why, unless it is cordoned already
    #[arg(long, short = 'm', default_value = "draining")]
    reason: String,
    /// How long to wait. No job is killed when it passes
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = settings::duration)]
    deadline: Duration,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Serialize)]
struct Outcome {
    drained: bool,
    #[serde(flatten)]
    remaining: Remaining,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { id, reason, deadline, client } = self;
        let link = client.link()?;
        let members = status::fetch(&client).await?.subclusters;
        if !members.iter().any(|member| member.id.eq_ignore_ascii_case(id.trim()) && member.cordon.is_some()) {
            let request = CordonRequest { id: id.clone(), reason, author: login_name() };
            call(&link, request, Api::cordon).await?;
        }

        let (began, mut progress) = (Instant::now(), Progress::new());
        let outcome = loop {
            let waited = began.elapsed();
            let (settled, late) = (waited >= CORDON_TAKES_HOLD, waited >= deadline.max(CORDON_TAKES_HOLD));
            let request = RemainingRequest { id: id.clone() };
            match call(&link, request, Api::show_remaining).await {
                Ok(remaining) => {
                    let drained = remaining.homes + remaining.secondaries == 0 && remaining.unknown.is_none();
                    if late || (drained && settled) {
                        break Outcome { drained, remaining };
                    }
                    progress.show(&remaining);
                }
                // A long drain outlasts a restart of the Routers or of the store.
                Err(refused) if refused.0.code() == Code::Unavailable && !late => progress.say(refused.to_string()),
                Err(refused) => return Err(refused.into()),
            }
            tokio::time::sleep(POLL).await;
        };
        drop(progress);
        show(&client, &outcome, describe)?;
        Ok(if outcome.drained { ExitCode::SUCCESS } else { UNMET.into() })
    }
}

fn describe(Outcome { drained, remaining }: &Outcome) -> String {
    let id = &remaining.id;
    if *drained {
        return format!("{id} is empty. Next: `plait subcluster remove {id}`, or `plait subcluster uncordon {id}`.");
    }
    let advice = "Run this again to wait longer, or end a job with `plait app kill`.";
    format!("{}\nThe deadline has passed. {}. It stays cordoned.\n{advice}", listing(remaining), summary(remaining))
}

fn summary(Remaining { id, homes, secondaries, unknown, .. }: &Remaining) -> String {
    let doubt = unknown.as_ref().map(|why| format!(", and maybe more, for {why}")).unwrap_or_default();
    format!("{id} has {} at home and {secondaries} with a secondary there{doubt}", count(*homes, "job"))
}

fn listing(remaining: &Remaining) -> String {
    let row = |it: &RemainingApplication| {
        let role = if it.secondary { "secondary" } else { "home" };
        [it.id.clone(), role.to_owned(), it.user.clone(), it.queue.clone(), time(it.started_ms), it.name.clone()]
    };
    let header = ["APPLICATION", "HERE AS", "USER", "QUEUE", "STARTED", "NAME"];
    if remaining.applications.is_empty() {
        String::new()
    } else {
        table(header, remaining.applications.iter().map(row))
    }
}

/// On standard error: one line that is rewritten on a terminal, and a line for each change anywhere else.
struct Progress {
    spinner: ProgressBar,
    last: String,
}

impl Progress {
    fn new() -> Self {
        Self { spinner: ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear), last: String::new() }
    }

    fn show(&mut self, remaining: &Remaining) {
        if self.last.is_empty() {
            let pinned = remaining.pinned.iter().map(|scope| {
                format!(
                    "Warning: the policy allows no other open sub-cluster for {scope}, so its new jobs cannot start."
                )
            });
            for text in pinned.chain([listing(remaining)]).filter(|text| !text.is_empty()) {
                eprintln!("{}", plain(&text));
            }
        }
        self.say(summary(remaining));
    }

    fn say(&mut self, line: String) {
        if !self.spinner.is_hidden() {
            self.spinner.set_message(plain(&line));
            self.spinner.tick();
        } else if self.last != line {
            eprintln!("{}", plain(&line));
        }
        self.last = line;
    }
}
