//! Choosing an application's home: filter, then order, and keep every reason.

mod audit;
mod fit;
mod load;
mod order;
mod placement;
mod replay;
#[cfg(test)]
mod tests;

pub use self::audit::QueueStanding;
use self::fit::{Confidence, Fit};
use self::order::Contest;
pub use self::placement::{Candidate, Merit, Obstacle, OverLimit, Placement, Refusal, RuledOut};
pub use self::replay::Effect;
use crate::queue::{full_queue_name, or_default};
use crate::{Job, Policy, Resources, RouteKind, Scheduler, Settings, Snapshot, SubclusterId, Tuning};

/// One sub-cluster, as the caller sees it now.
#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub id: &'a SubclusterId,
    pub availability: Availability<'a>,
    /// The latest, however old. `None` if its agent has never reported.
    pub snapshot: Option<&'a Snapshot>,
    pub placed: Placed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Availability<'a> {
    Ready,
    Unreachable,
    /// With the operator's reason.
    Cordoned(&'a str),
}

/// Jobs sent to a sub-cluster that its snapshot does not show yet.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placed {
    pub jobs: u32,
    /// The sum of their AMs.
    pub resources: Resources,
}

impl Placed {
    pub fn add(&mut self, job: &Job) {
        self.jobs = self.jobs.saturating_add(1);
        self.resources += &job.am;
    }
}

/// A member that the policy allows for this job.
struct Contender<'a> {
    member: &'a Member<'a>,
    weight: f64,
    renamed: Option<&'a str>,
    fit: Fit<'a>,
}

impl Policy {
    /// Orders the sub-clusters for a job. Give `members` in the same order each time.
    ///
    /// `seed` is fresh randomness. `next_turn` is called only for `round-robin`: it counts up, separately for each
    /// scope that it is given. A policy has one scope for each queue table and rule.
    pub fn route(
        &self,
        job: &Job,
        members: &[Member<'_>],
        seed: u64,
        next_turn: impl FnOnce(&str) -> u64,
    ) -> Placement {
        self.route_tuned(&Tuning::default(), job, members, seed, next_turn)
    }

    /// As [`Policy::route`], with the generator's shifts to the weights of a queue that allows them.
    pub fn route_tuned(
        &self,
        tuning: &Tuning,
        job: &Job,
        members: &[Member<'_>],
        seed: u64,
        next_turn: impl FnOnce(&str) -> u64,
    ) -> Placement {
        let queue = self.queue_meant(&job.queue, members);
        let settings = self.settings_in(&queue, job);
        let mut placement =
            Placement { queue, scope: settings.scope.clone(), route: settings.route, ..Placement::default() };
        placement.over_limit = self.limit_below(&placement.queue, &job.am);
        if settings.route == RouteKind::Reject || placement.over_limit.is_some() {
            return placement;
        }

        let (mut contenders, ruled_out) = filter(job, &settings, members);
        placement.ruled_out = ruled_out;
        if settings.tune {
            let factors = tuning.factors(&placement.queue, contenders.iter().map(|it| it.member.id));
            contenders.iter_mut().zip(factors).for_each(|(it, factor)| it.weight *= factor);
        }
        let turn = if settings.route == RouteKind::RoundRobin { next_turn(&settings.scope) } else { 0 };
        let contest = Contest { kind: settings.route, job, queue: &placement.queue, members, seed, turn };
        contenders.sort_by_key(|it| it.fit.confidence);
        for equals in contenders.chunk_by(|a, b| a.fit.confidence == b.fit.confidence) {
            let mut ranked: Vec<_> = contest.standings(equals).into_iter().zip(equals).collect();
            ranked.sort_by(|(a, _), (b, _)| a.key.partial_cmp(&b.key).unwrap_or(std::cmp::Ordering::Equal));
            placement.candidates.extend(ranked.into_iter().map(|(standing, it)| Candidate {
                id: it.member.id.clone(),
                queue: it.renamed.map(str::to_owned),
                merit: standing.merit,
                doubt: it.fit.obstacle.clone(),
            }));
        }
        placement
    }

    /// The full name of the queue that a submission means. `daily` may be `root.etl.daily` to a Capacity scheduler,
    /// and then it must not slip past the settings for `root.etl`.
    fn queue_meant(&self, name: &str, members: &[Member<'_>]) -> String {
        let name = or_default(name);
        let plain = full_queue_name(name);
        let snapshots = || members.iter().filter_map(|member| member.snapshot);
        if self.has_table(&plain) {
            return plain;
        }
        let mut meant = snapshots()
            .filter(|snapshot| snapshot.scheduler == Scheduler::Capacity)
            .filter_map(|snapshot| fit::capacity_path(name, snapshot).ok());
        meant.next().unwrap_or(plain)
    }
}

/// Parts the members into those that may get the job and those that may not.
fn filter<'a>(job: &Job, settings: &'a Settings, members: &'a [Member<'a>]) -> (Vec<Contender<'a>>, Vec<RuledOut>) {
    let mut ruled_out = Vec::new();
    let mut contenders = Vec::new();
    for member in members {
        let weight = settings.weights.of(member.id);
        if weight <= 0.0 {
            ruled_out.push(RuledOut { id: member.id.clone(), reason: Obstacle::NoWeight });
            continue;
        }
        let renamed = settings.span.queue_in(member.id);
        let mut fit = fit::assess(job, renamed.unwrap_or(&job.queue), member.snapshot);
        // An operator who names a sub-cluster for a queue knows the rules that its RM does not show.
        if fit.confidence == Confidence::Likely && (renamed.is_some() || !settings.weights.is_empty()) {
            fit.confidence = Confidence::Sure;
        }
        if job.only_near
            && !job.near.is_empty()
            && !job.near.contains(member.id)
            && fit.confidence < Confidence::Doubtful
        {
            fit = Fit { confidence: Confidence::Doubtful, obstacle: Some(Obstacle::NotNear), queue: None };
        }
        contenders.push(Contender { member, weight, renamed, fit });
    }

    // A job is better off waiting for a sub-cluster that can run it than failing in one that is up.
    let hopeful = contenders.iter().any(|it| it.fit.confidence <= Confidence::Likely);
    let least = if hopeful { Confidence::Likely } else { Confidence::Doubtful };
    contenders.retain(|it| {
        let obstacle = match it.member.availability {
            _ if it.fit.confidence > least => it.fit.obstacle.clone(),
            Availability::Unreachable => Some(Obstacle::Unreachable),
            Availability::Cordoned(reason) => Some(Obstacle::Cordoned(reason.to_owned())),
            Availability::Ready => None,
        };
        let kept = obstacle.is_none();
        ruled_out.extend(obstacle.map(|reason| RuledOut { id: it.member.id.clone(), reason }));
        kept
    });
    (contenders, ruled_out)
}
