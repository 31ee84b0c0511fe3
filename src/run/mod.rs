//! `plait run`: submits copies of a command, follows them, and kills them on Ctrl-C.

mod progress;
mod summary;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use plait_job::{Client, Job};
use plait_proto::control::Link;
use plait_proto::yarn::ApplicationId;
use tokio_util::sync::CancellationToken;

use self::progress::Meter;
pub(crate) use self::summary::Summary;
use crate::client::ClientArgs;
use crate::output;
use crate::roles::{Process, stop_signal};
use crate::settings::HostPort;

/// How long the federation may be away before a job is submitted, and while one is being killed.
const SHORT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  plait run -n 20 -- hostname
  plait run -n 4 --memory 2GiB --queue etl -- sh -c 'convert part-$PLAIT_TASK_INDEX'")]
pub(crate) struct Args {
    /// How many copies to run
    #[arg(short = 'n', long, default_value_t = 1, value_name = "N")]
    tasks: u32,
    /// Memory for each, such as 512MiB or 2GiB
    #[arg(long, default_value = "256MiB", value_parser = plait_policy::parse_memory)]
    memory: i64,
    /// Cores for each
    #[arg(long, default_value_t = 1, value_name = "N")]
    vcores: i32,
    /// The queue to run in
    #[arg(long, default_value = "default")]
    queue: String,
    /// How often to run a failed task again
    #[arg(long, default_value_t = 2, value_name = "N")]
    retries: u32,
    /// The application's name [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// An application tag, which policy rules can match. Repeat it for more
    #[arg(long)]
    tag: Vec<String>,
    /// Where the master calls the scheduler [default: as its node's yarn-site.xml says]
    #[arg(long, value_name = "HOST:PORT")]
    scheduler: Vec<HostPort>,
    /// Where the plait binary is on the nodes [default: where it is here]
    #[arg(long, env = "PLAIT_MASTER_PROGRAM", value_name = "PATH")]
    master_program: Option<String>,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    client: ClientArgs,
}

/// What a node starts a job's master with.
#[derive(clap::Args)]
pub(crate) struct MasterArgs {
    pub spec: String,
    #[command(flatten)]
    pub process: Process,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { tasks, memory, vcores, queue, retries, name, tag, scheduler, master_program, command, client } = args;
    let plain = Job::new(command, master_program.map_or_else(this_program, Ok)?);
    let job = Job {
        tasks,
        memory_mb: memory,
        vcores,
        retries,
        queue,
        tags: tag,
        scheduler: scheduler.iter().map(HostPort::to_string).collect(),
        name: name.unwrap_or(plain.name),
        ..plain
    };
    // Most holders of a ticket are no operators, and would only be told so after each job.
    let link = client.operator_secret.as_ref().and_then(|_| client.link().ok());
    let summary = execute(&job, client.yarn()?, link, &interrupt()?).await?;
    match client.json {
        true => output::print_json(&summary)?,
        false => output::print(format_args!("{summary}{}", summary.way_to_logs()))?,
    }
    Ok(summary.conclude())
}

/// A token that is cancelled at the first Ctrl-C or SIGTERM.
pub(crate) fn interrupt() -> std::io::Result<CancellationToken> {
    let (token, signal) = (CancellationToken::new(), stop_signal()?);
    let cancel = token.clone();
    tokio::spawn(async move {
        signal.await;
        cancel.cancel();
    });
    Ok(token)
}

pub(crate) fn this_program() -> anyhow::Result<String> {
    let path = std::env::current_exe().context("cannot tell where this program is: pass --master-program")?;
    Ok(path.to_string_lossy().into_owned())
}

/// Runs a job to its end, or kills it on `interrupt`. Only the operator's `link` can name the nodes' sub-clusters.
pub(crate) async fn execute(
    job: &Job,
    client: Client,
    link: Option<Link>,
    interrupt: &CancellationToken,
) -> anyhow::Result<Summary> {
    let hasty = client.with_patience(SHORT_PATIENCE);
    let new = interrupt.run_until_cancelled(hasty.new_application()).await.context("interrupted")?;
    let context = job.submission(&new.context("cannot reach the federation; is `plait up` or a Router running?")?)?;
    let id = context.application_id;

    // A submission that is under way must land before it can be killed.
    let submitted = tokio::select! {
        report = client.submit(context) => report.context("the job was not accepted").map(|_| true)?,
        () = async { interrupt.cancelled().await; tokio::time::sleep(SHORT_PATIENCE).await } => false,
    };
    if submitted {
        eprintln!("Submitted application {id}");
    }
    let mut meter = Meter::new(job.tasks);
    let progress = tokio::select! {
        biased;
        error = kill_on(interrupt, &hasty, id) => return Err(error),
        progress = client.follow(id, |progress| meter.show(progress)), if submitted => progress,
    };
    drop(meter);
    let progress = progress.with_context(|| format!("lost sight of {id}, which may still be running"))?;
    Ok(Summary::new(job, progress, interrupt.is_cancelled(), link).await)
}

/// Kills the job when interrupted. It returns only if the job's end does not follow.
async fn kill_on(interrupt: &CancellationToken, client: &Client, id: ApplicationId) -> anyhow::Error {
    interrupt.cancelled().await;
    eprintln!("Killing {id}");
    match client.kill(id).await {
        Ok(()) => {
            tokio::time::sleep(SHORT_PATIENCE).await;
            anyhow::anyhow!("{id} was killed")
        }
        Err(error) => anyhow::anyhow!("{id} may still be running; kill it with `yarn application -kill {id}`: {error}"),
    }
}
