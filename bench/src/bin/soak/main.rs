//! The soak: many short jobs through the real binaries, after which nothing may have grown.
//!
//! `stage` starts Plait in front of built-in sub-clusters, `jobs` runs the jobs, and `levels` reads and judges.

mod jobs;
mod levels;
mod stage;

use std::time::Instant;

use anyhow::ensure;
use clap::Parser;
use plait_harness::Sandbox;

use crate::levels::Levels;
use crate::stage::Stage;

/// Runs short jobs through Plait, and fails if its memory, descriptors, tasks, files or store have grown.
#[derive(Parser)]
#[command(name = "bench/soak")]
struct Options {
    /// How many jobs to run. The first 30% fill the caches, so use 20,000 or more
    #[arg(long, default_value_t = 100_000)]
    jobs: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let (options, sandbox) = (Options::parse(), Sandbox::new("soak"));
    // The sandbox keeps its logs after a panic.
    soak(&sandbox, options.jobs).await.unwrap_or_else(|error| panic!("{error:#}"));
    Ok(())
}

async fn soak(sandbox: &Sandbox, jobs: usize) -> anyhow::Result<()> {
    let (stage, began, warm) = (Stage::start(sandbox).await?, Instant::now(), jobs * 3 / 10);
    let start = Levels::read(&stage).await?;
    jobs::run(&stage, 0..warm).await?;
    let warmed = Levels::at_rest(&stage, &start).await?;
    jobs::run(&stage, warm..jobs).await?;
    let end = Levels::at_rest(&stage, &start).await?;

    let (table, grown) = levels::judge([&start, &warmed, &end], [warm, jobs]);
    println!("{table}\n\n{jobs} jobs in {:.0?}, the waits for rest included.", began.elapsed());
    ensure!(grown.is_empty(), "these have grown: {}", grown.join("; "));
    println!("Nothing has grown.");
    Ok(())
}
