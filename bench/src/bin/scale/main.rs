//! The scale run: Plait's real parts, over real sockets, between simulated ResourceManagers and masters.
//!
//! `estate` says what is simulated, and `stage` starts the processes. This binary is three of them: the `rm`s, the hosts
//! of the `proxies`, and the one that runs each `master`. `measure` takes the figures, and `report` prints them.

mod estate;
mod master;
mod measure;
mod proxies;
mod report;
mod rm;
mod stage;

use std::net::Ipv4Addr;
use std::time::Duration;

use clap::{Parser, Subcommand};
use plait_harness::Sandbox;

use crate::estate::Estate;
use crate::master::Waves;

/// The proxies in this binary get the allocator and the runtime that they have in `plait`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Plait between simulated ResourceManagers and application masters, at several sizes.
#[derive(Parser)]
#[command(name = "bench/scale")]
struct Options {
    /// The numbers of sub-clusters to try, each with 2,000 nodes, 200 masters and 20 proxies
    #[arg(long, value_delimiter = ',', default_value = "1,10,25,50", value_parser = clap::value_parser!(u8).range(1..=70))]
    subclusters: Vec<u8>,
    #[command(flatten)]
    waves: Waves,
    /// How long to measure at each size
    #[arg(long, default_value_t = 16)]
    seconds: u64,
    /// Check that everything runs, with three sub-clusters for four seconds
    #[arg(long, conflicts_with_all = ["subclusters", "seconds"])]
    short: bool,
    #[command(subcommand)]
    part: Option<Part>,
}

/// The processes that the run starts from this binary.
#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    Rms { addresses: Vec<Ipv4Addr> },
    #[command(hide = true)]
    Proxies(proxies::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    match options.part {
        Some(Part::Rms { addresses }) => rm::serve(&addresses).await,
        Some(Part::Proxies(args)) => proxies::serve(args).await,
        None => {
            let (sizes, seconds) = if options.short { (vec![3], 4) } else { (options.subclusters, options.seconds) };
            let mut results = Vec::new();
            for subclusters in sizes {
                let (estate, sandbox) = (Estate { subclusters: subclusters.into() }, Sandbox::new("scale"));
                let run = measure::run(&sandbox, estate, options.waves, Duration::from_secs(seconds));
                // The sandbox keeps its logs after a panic.
                results.push(run.await.unwrap_or_else(|error| panic!("{error:#}")));
            }
            println!("{}", report::tables(&results));
            Ok(())
        }
    }
}
