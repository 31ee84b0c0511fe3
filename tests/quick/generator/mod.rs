//! The generator in front of built-in sub-clusters. Quota, which needs masters, is tested with spanning.

mod cleanup;
mod leadership;
mod restart;

use plait_harness::eventually;
use plait_proto::yarn::{ApplicationId, ApplicationReport, YarnApplicationState};
use plait_store::{AppRecord, Ended, Outcome};

use crate::federation::{Federation, id};

const HOME_A: &str = "[queue.'*']\nweights = { a = 1 }";

async fn record(federation: &Federation, application: ApplicationId) -> Option<AppRecord> {
    federation.store.app(application).await.unwrap()
}

/// Stores the record of an application that ended long ago, and that no RM remembers.
async fn plant_forgotten(federation: &Federation, number: i32, home: &str) -> ApplicationId {
    let ended = Some(Ended { outcome: Outcome::Succeeded, at_ms: 1 });
    let record = AppRecord { created_ms: 1, ended, ..AppRecord::new(ApplicationId::new(1, number), id(home)) };
    federation.store.adopt(&record).await.unwrap().id
}

/// Returns once clean-up has gone through all records. It takes the newest first, and this marker is the oldest.
async fn cleaned(federation: &Federation, home: &str) {
    let marker = plant_forgotten(federation, 0, home).await;
    eventually("a clean-up", async || record(federation, marker).await.is_none().then_some(())).await;
}

async fn killed(federation: &Federation, name: &str, application: ApplicationId) -> ApplicationReport {
    let is_killed = |report: &ApplicationReport| report.yarn_application_state() == YarnApplicationState::Killed;
    eventually("a kill", async || federation.subcluster(name).report(application).filter(is_killed)).await
}

fn is_alive(federation: &Federation, name: &str, application: ApplicationId) -> bool {
    federation.subcluster(name).report(application).is_some_and(|report| !report.yarn_application_state().is_final())
}
