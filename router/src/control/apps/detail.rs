//! One application, as each sub-cluster that has it sees it now.

use futures::future::join_all;
use plait_ipc::CallError;
use plait_policy::{Resources, SubclusterId, Usage};
use plait_proto::control::operator::{ApplicationDetail, Presence};
use plait_proto::yarn::{ApplicationId, ApplicationReport, GetApplicationReportRequest};
use plait_store::{AppRecord, now_ms};
use serde_json::Value;

use super::reasons::{Ask, Inquiry, Sighting, routing};
use super::{PATIENCE, Result, fetch, objects_with, owner, state_name, summary, update};
use crate::{Router, Upstream};

/// Room for some thousands of asks for hosts.
const MAX_REPORT_BYTES: usize = 16 << 20;

impl Router {
    pub(crate) async fn show_application(&self, id: &str) -> Result<ApplicationDetail> {
        let (record, federation) = (self.record(id).await?, self.federation());
        let places = [&record.home].into_iter().chain(record.secondaries.keys());
        let sightings = join_all(places.map(|id| self.sight(&record, id))).await;
        let quota = if record.ended.is_none() { self.metered_usage(record.id).await } else { None };

        let (mut application, report) = (summary(&record), sightings[0].report.as_ref().ok());
        report.into_iter().for_each(|report| update(&mut application, report));
        let (choice, routing) = routing(&record);
        let inquiry =
            Inquiry { record: &record, federation: &federation, sightings: &sightings, quota: quota.as_ref() };
        let (waiting, obstacles) = inquiry.waits();
        Ok(ApplicationDetail {
            application: Some(application),
            diagnostics: report.map(|report| report.diagnostics.trim().to_owned()).unwrap_or_default(),
            tracking_url: format!("{}/proxy/{}/", self.web_url, record.id),
            footprint: sightings.iter().map(|sighting| presence(sighting, &record)).collect(),
            choice,
            routing,
            waiting,
            obstacles,
        })
    }

    async fn sight(&self, record: &AppRecord, id: &SubclusterId) -> Sighting {
        let Some(upstream) = self.federation().find(id.as_str()).cloned() else {
            let report = Err(CallError::NotSent("it has left the federation".to_owned()));
            return Sighting { id: id.clone(), report, asks: None };
        };
        let asks = async {
            let path = format!("/ws/v1/cluster/apps/{}", record.id);
            let page = upstream.unless_down(PATIENCE, fetch(&upstream.web, owner(record), &path, MAX_REPORT_BYTES));
            Some(asks(&serde_json::from_slice(&page.await.ok()?).ok()?))
        };
        let (report, asks) = tokio::join!(self.report_in(&upstream, record), asks);
        Sighting { id: id.clone(), report, asks }
    }

    pub(super) async fn report_in(
        &self,
        upstream: &Upstream,
        record: &AppRecord,
    ) -> std::result::Result<ApplicationReport, CallError> {
        let (user, request) = (self.user(&owner(record)), GetApplicationReportRequest { application_id: record.id });
        Ok(upstream.unless_down(PATIENCE, user.call(upstream, &request)).await?.application_report)
    }

    /// What the job's proxy last reported, if the job is under global quota.
    async fn metered_usage(&self, id: ApplicationId) -> Option<Usage> {
        self.federation().policy.quota_tables().next()?;
        let heard = self.store.usage().await.ok()?.into_iter().filter_map(|(_, mut sheet)| sheet.remove(&id));
        heard.filter(|heard| heard.is_current(now_ms())).max_by_key(|heard| heard.at_ms)?.usage
    }
}

/// An ask for any node counts the asks for hosts and racks too.
fn asks(page: &Value) -> Vec<Ask> {
    let number = |value: &Value| value.as_i64().unwrap_or_default();
    let ask = |request: &Value| Ask {
        count: request["numContainers"].as_u64().unwrap_or_default(),
        size: Resources::new(number(&request["capability"]["memory"]), number(&request["capability"]["vCores"])),
        label: request["nodeLabelExpression"].as_str().unwrap_or_default().to_owned(),
        is_pinned: request["relaxLocality"] == false,
    };
    let totals = objects_with(page, "numContainers").into_iter().filter(|request| request["resourceName"] == "*");
    totals.map(ask).filter(|ask| ask.count > 0).collect()
}

fn presence(sighting: &Sighting, record: &AppRecord) -> Presence {
    let report = sighting.report.as_ref().ok();
    let usage = report.and_then(|report| report.app_resource_usage.clone()).unwrap_or_default();
    // A ResourceManager gives -1 for what an ended application uses.
    Presence {
        subcluster: sighting.id.to_string(),
        role: sighting.role(record).to_owned(),
        state: report.map_or("unknown", state_name).to_owned(),
        containers: usage.num_used_containers.max(0) as u32,
        memory_mb: usage.used_resources.memory.max(0),
        vcores: usage.used_resources.virtual_cores.max(0).into(),
        asks: sighting.asks.as_ref().map(|asks| asks.iter().map(|ask| ask.count).sum()),
        memory_mb_seconds: usage.memory_seconds.max(0),
        problem: sighting.report.as_ref().err().map(ToString::to_string),
    }
}
