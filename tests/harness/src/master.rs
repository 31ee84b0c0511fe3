//! An application master that a test steers, and that checks every reply against what one RM would send.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use plait_ipc::CallError;
use plait_job::Scheduler;
use plait_proto::yarn::*;

use crate::{PATIENCE, eventually};

/// Each container that it asks for has `SLOT_MB` of memory and one core.
pub struct Master<const SLOT_MB: i64> {
    pub attempt: ApplicationAttemptId,
    pub scheduler: Scheduler,
    /// The newest that it has been given.
    pub token: Token,
    pub welcome: RegisterApplicationMasterResponse,
    pub running: BTreeMap<ContainerId, Container>,
    pub completed: Vec<ContainerStatus>,
    pub replies: Vec<AllocateResponse>,
    seen: BTreeSet<ContainerId>,
    nodes_with_tokens: BTreeSet<NodeId>,
}

pub fn asking(asks: impl IntoIterator<Item = ResourceRequest>) -> AllocateRequest {
    AllocateRequest { ask: asks.into_iter().collect(), ..AllocateRequest::default() }
}

impl<const SLOT_MB: i64> Master<SLOT_MB> {
    pub fn ask(place: &str, count: i32) -> ResourceRequest {
        ResourceRequest {
            priority: Priority { priority: 1 },
            resource_name: place.to_owned(),
            capability: Resource { memory: SLOT_MB, virtual_cores: 1, ..Resource::default() },
            num_containers: count,
            ..ResourceRequest::default()
        }
    }

    pub async fn register(attempt: ApplicationAttemptId, token: Token, address: SocketAddr) -> Self {
        let mut scheduler = Scheduler::new([address], token.clone()).with_patience(PATIENCE);
        let welcome = scheduler.register(RegisterApplicationMasterRequest::default()).await.unwrap();
        let inherited = welcome.containers_from_previous_attempts.iter().map(|it| (it.id, it.clone()));
        let running: BTreeMap<_, _> = inherited.collect();
        let (seen, nodes_with_tokens) = (running.keys().copied().collect(), BTreeSet::new());
        let (completed, replies) = (Vec::new(), Vec::new());
        Self { attempt, scheduler, token, welcome, running, completed, replies, seen, nodes_with_tokens }
    }

    pub fn application(&self) -> ApplicationId {
        self.attempt.application_id
    }

    pub async fn try_send(&mut self, request: AllocateRequest) -> Result<(), CallError> {
        let reply = self.scheduler.allocate(request).await?;
        assert!(reply.limit.is_some() && reply.application_priority.is_some());
        self.nodes_with_tokens.extend(reply.nm_tokens.iter().map(|token| token.node_id.clone()));
        for container in reply.allocated_containers.iter().chain(&reply.containers_from_previous_attempts) {
            assert!(self.seen.insert(container.id), "{} came twice", container.id);
            assert!(self.nodes_with_tokens.contains(&container.node_id), "{} has no node token", container.id);
            self.running.insert(container.id, container.clone());
        }
        for status in &reply.completed_container_statuses {
            let known = self.running.remove(&status.container_id).is_some();
            assert!(known || self.attempt.attempt_id > 1, "{} ended, but was not running", status.container_id);
            self.completed.push(status.clone());
        }
        self.token = reply.am_rm_token.clone().unwrap_or(self.token.clone());
        self.replies.push(reply);
        Ok(())
    }

    pub async fn send(&mut self, request: AllocateRequest) {
        self.try_send(request).await.unwrap();
    }

    /// Sends empty heartbeats until the condition holds.
    pub async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let step = async || {
            self.send(AllocateRequest::default()).await;
            holds(self).then_some(())
        };
        eventually(what, step).await;
    }

    pub async fn until_running(&mut self, count: usize) {
        self.until("containers", |master| master.running.len() >= count).await;
        assert_eq!(self.running.len(), count);
    }

    /// Asks once for more containers anywhere, and waits for them.
    pub async fn get(&mut self, count: usize) {
        let total = self.running.len() + count;
        self.send(asking([Self::ask("*", count as i32)])).await;
        self.until_running(total).await;
    }

    pub async fn release(&mut self, release: Vec<ContainerId>) {
        self.send(AllocateRequest { release: release.clone(), ..AllocateRequest::default() }).await;
        self.until("completions", |master| !release.iter().any(|id| master.running.contains_key(id))).await;
    }

    /// Its containers on the nodes of one built-in sub-cluster.
    pub fn in_subcluster(&self, name: &str) -> Vec<ContainerId> {
        let there = self.running.values().filter(|container| container.node_id.host.ends_with(&format!(".{name}")));
        there.map(|container| container.id).collect()
    }

    pub async fn finish(&mut self, status: FinalApplicationStatus) {
        let request = FinishApplicationMasterRequest { final_application_status: status.into(), ..Default::default() };
        self.scheduler.finish(request).await.unwrap();
    }
}
