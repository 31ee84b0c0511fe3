//! Deletes the records of applications that their ResourceManagers have forgotten.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use plait_policy::SubclusterId;
use plait_proto::yarn::{ApplicationId, YarnApplicationState as State};
use plait_store::{AppRecord, StoreError, now_ms};
use tokio::time::sleep;

use super::{PAGE, proof};
use crate::rms::Testimony;
use crate::term::{Term, Trouble};

const ENDED: &[State] = &[State::Finished, State::Failed, State::Killed];
const CALLS_IN_FLIGHT: usize = 25;
/// Nobody tells the store that a reservation has run out.
const RESERVATION_RECORDS_LAST_MS: i64 = 7 * 24 * 3_600_000;

/// The ended applications that each answering member lists. It spares asking about those one by one.
type Remembered = HashMap<SubclusterId, HashSet<ApplicationId>>;

pub(crate) async fn delete_records(term: &Term) {
    let mut trouble = Trouble::default();
    loop {
        trouble.note("delete old records", pass(term).await);
        sleep(term.config.record_grace).await;
    }
}

async fn pass(term: &Term) -> Result<(), StoreError> {
    let mut remembered = Remembered::new();
    for id in term.watch.current().members.keys() {
        if let Ok(reports) = term.rms.list(id, ENDED).await {
            remembered.insert(id.clone(), reports.iter().map(|report| report.application_id).collect());
        }
    }
    let (mut before, mut deleted) = (None, 0);
    loop {
        let page = term.store.apps(before, PAGE).await?;
        let Some(last) = page.last() else { break };
        before = Some(last.id);
        let may_act = term.may_act().await?;
        for records in page.chunks(CALLS_IN_FLIGHT) {
            let verdicts = join_all(records.iter().map(|record| judge(term, record, &remembered))).await;
            let mut removals = Vec::new();
            for (record, verdict) in records.iter().zip(verdicts) {
                match verdict {
                    Verdict::Stays => {}
                    Verdict::Silent(witness) => drop(remembered.remove(witness)),
                    // One that has changed meanwhile may have been submitted again.
                    Verdict::Goes if may_act => {
                        removals.push(term.store.remove_app(record.id, move |now| now == record))
                    }
                    Verdict::Goes => deleted += 1,
                }
            }
            for removed in join_all(removals).await {
                deleted += u64::from(removed?);
            }
        }
    }
    if term.may_act().await? {
        term.store.expire_reservations(now_ms() - RESERVATION_RECORDS_LAST_MS).await?;
    }
    if deleted > 0 {
        tracing::info!(
            records = deleted,
            dry_run = term.config.dry_run,
            "deleted the records of forgotten applications"
        );
    }
    Ok(())
}

enum Verdict<'a> {
    Stays,
    Goes,
    /// It stays, and this member is not asked again in this pass.
    Silent(&'a SubclusterId),
}

async fn judge<'a>(term: &Term, record: &'a AppRecord, remembered: &Remembered) -> Verdict<'a> {
    let witnesses = proof::witnesses(record, &term.watch.current().removed, term.config.record_grace, now_ms());
    let may_deny = |id: &&SubclusterId| remembered.get(*id).is_some_and(|known| !known.contains(&record.id));
    let Some(witnesses) = witnesses.filter(|witnesses| witnesses.iter().all(may_deny)) else { return Verdict::Stays };
    for witness in witnesses {
        match term.rms.ask(witness, record.id).await {
            Testimony::Denies => {}
            Testimony::Has(_) => return Verdict::Stays,
            Testimony::Silent => return Verdict::Silent(witness),
        }
    }
    Verdict::Goes
}
