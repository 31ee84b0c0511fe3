//! Each sub-cluster's load over time, as this Router has seen it since it started.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use maud::{Markup, html};
use parking_lot::Mutex;
use plait_chart::{Format, Series};
use plait_policy::{Snapshot, SubclusterId};

use crate::Router;
use crate::metrics::load;

const TICK: Duration = Duration::from_secs(2);
/// The steps between a full chart's points.
const STEPS: usize = 180;
/// Every range spans this many divisions of the time axis.
const DIVISIONS: f64 = 6.0;

pub(super) struct Range {
    pub key: &'static str,
    pub name: &'static str,
    /// How many ticks make one point, as their mean.
    ticks: u32,
    label: Format,
}

pub(super) const RANGES: [Range; 3] = [
    Range { key: "6m", name: "6 minutes", ticks: 1, label: |x| ago(x, 1.0, "min") },
    Range { key: "1h", name: "1 hour", ticks: 10, label: |x| ago(x, 10.0, "min") },
    Range { key: "24h", name: "24 hours", ticks: 240, label: |x| ago(x, 4.0, "h") },
];

fn ago(x: f64, per_division: f64, unit: &str) -> String {
    if x >= DIVISIONS { "now".to_owned() } else { format!("−{} {unit}", (DIVISIONS - x) * per_division) }
}

type Figure = fn(&Snapshot) -> f64;

const CHARTS: [(&str, Figure, Format); 4] = [
    ("Memory in use", |it| percent(it.used.memory_mb, it.capacity.memory_mb), |y| format!("{}%", rounded(y))),
    ("Memory waited for, GiB", |it| it.pending.memory_mb as f64 / 1024.0, |y| rounded(y).to_string()),
    ("Cores in use", |it| percent(it.used.vcores, it.capacity.vcores), |y| format!("{}%", rounded(y))),
    (
        "Running applications",
        |it| it.running_apps as f64,
        |y| if rounded(y).fract() == 0.0 { y.round().to_string() } else { String::new() },
    ),
];

fn percent(part: i64, whole: i64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

type Point = [f32; CHARTS.len()];

/// One sub-cluster over one range. The last point is still gathering its ticks.
#[derive(Default)]
struct Track {
    points: VecDeque<Point>,
    ticks: u32,
}

impl Track {
    fn add(&mut self, sample: Point, range: &Range) {
        self.ticks = self.ticks % range.ticks + 1;
        match self.points.back_mut().filter(|_| self.ticks > 1) {
            Some(means) => {
                means.iter_mut().zip(sample).for_each(|(mean, new)| *mean += (new - *mean) / self.ticks as f32)
            }
            None => self.points.push_back(sample),
        }
        if self.points.len() > STEPS + 1 {
            self.points.pop_front();
        }
    }

    fn line(&self, chart: usize) -> Vec<(f64, f64)> {
        let x = |index: usize| DIVISIONS * (STEPS + 1 + index - self.points.len()) as f64 / STEPS as f64;
        self.points.iter().enumerate().map(|(index, point)| (x(index), point[chart].into())).collect()
    }
}

#[derive(Default)]
pub(super) struct History(Mutex<BTreeMap<SubclusterId, [Track; RANGES.len()]>>);

impl History {
    /// Never ends.
    pub(super) async fn keep(&self, router: &Router) {
        let mut ticks = tokio::time::interval(TICK);
        loop {
            ticks.tick().await;
            let (federation, mut tracks) = (router.federation(), self.0.lock());
            tracks.retain(|id, _| federation.view.members.contains_key(id));
            for upstream in &federation.upstreams {
                let sample = CHARTS.map(|(_, figure, _)| load(&federation, upstream).map_or(0.0, figure) as f32);
                let own = tracks.entry(upstream.id.clone()).or_default();
                own.iter_mut().zip(&RANGES).for_each(|(track, range)| track.add(sample, range));
            }
        }
    }

    /// `range` is a place in [`RANGES`].
    pub(super) fn charts(&self, range: usize) -> Markup {
        let tracks = self.0.lock();
        html! {
            div.charts {
                @for (chart, (title, _, format)) in CHARTS.into_iter().enumerate() {
                    @let lines = tracks.iter().map(|(id, own)| (id.as_str(), own[range].line(chart)));
                    @let series = Vec::from_iter(lines.map(|(name, points)| Series { name, points }));
                    div.card { (plait_chart::lines(title, &series, RANGES[range].label, format)) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_keeps_means_ends_at_now_and_forgets_what_is_out_of_range() {
        let (mut track, hour) = (Track::default(), &RANGES[1]);
        (0..15).for_each(|tick| track.add([tick as f32; CHARTS.len()], hour));
        assert_eq!(track.line(0), [(DIVISIONS * 179.0 / 180.0, 4.5), (DIVISIONS, 12.0)]);
        (0..5000).for_each(|_| track.add([1.0; CHARTS.len()], hour));
        assert_eq!(track.line(0)[0], (0.0, 1.0));
    }
}
