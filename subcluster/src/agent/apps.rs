//! Keeping the records of this sub-cluster's applications in step with its ResourceManager.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::try_join_all;
use plait_ipc::class;
use plait_proto::yarn::{
    ApplicationId, ApplicationReport, GetApplicationReportRequest, GetApplicationsRequest,
    YarnApplicationState as State,
};
use plait_store::{AppRecord, Ended, Outcome, now_ms};

use super::rm::{PollError, QUICK, SLOW};
use super::{Agent, Job};

const PAGE: usize = 500;
/// One at a time, an agent falls behind a busy ResourceManager, which then forgets jobs before their ends are seen.
pub(super) const WRITES_IN_FLIGHT: usize = 25;
/// An application's finish time is fixed a little before its state shows the end.
const OVERLAP_MS: i64 = 5_000;
/// A submission that has not reached its home after this long is taken to have been given up.
const ARRIVES_WITHIN_MS: i64 = 10 * 60_000;

/// Asks only for the applications that have just ended, so that their secondaries can go within seconds.
#[derive(Default)]
pub(super) struct EndWatcher {
    /// By the ResourceManager's clock.
    latest_end_ms: i64,
    handled: HashSet<ApplicationId>,
}

impl Job for EndWatcher {
    const PURPOSE: &str = "watch for ended applications";
    const EVERY: Duration = Duration::from_secs(1);

    async fn run(&mut self, agent: &Agent) -> Result<(), PollError> {
        let since = (self.latest_end_ms - OVERLAP_MS).max(0);
        let ended = list(agent, &[State::Finished, State::Failed, State::Killed], Some(since)).await?;
        record(agent, ended.values().filter(|report| !self.handled.contains(&report.application_id))).await?;
        // Not the greatest so far: after a failover, the clock is another machine's.
        self.latest_end_ms = ended.values().map(|report| report.finish_time).max().unwrap_or(since);
        self.handled = ended.into_keys().collect();
        Ok(())
    }
}

/// Compares all unfinished applications, and so catches what was missed while the agent or the store was away.
pub(super) struct Sweeper;

impl Job for Sweeper {
    const PURPOSE: &str = "check the records of unfinished applications";
    const EVERY: Duration = Duration::from_secs(15);

    async fn run(&mut self, agent: &Agent) -> Result<(), PollError> {
        let unfinished = list(agent, &State::UNFINISHED, None).await?;
        record(agent, unfinished.values()).await?;
        let mut before = None;
        loop {
            let page = agent.store.unfinished_apps(&agent.config.id, before, PAGE).await?;
            let Some(last) = page.last() else { return Ok(()) };
            before = Some(last.id);
            for unlisted in page.iter().filter(|record| !unfinished.contains_key(&record.id)) {
                look_up(agent, unlisted).await?;
            }
        }
    }
}

async fn list(
    agent: &Agent,
    states: &[State],
    finish_begin: Option<i64>,
) -> Result<HashMap<ApplicationId, ApplicationReport>, PollError> {
    let application_states = states.iter().map(|&state| state.into()).collect();
    let request = GetApplicationsRequest { application_states, finish_begin, ..Default::default() };
    let reports = agent.rm.call(request, SLOW).await?.applications;
    Ok(reports.into_iter().map(|report| (report.application_id, report)).collect())
}

/// A listing may hide other users' applications, so only the answer about this very one counts.
async fn look_up(agent: &Agent, unlisted: &AppRecord) -> Result<(), PollError> {
    match agent.rm.call(GetApplicationReportRequest { application_id: unlisted.id }, QUICK).await {
        Ok(reply) => record(agent, [&reply.application_report].into_iter()).await,
        Err(error) if error.is(class::APPLICATION_NOT_FOUND) => {
            if unlisted.accepted || now_ms() - unlisted.created_ms > ARRIVES_WITHIN_MS {
                // A record that has changed meanwhile may have been submitted again.
                let forget = |record: &mut AppRecord| {
                    if record == unlisted {
                        record.ended = Some(Ended { outcome: Outcome::Unknown, at_ms: now_ms() });
                    }
                };
                agent.store.update_app(unlisted.id, forget).await?;
            }
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

/// Brings the records of the applications at home here up to their reports. A secondary's report changes nothing.
async fn record(agent: &Agent, reports: impl Iterator<Item = &ApplicationReport>) -> Result<(), PollError> {
    let reports: HashMap<_, _> = reports.map(|report| (report.application_id, report)).collect();
    let follow = |record: &mut AppRecord| {
        if record.home == agent.config.id {
            follow(record, reports[&record.id]);
        }
    };
    for ids in Vec::from_iter(reports.keys().copied()).chunks(PAGE) {
        let mut outdated = agent.store.apps_by_id(ids).await?;
        outdated.retain(|stored| {
            let mut followed = stored.clone();
            follow(&mut followed);
            followed != *stored
        });
        for records in outdated.chunks(WRITES_IN_FLIGHT) {
            try_join_all(records.iter().map(|stored| agent.store.update_app(stored.id, follow))).await?;
        }
    }
    Ok(())
}

fn follow(record: &mut AppRecord, report: &ApplicationReport) {
    (record.accepted, record.refused) = (true, false);
    if report.yarn_application_state().is_final() {
        let outcome = Outcome::of(report.yarn_application_state(), report.final_application_status());
        record.ended = Some(Ended { outcome, at_ms: report.finish_time });
    } else {
        // One that was forgotten has been submitted again. A known end is newer than this report.
        record.ended.take_if(|ended| ended.outcome == Outcome::Unknown);
    }
}
