//! Feeds the generator from the store, and publishes what it makes of that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plait_policy::Usage;
use plait_proto::yarn::ApplicationId;
use plait_store::{Allowances, Health, Heard, Publication, Report, Standings, StoreError, UsageSheet, View, now_ms};
use tokio::time::{Instant, sleep};

use crate::metrics::METRICS;
use crate::term::{Term, Trouble};
use crate::{Generator, Picture, Plan, Sighting};

const PAUSE: Duration = Duration::from_millis(400);
/// How often what has not changed is written all the same, and tuning at most.
const REFRESH: Duration = Duration::from_secs(2);
/// An agent reports each second, but less often on a ResourceManager that is slow to answer.
const FRESH_FOR_MS: i64 = 30_000;

struct Rounds {
    /// Absent until what the last leader published has been read.
    generator: Option<Generator>,
    began: Instant,
    published: Plan,
    refreshed: Option<Instant>,
}

pub(crate) async fn run(term: &Term) {
    let mut rounds = Rounds { generator: None, began: Instant::now(), published: Plan::default(), refreshed: None };
    let mut trouble = Trouble::default();
    loop {
        trouble.note("tune weights and share quota", rounds.next(term).await);
        sleep(PAUSE).await;
    }
}

impl Rounds {
    async fn next(&mut self, term: &Term) -> Result<(), StoreError> {
        let (view, policy) = (term.watch.current(), term.policy().await);
        let has_quota = policy.quota_tables().next().is_some();
        let is_refresh = self.refreshed.is_none_or(|at| at.elapsed() >= REFRESH);
        if view.outage.is_some() || !(has_quota || is_refresh) {
            return Ok(());
        }
        let jobs = usage(term).await?;
        let mut generator = match self.generator.take() {
            Some(generator) => generator,
            None => {
                self.began = Instant::now();
                Generator::new(&view.guidance, term.store.allowances().await?.jobs)
            }
        };
        let (now, seen, lost_after) = (self.began.elapsed(), view.clone(), term.config.lost_after);
        let (generator, plan) = plait_proto::aside(move || {
            let subclusters = &sightings(&seen, lost_after);
            let plan = generator.round(now, &Picture { policy: &policy, subclusters, jobs: &jobs });
            (generator, plan)
        })
        .await;
        self.generator = Some(generator);
        self.publish(term, &view, plan, is_refresh).await
    }

    async fn publish(&mut self, term: &Term, view: &View, plan: Plan, is_refresh: bool) -> Result<(), StoreError> {
        let steers =
            plan.guidance.rationing != view.guidance.rationing || is_refresh && plan.guidance != *view.guidance;
        let allows = is_refresh || plan.allowances != self.published.allowances;
        if let Some(lease) = term.lease.as_ref().filter(|_| steers || allows) {
            let written_ms = now_ms();
            let allowances = allows.then(|| Allowances { written_ms, jobs: plan.allowances.clone() });
            let standings = is_refresh.then(|| Standings {
                written_ms,
                leader: lease.holder.clone(),
                queues: plan.standings.clone(),
            });
            let publication = Publication {
                guidance: steers.then_some(&plan.guidance),
                allowances: allowances.as_ref(),
                standings: standings.as_ref(),
            };
            term.store.publish(lease, publication).await?;
        }
        if is_refresh {
            self.refreshed = Some(Instant::now());
        }
        log_changes(&self.published, &plan, term.config.dry_run);
        METRICS.finished_round(&self.published.standings, &plan.standings);
        self.published = plan;
        Ok(())
    }
}

/// The latest word on each job, whichever Router heard it.
async fn usage(term: &Term) -> Result<BTreeMap<ApplicationId, Usage>, StoreError> {
    let (mut latest, now) = (BTreeMap::<_, Heard>::new(), now_ms());
    for (router, mut sheet) in term.store.usage().await? {
        sheet.retain(|_, heard| heard.is_current(now));
        if sheet.is_empty() && term.may_act().await? {
            // Its Router has gone. One that has not writes the sheet again within a second.
            term.store.put_usage(&router, &UsageSheet::new()).await?;
        }
        sheet.retain(|id, heard| latest.get(id).is_none_or(|other| other.at_ms < heard.at_ms));
        latest.append(&mut sheet);
    }
    Ok(latest.into_iter().filter_map(|(id, heard)| Some((id, heard.usage?))).collect())
}

fn sightings(view: &View, lost_after: Duration) -> Vec<Sighting<'_>> {
    let now = now_ms();
    let sighting = |id| {
        let report = view.reports.get(id).map(Arc::as_ref);
        let report = report.filter(|it| now - it.snapshot_ms < FRESH_FOR_MS.max(lost_after.as_millis() as i64));
        Sighting { id, snapshot: report.and_then(|it| it.snapshot.as_ref()), fresh: report.is_some_and(is_fresh) }
    };
    view.members.keys().map(sighting).collect()
}

pub(crate) fn is_fresh(report: &Report) -> bool {
    report.health == Health::Healthy && now_ms() - report.snapshot_ms < FRESH_FOR_MS
}

fn log_changes(old: &Plan, new: &Plan, dry_run: bool) {
    let (before, after) = (&old.guidance.tuning, &new.guidance.tuning);
    let is_backlog = |strain: Option<&plait_policy::Strain>| strain.is_some_and(|strain| strain.percent > 100);
    for (id, strain) in &after.subclusters {
        if is_backlog(Some(strain)) && !is_backlog(before.subclusters.get(id)) {
            tracing::info!(subcluster = %id, reason = %strain, dry_run, "shifting tuned queues away");
        }
    }
    if old.guidance.rationing != new.guidance.rationing {
        tracing::info!(on = new.guidance.rationing, dry_run, "rationing, for a queue with a guarantee");
    }
    for (app, allowance) in &new.allowances {
        let was_recalled = |site| old.allowances.get(app).is_some_and(|old| old.keep.contains_key(site));
        for (subcluster, keep) in allowance.keep.iter().filter(|(site, _)| !was_recalled(*site)) {
            tracing::info!(%app, %subcluster, keep, dry_run, "recalling lent containers");
        }
    }
}
