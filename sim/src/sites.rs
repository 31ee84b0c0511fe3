//! The sub-clusters: built-in ResourceManagers with no network and no processes.

use std::collections::BTreeSet;

use bytes::Bytes;
use plait_amrmproxy::session::Method;
use plait_ipc::{CallError, Exception};
use plait_policy::{Placed, QueueSnapshot, Resources, Snapshot, SubclusterId};
use plait_proto::yarn::{
    AmrmTokenIdentifier, ApplicationId, ApplicationSubmissionContext, ContainerId, Resource, Token,
};
use plait_subcluster::builtin::rm::{Instance, Refusal, ResourceManager};
use plait_subcluster::builtin::{NodeSpec, QueueSpec, Scheduler, Settings, Size, Usage};
use prost::Message;

use crate::Millis;

pub(crate) struct Site {
    pub id: SubclusterId,
    pub rm: ResourceManager,
    pub is_lost: bool,
    /// As its agent last reported.
    pub snapshot: Snapshot,
    /// The jobs routed here since the last snapshot, and since the one before. A Router counts the latter.
    pub placed: [Placed; 2],
    /// What Hadoop's own Router would route by, as of the RM's last heartbeat to its store.
    pub free_memory_mb: i64,
    queues: BTreeSet<String>,
}

/// The site that granted a container. Each has its index as its epoch.
pub(crate) fn site_of(container: ContainerId) -> usize {
    container.epoch() as usize
}

impl Site {
    /// `queues` are full paths. They have equal shares, and no cap.
    pub(crate) fn new(
        index: usize,
        id: SubclusterId,
        nodes: Vec<NodeSpec>,
        scheduler: Scheduler,
        queues: BTreeSet<String>,
    ) -> Self {
        let mut root = QueueSpec::new("root", 1.0);
        for path in &queues {
            path.split('.').skip(1).fold(&mut root, |parent, name| {
                let known = parent.children.iter().position(|child| child.name == name);
                let at = known.unwrap_or(parent.children.len());
                parent.children.extend(known.is_none().then(|| QueueSpec::new(name, 1.0)));
                &mut parent.children[at]
            });
        }
        let settings = Settings {
            scheduler,
            queues: root.children,
            start_expiry: None,
            max_unfinished_applications: usize::MAX,
            ..Settings::default()
        };
        let rm = ResourceManager::new(0, Instance { epoch: index as i64, ..Instance::default() }, settings, nodes);
        let free_memory_mb = rm.capacity().memory_mb;
        let (snapshot, placed) = Default::default();
        let mut site = Self { id, rm, is_lost: false, snapshot, placed, free_memory_mb, queues };
        site.report();
        site
    }

    /// Does what an agent does.
    pub(crate) fn report(&mut self) {
        let amount = |size: Size| Resources::new(size.memory_mb, size.vcores);
        let load = |usage: Usage| QueueSnapshot {
            used: amount(usage.used),
            pending: amount(usage.pending),
            running_apps: usage.active_applications as u64,
            pending_apps: usage.waiting_applications as u64,
            ..QueueSnapshot::default()
        };
        let QueueSnapshot { used, pending, running_apps, pending_apps, .. } = load(self.rm.usage());
        self.snapshot = Snapshot {
            // The built-in ResourceManager always looks like this one.
            scheduler: plait_policy::Scheduler::Capacity,
            nodes: self.rm.node_count() as u64,
            capacity: amount(self.rm.capacity()),
            used,
            pending,
            running_apps,
            pending_apps,
            largest_container: Some(amount(self.rm.largest_container())),
            queues: self
                .queues
                .iter()
                .filter_map(|path| Some((path.clone(), load(self.rm.queue_usage(path)?))))
                .collect(),
            ..Snapshot::default()
        };
        self.placed = [Placed::default(), std::mem::take(&mut self.placed[0])];
    }

    /// With no `master`, it is a secondary.
    pub(crate) fn submit(&mut self, now: Millis, id: ApplicationId, queue: &str, master: Option<&Resources>) -> bool {
        let context = ApplicationSubmissionContext {
            application_id: id,
            queue: queue.to_owned(),
            unmanaged_am: master.is_none(),
            keep_containers_across_application_attempts: master.is_none(),
            resource: master.map(resource),
            ..Default::default()
        };
        !self.is_lost && self.rm.submit(now, "", context).is_ok()
    }

    pub(crate) fn open_secondary(&mut self, now: Millis, id: ApplicationId, queue: &str) -> Option<Token> {
        self.submit(now, id, queue, None).then(|| self.rm.master_token(id.attempt(1)))?
    }

    /// Serves one call of a proxy.
    pub(crate) fn serve(
        &mut self,
        now: Millis,
        token: &Token,
        method: Method,
        body: Bytes,
    ) -> Result<Bytes, CallError> {
        fn answer<Q: Message + Default, A: Message>(
            body: Bytes,
            call: impl FnOnce(Q) -> Result<A, Refusal>,
        ) -> Result<Bytes, CallError> {
            let reply = call(Q::decode(body).expect("a session encodes its calls")).map_err(Exception::from)?;
            Ok(reply.encode_to_vec().into())
        }
        if self.is_lost {
            return Err(CallError::NotSent("it is lost".into()));
        }
        let (caller, rm) = (caller(token), &mut self.rm);
        match method {
            Method::Register => answer(body, |request| rm.register(now, caller.app_attempt_id, request)),
            Method::Allocate => answer(body, |request| rm.allocate(now, &caller, request)),
            Method::Finish => answer(body, |request| rm.finish(now, caller.app_attempt_id, request)),
        }
    }
}

pub(crate) fn caller(token: &Token) -> AmrmTokenIdentifier {
    AmrmTokenIdentifier::decode(token.identifier.clone()).expect("a built-in ResourceManager made it")
}

pub(crate) fn resource(size: &Resources) -> Resource {
    Size::new(size.memory_mb, size.vcores).into()
}
