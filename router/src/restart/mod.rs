//! `on_lost = "resubmit"`: keeps a job's submission, and sends it to a new home when the generator orders that.
//!
//! The record names the new home before the submission goes there, and an RM ignores an id that it knows. So every
//! Router can work through the same orders. The home changes only once the new RM has the application, so no client
//! is told "not found" on the way.

mod seal;

use std::time::Duration;

use futures::StreamExt;
use plait_ipc::{CallError, Identity};
use plait_policy::{Obstacle, OnLost, SubclusterId};
use plait_proto::Call;
use plait_proto::protocol;
use plait_proto::yarn::{ApplicationId, SubmitApplicationRequest};
use plait_store::{AppRecord, Restart, RestartStage, Secondary, StoreError, now_ms};
pub(crate) use seal::{Original, Seal};
use tokio::time::sleep;

use crate::submit::{ALREADY_PRESENT, Edits};
use crate::{Federation, Footprint, Health, Router, Upstream, User, rest};

const PAUSE: Duration = Duration::from_secs(1);
const RECORDS_PER_PAGE: usize = 500;
const AT_ONCE: usize = 16;
/// A new home that has not answered for this long is given up too.
const SENDING_LASTS_MS: i64 = 10 * 60_000;

type Result<T = ()> = std::result::Result<T, StoreError>;

impl Router {
    pub(crate) async fn keep_submission(&self, id: ApplicationId, user: &User, original: Original) -> Result {
        let original = Original { real_user: user.real_name().map(str::to_owned), ..original };
        self.store.keep_submission(id, user.name(), &self.seal.close(id, user.name(), &original)).await
    }

    /// Never ends.
    pub(crate) async fn restart_lost_jobs(&self) {
        let advance = async |record: AppRecord| {
            if let Err(error) = self.advance_restart(&record).await {
                tracing::debug!(app = %record.id, %error, "cannot restart an application yet");
            }
        };
        loop {
            sleep(PAUSE).await;
            let mut before = None;
            while self.federation().view.outage.is_none()
                && let Ok(page) = self.store.restarting_apps(before, RECORDS_PER_PAGE).await
                && let Some(last) = page.last()
            {
                before = Some(last.id);
                futures::stream::iter(page).for_each_concurrent(AT_ONCE, advance).await;
            }
        }
    }

    async fn advance_restart(&self, record: &AppRecord) -> Result {
        let home = self.federation().find(record.home.as_str()).map(|home| home.health());
        match (record.restart_stage(), home) {
            (Some(RestartStage::Ordered), Some(Health::Up)) => {
                self.change_restart(record, |restart| (restart.stage, restart.obstacle) = (RestartStage::Armed, None))
                    .await
            }
            (Some(RestartStage::Ordered), None | Some(Health::Down(_))) => self.choose_new_home(record).await,
            (Some(RestartStage::Sending { to, since_ms }), _) => self.send_again(record, to, *since_ms).await,
            _ => Ok(()),
        }
    }

    async fn choose_new_home(&self, record: &AppRecord) -> Result {
        let federation = self.federation();
        let spent: Vec<_> = federation.view.members.keys().filter(|id| record.has_been_in(id)).cloned().collect();
        let placement = self.place(&record.job, &spent);
        let obstacle = match placement.candidates.first() {
            Some(_) if self.original(record).await?.is_none() => {
                "its submission was sealed under another secret, or is missing from the store".to_owned()
            }
            Some(first) => {
                let stage = RestartStage::Sending { to: first.id.clone(), since_ms: now_ms() };
                return self.change_restart(record, |restart| restart.stage = stage.clone()).await;
            }
            None if placement.ruled_out.is_empty() => placement.refusal().map(|it| it.to_string()).unwrap_or_default(),
            None => {
                let reasons = placement.ruled_out.iter().map(|out| match &out.id {
                    id if *id == record.home => format!("{id} is lost"),
                    id if spent.contains(id) => format!("{id} has had its id already"),
                    id => format!("{id} {}", out.reason),
                });
                reasons.collect::<Vec<_>>().join("; ")
            }
        };
        if record.restart.as_ref().is_some_and(|restart| restart.obstacle.as_ref() != Some(&obstacle)) {
            tracing::warn!(app = %record.id, obstacle, "cannot restart an application whose home is lost");
            self.change_restart(record, |restart| restart.obstacle = Some(obstacle.clone())).await?;
        }
        Ok(())
    }

    async fn send_again(&self, record: &AppRecord, to: &SubclusterId, since_ms: i64) -> Result {
        let Some(original) = self.original(record).await? else { return Ok(()) };
        let user = self.user(&Identity::User { effective: record.job.user.clone(), real: original.real_user.clone() });
        let federation = self.federation();
        let why = match federation.find(to.as_str()) {
            None => "it has left the federation".to_owned(),
            Some(upstream) => match self.submit_original(&user, upstream, record, &original).await {
                Ok(()) => return self.move_home(&user, record, to).await,
                Err(CallError::Remote(it)) if it.summary().contains(ALREADY_PRESENT) => return Ok(()),
                Err(error) => match upstream.failure(error) {
                    failure if failure.is_silence() && now_ms() - since_ms < SENDING_LASTS_MS => return Ok(()),
                    failure => failure.error.to_string(),
                },
            },
        };
        tracing::warn!(app = %record.id, subcluster = %to, why, "giving up on a new home");
        let give_up = |restart: &mut Restart| {
            restart.stage = RestartStage::Ordered;
            restart.former_homes.insert(to.clone());
        };
        self.change_restart(record, give_up).await
    }

    async fn submit_original(
        &self,
        user: &User,
        upstream: &Upstream,
        record: &AppRecord,
        original: &Original,
    ) -> std::result::Result<(), CallError> {
        let federation = self.federation();
        let span = federation.policy.settings_in(record.queue(), &record.job).span;
        // The job may have been moved to another queue since it was submitted.
        let queue = federation.queue_in(&span, &record.job.queue, &upstream.id).or(Some(record.job.queue.clone()));
        let edits = Edits { queue, keep_tokens: true };
        match &original.media_type {
            Some(media_type) => rest::resubmit(self, user, upstream, media_type, &original.body, &edits).await,
            None => {
                let body = edits.apply(&original.body)?;
                user.forward(upstream, protocol::CLIENT, SubmitApplicationRequest::METHOD, body).await.map(drop)
            }
        }
    }

    async fn move_home(&self, user: &User, old: &AppRecord, to: &SubclusterId) -> Result {
        tracing::warn!(app = %old.id, from = %old.home, %to, "restarted an application whose home is lost");
        // The old secondaries serve a copy that is over. The generator kills any that this misses.
        self.kill_secondaries(user, old.id, &Footprint::from(old)).await;
        let settle = |record: &mut AppRecord| {
            let Some(restart) = record.restart.as_mut().filter(|it| old.restart.as_ref() == Some(it)) else { return };
            restart.former_homes.insert(std::mem::replace(&mut record.home, to.clone()));
            (restart.stage, restart.obstacle) = (RestartStage::Armed, None);
            (record.accepted, record.attempt, record.ended) = (true, 0, None);
            record.secondaries.values_mut().for_each(Secondary::end);
        };
        self.store.update_app(old.id, settle).await.map(drop)
    }

    async fn original(&self, record: &AppRecord) -> Result<Option<Original>> {
        let sealed = self.store.submission(record.id).await?;
        Ok(sealed.and_then(|sealed| self.seal.open(record.id, &record.job.user, &sealed)))
    }

    /// Does nothing if another Router has changed the record first.
    async fn change_restart(&self, seen: &AppRecord, change: impl Fn(&mut Restart)) -> Result {
        let change = |record: &mut AppRecord| {
            if record == seen {
                record.restart.iter_mut().for_each(&change);
            }
        };
        self.store.update_app(seen.id, change).await.map(drop)
    }
}

impl Federation {
    /// Whether a secondary there would be ignored by its RM, or would spend the last place where the job could restart.
    pub(crate) fn is_kept_for_restart(&self, record: &AppRecord, id: &SubclusterId) -> bool {
        if record.restart.is_none() {
            return false;
        }
        let settings = self.policy.settings_in(record.queue(), &record.job);
        let lasts =
            |reason: &Obstacle| !matches!(reason, Obstacle::Unreachable | Obstacle::Cordoned(_) | Obstacle::NoWeight);
        let ruled_out = || record.placement.iter().flat_map(|it| &it.ruled_out).filter(|out| lasts(&out.reason));
        let is_refuge = |id: &SubclusterId| {
            !record.has_been_in(id) && settings.weights.of(id) > 0.0 && ruled_out().all(|out| out.id != *id)
        };
        let mut others = self.upstreams.iter().zip(self.view.members.values()).filter(|(other, _)| other.id != *id);
        let has_another = others.any(|(other, it)| !other.is_down() && it.cordon.is_none() && is_refuge(&other.id));
        record.was_at_home_in(id) || settings.on_lost == OnLost::Resubmit && is_refuge(id) && !has_another
    }

    /// What the owner of a job with a silent home is told of its prospects.
    pub(crate) fn prospects(&self, record: &AppRecord) -> String {
        let resubmits = self.policy.settings_in(record.queue(), &record.job).on_lost == OnLost::Resubmit;
        match &record.restart {
            Some(Restart { obstacle: Some(obstacle), .. }) => format!(" It cannot start again elsewhere: {obstacle}."),
            Some(_) if resubmits => " It starts again elsewhere if its home stays lost.".to_owned(),
            None if resubmits => " It cannot start again elsewhere: it has an unmanaged AM or a reservation, or was \
                                  submitted before the policy asked for restarts."
                .to_owned(),
            _ => String::new(),
        }
    }
}
