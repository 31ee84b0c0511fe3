//! Holds what the ResourceManagers say against what clients were told. No I/O and no clock.

use std::collections::BTreeMap;

use plait_proto::yarn::{ApplicationId, ApplicationReport, FinalApplicationStatus, YarnApplicationState};

use crate::fleet::REAL_QUEUE;
use crate::sighting::Copies;
use crate::{Part, Sighting};

/// What must become of a job that was accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    Succeeds,
    /// Its client kills it. Only an unmanaged one may end in another way.
    Ends,
    /// It runs on, with this many containers in all.
    Holds(i64),
}

pub type Promises = BTreeMap<ApplicationId, Promise>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Violation {
    #[error("{0} was accepted, and no RM has it")]
    Lost(ApplicationId),
    #[error("{0} was submitted to more than one RM")]
    Doubled(ApplicationId),
    #[error("{app} is in the queue {queue}, so the policy did not route it")]
    OffPolicy { app: ApplicationId, queue: String },
    #[error("{app} did not end as it should: {diagnostics}")]
    Failed { app: ApplicationId, diagnostics: String },
    #[error("{0} has not ended")]
    Unfinished(ApplicationId),
    #[error("{app} has {held} containers, and wants {wanted}")]
    WrongCount { app: ApplicationId, held: i64, wanted: i64 },
    #[error("{app} has ended, and its secondary in {cluster} has not")]
    LeakedSecondary { app: ApplicationId, cluster: String },
    #[error("{cluster} holds {count} containers for no running job")]
    LeakedContainers { cluster: String, count: i64 },
    #[error("a Router said over {over} that {app} does not exist")]
    NotFound { app: ApplicationId, over: &'static str },
    #[error("the client of job {number} gave up: {cause}")]
    ClientFailed { number: usize, cause: String },
    #[error("{part:?} has panicked: {line}")]
    Panic { part: Part, line: String },
    #[error("{part:?} was ended by signal {signal}, which the campaign did not send")]
    Crash { part: Part, signal: i32 },
}

impl Violation {
    /// Whether it may be clean-up, or a job, that is still under way.
    pub(crate) fn may_pass(&self) -> bool {
        use Violation::{LeakedContainers, LeakedSecondary, Unfinished, WrongCount};
        matches!(self, Unfinished(_) | WrongCount { .. } | LeakedSecondary { .. } | LeakedContainers { .. })
    }
}

pub fn judge(promises: &Promises, sighting: &Sighting) -> Vec<Violation> {
    let (mut violations, mut unowned) = (Vec::new(), sighting.containers.clone());
    for (&app, promise) in promises {
        violations.extend(broken(app, *promise, sighting.applications.get(&app)));
    }
    for (&app, Copies { homes, secondaries }) in &sighting.applications {
        if homes.len() > 1 {
            violations.push(Violation::Doubled(app));
        }
        if homes.values().any(is_live) {
            for (cluster, report) in homes.iter().chain(secondaries) {
                *unowned.entry(cluster.clone()).or_default() -= containers(report);
            }
        } else {
            let leaked = secondaries.iter().filter(|(_, report)| is_live(report));
            violations.extend(leaked.map(|(cluster, _)| Violation::LeakedSecondary { app, cluster: cluster.clone() }));
        }
    }
    let unowned = unowned.into_iter().filter(|(_, count)| *count > 0);
    violations.extend(unowned.map(|(cluster, count)| Violation::LeakedContainers { cluster, count }));
    violations
}

fn broken(app: ApplicationId, promise: Promise, copies: Option<&Copies>) -> Option<Violation> {
    let Some((copies, home)) = copies.and_then(|copies| Some((copies, copies.homes.values().next()?))) else {
        return Some(Violation::Lost(app));
    };
    let held = copies.homes.values().chain(copies.secondaries.values()).map(containers).sum();
    let has_succeeded = home.final_application_status() == FinalApplicationStatus::AppSucceeded;
    let was_killed = home.yarn_application_state() == YarnApplicationState::Killed;
    let failed = || Violation::Failed { app, diagnostics: home.diagnostics.clone() };
    match (promise, is_live(home)) {
        _ if home.queue != REAL_QUEUE => Some(Violation::OffPolicy { app, queue: home.queue.clone() }),
        (Promise::Succeeds | Promise::Ends, true) => Some(Violation::Unfinished(app)),
        (Promise::Succeeds, false) => (!has_succeeded).then(failed),
        (Promise::Ends, false) => (!was_killed && !home.unmanaged_application).then(failed),
        (Promise::Holds(wanted), true) => (held != wanted).then_some(Violation::WrongCount { app, held, wanted }),
        (Promise::Holds(_), false) => Some(failed()),
    }
}

fn is_live(report: &ApplicationReport) -> bool {
    !report.yarn_application_state().is_final()
}

/// An RM says -1 for an application that has no attempt running.
fn containers(report: &ApplicationReport) -> i64 {
    report.app_resource_usage.as_ref().map_or(0, |usage| usage.num_used_containers.max(0).into())
}

#[cfg(test)]
mod tests {
    use plait_proto::SECONDARY_TAG;
    use plait_proto::yarn::ApplicationResourceUsageReport;
    use plait_proto::yarn::YarnApplicationState::{Failed, Finished, Killed, Running};

    use super::*;

    const APP: ApplicationId = ApplicationId { cluster_timestamp: 1, id: 1 };

    fn home(state: YarnApplicationState, num_used_containers: i32) -> ApplicationReport {
        let status = if state == Finished { FinalApplicationStatus::AppSucceeded } else { Default::default() };
        ApplicationReport {
            application_id: APP,
            queue: REAL_QUEUE.into(),
            yarn_application_state: state.into(),
            final_application_status: status.into(),
            app_resource_usage: Some(ApplicationResourceUsageReport { num_used_containers, ..Default::default() }),
            ..Default::default()
        }
    }

    fn secondary(state: YarnApplicationState, containers: i32) -> ApplicationReport {
        ApplicationReport { application_tags: vec![SECONDARY_TAG.into()], ..home(state, containers) }
    }

    /// The first copy is in `a`, and the second in `b`.
    fn verdict<const N: usize>(promise: Promise, copies: [ApplicationReport; N]) -> Vec<Violation> {
        let mut sighting = Sighting::default();
        for (cluster, report) in ["a", "b"].into_iter().zip(copies) {
            sighting.containers.insert(cluster.into(), containers(&report));
            sighting.add(cluster, report);
        }
        judge(&[(APP, promise)].into(), &sighting)
    }

    #[test]
    fn promises_that_were_kept_are_no_violation() {
        assert_eq!(verdict(Promise::Succeeds, [home(Finished, -1), secondary(Failed, -1)]), []);
        assert_eq!(verdict(Promise::Ends, [home(Killed, -1)]), []);
        let unmanaged = ApplicationReport { unmanaged_application: true, ..home(Failed, -1) };
        assert_eq!(verdict(Promise::Ends, [unmanaged]), []);
        assert_eq!(verdict(Promise::Holds(3), [home(Running, 1), secondary(Running, 2)]), []);
    }

    #[test]
    fn a_job_must_have_one_home_in_the_policys_queue_and_end_as_promised() {
        assert_eq!(verdict(Promise::Ends, []), [Violation::Lost(APP)]);
        assert_eq!(verdict(Promise::Ends, [secondary(Finished, 0)]), [Violation::Lost(APP)]);
        assert_eq!(verdict(Promise::Ends, [home(Killed, 0), home(Failed, 0)]), [Violation::Doubled(APP)]);
        assert_eq!(verdict(Promise::Ends, [home(Running, 0)]), [Violation::Unfinished(APP)]);
        assert!(matches!(verdict(Promise::Succeeds, [home(Failed, 0)])[..], [Violation::Failed { .. }]));
        assert!(matches!(verdict(Promise::Ends, [home(Failed, 0)])[..], [Violation::Failed { .. }]));
        let elsewhere = ApplicationReport { queue: "root.spill".into(), ..home(Finished, 0) };
        assert!(matches!(verdict(Promise::Succeeds, [elsewhere])[..], [Violation::OffPolicy { .. }]));
    }

    #[test]
    fn a_container_or_a_secondary_too_many_is_a_leak() {
        let surplus = verdict(Promise::Holds(3), [home(Running, 2), secondary(Running, 2)]);
        assert_eq!(surplus, [Violation::WrongCount { app: APP, held: 4, wanted: 3 }]);
        let left_over = [
            Violation::LeakedSecondary { app: APP, cluster: "b".into() },
            Violation::LeakedContainers { cluster: "b".into(), count: 2 },
        ];
        assert_eq!(verdict(Promise::Succeeds, [home(Finished, -1), secondary(Running, 2)]), left_over);
    }
}
