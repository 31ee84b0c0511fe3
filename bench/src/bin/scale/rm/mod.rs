//! Simulated ResourceManagers. They answer what Plait asks at the least cost, so that they leave it the CPU.
//!
//! This file has their three ports. `scheduler` grants containers, and `pieces` makes the replies' parts.

mod pieces;
mod scheduler;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Json;
use axum::routing::get;
use bytes::Bytes;
use parking_lot::Mutex;
use plait_ipc::{Exception, Request, Service, TokenGrant, class};
use plait_proto::wire::Malformed;
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::estate::{self, NODES};
use scheduler::{Attempt, Scheduler};

const SLOTS_ON_A_NODE: usize = 32;

/// Serves one sub-cluster on each address, on Hadoop's default ports, for ever.
pub(crate) async fn serve(addresses: &[Ipv4Addr]) -> anyhow::Result<()> {
    for (index, &ip) in addresses.iter().enumerate() {
        let rm = Arc::new(Mutex::new(Rm { index, applications: HashMap::new(), scheduler: Scheduler::new(index) }));
        for (port, protocol) in [(8030, protocol::SCHEDULER), (8032, protocol::CLIENT)] {
            let service = Arc::new(Port { protocol, rm: rm.clone() });
            tokio::spawn(plait_ipc::serve(TcpListener::bind((ip, port)).await?, service, CancellationToken::new()));
        }
        tokio::spawn(axum::serve(TcpListener::bind((ip, 8088)).await?, pages(rm)).into_future());
    }
    std::future::pending().await
}

struct Rm {
    index: usize,
    applications: HashMap<ApplicationId, (ApplicationReport, Attempt)>,
    scheduler: Scheduler,
}

struct Port {
    protocol: &'static str,
    rm: Arc<Mutex<Rm>>,
}

impl Service for Port {
    fn protocol(&self) -> &'static str {
        self.protocol
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        Ok(TokenGrant { password: estate::password(self.rm.lock().index, &identifier), user: "a master".into() })
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let mut rm = self.rm.lock();
        if self.protocol == protocol::SCHEDULER { rm.answer_master(&request) } else { rm.answer_client(&request) }
    }
}

impl Rm {
    fn answer_master(&mut self, request: &Request) -> Result<Bytes, Exception> {
        let identifier = &request.caller.token.as_ref().ok_or(Malformed)?.identifier;
        let id = AmrmTokenIdentifier::decode(&identifier[..]).map_err(Malformed::from)?.app_attempt_id;
        let (report, attempt) = self.applications.get_mut(&id.application_id).ok_or_else(not_found)?;
        match &*request.method {
            AllocateRequest::METHOD => self.scheduler.allocate(id, attempt, request.decode()?, Instant::now()),
            RegisterApplicationMasterRequest::METHOD => request.answer(|_: RegisterApplicationMasterRequest| {
                (report.yarn_application_state, report.am_rm_token) = (YarnApplicationState::Running.into(), None);
                let (maximum_capability, queue) = (estate::slots(SLOTS_ON_A_NODE), report.queue.clone());
                Ok(RegisterApplicationMasterResponse { maximum_capability, queue, ..Default::default() })
            }),
            other => Err(Exception::no_such_method(other, protocol::SCHEDULER)),
        }
    }

    fn answer_client(&mut self, request: &Request) -> Result<Bytes, Exception> {
        match &*request.method {
            SubmitApplicationRequest::METHOD => request.answer(|submit: SubmitApplicationRequest| {
                self.accept(submit.application_submission_context, &request.caller.user);
                Ok(SubmitApplicationResponse {})
            }),
            GetApplicationReportRequest::METHOD => request.answer(|GetApplicationReportRequest { application_id }| {
                let (report, _) = self.applications.get(&application_id).ok_or_else(not_found)?;
                Ok(GetApplicationReportResponse { application_report: report.clone() })
            }),
            GetApplicationsRequest::METHOD => request.answer(|filter: GetApplicationsRequest| {
                let reports = self.applications.values().map(|(report, _)| report);
                let wanted = reports.filter(|it| filter.application_states.contains(&it.yarn_application_state));
                Ok(GetApplicationsResponse { applications: wanted.cloned().collect() })
            }),
            GetNewApplicationRequest::METHOD => request.answer(|_: GetNewApplicationRequest| {
                Ok(GetNewApplicationResponse {
                    maximum_capability: estate::slots(SLOTS_ON_A_NODE),
                    ..Default::default()
                })
            }),
            GetClusterNodesRequest::METHOD => request.answer(|_: GetClusterNodesRequest| {
                Ok(GetClusterNodesResponse { node_reports: (0..NODES).map(|node| self.node_report(node)).collect() })
            }),
            GetClusterMetricsRequest::METHOD | GetClusterNodeLabelsRequest::METHOD => Ok(Bytes::new()),
            other => Err(Exception::no_such_method(other, protocol::CLIENT)),
        }
    }

    fn accept(&mut self, context: ApplicationSubmissionContext, user: &str) {
        let application_id = context.application_id;
        let report = ApplicationReport {
            application_id,
            user: user.to_owned(),
            queue: context.queue,
            name: context.application_name,
            host: estate::node_id(self.index, 0).host,
            yarn_application_state: YarnApplicationState::Accepted.into(),
            application_type: context.application_type,
            application_tags: context.application_tags,
            unmanaged_application: context.unmanaged_am,
            am_rm_token: context.unmanaged_am.then(|| estate::master_token(self.index, application_id.attempt(1))),
            ..Default::default()
        };
        self.applications.entry(application_id).or_insert((report, Attempt::default()));
    }

    fn node_report(&self, node: usize) -> NodeReport {
        NodeReport {
            node_id: estate::node_id(self.index, node),
            rack_name: format!("/{}/rack{}", estate::name(self.index), node / 40),
            capability: estate::slots(SLOTS_ON_A_NODE),
            node_state: NodeState::NsRunning.into(),
            ..Default::default()
        }
    }
}

/// What the agent reads.
fn pages(rm: Arc<Mutex<Rm>>) -> axum::Router {
    let metrics = async move || {
        let rm = rm.lock();
        let used = estate::slots(rm.scheduler.running());
        Json(json!({ "clusterMetrics": {
            "activeNodes": NODES, "appsRunning": rm.applications.len(), "appsPending": 0,
            "allocatedMB": used.memory, "allocatedVirtualCores": used.virtual_cores,
            "reservedMB": 0, "reservedVirtualCores": 0,
        } }))
    };
    let scheduler = async || Json(json!({ "scheduler": { "schedulerInfo": { "type": "fifoScheduler" } } }));
    axum::Router::new()
        .route("/ws/v1/cluster/metrics", get(metrics))
        .route("/ws/v1/cluster/scheduler", get(scheduler))
        .route("/ws/v1/cluster/info", get(async || Json(json!({ "clusterInfo": { "hadoopVersion": "3.4.2" } }))))
}

fn not_found() -> Exception {
    Exception::new(class::APPLICATION_NOT_FOUND, "This ResourceManager has no such application.")
}
