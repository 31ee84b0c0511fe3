//! Finds and kills orphaned secondaries, second copies of a job, and copies left from before a restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::join_all;
use plait_policy::{Job, SubclusterId};
use plait_proto::yarn::{ApplicationId, YarnApplicationState as State};
use plait_store::{AppRecord, Health, Secondary, StoreError, View, now_ms};
use tokio::time::timeout;

use super::PAGE;
use super::proof::{self, Charge, Copy};
use crate::rms::Testimony;
use crate::term::{Term, Trouble};

/// The orphans that the last pass proved. One dies only in a second pass, because Routers end a secondary more
/// gently, with its application's status.
type Orphans = BTreeSet<(ApplicationId, SubclusterId)>;

pub(crate) async fn kill_strays(term: &Term) {
    let (mut orphans, mut trouble, mut watch) = (Orphans::new(), Trouble::default(), term.watch.clone());
    loop {
        let mut present = answering(&watch.current());
        trouble.note("look for stray applications", pass(term, &mut orphans).await);
        // A sub-cluster that comes back may bring old copies with it.
        let one_returns = async {
            loop {
                let before = std::mem::replace(&mut present, answering(&*watch.changed().await));
                if !present.is_subset(&before) {
                    return;
                }
            }
        };
        let _ = timeout(term.config.clean_every, one_returns).await;
    }
}

fn answering(view: &View) -> BTreeSet<SubclusterId> {
    view.reports.iter().filter(|(_, report)| report.health == Health::Healthy).map(|(id, _)| id.clone()).collect()
}

async fn pass(term: &Term, orphans: &mut Orphans) -> Result<(), StoreError> {
    let members = Vec::from_iter(term.watch.current().members.keys().cloned());
    let listings = join_all(members.iter().map(|id| term.rms.list(id, &State::UNFINISHED))).await;
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    let mut listed = BTreeSet::new();
    for (id, reports) in members.iter().zip(listings).filter_map(|(id, listing)| Some((id, listing.ok()?))) {
        listed.insert(id);
        for report in reports {
            copies.entry(report.application_id).or_default().push(Copy { subcluster: id.clone(), report });
        }
    }

    let warned = std::mem::take(orphans);
    for ids in Vec::from_iter(copies.keys().copied()).chunks(PAGE) {
        let records: HashMap<_, _> = term.store.apps_by_id(ids).await?.into_iter().map(|it| (it.id, it)).collect();
        for &app in ids {
            for (copy, charge) in proof::suspects(&copies[&app], records.get(&app), &members) {
                // A witness that has just been silent would only make each suspect wait for a time-out.
                let witness = charge.witness();
                let testimony = if listed.contains(witness) { term.rms.ask(witness, app).await } else { continue };
                if !charge.is_proved_by(&testimony) {
                    continue;
                }
                let key = (app, copy.subcluster.clone());
                if !matches!(charge, Charge::Orphan(_)) || warned.contains(&key) || has_long_ended(&testimony) {
                    kill(term, copy, &charge).await?;
                } else {
                    orphans.insert(key);
                }
            }
        }
    }
    Ok(())
}

/// Then the Routers have had their chance. Leaders that change faster than they make two passes would never act.
fn has_long_ended(testimony: &Testimony) -> bool {
    const ROUTERS_NEED_MS: i64 = 30_000;
    matches!(testimony, Testimony::Has(home) if (1..now_ms() - ROUTERS_NEED_MS).contains(&home.finish_time))
}

async fn kill(term: &Term, Copy { subcluster, report }: &Copy, charge: &Charge) -> Result<(), StoreError> {
    let app = report.application_id;
    tracing::warn!(%app, %subcluster, reason = %charge, dry_run = term.config.dry_run, "killing a stray copy");
    if !term.may_act().await? {
        return Ok(());
    }
    if let Charge::Double(keeper) = charge {
        // The record must name the survivor first, or a Router could settle on the copy that dies.
        let job = Job { user: report.user.clone(), queue: report.queue.clone(), ..Job::default() };
        let found = AppRecord { accepted: true, job, ..AppRecord::new(app, keeper.clone()) };
        if term.store.adopt(&found).await?.home == *subcluster {
            return Ok(());
        }
    }
    if let Err(error) = term.rms.kill(subcluster, report, charge.to_string()).await {
        tracing::warn!(%app, %subcluster, %error, "cannot kill a stray copy");
        return Ok(());
    }
    term.store
        .update_app(app, |record| record.secondaries.get_mut(subcluster).into_iter().for_each(Secondary::end))
        .await?;
    Ok(())
}
