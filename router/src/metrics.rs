//! The Router's metrics, and the page on which any process shows those that it has.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use plait_ipc::CallError;
use plait_policy::{Snapshot, SubclusterId};
use plait_store::now_ms;
use prometheus::{
    GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, TextEncoder, register_gauge_vec,
    register_histogram_vec, register_int_counter_vec, register_int_gauge,
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{Federation, Router, Upstream};

const SCRAPERS: usize = 64;
const SAMPLE_PAUSE: Duration = Duration::from_secs(2);
const SECONDS: [f64; 9] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 30.0, 60.0];
const MIB: f64 = (1 << 20) as f64;

/// A figure of a sub-cluster. One that is not known has no series.
type Figure = fn(&Federation, &Upstream) -> Option<f64>;

const SUBCLUSTER_FIGURES: [(&str, &str, Figure); 12] = [
    ("up", "Whether it answers this Router's probe", |_, it| Some((!it.is_down()).into())),
    ("cordoned", "Whether new work is kept away from it", |all, it| {
        Some(all.view.members.get(&it.id)?.cordon.is_some().into())
    }),
    ("calls_in_flight", "This Router's calls to it that are not answered yet", |_, it| {
        Some(it.calls_in_flight() as f64)
    }),
    ("report_age_seconds", "Since its agent last read it", |all, it| {
        Some(
            (now_ms() - all.view.reports.get(&it.id).filter(|report| report.snapshot.is_some())?.snapshot_ms) as f64
                / 1000.0,
        )
    }),
    ("nodes", "Nodes that can run containers", |all, it| Some(load(all, it)?.nodes as f64)),
    ("memory_capacity_bytes", "The memory of its nodes", |all, it| {
        Some(load(all, it)?.capacity.memory_mb as f64 * MIB)
    }),
    ("memory_used_bytes", "Memory allocated or reserved", |all, it| Some(load(all, it)?.used.memory_mb as f64 * MIB)),
    ("memory_pending_bytes", "Memory asked for and not granted", |all, it| {
        Some(load(all, it)?.pending.memory_mb as f64 * MIB)
    }),
    ("vcores_capacity", "The cores of its nodes", |all, it| Some(load(all, it)?.capacity.vcores as f64)),
    ("vcores_used", "Cores allocated or reserved", |all, it| Some(load(all, it)?.used.vcores as f64)),
    ("running_applications", "Running applications, secondaries included", |all, it| {
        Some(load(all, it)?.running_apps as f64)
    }),
    ("pending_applications", "Applications that wait for their AM", |all, it| Some(load(all, it)?.pending_apps as f64)),
];

/// The figures of a sub-cluster that is down are left out, as everywhere.
pub(crate) fn load<'a>(federation: &'a Federation, upstream: &Upstream) -> Option<&'a Snapshot> {
    federation.snapshot(&upstream.id).filter(|_| !upstream.is_down())
}

struct Metrics {
    call_seconds: HistogramVec,
    failed_calls: IntCounterVec,
    submissions: IntCounterVec,
    unanswered: IntCounterVec,
    subclusters: Vec<GaugeVec>,
    store_up: IntGauge,
    policy_version: IntGauge,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::register().expect("each name is valid and used once"));

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let gauge = |(name, help, _): &(&str, &str, Figure)| {
            register_gauge_vec!(format!("plait_subcluster_{name}"), *help, &["subcluster"])
        };
        Ok(Self {
            call_seconds: register_histogram_vec!(
                "plait_router_call_seconds",
                "How long callers waited",
                &["port", "call"],
                SECONDS.into()
            )?,
            failed_calls: register_int_counter_vec!(
                "plait_router_unavailable_calls_total",
                "Calls that were given up, for want of a sub-cluster or the store, or for the caller's rate",
                &["port"]
            )?,
            submissions: register_int_counter_vec!(
                "plait_router_submissions_total",
                "Submissions that a home has taken",
                &["subcluster"]
            )?,
            unanswered: register_int_counter_vec!(
                "plait_subcluster_unanswered_calls_total",
                "This Router's calls that no ResourceManager there answered",
                &["subcluster"]
            )?,
            subclusters: SUBCLUSTER_FIGURES.iter().map(gauge).collect::<Result<_, _>>()?,
            store_up: register_int_gauge!("plait_router_store_up", "Whether this Router can read the store")?,
            policy_version: register_int_gauge!("plait_router_policy_version", "The version in force on this Router")?,
        })
    }
}

/// The ports whose calls are timed.
#[derive(Clone, Copy)]
pub(crate) enum Port {
    Client,
    Rest,
}

impl Port {
    fn name(self) -> &'static str {
        ["client", "rest"][self as usize]
    }

    /// `call` must come from a short, fixed list.
    pub(crate) fn count(self, call: &str, began: Instant, was_unavailable: bool) {
        METRICS.call_seconds.with_label_values(&[self.name(), call]).observe(began.elapsed().as_secs_f64());
        if was_unavailable {
            METRICS.failed_calls.with_label_values(&[self.name()]).inc();
        }
    }
}

/// One sub-cluster's counters. They start at zero, so that the first rise shows.
pub(crate) struct Counters {
    pub submissions: IntCounter,
    unanswered: IntCounter,
}

impl Counters {
    pub(crate) fn of(id: &SubclusterId) -> Self {
        let counter = |family: &IntCounterVec| family.with_label_values(&[id.as_str()]);
        Self { submissions: counter(&METRICS.submissions), unanswered: counter(&METRICS.unanswered) }
    }

    pub(crate) fn note(&self, error: &CallError) {
        if matches!(error, CallError::NotSent(_) | CallError::Unanswered(_)) {
            self.unanswered.inc();
        }
    }
}

impl Router {
    /// Keeps the gauges current. It never ends.
    pub(crate) async fn keep_gauges(&self) {
        for port in [Port::Client, Port::Rest] {
            METRICS.failed_calls.with_label_values(&[port.name()]);
        }
        let mut shown = BTreeMap::<SubclusterId, Arc<Upstream>>::new();
        loop {
            let federation = self.federation();
            METRICS.store_up.set(federation.view.outage.is_none().into());
            METRICS.policy_version.set(federation.view.policy.as_ref().map_or(0, |policy| policy.version as i64));
            shown.extend(federation.upstreams.iter().map(|upstream| (upstream.id.clone(), upstream.clone())));
            shown.retain(|id, upstream| {
                let is_member = federation.view.members.contains_key(id);
                for (gauge, (.., figure)) in METRICS.subclusters.iter().zip(SUBCLUSTER_FIGURES) {
                    match figure(&federation, upstream).filter(|_| is_member) {
                        Some(value) => gauge.with_label_values(&[id.as_str()]).set(value),
                        None => drop(gauge.remove_label_values(&[id.as_str()])),
                    }
                }
                is_member
            });
            tokio::time::sleep(SAMPLE_PAUSE).await;
        }
    }
}

/// The metrics of every role in this process, in Prometheus's text format.
pub(crate) fn page() -> Response {
    static TASKS: LazyLock<IntGauge> =
        LazyLock::new(|| register_int_gauge!("plait_tasks", "This process's live tasks").expect("it is a new name"));
    TASKS.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
    match TextEncoder::new().encode_to_string(&prometheus::gather()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// Serves `/metrics` and nothing else, until `stop`.
pub async fn serve_metrics(listener: TcpListener, stop: CancellationToken) {
    let app = axum::Router::new().route("/metrics", get(async || page()));
    crate::http::serve(listener, app, None, crate::http::Bounds::of_connections(SCRAPERS), stop).await;
}
