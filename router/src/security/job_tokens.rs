//! What an RM does as the renewer of a job's tokens: it keeps them alive, and cancels them after the last such job.
//!
//! No timer is needed. A token's record lists its jobs, and its expiry is worked out from theirs at each use.

use plait_ipc::Identity;
use plait_ipc::token::{Credentials, DELEGATION_KIND};
use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext, Token};
use plait_store::{AppRecord, TokenRecord};

use crate::homes::Search;
use crate::{Result, Router};

/// Each sign-in reads their records. A token that more jobs carry at once lasts for its whole lifetime instead.
const MAX_JOBS: usize = 64;

impl Router {
    /// Call it once an RM has taken the submission. If it fails, the client submits again, which does no harm.
    pub(crate) async fn tie_tokens_to(&self, job: &ApplicationSubmissionContext) -> Result<()> {
        let file = job.am_container_spec.tokens.as_ref().filter(|_| self.has_keytab());
        let credentials = file.and_then(|file| Credentials::read(file).ok()).unwrap_or_default();
        for (_, token) in credentials.tokens.iter().filter(|(_, token)| token.kind == DELEGATION_KIND) {
            self.tie_token(token, job.application_id, job.cancel_tokens_when_complete).await?;
        }
        Ok(())
    }

    async fn tie_token(&self, token: &Token, job: ApplicationId, cancel_at_end: bool) -> Result<()> {
        let (identifier, record) = match self.held_token(token).await {
            Ok(held) if self.federation().terms.is_resource_manager(&held.1.renewer) => held,
            Err(error) if error.is_transient() => return Err(error),
            // It is not ours to renew, or is of no use to the job anyway.
            _ => return Ok(()),
        };
        let known = self.store.apps_by_id(&record.jobs).await?;
        let has_ended = |id: &ApplicationId| known.iter().any(|job| job.id == *id && job.ended.is_some());
        let tie = |mut stored: TokenRecord| {
            stored.jobs.retain(|id| *id != job && !has_ended(id));
            stored.outlives_jobs |= !cancel_at_end;
            if stored.jobs.len() < MAX_JOBS {
                stored.jobs.push(job);
            } else {
                (stored.expires_ms, stored.outlives_jobs) = (identifier.max_date, true);
            }
            stored
        };
        self.store.change_token(&identifier, |stored| stored.map(tie)).await?;
        Ok(())
    }

    /// `None` once the end of its jobs has cancelled it.
    pub(super) async fn token_expiry(&self, token: &TokenRecord) -> Result<Option<i64>> {
        if token.jobs.is_empty() {
            return Ok(Some(token.expires_ms));
        }
        let jobs = self.store.apps_by_id(&token.jobs).await?;
        if jobs.iter().all(|job| job.ended.is_some()) {
            // The store may have lost the record of one that runs. A search puts it back.
            let mut unrecorded = token.jobs.clone();
            unrecorded.retain(|id| jobs.iter().all(|job| job.id != *id));
            for id in unrecorded {
                match Box::pin(self.search(&self.user(&Identity::Own), id)).await {
                    Search::Found(..) => return Ok(Some(i64::MAX)),
                    Search::Unsure(error) => return Err(error),
                    Search::Nowhere { .. } => {}
                }
            }
        }
        Ok(expiry(token, &jobs, self.federation().terms.token_renewal_ms()))
    }
}

/// `jobs` leaves out those that ended so long ago that no RM knows them.
fn expiry(token: &TokenRecord, jobs: &[AppRecord], renewal_ms: i64) -> Option<i64> {
    let ends: Option<Vec<_>> = jobs.iter().map(|job| job.ended).collect();
    let Some(ends) = ends else { return Some(i64::MAX) };
    let last_renewals = ends.iter().map(|ended| ended.at_ms.saturating_add(renewal_ms));
    token.outlives_jobs.then(|| last_renewals.fold(token.expires_ms, i64::max))
}

#[cfg(test)]
mod tests {
    use plait_store::{Ended, Outcome};

    use super::*;

    fn job(ended_ms: Option<i64>) -> AppRecord {
        let ended = ended_ms.map(|at_ms| Ended { outcome: Outcome::Succeeded, at_ms });
        AppRecord { ended, ..AppRecord::new(ApplicationId::new(1, 1), "sc1".parse().unwrap()) }
    }

    #[test]
    fn a_token_lasts_while_any_of_its_jobs_runs_and_ends_with_the_last() {
        let token = TokenRecord { expires_ms: 10, ..TokenRecord::default() };
        assert_eq!(expiry(&token, &[job(Some(5)), job(None)], 10), Some(i64::MAX));
        assert_eq!(expiry(&token, &[job(Some(5)), job(Some(50))], 10), None);
        assert_eq!(expiry(&token, &[], 10), None);
    }

    #[test]
    fn a_token_that_a_job_asked_to_keep_expires_one_interval_after_the_last() {
        let token = TokenRecord { expires_ms: 10, outlives_jobs: true, ..TokenRecord::default() };
        assert_eq!(expiry(&token, &[job(Some(5)), job(Some(50))], 10), Some(60));
        assert_eq!(expiry(&token, &[], 10), Some(10));
    }
}
