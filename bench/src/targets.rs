//! What Plait aims for, and whether one run met it.

use std::collections::HashMap;

use Bound::{AtLeast, AtMost};
use plait_bench::figures::{median, spread};

use crate::{
    method::Measured,
    report::{CPU, Figure, MEMORY, P50, P99, divide},
    stage::Side::{self, Java, Plait, Relay},
    workloads::*,
};

#[derive(Default)]
pub(crate) struct Results {
    pub workloads: HashMap<&'static str, Measured>,
    pub router_start_millis: Vec<f64>,
    pub proxy_start_millis: Vec<f64>,
    pub idle_proxy_megabytes: Vec<f64>,
    pub master_kilobytes: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// Ten times the rows may cost half as much again for each, as they no longer fit in a cache.
const LINEAR: Bound = AtMost(15.0);

/// A proxy that answers a heartbeat without passing it on gains nothing by that.
const CPU_PER_RM: Figure = |sample| sample.cpu_micros / sample.reach;

/// What is compared, its bound, and its value in each round.
type Target = (&'static str, Bound, fn(&Results) -> Option<Vec<f64>>);

const TARGETS: &[Target] = &[
    ("Report, 256 connections: Hadoop's CPU over Plait's", AtLeast(8.0), |it| it.lead(REPORT_256, CPU)),
    ("Report, 256 connections: Plait's CPU over the relay's", AtMost(1.0), |it| it.over_relay(REPORT_256)),
    ("Report, 16 connections: Plait's CPU over the relay's", AtMost(1.0), |it| it.over_relay(REPORT_16)),
    ("Submit: Hadoop's CPU over Plait's", AtLeast(10.0), |it| it.lead(SUBMIT, CPU)),
    ("Report over REST: Hadoop's CPU over Plait's", AtLeast(10.0), |it| it.lead(REST_REPORT, CPU)),
    ("List of 1,000 applications: Hadoop's CPU over Plait's", AtLeast(20.0), |it| it.lead(LIST, CPU)),
    ("List of 100,000 over one of 10,000: CPU", LINEAR, |it| it.growth(LONG_LISTS, CPU)),
    ("List of 100,000 over one of 10,000: memory", LINEAR, |it| it.growth(LONG_LISTS, MEMORY)),
    ("REST list of 100,000 over one of 10,000: CPU", LINEAR, |it| it.growth(LONG_REST_LISTS, CPU)),
    ("REST list of 100,000 over one of 10,000: memory", LINEAR, |it| it.growth(LONG_REST_LISTS, MEMORY)),
    ("Latency added, p50: Plait's over the relay's", AtMost(1.25), |it| it.added_over(Relay, P50)),
    ("Latency added, p99: Plait's over Hadoop's", AtMost(0.5), |it| it.added_over(Java, P99)),
    ("Heartbeat: Plait's CPU over the relay's, for each RM reached", AtMost(1.5), |it| it.per_rm(HEARTBEAT)),
    ("The same, when it spans", AtMost(1.5), |it| it.per_rm(SPANNING)),
    ("Heartbeat: Hadoop's CPU over Plait's", AtLeast(10.0), |it| it.lead(HEARTBEAT, CPU_PER_RM)),
    ("The same, with 1,000 located asks", AtLeast(10.0), |it| it.lead(LOCATED_ASKS, CPU_PER_RM)),
    ("Router under load: Hadoop's memory over Plait's", AtLeast(20.0), |it| it.lead(REPORT_256, MEMORY)),
    ("Idle proxy, MB", AtMost(10.0), |it| Some(it.idle_proxy_megabytes.clone())),
    ("Each live AM, KB", AtMost(100.0), |it| Some(it.master_kilobytes.clone())),
    ("Router's start to ready, ms", AtMost(100.0), |it| Some(it.router_start_millis.clone())),
    ("Proxy's start to ready, ms", AtMost(100.0), |it| Some(it.proxy_start_millis.clone())),
];

impl Results {
    fn lead(&self, workload: &str, figure: Figure) -> Option<Vec<f64>> {
        self.workloads.get(workload)?.ratios(Java, Plait, figure)
    }

    fn over_relay(&self, workload: &str) -> Option<Vec<f64>> {
        self.workloads.get(workload)?.ratios(Plait, Relay, CPU)
    }

    fn per_rm(&self, workload: &str) -> Option<Vec<f64>> {
        self.workloads.get(workload)?.ratios(Plait, Relay, CPU_PER_RM)
    }

    fn growth(&self, workloads: [&str; 2], figure: Figure) -> Option<Vec<f64>> {
        let [short, long] = workloads.map(|name| self.workloads.get(name)?.figures(Plait, figure));
        Some(divide(long?, short?))
    }

    /// Of the medians, since in one round a side may seem to add nothing. A median that does so shows only noise.
    fn added_over(&self, other: Side, figure: Figure) -> Option<Vec<f64>> {
        let added = |side| self.workloads.get(LATENCY)?.added(side, figure).map(median).filter(|added| *added > 0.0);
        Some(vec![added(Plait)? / added(other)?])
    }

    pub(crate) fn table(&self) -> String {
        let mut text = String::from("| Target | Figure | Bound | Outcome |\n|---|---|---|---|");
        for (what, bound, values) in TARGETS {
            let values = values(self).unwrap_or_default();
            let middle = median(values.clone());
            let (bound, is_met) = match *bound {
                AtLeast(least) => (format!("at least {least}"), middle >= least),
                AtMost(most) => (format!("at most {most}"), middle <= most),
            };
            let (figure, outcome) = match values.is_empty() {
                true => (String::new(), "not measured"),
                false => (spread(values, 2), if is_met { "met" } else { "missed" }),
            };
            text += &format!("\n| {what} | {figure} | {bound} | {outcome} |");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_by_its_median_and_never_without_a_figure() {
        let (router_start_millis, master_kilobytes) = (vec![40.0, 300.0, 50.0], vec![101.0]);
        let table = Results { router_start_millis, master_kilobytes, ..Results::default() }.table();
        assert!(table.contains("| Router's start to ready, ms | 50.00 (40.00 to 300.00) | at most 100 | met |"));
        assert!(table.contains("| Each live AM, KB | 101.00 | at most 100 | missed |"));
        assert_eq!(table.matches("not measured").count(), TARGETS.len() - 2);
    }
}
