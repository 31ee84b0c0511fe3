//! Lists of applications: one row for each, wherever it runs and even while its home is away.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::CallError;
use plait_policy::full_queue_name;
use plait_proto::wire::{self, Malformed, Value};
use plait_proto::yarn::*;
use plait_store::AppRecord;

use super::Call;
use super::reports::{Report, Tracked};
use crate::merge::{Part, merge, tables};
use crate::{Result, Upstream, stranded_diagnostics};

const ROWS: u32 = GetApplicationsResponse::APPLICATIONS;
/// A record does not tell whether its application has started, only that it has not ended.
const STRANDED_STATE: YarnApplicationState = YarnApplicationState::Running;

/// The reports in one field of several sub-clusters' messages.
#[derive(Default)]
pub(super) struct Rows<'a> {
    /// Each with the size of its sub-cluster.
    homes: Vec<(Report<'a>, f64)>,
    secondaries: HashMap<ApplicationId, Vec<Part<'a>>>,
    /// Each message without its reports.
    rests: Vec<(Vec<u8>, f64)>,
    /// The most reports that one message had.
    longest: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn read(parts: &[Part<'a>], number: u32) -> Result<Self, Malformed> {
        let mut rows = Self::default();
        for &Part { message, size } in parts {
            let (mut rest, mut count) = (Vec::new(), 0);
            for field in wire::fields(message) {
                let field = field?;
                if field.number != number {
                    rest.extend_from_slice(field.raw);
                    continue;
                }
                count += 1;
                let report = Report::read(field.value.bytes().ok_or(Malformed)?)?;
                if report.is_secondary {
                    let usage = report.usage.map(|message| Part { message, size });
                    rows.secondaries.entry(report.id()?).or_default().extend(usage);
                } else {
                    rows.homes.push((report, size));
                }
            }
            rows.rests.push((rest, size));
            rows.longest = rows.longest.max(count);
        }
        Ok(rows)
    }

    pub(super) fn rests(&self) -> Vec<Part<'_>> {
        self.rests.iter().map(|(message, size)| Part { message, size: *size }).collect()
    }

    /// Appends one report for each application, as field `number`.
    pub(super) fn write(&self, out: &mut Vec<u8>, number: u32, web_url: &str) -> Result<(), Malformed> {
        for (report, size) in &self.homes {
            let spanning = if self.secondaries.is_empty() { None } else { self.secondaries.get(&report.id()?) };
            let Some(secondaries) = spanning else {
                report.tracked.write(out, number, web_url);
                continue;
            };
            let report = report.with_usage_of(*size, secondaries)?;
            Tracked::scan(&report, ApplicationReport::TRACKING_URL, |_| {})?.write(out, number, web_url);
        }
        Ok(())
    }
}

impl Call<'_> {
    pub(super) async fn list(&self) -> Result<Bytes> {
        let filter: GetApplicationsRequest = self.decode()?;
        let limit = filter.limit.map_or(usize::MAX, |limit| limit.max(0) as usize);
        let mut asked = filter.limit;
        loop {
            let gathered = self.router.gather(|upstream| self.list_at(upstream, &filter, asked)).await?;
            let mut rows = Rows::read(&self.parts(&gathered.answers), ROWS)?;
            // Secondaries count against an RM's limit, so they may have crowded out rows that belong here.
            if rows.homes.len() < limit && asked.is_some_and(|asked| rows.longest as i64 == asked) {
                asked = asked.map(|asked| asked.saturating_mul(4));
                continue;
            }
            rows.homes.truncate(limit);

            let web_url = &self.router.web_url;
            let mut out = merge(&tables::FIRST, &rows.rests())?;
            let bytes: usize = gathered.answers.iter().map(|(_, reply)| reply.len()).sum();
            out.reserve(bytes + rows.homes.len() * web_url.len());
            rows.write(&mut out, ROWS, web_url)?;
            if rows.homes.len() < limit {
                let wanted = |record: &AppRecord| matches(&filter, self.user.name(), record);
                for record in
                    self.router.stranded(&gathered.missing, wanted).await.iter().take(limit - rows.homes.len())
                {
                    wire::put_message(&mut out, ROWS, &report_of(record, web_url));
                }
            }
            return Ok(out.into());
        }
    }

    /// The caller's filters go down as they came, with each queue also under the name that it has there.
    async fn list_at(
        &self,
        upstream: Arc<Upstream>,
        filter: &GetApplicationsRequest,
        limit: Option<i64>,
    ) -> Result<Bytes, CallError> {
        let mut request = self.body.to_vec();
        for renamed in filter.queues.iter().filter_map(|queue| self.router.queue_in(&self.user, queue, &upstream.id)) {
            wire::put(&mut request, GetApplicationsRequest::QUEUES, renamed.as_str().into());
        }
        if let Some(limit) = limit.filter(|limit| Some(*limit) != filter.limit) {
            wire::put(&mut request, GetApplicationsRequest::LIMIT, Value::from(limit));
        }
        self.send(upstream, request.into()).await
    }
}

/// An RM's filters, for an application that is known only by its record.
pub(crate) fn matches(filter: &GetApplicationsRequest, caller: &str, record: &AppRecord) -> bool {
    let job = &record.job;
    let any = |wanted: &[String], test: &dyn Fn(&str) -> bool| wanted.is_empty() || wanted.iter().any(|it| test(it));
    let within =
        |time, from: Option<i64>, to: Option<i64>| (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&time);
    let queue = record.placement.as_ref().map_or_else(|| full_queue_name(&job.queue), |it| it.queue.clone());
    // Only its RM could tell who else may view it.
    (filter.scope() == ApplicationsRequestScope::All || job.user == caller)
        && (filter.application_states.is_empty() || filter.application_states().any(|state| state == STRANDED_STATE))
        && any(&filter.application_types, &|kind| kind.eq_ignore_ascii_case(&job.application_type))
        && any(&filter.users, &|user| user == job.user)
        && any(&filter.queues, &|name| name == job.queue || full_queue_name(name) == queue)
        && any(&filter.application_tags, &|tag| job.tags.iter().any(|it| it.eq_ignore_ascii_case(tag)))
        && filter.name.as_ref().is_none_or(|name| *name == job.name)
        && within(record.created_ms, filter.start_begin, filter.start_end)
        && within(0, filter.finish_begin, filter.finish_end)
}

pub(crate) fn report_of(record: &AppRecord, web_url: &str) -> ApplicationReport {
    let job = record.job.clone();
    ApplicationReport {
        application_id: record.id,
        user: job.user,
        queue: job.queue,
        name: job.name,
        host: "N/A".into(),
        rpc_port: -1,
        yarn_application_state: STRANDED_STATE.into(),
        tracking_url: format!("{web_url}/proxy/{}/", record.id),
        diagnostics: stranded_diagnostics(record),
        start_time: record.created_ms,
        app_resource_usage: Some(ApplicationResourceUsageReport::default()),
        original_tracking_url: Some("N/A".into()),
        current_application_attempt_id: Some(record.id.attempt(-1)),
        application_type: job.application_type,
        application_tags: job.tags,
        priority: Some(Priority::default()),
        submit_time: Some(record.created_ms),
        rm_cluster_id: Some(record.home.to_string()),
        ..ApplicationReport::default()
    }
}
