//! What is simulated, and under which rules.

use std::time::Duration;

use plait_policy::{Policy, SubclusterId};
use plait_subcluster::builtin::{Scheduler, Size};

#[derive(Debug, Clone)]
pub struct Scenario {
    pub estate: Estate,
    pub loss: Option<Loss>,
}

#[derive(Debug, Clone)]
pub struct Estate {
    /// Each with its number of nodes.
    pub subclusters: Vec<(SubclusterId, usize)>,
    pub node: Size,
    pub scheduler: Scheduler,
}

impl Default for Estate {
    /// Twenty sub-clusters, from 5 nodes to 50, each an eighth larger than the last.
    fn default() -> Self {
        let subcluster = |number: i32| {
            let nodes = 5.0 * 10f64.powf(f64::from(number - 1) / 19.0);
            (format!("sc{number}").parse().expect("it is a plain name"), nodes.round() as usize)
        };
        Self {
            subclusters: (1..=20).map(subcluster).collect(),
            node: Size::new(64 << 10, 64),
            scheduler: Scheduler::Capacity,
        }
    }
}

impl Estate {
    pub fn nodes(&self) -> usize {
        self.subclusters.iter().map(|(_, nodes)| nodes).sum()
    }
}

/// A sub-cluster that stops for good.
#[derive(Debug, Clone)]
pub struct Loss {
    pub subcluster: SubclusterId,
    pub at: Duration,
    /// How long Plait waits before it restarts jobs and reports containers as lost.
    pub lost_after: Duration,
}

#[derive(Debug, Clone)]
pub struct Contender {
    pub name: String,
    pub rules: Rules,
}

#[derive(Debug, Clone)]
pub enum Rules {
    Plait(Policy),
    Hadoop(Hadoop),
    /// One scheduler over all nodes. It loses none of them.
    Ideal,
}

#[derive(Debug, Clone, Copy)]
pub struct Hadoop {
    pub route: HadoopRoute,
    /// Asks are split over all sub-clusters by their sizes.
    pub spans: bool,
    /// Ids follow arrival, as Plait's do. Without this, a random RM mints each id, as under Hadoop's Router, and
    /// schedulers that go by id serve jobs out of order.
    pub ids_in_order: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HadoopRoute {
    Uniform,
    ByCapacity,
    /// As of each RM's last heartbeat, which comes once a minute.
    MostFreeMemory,
}

impl Contender {
    pub fn defaults() -> Self {
        Self { name: "Plait's defaults".to_owned(), rules: Rules::Plait(Policy::default()) }
    }

    pub fn ideal() -> Self {
        Self { name: "One ideal scheduler".to_owned(), rules: Rules::Ideal }
    }

    /// Each of Hadoop's routing rules, without its spanning and with it.
    pub fn hadoop() -> impl Iterator<Item = Self> {
        let routes = [
            ("uniform", HadoopRoute::Uniform),
            ("by capacity", HadoopRoute::ByCapacity),
            ("most free", HadoopRoute::MostFreeMemory),
        ];
        routes.into_iter().flat_map(|(name, route)| {
            let contender = move |(spans, suffix)| Self {
                name: format!("Hadoop: {name}{suffix}"),
                rules: Rules::Hadoop(Hadoop { route, spans, ids_in_order: false }),
            };
            [(false, ""), (true, ", spanning")].map(contender)
        })
    }
}
