//! What one round knows of the federation.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plait_policy::{Policy, QueueSnapshot, Renamings, Snapshot, SubclusterId, Usage};
use plait_proto::yarn::ApplicationId;

pub struct Picture<'a> {
    pub policy: &'a Policy,
    pub subclusters: &'a [Sighting<'a>],
    /// The jobs whose proxies report their usage.
    pub jobs: &'a BTreeMap<ApplicationId, Usage>,
}

/// One sub-cluster, as last reported.
#[derive(Debug, Clone, Copy)]
pub struct Sighting<'a> {
    pub id: &'a SubclusterId,
    pub snapshot: Option<&'a Snapshot>,
    /// The snapshot is of the last few seconds. An older one still tells what is held, but not what is free.
    pub fresh: bool,
}

impl<'a> Sighting<'a> {
    /// Its queues that hold applications, by the policy's names for them.
    pub(crate) fn leaves(&self, renamings: &Renamings) -> impl Iterator<Item = (Cow<'a, str>, &'a QueueSnapshot)> {
        let queues = self.snapshot.into_iter().flat_map(|snapshot| &snapshot.queues);
        let renamings = Some(renamings).filter(|renamings| renamings.concern(self.id));
        let name = move |path: &'a str| {
            renamings.and_then(|it| it.undo(self.id, path)).map_or(Cow::Borrowed(path), Cow::Owned)
        };
        queues.filter(|(_, queue)| !queue.parent).map(move |(path, queue)| (name(path), queue))
    }
}
