//! What the generator has laid beside the policy, for operators to read.

use std::collections::BTreeSet;

use plait_policy::{ALLOWANCE_LASTS, Job, Policy};
use plait_proto::control::operator::{Generated, QueueStanding, TunedWeight};
use plait_store::{Standing, Standings, now_ms};

use crate::{Federation, Router};

/// How many tuned queues are listed. Thousands may be shifted for the same few reasons.
const MOST_QUEUES: usize = 200;

impl Router {
    pub(super) async fn generated(&self) -> Generated {
        let standings = self.store.standings().await.ok().flatten().unwrap_or_default();
        let federation = self.federation();
        let (policy, tuning) = (&federation.policy, &federation.view.guidance.tuning);
        let queues: BTreeSet<_> = policy.tuned_tables().chain(tuning.queues.keys().map(String::as_str)).collect();
        Generated {
            leader: is_current(&standings).then_some(standings.leader),
            written_ms: standings.written_ms,
            rationing: federation.view.guidance.rationing,
            unlisted_queues: queues.len().saturating_sub(MOST_QUEUES) as u32,
            weights: queues.into_iter().take(MOST_QUEUES).flat_map(|queue| federation.tuned_weights(queue)).collect(),
            quotas: standings.queues.into_iter().map(standing).collect(),
        }
    }

    /// What an operator should know before relying on a policy.
    pub(super) async fn warnings(&self, policy: &Policy) -> Vec<String> {
        let keys = Vec::from_iter(policy.generator_keys());
        if keys.is_empty() || self.store.standings().await.is_ok_and(|it| it.as_ref().is_some_and(is_current)) {
            return Vec::new();
        }
        vec![format!("no generator is running, and `{}` needs one; start `plait gpg`", keys.join("`, `"))]
    }
}

fn is_current(standings: &Standings) -> bool {
    now_ms() - standings.written_ms < ALLOWANCE_LASTS.as_millis() as i64
}

impl Federation {
    fn tuned_weights(&self, queue: &str) -> Vec<TunedWeight> {
        let (weights, tuning) = (self.policy.settings_in(queue, &Job::default()).weights, &self.view.guidance.tuning);
        let used = || self.view.members.keys().filter(|id| weights.of(id) > 0.0);
        let row = |(id, factor): (&plait_policy::SubclusterId, f64)| TunedWeight {
            queue: queue.to_owned(),
            subcluster: id.to_string(),
            weight: weights.of(id),
            tuned: weights.of(id) * factor,
            reason: tuning.strain(queue, id).filter(|_| factor < 1.0).map(ToString::to_string),
        };
        used().zip(tuning.factors(queue, used())).map(row).collect()
    }
}

fn standing(Standing { queue, guarantee, limit, used, waiting, share, recalled }: Standing) -> QueueStanding {
    QueueStanding {
        queue,
        guarantee,
        limit,
        share,
        used: Some(used.into()),
        waiting: Some(waiting.into()),
        recalled: Some(recalled.into()),
    }
}
