//! `plait simulate`: runs a workload under several policies in virtual time, and compares them.
//!
//! Routing, the proxy's session, the generator and the built-in ResourceManager are the real ones. The rest is modelled
//! here: the `workload`, each job's AM (`master`), the Routers and the network as a session sees them (`proxied`), the
//! sub-clusters with their agents (`sites`), and Hadoop's own spanning (`multicast`). A `scenario` says what to run,
//! `world` moves the clock, `outcome` measures, and `page` draws.
//!
//! Of Plait's crates it uses the cores of `amrmproxy`, `gpg` and `subcluster`, `chart`, and those below them. Only the
//! binary and the benchmarks use it.

mod master;
mod multicast;
mod outcome;
mod page;
mod proxied;
mod scenario;
mod sites;
#[cfg(test)]
mod tests;
mod workload;
mod world;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use outcome::{COLUMNS, Outcome};
pub use page::page;
pub use scenario::{Contender, Estate, Hadoop, HadoopRoute, Loss, Rules, Scenario};
pub use workload::{BadRecording, Job, Shape, Workload};

/// Milliseconds since the simulation began.
type Millis = i64;
/// It gives the same numbers on every platform.
type Random = rand::rngs::Xoshiro256PlusPlus;

/// Runs each contender on each workload, on all cores. The outcomes are in the contenders' order, each pooled over the
/// workloads, and are the same every time.
pub fn compare(scenario: &Scenario, workloads: &[Workload], contenders: &[Contender]) -> Vec<Outcome> {
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let run = |turn: usize| {
            let (contender, workload) = (turn / workloads.len(), turn % workloads.len());
            (turn, world::run(scenario, &workloads[workload], &contenders[contender].rules))
        };
        turns.take_while(|turn| *turn < workloads.len() * contenders.len()).map(run).collect::<Vec<_>>()
    };
    let mut runs: Vec<_> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a run does not panic")).collect()
    });
    runs.sort_by_key(|(turn, _)| *turn);
    let runs: Vec<_> = runs.into_iter().map(|(_, run)| run).collect();
    contenders.iter().zip(runs.chunks(workloads.len().max(1))).map(|(it, runs)| Outcome::of(&it.name, runs)).collect()
}
