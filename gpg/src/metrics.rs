//! The generator's metrics. Only the leader shows the queues.

use std::sync::LazyLock;

use plait_policy::MEMORY;
use plait_store::Standing;
use prometheus::{GaugeVec, IntCounter, IntGauge, register_gauge_vec, register_int_counter, register_int_gauge};

const MIB: f64 = (1 << 20) as f64;

/// In MiB. A queue that has no such figure has no series.
type Figure = fn(&Standing) -> Option<i64>;

const QUEUE_FIGURES: [(&str, &str, Figure); 4] = [
    ("used", "What a queue with a quota uses, over all sub-clusters", |it| Some(it.used.memory_mb)),
    ("waiting", "What it waits for", |it| Some(it.waiting.memory_mb)),
    ("guarantee", "What it is guaranteed", |it| it.guarantee.get(MEMORY).copied()),
    ("limit", "What it is limited to", |it| it.limit.get(MEMORY).copied()),
];

pub(crate) struct Metrics {
    leading: IntGauge,
    rounds: IntCounter,
    queues: Vec<GaugeVec>,
}

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("each name is valid and used once"));

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let gauge = |(name, help, _): &(&str, &str, Figure)| {
            register_gauge_vec!(format!("plait_queue_memory_{name}_bytes"), *help, &["queue"])
        };
        Ok(Self {
            leading: register_int_gauge!("plait_gpg_leading", "Whether this generator holds the lease")?,
            rounds: register_int_counter!(
                "plait_gpg_rounds_total",
                "Rounds of tuning and sharing that it has finished"
            )?,
            queues: QUEUE_FIGURES.iter().map(gauge).collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.leading.set(is_leading.into());
        self.queues.iter().for_each(GaugeVec::reset);
    }

    pub(crate) fn finished_round(&self, before: &[Standing], now: &[Standing]) {
        self.rounds.inc();
        for (gauge, (.., figure)) in self.queues.iter().zip(QUEUE_FIGURES) {
            let series = |standings| figures(standings, figure);
            if !series(before).map(|(queue, _)| queue).eq(series(now).map(|(queue, _)| queue)) {
                gauge.reset();
            }
            series(now).for_each(|(queue, megabytes)| gauge.with_label_values(&[queue]).set(megabytes as f64 * MIB));
        }
    }
}

fn figures(standings: &[Standing], figure: Figure) -> impl Iterator<Item = (&str, i64)> {
    standings.iter().filter_map(move |standing| Some((standing.queue.as_str(), figure(standing)?)))
}
