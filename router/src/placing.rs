//! Puts the policy's routing to work: what it is told of a job, of the members and of the jobs just placed.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use plait_policy::{Availability, Job, Member, Placed, Placement, Policy, Resources, SubclusterId};
use plait_proto::yarn::ApplicationSubmissionContext;
use tokio::time::Instant;

use crate::{Federation, Router, User};

/// Placed jobs are forgotten at this pace when no snapshots come.
const TALLY_PERIOD: Duration = Duration::from_secs(30);

/// What this Router's routing remembers.
#[derive(Default)]
pub(crate) struct Tally(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    recent: HashMap<SubclusterId, Recent>,
    /// The next round-robin turn of each scope of the policy.
    turns: HashMap<String, u64>,
    policy_version: u64,
}

/// The jobs sent to one sub-cluster that its snapshot may not show yet. A job is counted until the second snapshot
/// after it, because the first may have been under way already. That needs no agreement between clocks.
struct Recent {
    snapshot_ms: i64,
    since: Instant,
    /// Those placed since the latest snapshot came.
    newest: Placed,
    counted: Placed,
}

impl Counts {
    fn follow(&mut self, federation: &Federation, now: Instant) {
        let view = &federation.view;
        let policy_version = view.policy.as_ref().map_or(0, |policy| policy.version);
        if std::mem::replace(&mut self.policy_version, policy_version) != policy_version {
            self.turns.clear();
        }
        self.recent.retain(|id, recent| view.members.contains_key(id) && now < recent.since + 2 * TALLY_PERIOD);
        for id in view.members.keys() {
            let snapshot_ms = view.reports.get(id).map_or(0, |report| report.snapshot_ms);
            let fresh = |counted| Recent { snapshot_ms, since: now, newest: Placed::default(), counted };
            let recent = self.recent.entry(id.clone()).or_insert_with(|| fresh(Placed::default()));
            if recent.snapshot_ms != snapshot_ms || now >= recent.since + TALLY_PERIOD {
                *recent = fresh(std::mem::take(&mut recent.newest));
            }
        }
    }
}

impl Router {
    /// Where a policy would send a job now, on the given round-robin turn. Nothing is counted as placed.
    pub(crate) fn rehearse(&self, policy: &Policy, job: &Job, turn: u64) -> Placement {
        let federation = self.federation();
        let members = members(&federation, &self.tally.0.lock().recent, &[]);
        policy.route_tuned(&federation.view.guidance.tuning, job, &members, rand::random(), |_| turn)
    }

    /// Routes a job, and counts it at its first candidate at once, so that a burst does not all land in one place.
    pub(crate) fn place(&self, job: &Job, avoid: &[SubclusterId]) -> Placement {
        let federation = self.federation();
        let mut counts = self.tally.0.lock();
        counts.follow(&federation, Instant::now());
        let Counts { recent, turns, .. } = &mut *counts;
        let next_turn = |scope: &str| *turns.entry(scope.to_owned()).and_modify(|turn| *turn += 1).or_default();
        let (tuning, members) = (&federation.view.guidance.tuning, members(&federation, recent, avoid));
        let placement = federation.policy.route_tuned(tuning, job, &members, rand::random(), next_turn);
        if let Some(recent) = placement.candidates.first().and_then(|first| recent.get_mut(&first.id)) {
            recent.newest.add(job);
            recent.counted.add(job);
        }
        placement
    }

    pub(crate) async fn job(&self, user: &User, context: &ApplicationSubmissionContext) -> Job {
        let asks = &context.am_container_resource_request;
        let (anywhere, located): (Vec<_>, Vec<_>) = asks.iter().partition(|ask| ask.resource_name == "*");
        let size = anywhere.first().map(|ask| &ask.capability).or(context.resource.as_ref());
        let labels = asks.iter().map(|ask| &ask.node_label_expression).chain([&context.node_label_expression]);
        let labels = labels.flatten().filter(|label| !label.trim().is_empty()).cloned().collect();
        let places: Vec<_> = located.iter().map(|ask| ask.resource_name.as_str()).collect();
        Job {
            user: user.name().to_owned(),
            queue: context.queue.clone(),
            name: context.application_name.clone(),
            application_type: context.application_type.clone(),
            tags: context.application_tags.clone(),
            am: size.filter(|_| !context.unmanaged_am).map(Resources::from).unwrap_or_default(),
            labels,
            only_near: anywhere.iter().any(|ask| !ask.relax_locality),
            near: self.owners(&places).await,
        }
    }
}

impl Federation {
    /// The members as routing sees them, with no job counted as just placed.
    pub(crate) fn members(&self) -> Vec<Member<'_>> {
        members(self, &HashMap::new(), &[])
    }
}

fn members<'a>(
    federation: &'a Federation,
    recent: &HashMap<SubclusterId, Recent>,
    avoid: &[SubclusterId],
) -> Vec<Member<'a>> {
    let members = federation.upstreams.iter().zip(federation.view.members.values());
    members
        .map(|(upstream, member)| Member {
            id: &member.id,
            availability: match &member.cordon {
                Some(cordon) => Availability::Cordoned(&cordon.reason),
                None if upstream.is_down() || avoid.contains(&member.id) => Availability::Unreachable,
                None => Availability::Ready,
            },
            snapshot: federation.snapshot(&member.id),
            placed: recent.get(&member.id).map(|recent| recent.counted.clone()).unwrap_or_default(),
        })
        .collect()
}
