//! Simulates how long jobs wait under Plait's defaults, under Hadoop's rules and under one ideal scheduler.

use std::time::Duration;

use clap::Parser;
use plait_sim::{COLUMNS, Contender, Estate, Hadoop, HadoopRoute, Outcome, Rules, Scenario, Shape, Workload};

/// Twenty unequal sub-clusters at 85% load with bursts, for an hour on each seed.
#[derive(Parser)]
struct Options {
    /// The first seed. Those below 100 are for tuning, and the published figures never use them
    #[arg(long, default_value_t = 2001)]
    seed: u64,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Run Plait's defaults alone
    #[arg(long)]
    only_plait: bool,
}

fn main() {
    let Options { seed, runs, only_plait } = Options::parse();
    let scenario = Scenario { estate: Estate::default(), loss: None };
    // Data in one place would only hurt Hadoop's spanning, which keeps an ask beside its data.
    let shape = Shape { load: 0.85, duration: Duration::from_hours(1), queues: vec!["default".into()], local: 0.0 };
    let workloads: Vec<_> =
        (seed..seed + runs).map(|seed| Workload::generate(&scenario.estate, &shape, seed)).collect();
    let in_order = Contender {
        name: "Hadoop: by capacity, spanning, ids in order".to_owned(),
        rules: Rules::Hadoop(Hadoop { route: HadoopRoute::ByCapacity, spans: true, ids_in_order: true }),
    };
    let others = [Contender::ideal()].into_iter().chain(Contender::hadoop()).chain([in_order]);
    let contenders: Vec<_> = [Contender::defaults()].into_iter().chain(others.filter(|_| !only_plait)).collect();
    let outcomes = plait_sim::compare(&scenario, &workloads, &contenders);

    println!("| {} |\n|{}", COLUMNS.join(" | "), "---|".repeat(COLUMNS.len()));
    outcomes.iter().for_each(|outcome| println!("| {} |", outcome.row().join(" | ")));
    let [plait, _ideal, hadoop @ ..] = &outcomes[..] else {
        return println!("\np95 wait, seed by seed: {:.1?}", outcomes[0].wait_p95_s_by_run);
    };
    let ratio = |wait: &dyn Fn(&Outcome) -> f64| wait(plait) / hadoop.iter().map(wait).fold(f64::INFINITY, f64::min);
    println!(
        "\n{} jobs. Plait's p95 wait over that of Hadoop's best rule: {:.2}",
        plait.jobs,
        ratio(&|it| it.wait_p95_s)
    );
    println!("The same for the wait of tasks: {:.2}", ratio(&|it| it.task_wait_p95_s));
    let by_seed = (0..workloads.len()).map(|run| format!("{:.2}", ratio(&|it| it.wait_p95_s_by_run[run])));
    println!("Seed by seed: {}", by_seed.collect::<Vec<_>>().join(" "));
}
