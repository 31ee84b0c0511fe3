//! What counts as proof that a copy of an application should die, or that a record may go. No I/O and no clock.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_policy::SubclusterId;
use plait_proto::yarn::{ApplicationReport, YarnApplicationState};
use plait_proto::{HOME_TAG_PREFIX, SECONDARY_TAG, STRAY_COPY};
use plait_store::{AppRecord, RestartStage};

use crate::rms::Testimony;

/// A removed member can deny nothing. Once it has been gone this long, it is no longer waited for.
const REMOVED_FOR: Duration = Duration::from_hours(7 * 24);

/// An unfinished application in one sub-cluster.
#[derive(Debug, Clone)]
pub(super) struct Copy {
    pub subcluster: SubclusterId,
    pub report: ApplicationReport,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Charge {
    /// A secondary whose application is not listed at this home.
    Orphan(SubclusterId),
    /// The application runs in this home too.
    Double(SubclusterId),
    /// It is left from before the application was restarted in this home.
    Superseded(SubclusterId),
}

impl Copy {
    fn is_secondary(&self) -> bool {
        is_secondary(&self.report)
    }

    /// The member that a secondary's tag names. An RM puts tags in lower case.
    fn tagged_home<'a>(&self, mut members: impl Iterator<Item = &'a SubclusterId>) -> Option<&'a SubclusterId> {
        let name = self.report.application_tags.iter().find_map(|tag| tag.strip_prefix(HOME_TAG_PREFIX))?;
        members.find(|id| id.as_str().eq_ignore_ascii_case(name))
    }
}

fn is_secondary(report: &ApplicationReport) -> bool {
    report.application_tags.iter().any(|tag| tag == SECONDARY_TAG)
}

/// The copies of one id that look wrong.
pub(super) fn suspects<'a>(
    copies: &'a [Copy],
    record: Option<&AppRecord>,
    members: &[SubclusterId],
) -> Vec<(&'a Copy, Charge)> {
    if matches!(record.and_then(AppRecord::restart_stage), Some(RestartStage::Sending { .. })) {
        // Its home is about to change.
        return Vec::new();
    }
    let former = || record.iter().flat_map(|record| &record.restart).flat_map(|restart| &restart.former_homes);
    let is_left_over = |copy: &Copy| former().any(|id| *id == copy.subcluster) || copy.tagged_home(former()).is_some();
    let homes = || copies.iter().filter(|copy| !copy.is_secondary() && !is_left_over(copy));
    let is_recorded = |copy: &Copy| record.is_some_and(|record| record.home == copy.subcluster);
    let keeper = homes().min_by_key(|copy| (!is_recorded(copy), copy.report.start_time));

    let charge = |copy: &Copy| {
        if let Some(record) = record.filter(|_| is_left_over(copy)) {
            return Some(Charge::Superseded(record.home.clone()));
        }
        if copy.is_secondary() {
            let home = copy.tagged_home(members.iter()).filter(|_| keeper.is_none())?;
            return Some(Charge::Orphan(home.clone()));
        }
        // Two ResourceManagers can mint one id for different jobs.
        let is_same = |it: &&Copy| (&it.report.user, &it.report.name) == (&copy.report.user, &copy.report.name);
        let keeper = keeper.filter(|it| it.subcluster != copy.subcluster).filter(is_same)?;
        Some(Charge::Double(keeper.subcluster.clone()))
    };
    copies.iter().filter_map(|copy| Some((copy, charge(copy)?))).collect()
}

impl Charge {
    /// The sub-cluster whose word decides.
    pub(super) fn witness(&self) -> &SubclusterId {
        let (Self::Orphan(home) | Self::Double(home) | Self::Superseded(home)) = self;
        home
    }

    pub(super) fn is_proved_by(&self, testimony: &Testimony) -> bool {
        use YarnApplicationState::{Failed, Killed};
        match (self, testimony) {
            (_, Testimony::Silent) => false,
            (Self::Orphan(_), Testimony::Denies) => true,
            (Self::Orphan(_), Testimony::Has(it)) => it.yarn_application_state().is_final() || is_secondary(it),
            (_, Testimony::Denies) => false,
            // The last living copy is never killed for being one too many.
            (Self::Double(_), Testimony::Has(it)) => !matches!(it.yarn_application_state(), Failed | Killed),
            (Self::Superseded(_), Testimony::Has(_)) => true,
        }
    }
}

impl std::fmt::Display for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Orphan(home) => write!(f, "Plait ended this secondary, because its application has ended in {home}."),
            Self::Double(home) => write!(f, "{STRAY_COPY}, because the application also runs in {home}."),
            Self::Superseded(home) => {
                write!(f, "{STRAY_COPY}, because the application was restarted in {home}.")
            }
        }
    }
}

/// The members that must all deny an application before its record goes. `None` if it stays whatever they say.
pub(super) fn witnesses<'a>(
    record: &'a AppRecord,
    removed: &BTreeMap<SubclusterId, i64>,
    grace: Duration,
    now_ms: i64,
) -> Option<Vec<&'a SubclusterId>> {
    let has_passed = |since_ms: i64, time: Duration| now_ms - since_ms >= time.as_millis() as i64;
    let is_long_gone = |id: &SubclusterId| removed.get(id).is_some_and(|at| has_passed(*at, REMOVED_FOR));
    // A record that has not ended may be that of a submission still on its way.
    let is_over = record.ended.is_some() || record.refused || is_long_gone(&record.home);
    let is_old = has_passed(record.created_ms.max(record.ended.map_or(0, |ended| ended.at_ms)), grace);
    let live_secondaries = record.secondaries.iter().filter(|(_, secondary)| !secondary.ended).map(|(id, _)| id);
    let former_homes = record.restart.iter().flat_map(|restart| &restart.former_homes);
    let all = [&record.home].into_iter().chain(former_homes).chain(live_secondaries);
    (is_over && is_old).then(|| all.filter(|id| !is_long_gone(id)).collect())
}

#[cfg(test)]
mod tests {
    use plait_proto::yarn::ApplicationId;
    use plait_store::{Ended, Outcome, Restart};

    use super::*;

    fn id(name: &str) -> SubclusterId {
        name.parse().unwrap()
    }

    fn copy(subcluster: &str, start_time: i64, secondary_of: Option<&str>) -> Copy {
        let tags = secondary_of.into_iter().flat_map(|home| [SECONDARY_TAG.into(), format!("{HOME_TAG_PREFIX}{home}")]);
        let report = ApplicationReport { start_time, application_tags: tags.collect(), ..Default::default() };
        Copy { subcluster: id(subcluster), report }
    }

    fn record(home: &str) -> AppRecord {
        AppRecord { created_ms: 0, ..AppRecord::new(ApplicationId::new(1, 1), id(home)) }
    }

    fn charges(copies: &[Copy], record: Option<&AppRecord>) -> Vec<(String, Charge)> {
        let suspects = suspects(copies, record, &[id("A"), id("b"), id("c")]);
        suspects.into_iter().map(|(copy, charge)| (copy.subcluster.to_string(), charge)).collect()
    }

    #[test]
    fn of_two_copies_the_recorded_one_stays_or_else_the_older() {
        let mut copies = [copy("b", 2, None), copy("c", 1, None)];
        assert_eq!(charges(&copies, Some(&record("b"))), [("c".into(), Charge::Double(id("b")))]);
        assert_eq!(charges(&copies, None), [("b".into(), Charge::Double(id("c")))]);
        copies[0].report.user = "another".into();
        assert_eq!(charges(&copies, None), []);
    }

    #[test]
    fn a_secondary_is_suspect_only_without_its_application() {
        assert_eq!(charges(&[copy("A", 1, None), copy("b", 2, Some("a"))], None), []);
        assert_eq!(charges(&[copy("b", 2, Some("a"))], None), [("b".into(), Charge::Orphan(id("A")))]);
        assert_eq!(charges(&[copy("b", 2, Some("removed"))], None), []);
    }

    #[test]
    fn a_restart_supersedes_the_old_copy_and_its_secondaries() {
        let restart = Some(Restart { former_homes: [id("A")].into(), ..Restart::default() });
        let copies = [copy("A", 1, None), copy("b", 2, Some("a")), copy("c", 3, None)];
        let superseded = |name: &str| (name.to_owned(), Charge::Superseded(id("c")));
        assert_eq!(charges(&copies, Some(&AppRecord { restart, ..record("c") })), [superseded("A"), superseded("b")]);
    }

    #[test]
    fn silence_proves_nothing_and_the_last_living_copy_is_spared() {
        let has = |state: YarnApplicationState| {
            Testimony::Has(Box::new(ApplicationReport { yarn_application_state: state.into(), ..Default::default() }))
        };
        let testimonies = [
            Testimony::Silent,
            Testimony::Denies,
            has(YarnApplicationState::Running),
            has(YarnApplicationState::Failed),
        ];
        let verdicts = |charge: Charge| testimonies.each_ref().map(|testimony| charge.is_proved_by(testimony));
        assert_eq!(verdicts(Charge::Orphan(id("b"))), [false, true, false, true]);
        assert_eq!(verdicts(Charge::Double(id("b"))), [false, false, true, false]);
        assert_eq!(verdicts(Charge::Superseded(id("b"))), [false, false, true, true]);
    }

    #[test]
    fn a_record_may_go_only_when_it_has_ended_and_aged_or_its_home_is_long_gone() {
        let (grace, none, week) = (Duration::from_secs(1), BTreeMap::new(), REMOVED_FOR.as_millis() as i64);
        let ended = AppRecord { ended: Some(Ended { outcome: Outcome::Succeeded, at_ms: 5000 }), ..record("b") };
        assert_eq!(witnesses(&record("b"), &none, grace, week), None);
        assert_eq!(witnesses(&ended, &none, grace, 5999), None);
        assert_eq!(witnesses(&ended, &none, grace, 6000), Some(vec![&id("b")]));
        let removed = [(id("b"), 0)].into();
        assert_eq!(witnesses(&record("b"), &removed, grace, week - 1), None);
        assert_eq!(witnesses(&record("b"), &removed, grace, week), Some(vec![]));
    }
}
