//! Asks every sub-cluster for an application, and records what it learns.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use plait_ipc::class;
use plait_policy::{Job, SubclusterId};
use plait_proto::yarn::{ApplicationId, ApplicationReport, GetApplicationReportRequest};
use plait_proto::{SECONDARY_TAG, STRAY_COPY};
use plait_store::{AppRecord, Secondary};
use tokio::time::{Instant, timeout_at};

use super::Footprint;
use crate::{Error, Router, Upstream, User};

/// Once the home has answered, the others have this long to show their secondaries.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) enum Search {
    Found(Arc<Upstream>, Arc<Footprint>),
    /// No member is its home. The witness has no secondary of it either.
    Nowhere {
        witness: Option<Arc<Upstream>>,
    },
    Unsure(Error),
}

impl Router {
    pub(crate) async fn search(&self, user: &User, application: ApplicationId) -> Search {
        let stamp = self.homes.stamp(application);
        let federation = self.federation();
        let request = &GetApplicationReportRequest { application_id: application };
        let mut calls = FuturesUnordered::new();
        for upstream in &federation.upstreams {
            let report = upstream.unless_down(self.limits.call_timeout, user.call(upstream, request));
            calls.push(async move { (upstream, report.await.map(|reply| reply.application_report)) });
        }

        let (mut home, mut witness, mut secondaries, mut silent) = (None, None, Vec::new(), Vec::new());
        // Each call has its own deadline, which comes first.
        let mut deadline = Instant::now() + 2 * self.limits.call_timeout;
        while let Ok(Some((upstream, outcome))) = timeout_at(deadline, calls.next()).await {
            match outcome {
                Ok(report) if report.application_tags.iter().any(|tag| tag == SECONDARY_TAG) => {
                    secondaries.push(upstream.id.clone());
                }
                // It was killed because the application lives elsewhere, so its state is not the application's.
                Ok(report) if report.diagnostics.contains(STRAY_COPY) => {}
                Ok(report) => {
                    home.get_or_insert((upstream, report));
                    deadline = deadline.min(Instant::now() + GRACE);
                }
                Err(error) if error.is(class::APPLICATION_NOT_FOUND) => witness = Some(upstream.clone()),
                Err(error) => silent.push(upstream.failure(error)),
            }
        }

        let Some((home, report)) = home else {
            return match silent.iter().find(|failure| !failure.is_silence()) {
                Some(refusal) => Search::Unsure(refusal.clone().into()),
                None if federation.upstreams.is_empty() => Search::Unsure(Error::NoneAnswered(silent)),
                None if silent.is_empty() && calls.is_empty() => Search::Nowhere { witness },
                None => Search::Unsure(Error::HomeUnknown { application, silent }),
            };
        };
        let mut found = record_of(report, &home.id, secondaries);
        if federation.view.outage.is_none() {
            match self.store.adopt(&found).await {
                Ok(stored) => found.secondaries.extend(stored.secondaries),
                Err(error) => tracing::warn!(app = %application, %error, "cannot record an application's home"),
            }
        }
        let footprint = Arc::new(Footprint::from(&found));
        self.homes.put(application, stamp, footprint.clone());
        Search::Found(home.clone(), footprint)
    }
}

fn record_of(report: ApplicationReport, home: &SubclusterId, secondaries: Vec<SubclusterId>) -> AppRecord {
    let ApplicationReport { user, queue, name, application_type, application_tags: tags, .. } = report;
    AppRecord {
        created_ms: report.start_time,
        accepted: true,
        job: Job { user, queue, name, application_type, tags, ..Job::default() },
        secondaries: secondaries.into_iter().map(|id| (id, Secondary::default())).collect(),
        ..AppRecord::new(report.application_id, home.clone())
    }
}
