//! The fault campaign: it breaks each part of a federation under a steady mix of jobs, and then asks the
//! ResourceManagers themselves what became of them.
//!
//! `plan` draws the faults from a seed, and `verdict` judges what the RMs say. Both are pure. The rest is their shell:
//! `fleet` runs the parts on a `network` that can cut them off, with a small `disk` for each proxy, `faults` breaks
//! and mends them, `traffic` runs the jobs, some of them through `rest`, `sighting` reads the RMs, and `summary` prints
//! the result.
//!
//! It uses the harness, and of Plait's own crates only those that a client would, and the store to set a policy.

mod disk;
mod faults;
mod fleet;
mod network;
mod plan;
mod rest;
mod sighting;
mod summary;
mod traffic;
mod verdict;

use std::path::Path;
use std::time::{Duration, Instant};

use plait_harness::{Lab, PATIENCE};
use tokio_util::sync::CancellationToken;

use fleet::Fleet;
pub use plan::{Fault, Part, Round, plan};
pub use sighting::Sighting;
pub use summary::Summary;
use traffic::Traffic;
pub use verdict::{Promise, Promises, Violation, judge};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A campaign that is over. Its clusters still run, and its logs are kept if the caller panics.
pub struct Outcome {
    pub summary: Summary,
    pub promises: Promises,
    pub lab: Lab,
}

/// Runs the rounds against the `plait` binary, for no longer than `limit`. The seed draws the jobs.
pub async fn run(binary: &Path, seed: u64, rounds: &[Round], limit: Duration) -> Outcome {
    let fills_disks = rounds.iter().flat_map(|round| &round.faults).any(|fault| matches!(fault, Fault::FillDisk(_)));
    let mut fleet = Fleet::start(binary, fills_disks).await;
    let (traffic, enough) = (Traffic::new(&fleet).await, CancellationToken::new());
    let (began, mut faults) = (Instant::now(), Vec::new());

    let havoc = async {
        for round in rounds.iter().take_while(|_| began.elapsed() < limit) {
            println!("{:>5} s  {round}", began.elapsed().as_secs());
            fleet.suffer(round).await;
            faults.extend(&round.faults);
        }
        enough.cancel();
    };
    tokio::join!(havoc, traffic.run(seed, &enough));

    // Jobs that hold their containers show a leak that the end of a job would sweep away.
    let (_, mut violations) = settle(&fleet.lab, &traffic.promises()).await;
    traffic.kill_holders().await;
    let promises = traffic.promises();
    let (sighting, at_the_end) = settle(&fleet.lab, &promises).await;
    violations.extend(at_the_end.into_iter().chain(traffic.complaints()).chain(fleet.panics_and_crashes()));
    violations.sort();
    violations.dedup();

    let summary = Summary::new(seed, began.elapsed(), &faults, traffic.tally(), &sighting, violations);
    Outcome { summary, promises, lab: fleet.lab }
}

/// Gives the federation time to clean up, and returns what is still wrong then.
async fn settle(lab: &Lab, promises: &Promises) -> (Sighting, Vec<Violation>) {
    let began = Instant::now();
    loop {
        let sighting = Sighting::of(lab).await;
        let violations = judge(promises, &sighting);
        if !violations.iter().any(Violation::may_pass) || began.elapsed() > PATIENCE {
            return (sighting, violations);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
