//! What a new policy would have done with past submissions.

use std::collections::BTreeMap;

use super::Member;
use crate::{Job, Policy, Settings, SubclusterId};

/// The past jobs of one queue that one part of the new policy would treat differently.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effect {
    pub queue: String,
    pub scope: String,
    pub jobs: u32,
    /// Where they ran.
    pub before: BTreeMap<SubclusterId, u32>,
    /// Where they would go if they came now, one after another.
    pub after: BTreeMap<SubclusterId, u32>,
    /// How many would have nowhere to go.
    pub refused: u32,
    pub span_changes: bool,
}

impl Policy {
    /// Routes again, under `next`, those of `past` (each with its home) whose settings it changes.
    pub fn effect_of<'a>(
        &self,
        next: &Self,
        past: impl IntoIterator<Item = (&'a Job, &'a SubclusterId)>,
        members: &[Member<'_>],
    ) -> Vec<Effect> {
        let mut members = members.to_vec();
        let mut turns = BTreeMap::<String, u64>::new();
        let mut effects = BTreeMap::new();
        for (seed, (job, home)) in (0..).zip(past) {
            let queue = next.queue_meant(&job.queue, &members);
            let before = self.settings_in(&self.queue_meant(&job.queue, &members), job);
            let after = next.settings_in(&queue, job);
            let (moves, span_changes) = (!routes_alike(&before, &after), before.span != after.span);
            if !moves && !span_changes {
                continue;
            }
            let effect = effects.entry((queue.clone(), after.scope.clone()));
            let effect = effect.or_insert_with(|| Effect { queue, scope: after.scope, ..Effect::default() });
            effect.jobs += 1;
            effect.span_changes |= span_changes;
            *effect.before.entry(home.clone()).or_default() += 1;

            let next_turn = |scope: &str| *turns.entry(scope.to_owned()).and_modify(|turn| *turn += 1).or_default();
            let first = |placement: crate::Placement| placement.candidates.into_iter().next().map(|first| first.id);
            let Some(home) =
                (if moves { first(next.route(job, &members, seed, next_turn)) } else { Some(home.clone()) })
            else {
                effect.refused += 1;
                continue;
            };
            members.iter_mut().filter(|member| *member.id == home).for_each(|member| member.placed.add(job));
            *effect.after.entry(home).or_default() += 1;
        }
        effects.into_values().collect()
    }
}

fn routes_alike(a: &Settings, b: &Settings) -> bool {
    (a.route, &a.weights, &a.span.rename) == (b.route, &b.weights, &b.span.rename)
}
