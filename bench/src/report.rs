//! The figures as Markdown. Ratios are taken within a round, where both sides met the same machine.

use plait_bench::figures::spread;

use crate::{
    method::{Method, Sample},
    stage::{PLAIT, Side},
};

pub(crate) fn heading(method: &Method) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "Debug" } else { "Release" };
    format!(
        "{build} build, on {cores} cores shared with the ResourceManagers and the load. \
         Median (lowest to highest) of {} rounds of {:?}.",
        method.rounds, method.window
    )
}

type Figure = fn(&Sample) -> f64;

/// Each figure's title, and how many decimals it merits.
const FIGURES: [(&str, Figure, usize); 3] = [
    ("CPU per call, µs", |sample| sample.cpu_micros_per_call, 1),
    ("Calls a second", |sample| sample.calls_per_second, 0),
    ("Memory, MB", |sample| sample.resident_megabytes, 0),
];

pub(crate) fn table(sides: &[Side], rounds: &[Vec<Sample>]) -> String {
    let mut text = String::from("| Side |");
    for (title, ..) in FIGURES {
        text += &format!(" {title} | Ratio to Plait |");
    }
    text += &format!("\n|---|{}", "---|".repeat(2 * FIGURES.len()));
    for (index, side) in sides.iter().enumerate() {
        text += &format!("\n| {} |", side.name);
        for (_, figure, decimals) in FIGURES {
            let own = rounds.iter().map(|round| figure(&round[index])).collect();
            let ratios = rounds.iter().map(|round| figure(&round[index]) / figure(&round[PLAIT])).collect();
            let ratio = if index == PLAIT { "1".into() } else { spread(ratios, 2) };
            text += &format!(" {} | {ratio} |", spread(own, decimals));
        }
    }
    text
}
