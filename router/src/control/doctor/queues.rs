//! Queues that are missing or capped in a sub-cluster to which the policy lets their jobs go.

use std::collections::BTreeMap;

use plait_proto::control::operator::Finding;

use super::facts::Facts;
use super::some_of;

const CHECK: &str = "queues";
/// A cap stands out if it is below this part of what the queue may take of another sub-cluster.
const TIGHT: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    MissingThoughNamed,
    Capped,
    Missing,
}

pub(super) fn gaps(facts: &Facts) -> Vec<Finding> {
    let snapshots: Vec<_> = facts.clusters.iter().filter_map(|it| Some((&it.id, it.snapshot.as_ref()?))).collect();
    let mut gaps = BTreeMap::<_, Vec<_>>::new();
    for (queue, standings) in facts.policy.queue_standings(&snapshots) {
        let widest = standings.iter().filter_map(|it| it.share.clone().ok()).fold(0.0, f64::max);
        for standing in standings {
            let (gap, words) = match standing.share {
                Err(obstacle) if standing.named => (Gap::MissingThoughNamed, obstacle.to_string()),
                Err(obstacle) => (Gap::Missing, obstacle.to_string()),
                Ok(share) if share < widest * TIGHT => {
                    (Gap::Capped, format!("{queue} at {:.0}% ({:.0}% elsewhere)", share * 100.0, widest * 100.0))
                }
                Ok(_) => continue,
            };
            gaps.entry((gap, standing.id)).or_default().push(words);
        }
    }
    let described = gaps.into_iter().map(|((gap, id), words)| {
        let words = some_of(words);
        let add =
            format!("Open the queue in {id}, map it with `rename` in the policy, or leave {id} out of its weights.");
        match gap {
            Gap::MissingThoughNamed => {
                Finding::fault(CHECK, id, format!("The policy counts on it, but it {words}."), add)
            }
            Gap::Missing => Finding::note(CHECK, id, format!("Some jobs cannot use it: it {words}."), add),
            Gap::Capped => {
                let cure = format!("Raise the queue's maximum in {id}, or lower {id} in its weights.");
                Finding::warning(CHECK, id, format!("It caps {words}, so jobs may wait beside idle nodes."), cure)
            }
        }
    });
    let stranger = facts.policy.check_subclusters(facts.clusters.iter().map(|it| &it.id)).err().map(|error| {
        let cure = "Add that sub-cluster, or take it out of the policy.";
        Finding::warning(CHECK, "policy", format!("It names a sub-cluster that is no member, at {error}"), cure)
    });
    described.chain(stranger).collect()
}
