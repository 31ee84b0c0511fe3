//! One connection's part in a workload: `readers` ask for reports and lists, `submitters` submit, and `masters`
//! heartbeat.

pub(crate) mod masters;
mod readers;
mod submitters;

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, Request, header};
use plait_ipc::{Identity, WebClient};

use self::{
    readers::{Line, Reader, Subject},
    submitters::Submitter,
};
use crate::{
    stage::{Side, Stage},
    workloads::{Port, Work, Workload},
};

/// A side that takes longer over one call has failed.
pub(crate) const CALL_LIMIT: Duration = Duration::from_secs(40);

#[async_trait]
pub(crate) trait Caller: Send + Sync {
    /// Gives the size of the answer, where that should stay the same.
    async fn call(&self) -> anyhow::Result<usize>;

    /// The same, but it reads all of the answer, and fails unless that is right.
    async fn checked_call(&self) -> anyhow::Result<usize> {
        self.call().await
    }
}

pub(crate) async fn of(stage: &mut Stage, side: Side, workload: &Workload) -> anyhow::Result<Vec<Arc<dyn Caller>>> {
    let (work, at_once) = (workload.work, workload.at_once);
    let polled = match work {
        Work::Report | Work::ReportOnNewConnection | Work::ReportAsUsers(_) => stage.polled(at_once).await?,
        Work::Submit | Work::Applications(_) | Work::Nodes(_) => Vec::new(),
        Work::Heartbeat | Work::LocatedAsks(_) | Work::SpanningHeartbeat => {
            let masters = masters::register(stage, side, work, at_once).await?;
            return Ok(masters.into_iter().map(|master| Arc::new(master) as _).collect());
        }
    };
    let line = |home, identity| match (workload.port, work) {
        (Port::Rest, _) => anyhow::Ok(Line::Rest(Web::new(&stage.address(side, Port::Rest, home)?).into())),
        (_, Work::ReportOnNewConnection) => Ok(Line::Fresh(stage.client(side, home, identity)?)),
        _ => Ok(Line::Rpc(stage.client(side, home, identity)?)),
    };
    // Without a Router, the caller has to ask each ResourceManager for its part of a list.
    let homes = if side.federates() { 1 } else { stage.lab.clusters.len() };
    let everywhere = || (0..homes).map(|home| line(home, Identity::Own)).collect::<anyhow::Result<_>>();
    let report = |number: usize, identity| {
        let application = polled[number % at_once];
        anyhow::Ok(Reader::new(vec![line(application.home, identity)?], Subject::Application(application.id)))
    };
    let submitter = |home| {
        let web = (workload.port == Port::Rest).then_some(Web::new(&stage.address(side, Port::Rest, home)?));
        anyhow::Ok(Submitter { client: stage.client(side, home, Identity::Own)?, web })
    };
    let caller = |number| {
        anyhow::Ok(match work {
            Work::Submit => Arc::new(submitter(number % homes)?) as Arc<dyn Caller>,
            Work::Applications(count) => Arc::new(Reader::new(everywhere()?, Subject::Applications(count))),
            Work::Nodes(count) => Arc::new(Reader::new(everywhere()?, Subject::Nodes(count))),
            Work::ReportAsUsers(_) => Arc::new(report(number, Identity::user(format!("user{number}")))?),
            _ => Arc::new(report(number, Identity::Own)?),
        })
    };
    (0..if let Work::ReportAsUsers(users) = work { users } else { at_once }).map(caller).collect()
}

/// One kept connection to a REST port, in JSON.
struct Web(WebClient);

impl Web {
    fn new(address: &str) -> Self {
        Self(WebClient::new([format!("http://{address}")]))
    }

    async fn send(&self, method: Method, path: &str, body: Bytes) -> anyhow::Result<Bytes> {
        let mut request = Request::builder().method(&method).uri(format!("/ws/v1/cluster/{path}"));
        if method == Method::POST {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        let request = request.header(header::ACCEPT, "application/json").extension(Identity::user("alice"));
        let (head, body) = self.0.fetch(request.body(body)?, usize::MAX, CALL_LIMIT).await?.into_parts();
        ensure!(head.status.is_success(), "{path} got {}: {:.200}", head.status, String::from_utf8_lossy(&body));
        Ok(body)
    }
}
