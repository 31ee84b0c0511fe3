//! Lists of applications: one row for each, wherever it runs and even while its home is away.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::CallError;
use plait_proto::wire::{self, Malformed, Value};
use plait_proto::yarn::*;

use super::Call;
use super::reports::{Report, Tracked};
use crate::merge::{Part, merge, tables};
use crate::{Result, Upstream};

const ROWS: u32 = GetApplicationsResponse::APPLICATIONS;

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
                } else if !report.is_stray() {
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
            for report in self.router.stranded(&self.user, &gathered.missing, &filter, limit - rows.homes.len()).await {
                wire::put_message(&mut out, ROWS, &report);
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
