use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

/// Breaks each part of a federation under a steady mix of jobs, and checks the ResourceManagers.
#[derive(Parser)]
struct Args {
    /// Draws the faults and the jobs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For how long faults go on
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=90))]
    minutes: u64,
    /// The binary to test [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    plait: Option<PathBuf>,
}

#[tokio::main(worker_threads = 1)]
async fn main() -> std::io::Result<()> {
    let Args { seed, minutes, plait } = Args::parse();
    let binary = plait.unwrap_or(std::env::current_exe()?.with_file_name("plait"));
    let length = Duration::from_mins(minutes);

    let outcome = plait_campaign::run(&binary, seed, &plait_campaign::plan(seed, length), length).await;

    println!("\n{}", outcome.summary);
    assert!(outcome.summary.violations.is_empty(), "the campaign found violations");
    assert!(outcome.summary.spanned > 0, "no job spanned, so no secondary could leak");
    Ok(())
}
