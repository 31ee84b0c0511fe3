//! The proxy's metrics.

use std::sync::LazyLock;

use prometheus::{
    Histogram, IntCounterVec, IntGauge, register_histogram, register_int_counter_vec, register_int_gauge,
};
use tokio::time::Instant;

use crate::session::Notice;

const SECONDS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0];
const EVENTS: [&str; 9] =
    ["joined", "unreachable", "restarted", "refused_ask", "closed", "lost", "clash", "recalled", "routers_away"];

pub(crate) struct Metrics {
    pub sessions: IntGauge,
    call_seconds: Histogram,
    events: IntCounterVec,
}

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("each name is valid and used once"));

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let events = register_int_counter_vec!(
            "plait_amrmproxy_events_total",
            "What has befallen this proxy's jobs",
            &["event"]
        )?;
        // They start at zero, so that the first rise shows.
        for event in EVENTS {
            events.with_label_values(&[event]);
        }
        Ok(Self {
            sessions: register_int_gauge!("plait_amrmproxy_sessions", "The AMs that this proxy serves")?,
            call_seconds: register_histogram!(
                "plait_amrmproxy_call_seconds",
                "How long AMs waited for a reply",
                SECONDS.into()
            )?,
            events,
        })
    }

    pub(crate) fn answered(&self, began: Instant) {
        self.call_seconds.observe(began.elapsed().as_secs_f64());
    }

    pub(crate) fn noticed(&self, notice: &Notice) {
        let event = match notice {
            Notice::Joined => "joined",
            Notice::Unreachable(_) => "unreachable",
            Notice::Restarted => "restarted",
            Notice::RefusedAsk(_) => "refused_ask",
            Notice::Closed(_) => "closed",
            Notice::Lost { .. } => "lost",
            Notice::Clash(_) => "clash",
            Notice::Recalled(_) => "recalled",
        };
        self.events.with_label_values(&[event]).inc();
    }

    pub(crate) fn routers_went_away(&self) {
        self.events.with_label_values(&["routers_away"]).inc();
    }
}
