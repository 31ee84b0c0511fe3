//! `plait demo`: a built-in federation, and one job that can finish only by spanning all of it.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use plait_job::Job;
use tokio_util::sync::CancellationToken;

use crate::output;
use crate::roles::{Services, up};
use crate::run::{self, Summary};

/// Each built-in sub-cluster has 8 cores, so with the master these need all three.
const TASKS: u32 = 18;

/// Signs in at the folder `$0`, and waits up to a minute or so for all the others.
const MEET: &str = r#"cd "$0" && : >"$PLAIT_TASK_INDEX" || exit; tries=0
until set -- *; [ $# -ge "$PLAIT_TASK_COUNT" ]; do [ $((tries += 1)) -le 600 ] || exit 1; sleep 0.1; done"#;

pub(crate) async fn run() -> anyhow::Result<ExitCode> {
    let interrupt = run::interrupt()?;
    let folder = tempfile::TempDir::with_prefix("plait-demo-").context("cannot make a temporary folder")?;
    let mut services = Services::default();
    let summary = show(folder.path(), &mut services, &interrupt).await;
    services.stop().await;

    let summary = summary?;
    output::print(format_args!("\n{summary}"))?;
    output::print("To run your own, start `plait up`, and then `plait run -n 4 -- hostname`.")?;
    Ok(summary.conclude())
}

async fn show(folder: &Path, services: &mut Services, interrupt: &CancellationToken) -> anyhow::Result<Summary> {
    let client = up::Args::for_demo(&folder.join("data"))?.start_federation(services).await?.client();
    output::print("Started a Router, an AMRMProxy and three built-in sub-clusters, each with room for 8 containers.")?;
    output::print(format_args!("Running {TASKS} tasks that wait for each other, so that all must run at once."))?;

    let meeting = folder.join("meeting");
    std::fs::create_dir(&meeting)?;
    let job = Job::new(["sh", "-c", MEET, &meeting.to_string_lossy()], run::this_program()?);
    let job = Job { name: "demo".to_owned(), tasks: TASKS, retries: 0, ..job };
    run::execute(&job, client.yarn()?, Some(client.link()?), interrupt).await
}
