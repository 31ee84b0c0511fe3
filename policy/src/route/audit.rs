//! Where a policy and the sub-clusters' queues disagree, found before a job does.

use std::collections::BTreeSet;

use super::fit;
use crate::queue::{ANY, DEFAULT};
use crate::{Job, Obstacle, Policy, RouteKind, Settings, Snapshot, SubclusterId, full_queue_name};

/// One queue in one of the sub-clusters that the policy lets it use.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueStanding<'a> {
    pub id: &'a SubclusterId,
    /// The policy gives this queue a weight or a name there, so somebody counts on it.
    pub named: bool,
    /// The part of the sub-cluster's memory that it may take, or why it takes no job.
    pub share: Result<f64, Obstacle>,
}

impl Policy {
    /// Each leaf queue that the policy or a sub-cluster knows, with how it stands wherever its jobs may go.
    pub fn queue_standings<'a>(
        &self,
        snapshots: &[(&'a SubclusterId, &Snapshot)],
    ) -> Vec<(String, Vec<QueueStanding<'a>>)> {
        let renamings = self.renamings();
        let mut queues: BTreeSet<_> = self.tables().filter(|name| *name != ANY).map(str::to_owned).collect();
        let mut parents = BTreeSet::new();
        for (id, snapshot) in snapshots {
            for (path, queue) in &snapshot.queues {
                let name = renamings.undo(id, path).unwrap_or_else(|| path.clone());
                if queue.parent {
                    parents.insert(name)
                } else {
                    queues.insert(name)
                };
            }
        }
        let standings = |queue: &String| {
            let settings = self.queue_settings(queue);
            let has_table = self.has_table(queue);
            let stand = |&(id, snapshot): &(&'a SubclusterId, &Snapshot)| {
                let renamed = settings.span.queue_in(id);
                let named = renamed.is_some() || (has_table && !settings.weights.is_empty());
                QueueStanding { id, named, share: share(renamed.unwrap_or(queue), snapshot) }
            };
            (queue.clone(), snapshots.iter().filter(|(id, _)| may_use(&settings, id)).map(stand).collect())
        };
        queues.difference(&parents).map(standings).collect()
    }

    /// The queue tables and rules that may send jobs to `id`, and to none of `others`.
    pub fn pinned_to(&self, id: &SubclusterId, others: &[&SubclusterId]) -> Vec<String> {
        let pinned = |settings: &Settings| {
            let allows = |id| settings.weights.of(id) > 0.0;
            let chooses = settings.route != RouteKind::Reject && !settings.weights.is_empty();
            chooses && allows(id) && !others.iter().copied().any(allows)
        };
        self.scopes().filter(pinned).map(|settings| settings.scope).collect()
    }
}

fn may_use(settings: &Settings, id: &SubclusterId) -> bool {
    let spans = settings.span.kind.spreads();
    settings.route != RouteKind::Reject && (settings.weights.of(id) > 0.0 || (spans && settings.span.weight(id) > 0.0))
}

fn share(queue: &str, snapshot: &Snapshot) -> Result<f64, Obstacle> {
    use Obstacle::*;
    let queue = if queue == full_queue_name(DEFAULT) { DEFAULT } else { queue };
    let fit = fit::assess(&Job::default(), queue, Some(snapshot));
    if let Some(obstacle @ (NoQueue(_) | QueueStopped(_) | QueueIsParent(_) | QueueAmbiguous(_))) = fit.obstacle {
        return Err(obstacle);
    }
    let (most, all) = (fit.queue.and_then(|queue| queue.max.as_ref()), snapshot.capacity.memory_mb);
    let capped = most.map(|most| most.memory_mb).filter(|most| (1..all).contains(most));
    Ok(capped.map_or(1.0, |most| most as f64 / all as f64))
}
