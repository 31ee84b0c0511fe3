//! What the sides are asked. A new workload is a new row.

use bytes::Bytes;
use plait_proto::{
    Call,
    yarn::{ApplicationId, GetApplicationReportRequest, GetApplicationReportResponse},
};
use prost::Message;

pub(crate) struct Workload {
    pub name: &'static str,
    /// Each has an application of its own, so no answer serves two of them.
    pub connections: usize,
    pub method: &'static str,
    pub request: fn(ApplicationId) -> Bytes,
    pub is_right: fn(ApplicationId, Bytes) -> bool,
}

pub(crate) const WORKLOADS: [Workload; 2] =
    [report("getApplicationReport, 16 connections", 16), report("getApplicationReport, 256 connections", 256)];

const fn report(name: &'static str, connections: usize) -> Workload {
    Workload {
        name,
        connections,
        method: GetApplicationReportRequest::METHOD,
        request: |application_id| GetApplicationReportRequest { application_id }.encode_to_vec().into(),
        is_right: |app, reply| {
            GetApplicationReportResponse::decode(reply)
                .is_ok_and(|reply| reply.application_report.application_id == app)
        },
    }
}
