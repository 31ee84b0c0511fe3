//! What a campaign did and found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::traffic::Kind;
use crate::{Fault, Sighting, Violation};

pub struct Summary {
    seed: u64,
    took: Duration,
    faults: BTreeMap<&'static str, usize>,
    jobs: BTreeMap<String, usize>,
    /// How many jobs had a secondary.
    pub spanned: usize,
    /// How many needed another master.
    retried: usize,
    /// The longest that a secondary outlived its job.
    slowest_ending_ms: i64,
    pub violations: Vec<Violation>,
}

impl Summary {
    pub(crate) fn new(
        seed: u64,
        took: Duration,
        struck: &[Fault],
        jobs: BTreeMap<Kind, usize>,
        sighting: &Sighting,
        violations: Vec<Violation>,
    ) -> Self {
        let mut faults = BTreeMap::new();
        struck.iter().for_each(|fault| *faults.entry(fault.kind()).or_default() += 1);
        let homes = || sighting.applications.values().filter_map(|it| Some((it.homes.values().next()?, it)));
        let endings =
            homes().flat_map(|(home, all)| all.secondaries.values().map(|it| it.finish_time - home.finish_time));
        let attempts = homes().filter_map(|(home, _)| home.current_application_attempt_id);
        Self {
            seed,
            took,
            faults,
            jobs: jobs.into_iter().map(|(kind, count)| (format!("{kind:?}"), count)).collect(),
            spanned: homes().filter(|(_, all)| !all.secondaries.is_empty()).count(),
            retried: attempts.filter(|attempt| attempt.attempt_id > 1).count(),
            slowest_ending_ms: endings.max().unwrap_or(0),
            violations,
        }
    }
}

fn counted(counts: &BTreeMap<impl fmt::Display, usize>) -> String {
    let each: Vec<_> = counts.iter().map(|(name, count)| format!("{name} {count}")).collect();
    format!("{} ({})", counts.values().sum::<usize>(), each.join(", "))
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, took, faults, jobs, spanned, retried, slowest_ending_ms, violations } = self;
        writeln!(f, "Seed {seed}, {} s", took.as_secs())?;
        writeln!(f, "Faults: {}", counted(faults))?;
        writeln!(f, "Jobs: {}", counted(jobs))?;
        writeln!(f, "{spanned} spanned, and {retried} needed another master.")?;
        writeln!(f, "The slowest secondary ended {} s after its job.", slowest_ending_ms / 1000)?;
        write!(f, "Violations: {}", violations.len())?;
        violations.iter().try_for_each(|violation| write!(f, "\n  {violation}"))
    }
}
