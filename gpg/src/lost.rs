//! Decides that a sub-cluster is lost, and orders the restart of its jobs. Routers carry the orders out.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use plait_policy::{OnLost, Policy, SubclusterId};
use plait_store::{AppRecord, RestartStage, StoreError};
use tokio::time::{Instant, sleep};

use crate::rounds::is_fresh;
use crate::term::{Term, Trouble};

const PAUSE: Duration = Duration::from_secs(1);
/// How often a lost sub-cluster's jobs are gone through again, since the policy may have changed.
const REVIEW: Duration = Duration::from_secs(30);
const PAGE: usize = 500;

#[derive(Default)]
struct Vigil {
    /// By this leader's own clock, so that an outage of the store or of every generator loses nothing.
    silent_since: BTreeMap<SubclusterId, Instant>,
    reviewed: BTreeMap<SubclusterId, Instant>,
}

pub(crate) async fn watch(term: &Term) {
    let (mut vigil, mut trouble) = (Vigil::default(), Trouble::default());
    loop {
        trouble.note("restart the jobs of a lost sub-cluster", vigil.look(term).await);
        sleep(PAUSE).await;
    }
}

impl Vigil {
    async fn look(&mut self, term: &Term) -> Result<(), StoreError> {
        let view = term.watch.current();
        // An agent may be the one that is down, so the RM itself is asked.
        let unreported = view.members.keys().filter(|id| !view.reports.get(*id).is_some_and(|it| is_fresh(it)));
        let probes = join_all(unreported.map(|id| async move { (id, term.rms.answers(id).await) })).await;
        let since = |id| self.silent_since.get(id).copied().unwrap_or_else(Instant::now);
        self.silent_since =
            probes.iter().filter(|(_, answers)| !answers).map(|&(id, _)| (id.clone(), since(id))).collect();

        let overdue = self.silent_since.iter().filter(|(_, since)| since.elapsed() >= term.config.lost_after);
        let lost: Vec<_> = overdue.map(|(id, _)| id).chain(view.removed.keys()).collect();
        self.reviewed.retain(|id, at| lost.contains(&id) && at.elapsed() < REVIEW);
        for id in lost {
            if !self.reviewed.contains_key(id) {
                order_restarts(term, id).await?;
                self.reviewed.insert(id.clone(), Instant::now());
            }
        }
        Ok(())
    }
}

async fn order_restarts(term: &Term, home: &SubclusterId) -> Result<(), StoreError> {
    let (policy, mut before) = (term.policy().await, None);
    loop {
        let page = term.store.unfinished_apps(home, before, PAGE).await?;
        let Some(last) = page.last() else { return Ok(()) };
        before = Some(last.id);
        for record in page.iter().filter(|record| is_due(&policy, record, home)) {
            tracing::warn!(app = %record.id, %home, dry_run = term.config.dry_run, "its home is lost, so restarting it");
            let order = |record: &mut AppRecord| {
                if is_due(&policy, record, home) {
                    record.restart.get_or_insert_default().stage = RestartStage::Ordered;
                }
            };
            if term.may_act().await? {
                term.store.update_app(record.id, order).await?;
            }
        }
    }
}

/// The policy must have allowed it both when the job was submitted and now.
fn is_due(policy: &Policy, record: &AppRecord, lost: &SubclusterId) -> bool {
    record.home == *lost
        && record.restart_stage() == Some(&RestartStage::Armed)
        && policy.settings_in(record.queue(), &record.job).on_lost == OnLost::Resubmit
}
