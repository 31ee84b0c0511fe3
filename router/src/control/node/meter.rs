//! Carries usage from proxies to the generator, and allowances back, through the store and in batches.
//!
//! A proxy's call is answered from memory. While no job under quota runs, nothing here touches the store.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plait_policy::{ALLOWANCE_LASTS, Allowance, Usage, full_queue_name};
use plait_proto::control::node::{MeterReply, MeterRequest, Metering};
use plait_store::{Allowances, AppRecord, Heard, UsageSheet, now_ms};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{NodeError, Result};
use crate::{Federation, Router};

const EXCHANGE_PAUSE: Duration = Duration::from_millis(300);
const MAX_JOBS: usize = 100_000;
/// Room for a job that spans hundreds of sub-clusters.
const MAX_USAGE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Meters {
    sheet: Mutex<UsageSheet>,
    /// As last read. Absent while the sheet is empty.
    allowances: Mutex<Option<Arc<Allowances>>>,
    heard: Notify,
}

impl Meters {
    pub(super) fn take(&self, federation: &Federation, request: MeterRequest) -> Result<MeterReply> {
        let application = request.application.ok_or(NodeError::Invalid("application"))?;
        let read = |json: &[u8]| serde_json::from_slice::<Usage>(json).ok().filter(|_| json.len() <= MAX_USAGE_BYTES);
        let usage = request.usage.map(|json| read(&json).ok_or(NodeError::Invalid("usage"))).transpose()?;
        let (at_ms, allowances) = (now_ms(), self.allowances.lock().clone());
        let allowance = usage.as_ref().zip(allowances).and_then(|(usage, published)| {
            let is_current = at_ms - published.written_ms < ALLOWANCE_LASTS.as_millis() as i64;
            if is_current { published.jobs.get(&application).cloned() } else { Some(federation.unaided(usage)) }
        });
        let mut sheet = self.sheet.lock();
        if sheet.len() < MAX_JOBS || sheet.contains_key(&application) {
            sheet.insert(application, Heard { at_ms, usage });
        }
        self.heard.notify_one();
        Ok(MeterReply { allowance: allowance.map(|it| serde_json::to_vec(&it).expect("it is plain data").into()) })
    }

    /// Never ends.
    pub(super) async fn exchange(&self, router: &Router) {
        let (name, store) = (format!("{:016x}", rand::random::<u64>()), &router.store);
        loop {
            let sheet = {
                let (mut sheet, now) = (self.sheet.lock(), now_ms());
                sheet.retain(|_, heard| heard.is_current(now));
                sheet.clone()
            };
            if sheet.is_empty() {
                // The generator deletes the last sheet that was written.
                *self.allowances.lock() = None;
                self.heard.notified().await;
                continue;
            }
            // An outage is logged by the view. What was last read then ages, as if no generator ran.
            match tokio::join!(store.put_usage(&name, &sheet), store.allowances()) {
                (_, Ok(read)) => *self.allowances.lock() = Some(Arc::new(read)),
                (_, Err(_)) => _ = self.allowances.lock().get_or_insert_default(),
            }
            sleep(EXCHANGE_PAUSE).await;
        }
    }
}

impl Federation {
    /// `None` unless the job is under a limit, or the generator is rationing.
    pub(super) fn metering(&self, record: &AppRecord, queue_at_home: &str) -> Option<Metering> {
        let queue = self.charged_queue(record, queue_at_home);
        let limit = self.policy.tightest_limit(&queue);
        let is_rationed = self.view.guidance.rationing && self.policy.quota_tables().next().is_some();
        (is_rationed || !limit.is_empty()).then(|| Metering {
            queue,
            master: Some(record.job.am.clone().into()),
            limit,
        })
    }

    /// A job that named no queue counts where its home's rules put it.
    fn charged_queue(&self, record: &AppRecord, queue_at_home: &str) -> String {
        let (named, mapped) = (full_queue_name(record.queue()), full_queue_name(queue_at_home));
        let is_known = || self.snapshot(&record.home).is_some_and(|home| home.queues.contains_key(&mapped));
        if named == full_queue_name("") && named != mapped && is_known() {
            self.policy.renamings().undo(&record.home, &mapped).unwrap_or(mapped)
        } else {
            named
        }
    }

    fn unaided(&self, usage: &Usage) -> Allowance {
        let snapshots = self.view.members.keys().filter_map(|id| Some((id, self.snapshot(id)?)));
        self.policy.allowance_unaided(usage, snapshots)
    }
}
