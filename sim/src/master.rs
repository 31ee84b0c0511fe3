//! A job's AM. It asks for a container for each task, runs again what it loses, and ignores preemption messages.
//! As Hadoop's client library, MapReduce and Spark do, it sends its new count after each grant.

use std::collections::HashMap;

use plait_proto::yarn::{AllocateRequest, AllocateResponse, ContainerId, ResourceRequest};

use crate::sites::resource;
use crate::{Job, Millis};

pub(crate) struct Master<'a> {
    job: &'a Job,
    /// Indexes of tasks. The last is next.
    waiting: Vec<usize>,
    running: HashMap<ContainerId, usize>,
    /// Its RM has yet to hear how many containers it wants.
    must_ask: bool,
    surplus: Vec<ContainerId>,
    response_id: i32,
}

pub(crate) struct Start {
    pub container: ContainerId,
    pub runs_ms: Millis,
    /// Absent if the job has no data anywhere.
    pub is_local: Option<bool>,
}

impl<'a> Master<'a> {
    pub(crate) fn new(job: &'a Job) -> Self {
        let waiting = (0..job.tasks_ms.len()).rev().collect();
        Self { job, waiting, running: HashMap::new(), must_ask: true, surplus: Vec::new(), response_id: 0 }
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// It has nothing to say, and waits for nothing.
    pub(crate) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.surplus.is_empty() && !self.must_ask
    }

    pub(crate) fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub(crate) fn heartbeat(&mut self) -> AllocateRequest {
        let ask = |resource_name| ResourceRequest {
            resource_name,
            capability: resource(&self.job.task_size),
            num_containers: self.waiting.len() as i32,
            ..Default::default()
        };
        let near = self.job.data_in.iter().flat_map(|id| [format!("node1.{id}"), format!("/{id}")]);
        let ask = if std::mem::take(&mut self.must_ask) {
            near.chain(["*".to_owned()]).map(ask).collect()
        } else {
            Vec::new()
        };
        AllocateRequest {
            ask,
            release: std::mem::take(&mut self.surplus),
            response_id: self.response_id,
            ..Default::default()
        }
    }

    /// Takes a reply in, and gives the tasks that start.
    pub(crate) fn hear(&mut self, reply: AllocateResponse) -> Vec<Start> {
        self.response_id = reply.response_id;
        let mut starts = Vec::new();
        for container in reply.allocated_containers {
            let Some(task) = self.waiting.pop() else {
                self.surplus.push(container.id);
                continue;
            };
            self.running.insert(container.id, task);
            self.must_ask = true;
            let subcluster = container.node_id.host.split_once('.').map(|(_, subcluster)| subcluster);
            let is_local = self.job.data_in.as_ref().map(|id| Some(id.as_str()) == subcluster);
            starts.push(Start { container: container.id, runs_ms: self.job.tasks_ms[task], is_local });
        }
        for task in reply.completed_container_statuses.iter().filter_map(|it| self.running.remove(&it.container_id)) {
            self.waiting.push(task);
            self.must_ask = true;
        }
        starts
    }

    /// Whether the container still held a task.
    pub(crate) fn finish(&mut self, container: ContainerId) -> bool {
        self.running.remove(&container).is_some()
    }
}
