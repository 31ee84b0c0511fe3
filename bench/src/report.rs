//! A workload's figures as Markdown. Ratios are taken within a round, where both sides met the same machine.

use plait_bench::figures::spread;

use crate::{
    method::{Measured, Sample},
    stage::Side,
    workloads::{Port, Workload},
};

pub(crate) type Figure = fn(&Sample) -> f64;

pub(crate) const CPU: Figure = |sample| sample.cpu_micros;
pub(crate) const MEMORY: Figure = |sample| sample.megabytes;
pub(crate) const P50: Figure = |sample| sample.p50_micros;
pub(crate) const P99: Figure = |sample| sample.p99_micros;

pub(crate) fn heading() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "Debug" } else { "Release" };
    format!(
        "{build} build, on {cores} cores shared with the ResourceManagers and the load. \
         Each figure is the median (lowest to highest) of its rounds."
    )
}

impl Measured {
    /// For each round.
    pub(crate) fn figures(&self, side: Side, figure: Figure) -> Option<Vec<f64>> {
        Some(self.samples.get(&side)?.iter().map(figure).collect())
    }

    pub(crate) fn ratios(&self, side: Side, to: Side, figure: Figure) -> Option<Vec<f64>> {
        Some(divide(self.figures(side, figure)?, self.figures(to, figure)?))
    }

    /// Over calling the ResourceManagers directly.
    pub(crate) fn added(&self, side: Side, figure: Figure) -> Option<Vec<f64>> {
        let direct = self.figures(Side::Direct, figure)?;
        Some(self.figures(side, figure)?.into_iter().zip(direct).map(|(own, direct)| own - direct).collect())
    }
}

pub(crate) fn divide(dividends: Vec<f64>, divisors: Vec<f64>) -> Vec<f64> {
    dividends.into_iter().zip(divisors).map(|(dividend, divisor)| dividend / divisor).collect()
}

/// A title, how many decimals the figure merits, and its values for one side.
type Column = (&'static str, usize, fn(&Measured, Side) -> Option<Vec<f64>>);

const COSTS: [Column; 5] = [
    ("CPU per call, µs", 1, |it, side| it.figures(side, CPU)),
    ("Times Plait's", 2, |it, side| it.ratios(side, Side::Plait, CPU).filter(|_| side != Side::Plait)),
    ("Calls a second", 1, |it, side| it.figures(side, |sample| sample.calls_per_second)),
    ("Peak memory, MB", 0, |it, side| it.figures(side, MEMORY)),
    ("Scheduler calls per call", 2, |it, side| it.figures(side, |sample| sample.reach)),
];

const LATENCIES: [Column; 4] = [
    ("p50, µs", 0, |it, side| it.figures(side, P50)),
    ("Added", 0, |it, side| it.added(side, P50).filter(|_| side != Side::Direct)),
    ("p99, µs", 0, |it, side| it.figures(side, P99)),
    ("Added", 0, |it, side| it.added(side, P99).filter(|_| side != Side::Direct)),
];

pub(crate) fn table(workload: &Workload, measured: &Measured) -> String {
    let columns = match (workload.rate, workload.port) {
        (Some(_), _) => &LATENCIES[..],
        (None, Port::Scheduler) => &COSTS,
        (None, _) => &COSTS[..4],
    };
    let rounds = measured.samples.values().map(Vec::len).max().unwrap_or_default();
    let mut text = format!("Rounds: {rounds} of {:?}.", measured.window);
    if let Some((taken, has_levelled)) = measured.warm_up {
        let outcome = if has_levelled { "and had" } else { "but had not clearly" };
        text += &format!(" Hadoop's federation was warmed for {} s, {outcome} levelled off.", taken.as_secs());
    }
    let titles: Vec<_> = columns.iter().map(|column| column.0).collect();
    text += &format!("\n\n| Side | {} |\n|---|{}", titles.join(" | "), "---|".repeat(titles.len()));
    for &side in measured.samples.keys() {
        let cell = |&(_, decimals, values): &Column| values(measured, side).map(|it| spread(it, decimals));
        let cells: Vec<_> = columns.iter().map(|column| cell(column).unwrap_or_default()).collect();
        text += &format!("\n| {} | {} |", side.name(), cells.join(" | "));
    }
    for (side, cause) in &measured.failures {
        text += &format!("\n\n{} FAILED: {:.500}", side.name(), cause.lines().next().unwrap_or_default());
    }
    text
}
