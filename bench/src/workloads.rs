//! What the sides are asked. A new workload is a new row.

use std::ops::Range;

use Port::*;
use Work::*;

use crate::stage::Side;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Port {
    Rpc,
    Rest,
    Scheduler,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    /// Each connection polls an application of its own, so no answer serves two of them.
    Report,
    ReportOnNewConnection,
    ReportAsUsers(usize),
    /// A new id, and then the submission. The two count as one call.
    Submit,
    Applications(usize),
    Nodes(usize),
    Heartbeat,
    /// Every heartbeat changes this many asks for hosts. None is ever granted.
    LocatedAsks(usize),
    /// The AM holds containers in both sub-clusters. The relay's AM, which cannot, is there to compare with.
    SpanningHeartbeat,
}

/// What stands behind the sides. A stage goes through these in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scene {
    Stock,
    /// Hadoop's Router has started again, with a larger heap.
    Roomy,
    /// Stand-ins that replay the stock ResourceManagers' answers, multiplied, have taken their place.
    Replayed,
    /// Other stock ResourceManagers, on a stage of their own, that demand Kerberos and privacy.
    Secure,
}

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub name: &'static str,
    pub port: Port,
    pub work: Work,
    /// Calls in flight.
    pub at_once: usize,
    /// Calls a second, whatever the answers do. Without it, each caller waits for its last answer.
    pub rate: Option<u32>,
    pub scene: Scene,
    /// Whether a target rests on it, which earns it more time.
    pub has_target: bool,
}

pub(crate) const REPORT_16: &str = "RPC report, 16 connections";
pub(crate) const REPORT_256: &str = "RPC report, 256 connections";
pub(crate) const LATENCY: &str = "RPC report, latency at 1,000 calls a second";
pub(crate) const LIST: &str = "RPC list of 1,000 applications";
pub(crate) const REST_REPORT: &str = "REST report, 64 connections";
pub(crate) const HEARTBEAT: &str = "allocate, empty";
pub(crate) const LOCATED_ASKS: &str = "allocate, 1,000 located asks";
pub(crate) const SPANNING: &str = "allocate, empty, spanning two sub-clusters";
pub(crate) const SUBMIT: &str = "RPC submit";
pub(crate) const LONG_LISTS: [&str; 2] =
    ["RPC list of 10,000 applications, replayed", "RPC list of 100,000 applications, replayed"];
pub(crate) const LONG_REST_LISTS: [&str; 2] =
    ["REST list of 10,000 applications, replayed", "REST list of 100,000 applications, replayed"];

/// Submissions come late, as they leave much behind in the ResourceManagers and the stores.
pub(crate) const WORKLOADS: &[Workload] = &[
    row(REPORT_16, Rpc, Report, 16).with_target(),
    row(REPORT_256, Rpc, Report, 256).with_target(),
    Workload { rate: Some(1_000), ..row(LATENCY, Rpc, Report, 16).with_target() },
    row("RPC report, a new connection for each call", Rpc, ReportOnNewConnection, 16),
    row(LIST, Rpc, Applications(1_000), 4).with_target(),
    row("RPC list of 10 applications", Rpc, Applications(10), 16),
    row("RPC list of 2 nodes", Rpc, Nodes(2), 16),
    row(REST_REPORT, Rest, Report, 64).with_target(),
    row("REST list of 1,000 applications", Rest, Applications(1_000), 2),
    row("REST list of 10 applications", Rest, Applications(10), 16),
    row("REST list of 2 nodes", Rest, Nodes(2), 16),
    row(HEARTBEAT, Scheduler, Heartbeat, 16).with_target(),
    row(LOCATED_ASKS, Scheduler, LocatedAsks(1_000), 4),
    row(SPANNING, Scheduler, SpanningHeartbeat, 16),
    row(SUBMIT, Rpc, Submit, 16).with_target(),
    row("REST submit", Rest, Submit, 16),
    Workload { scene: Scene::Roomy, ..row("RPC report, 5,000 users", Rpc, ReportAsUsers(5_000), 64) },
    replayed(LONG_LISTS[0], Rpc, Applications(10_000)),
    replayed(LONG_LISTS[1], Rpc, Applications(100_000)),
    replayed("RPC list of 100,000 nodes, replayed", Rpc, Nodes(100_000)),
    replayed(LONG_REST_LISTS[0], Rest, Applications(10_000)),
    replayed(LONG_REST_LISTS[1], Rest, Applications(100_000)),
    replayed("REST list of 100,000 nodes, replayed", Rest, Nodes(100_000)),
    Workload { scene: Scene::Secure, ..row("RPC report, Kerberos with privacy, 64 connections", Rpc, Report, 64) },
];

const fn row(name: &'static str, port: Port, work: Work, at_once: usize) -> Workload {
    Workload { name, port, work, at_once, rate: None, scene: Scene::Stock, has_target: false }
}

const fn replayed(name: &'static str, port: Port, work: Work) -> Workload {
    Workload { scene: Scene::Replayed, ..row(name, port, work, 1) }
}

impl Workload {
    const fn with_target(self) -> Self {
        Self { has_target: true, ..self }
    }

    /// With a twentieth of the large sizes.
    pub(crate) fn shrunk(self) -> Self {
        let work = match self.work {
            ReportAsUsers(count) => ReportAsUsers(count / 20),
            Applications(count @ 1_000..) => Applications(count / 20),
            Nodes(count @ 1_000..) => Nodes(count / 20),
            work => work,
        };
        Self { work, ..self }
    }

    pub(crate) fn suits(&self, side: Side) -> bool {
        match (side, self.work) {
            // They do not tell users apart.
            (Side::Relay | Side::Direct, ReportAsUsers(_)) => false,
            (Side::Java | Side::Direct, SpanningHeartbeat) => false,
            (Side::Direct, _) => self.scene != Scene::Replayed,
            _ => true,
        }
    }

    /// The least and the most seconds that a JVM gets to level off on work of a kind that is new to it.
    pub(crate) fn warm_up(&self) -> Range<u64> {
        match (self.port, self.work) {
            (Rpc, Report) if self.scene == Scene::Stock => 60..75,
            _ if self.has_target => 25..50,
            (_, Report | ReportAsUsers(_)) => 20..30,
            _ => 10..16,
        }
    }
}
