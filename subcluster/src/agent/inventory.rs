//! What is costly to read and seldom changes: the nodes, the largest container and the scheduler's rules.

use std::time::Duration;

use plait_policy::{Resources, Scheduler, Snapshot};
use plait_proto::yarn::{GetClusterNodesRequest, GetNewApplicationRequest, NodeReport, NodeState};
use plait_store::Nodes;
use tokio::time::Instant;

use super::Agent;
use super::pages::{InfoPage, SchedulerConfPage, SettingsPage};
use super::rm::{PollError, QUICK, SLOW};

const GOOD_FOR: Duration = Duration::from_secs(60);

pub(super) struct Inventory {
    /// The parts of a snapshot that are known from here.
    pub(super) snapshot: Snapshot,
    pub(super) hadoop_version: String,
    pub(super) nodes_digest: u64,
    active_nodes: u64,
    taken: Instant,
}

impl Inventory {
    /// Reads the ResourceManager, and stores the nodes if they have changed.
    pub(super) async fn take(agent: &Agent, active_nodes: u64, scheduler: Scheduler) -> Result<Self, PollError> {
        let rm = &agent.rm;
        // A node that is sick or leaving still belongs here, and may still hold containers and data.
        let states = [NodeState::NsRunning, NodeState::NsUnhealthy, NodeState::NsDecommissioning];
        let request = GetClusterNodesRequest { node_states: states.map(i32::from).into() };
        let reports = rm.call(request, SLOW).await?.node_reports;
        let largest = Resources::from(&rm.call(GetNewApplicationRequest {}, QUICK).await?.maximum_capability);
        let mut snapshot = totals(&reports, largest);
        let settings = rm.page_if_shown::<SettingsPage>(SLOW).await?;
        snapshot.open_lists = settings.as_ref().is_some_and(SettingsPage::has_open_lists);
        match scheduler {
            Scheduler::Capacity => {
                snapshot.maps_queues = rm.page_if_shown(SLOW).await?.map(SchedulerConfPage::maps_queues);
            }
            Scheduler::Fair => snapshot.creates_queues = settings.map(SettingsPage::allows_undeclared_pools),
            Scheduler::Fifo | Scheduler::Unknown => {}
        }
        let hadoop_version = rm.page::<InfoPage>(QUICK).await?.cluster_info.hadoop_version;

        let nodes = Nodes {
            ids: reports.iter().map(|node| node.node_id.to_string()).collect(),
            racks: reports.into_iter().map(|node| node.rack_name).collect(),
        };
        agent.store.put_nodes(&agent.config.id, &nodes).await?;
        Ok(Self { snapshot, hadoop_version, nodes_digest: nodes.digest(), active_nodes, taken: Instant::now() })
    }

    pub(super) fn is_current(&self, active_nodes: u64) -> bool {
        self.active_nodes == active_nodes && self.taken.elapsed() < GOOD_FOR
    }
}

fn totals(nodes: &[NodeReport], allowed: Resources) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let mut biggest_node = Resources::default();
    for node in nodes.iter().filter(|node| node.node_state() == NodeState::NsRunning) {
        let size = Resources::from(&node.capability);
        biggest_node = size.iter().fold(biggest_node, |biggest, (name, amount)| {
            let most = amount.max(biggest.get(name));
            biggest.with(name, most)
        });
        snapshot.capacity += &size;
        snapshot.used += &Resources::from(&node.used);
    }
    // In its first seconds, a ResourceManager names its configured limit even if no node is that big.
    let fitting =
        |largest: Resources, (name, amount): (&str, i64)| largest.with(name, amount.min(biggest_node.get(name)));
    let has_nodes = biggest_node != Resources::default();
    snapshot.largest_container =
        Some(if has_nodes { allowed.iter().fold(Resources::default(), fitting) } else { allowed });
    snapshot
}
