//! The sub-cluster's report: its health, and its load queue by queue.

use std::time::Duration;

use plait_ipc::CallError;
use plait_policy::Snapshot;
use plait_proto::yarn::GetClusterNodeLabelsRequest;
use plait_store::{Health, Report, now_ms};

use super::inventory::Inventory;
use super::pages::MetricsPage;
use super::queues::SchedulerPage;
use super::rm::{PollError, QUICK, SLOW};
use super::{Agent, Job};

/// An agent that cannot reach the ResourceManager keeps quiet while another one could this recently.
const DEFER_FOR_MS: i64 = 5_000;

#[derive(Default)]
pub(super) struct Reporter {
    inventory: Option<Inventory>,
    last_polled_ms: i64,
}

impl Job for Reporter {
    const PURPOSE: &str = "report on the sub-cluster";
    const EVERY: Duration = Duration::from_secs(1);

    async fn run(&mut self, agent: &Agent) -> Result<(), PollError> {
        let (store, id) = (&agent.store, &agent.config.id);
        store.register_if_lost(id, &agent.config.rms).await?;
        let (report, outcome) = match self.poll(agent).await {
            Ok(report) => (Some(report), Ok(())),
            Err(error @ PollError::Store(_)) => return Err(error),
            Err(error) => (after_failure(&error, store.report(id).await?, self.last_polled_ms, now_ms()), Err(error)),
        };
        if let Some(report) = report {
            self.last_polled_ms = report.polled_ms;
            store.put_report(id, &report).await?;
        }
        outcome
    }
}

impl Reporter {
    async fn poll(&mut self, agent: &Agent) -> Result<Report, PollError> {
        // It is dropped on a failure, because the ResourceManager may come back with other settings.
        let inventory = self.inventory.take();
        let metrics = agent.rm.page::<MetricsPage>(QUICK).await?.cluster_metrics;
        let labels = agent.rm.call(GetClusterNodeLabelsRequest {}, QUICK).await?;
        let scheduler = match agent.rm.page::<SchedulerPage>(SLOW).await {
            // The FIFO scheduler's page fails while a node is unhealthy. The totals are still good.
            // Hadoop 3.5 says 503 where others say 500.
            Err(PollError::Status { status, .. }) if status.is_server_error() => SchedulerPage::default(),
            page => page?,
        };
        let inventory = match inventory.filter(|inventory| inventory.is_current(metrics.active_nodes)) {
            Some(inventory) => inventory,
            None => Inventory::take(agent, metrics.active_nodes, scheduler.kind()).await?,
        };

        let labels = labels.node_labels.into_iter().map(|label| label.name).chain(labels.deprecated_node_labels);
        let snapshot = Snapshot { labels: Some(labels.collect()), ..inventory.snapshot.clone() };
        let snapshot = scheduler.complete(metrics.complete(snapshot));
        let polled_ms = now_ms();
        let report = Report {
            polled_ms,
            health: Health::Healthy,
            snapshot: Some(snapshot),
            snapshot_ms: polled_ms,
            hadoop_version: inventory.hadoop_version.clone(),
            nodes_digest: inventory.nodes_digest,
        };
        self.inventory = Some(inventory);
        Ok(report)
    }
}

/// The report to write after a failed poll, if any. It keeps the last load that was really seen.
fn after_failure(error: &PollError, stored: Option<Report>, own_last_ms: i64, now_ms: i64) -> Option<Report> {
    let stored = stored.unwrap_or_default();
    let from_another = stored.polled_ms != own_last_ms;
    if from_another && stored.health == Health::Healthy && now_ms - stored.polled_ms < DEFER_FOR_MS {
        return None;
    }
    let health = match error {
        PollError::Call(CallError::NotSent(why) | CallError::Unanswered(why)) => Health::Unreachable(why.clone()),
        refusal => Health::Refused(refusal.to_string()),
    };
    Some(Report { polled_ms: now_ms, health, ..stored })
}

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use plait_policy::Resources;

    use super::*;

    fn busy_at(polled_ms: i64) -> Report {
        let snapshot = Snapshot { used: Resources::new(4096, 4), ..Snapshot::default() };
        Report { polled_ms, snapshot: Some(snapshot), snapshot_ms: polled_ms, ..Report::default() }
    }

    #[test]
    fn a_refused_poll_keeps_the_last_load_and_never_invents_one() {
        let refusal = PollError::Status { path: "/ws", status: StatusCode::UNAUTHORIZED };
        let report = after_failure(&refusal, Some(busy_at(10_000)), 10_000, 11_000).unwrap();
        assert_eq!(report.health, Health::Refused("/ws answered 401 Unauthorized".into()));
        assert_eq!((report.snapshot, report.snapshot_ms), (busy_at(10_000).snapshot, 10_000));
        assert_eq!(after_failure(&refusal, None, 0, 11_000).unwrap().snapshot, None);
    }

    #[test]
    fn an_agent_that_is_cut_off_defers_to_one_that_is_not() {
        let away = PollError::Call(CallError::NotSent("no route".into()));
        assert_eq!(after_failure(&away, Some(busy_at(10_000)), 9_000, 11_000), None);
        let later = after_failure(&away, Some(busy_at(10_000)), 9_000, 16_000).unwrap();
        assert_eq!(later.health, Health::Unreachable("no route".into()));
    }
}
