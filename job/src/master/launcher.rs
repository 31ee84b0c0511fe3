//! Starts tasks on their nodes, off the path of the heartbeat.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use plait_ipc::{Client, Endpoints, Identity, Security};
use plait_proto::protocol;
use plait_proto::yarn::{
    ContainerId, ContainerLaunchContext, NmToken, NodeId, StartContainerRequest, StartContainersRequest,
    StringStringMap,
};
use tokio::task::JoinSet;

use super::tasks::Launch;
use crate::Job;
use crate::shell::container_command;

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Containers that did not start, each with the cause.
type Failures = Vec<(ContainerId, String)>;

pub(super) struct Launcher {
    command: String,
    task_count: u32,
    security: Security,
    nodes: HashMap<NodeId, Client>,
    calls: JoinSet<Failures>,
}

impl Launcher {
    pub(super) fn new(job: &Job, security: Security) -> Self {
        let command = container_command(job.command.iter().map(String::as_str));
        Self { command, task_count: job.tasks, security, nodes: HashMap::new(), calls: JoinSet::new() }
    }

    /// A node's token comes only once, and again when its key rolls.
    pub(super) fn keep_tokens(&mut self, tokens: Vec<NmToken>) {
        for NmToken { node_id, token } in tokens {
            let endpoints = Endpoints::new([&node_id]).with_security(self.security.clone());
            let client = Client::new(endpoints, protocol::CONTAINER, Identity::Token(token));
            self.nodes.insert(node_id, client);
        }
    }

    /// Makes one call to each node.
    pub(super) fn start(&mut self, launches: Vec<Launch>) {
        let mut by_node = BTreeMap::<NodeId, (Vec<ContainerId>, StartContainersRequest)>::new();
        for launch in launches {
            let (ids, call) = by_node.entry(launch.container.node_id.clone()).or_default();
            ids.push(launch.container.id);
            call.start_container_request.push(self.request(launch));
        }
        for (node, (ids, call)) in by_node {
            let client = self.nodes.get(&node).cloned();
            self.calls.spawn(async move {
                let all_failed = |cause: String| ids.iter().map(|&id| (id, cause.clone())).collect();
                let Some(client) = client else { return all_failed(format!("No token came for the node {node}.")) };
                match client.call(&call, LAUNCH_TIMEOUT).await {
                    Ok(reply) => {
                        reply.failed_requests.into_iter().map(|it| (it.container_id, it.exception.message)).collect()
                    }
                    Err(error) => all_failed(error.to_string()),
                }
            });
        }
    }

    /// The failures since the last call of this.
    pub(super) fn take_failures(&mut self) -> Failures {
        std::iter::from_fn(|| self.calls.try_join_next()).flatten().flatten().collect()
    }

    fn request(&self, Launch { task, attempt, container }: Launch) -> StartContainerRequest {
        let variables =
            [("PLAIT_TASK_INDEX", task), ("PLAIT_TASK_COUNT", self.task_count), ("PLAIT_TASK_ATTEMPT", attempt)];
        let environment =
            variables.map(|(key, value)| StringStringMap { key: key.to_owned(), value: value.to_string() });
        StartContainerRequest {
            container_launch_context: ContainerLaunchContext {
                command: vec![self.command.clone()],
                environment: environment.into(),
                ..Default::default()
            },
            container_token: container.container_token.unwrap_or_default(),
        }
    }
}
