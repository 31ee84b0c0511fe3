//! Measures Plait beside Hadoop's own Router, a plain TCP relay and the ResourceManagers themselves.
//!
//! `stage` starts the sides, `workloads` says what they are asked, `load` asks it, `usage` reads
//! what it cost, `method` decides how long and in which order, and `report` prints the result.
//! `listing` is a measurement of its own, of the console and `plait app list`.

mod listing;
mod load;
mod method;
mod report;
mod stage;
mod workloads;

use anyhow::ensure;
use clap::Parser;
use plait_harness::{Lab, LabBuilder};

use crate::{
    method::Method,
    stage::Stage,
    workloads::{WORKLOADS, Workload},
};

/// Measures Plait beside Hadoop's own Router, a plain TCP relay and the ResourceManagers themselves.
#[derive(Parser)]
#[command(name = "bench/run")]
struct Options {
    /// Run only the workloads whose name holds this text
    #[arg(default_value = "")]
    filter: String,
    /// Check that everything runs. The JVMs stay cold, so the figures mean nothing
    #[arg(long)]
    short: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let workloads: Vec<_> = WORKLOADS.iter().filter(|workload| workload.name.contains(&options.filter)).collect();
    if listing::NAME.contains(&options.filter) {
        println!("{}\n", listing::run(if options.short { 2_000 } else { 100_000 }).await?);
        if workloads.is_empty() {
            return Ok(());
        }
    }
    let names = WORKLOADS.map(|workload| workload.name);
    ensure!(!workloads.is_empty(), "no workload matches; they are {:?} and {names:?}", listing::NAME);
    let method = if options.short { Method::SHORT } else { Method::FULL };

    let lab = Lab::builder("bench");
    // The sandbox keeps its logs after a panic.
    let _sandbox = lab.sandbox().clone();
    run(lab, &method, &workloads).await.unwrap_or_else(|error| panic!("{error:#}"));
    Ok(())
}

async fn run(lab: LabBuilder, method: &Method, workloads: &[&'static Workload]) -> anyhow::Result<()> {
    let applications = workloads.iter().map(|workload| workload.connections).max().unwrap_or_default();
    let stage = Stage::start(lab, applications).await?;
    println!("{}", report::heading(method));
    for workload in workloads {
        let rounds = method.measure(&stage, workload).await?;
        println!("\n{}\n\n{}", workload.name, report::table(&stage.sides, &rounds));
    }
    Ok(())
}
