//! Keeps secondaries alive while their application waits for its next master.
//!
//! No proxy calls them then. An RM would end one after its AM expiry, and never takes the same id again.

use std::time::Duration;

use futures::StreamExt;
use plait_ipc::Identity;
use plait_proto::yarn::{AllocateRequest, GetApplicationsRequest, YarnApplicationState};
use plait_store::AppRecord;
use tokio::time::sleep;

use super::open::{report, token_of};
use crate::{Router, Upstream};

const RECORDS_PER_PAGE: usize = 500;
const AT_ONCE: usize = 32;
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// An RM counts a heartbeat before it checks the response id. It refuses this one, so no grant or token is used up.
const NO_RESPONSE_ID: i32 = -3;

impl Router {
    pub(super) async fn keep_waiting_secondaries(&self) {
        let own = &self.user(&Identity::Own);
        let application_states = vec![YarnApplicationState::Accepted.into()];
        let request = &GetApplicationsRequest { application_states, ..GetApplicationsRequest::default() };
        loop {
            sleep(self.limits.keep_alive_pause).await;
            let federation = self.federation();
            let listed = self.ask(&federation.upstreams, |home| async move { own.call(&home, request).await }).await;
            for (home, list) in listed.answers {
                let waiting: Vec<_> = list.applications.iter().map(|report| report.application_id).collect();
                for page in waiting.chunks(RECORDS_PER_PAGE) {
                    let mut records = self.store.apps_by_id(page).await.unwrap_or_default();
                    records.retain(|record| record.home == home.id);
                    futures::stream::iter(records).for_each_concurrent(AT_ONCE, |record| self.keep_all(record)).await;
                }
            }
        }
    }

    async fn keep_all(&self, record: AppRecord) {
        let federation = self.federation();
        let upstreams = record.secondaries.keys().filter_map(|id| federation.find(id.as_str()));
        futures::future::join_all(upstreams.filter(|it| !it.is_down()).map(|it| self.keep(&record, it))).await;
    }

    /// One that holds containers which the next master will not get is left to expire, since only that frees them.
    async fn keep(&self, record: &AppRecord, upstream: &Upstream) {
        let Some(token) = record.secondaries.get(&upstream.id).and_then(token_of) else { return };
        let owner = self.user(&Identity::user(&record.job.user));
        let Ok(Some(report)) = report(&owner, upstream, record.id).await else { return };
        if record.keep_containers || report.app_resource_usage.is_some_and(|usage| usage.num_used_containers == 0) {
            let heartbeat = AllocateRequest { response_id: NO_RESPONSE_ID, ..AllocateRequest::default() };
            let _refused = upstream.scheduler(token).call(&heartbeat, CALL_TIMEOUT).await;
        }
    }
}
