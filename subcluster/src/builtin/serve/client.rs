//! The client protocol.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{Exception, Request, Service, class};
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};

use crate::builtin::cluster::{Cluster, Port};
use crate::builtin::rm::{Millis, Refusal, ResourceManager};

pub(super) struct ClientService(pub(super) Arc<Cluster>);

impl Service for ClientService {
    fn protocol(&self) -> &'static str {
        protocol::CLIENT
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let answer = self.0.change(|rm, now| answer(rm, now, &request));
        self.0.before_answering(Port::Client).await;
        answer
    }
}

/// Matches a request's method against `|call: Type| reply` arms, then against plain ones.
macro_rules! dispatch {
    ($request:ident { $(|$call:tt: $kind:ty| $reply:expr,)* } else { $($method:pat => $result:expr,)* }) => {
        match $request.method.as_str() {
            $(<$kind>::METHOD => $request.answer(|$call: $kind| Ok($reply)),)*
            $($method => $result,)*
        }
    };
}

fn answer(rm: &mut ResourceManager, now: Millis, request: &Request) -> Result<Bytes, Exception> {
    let user = request.caller.user.as_str();
    dispatch!(request {
        |_: GetNewApplicationRequest| GetNewApplicationResponse {
            application_id: rm.new_application_id(),
            maximum_capability: rm.largest_container().into(),
        },
        |call: SubmitApplicationRequest| {
            rm.submit(now, user, call.application_submission_context)?;
            SubmitApplicationResponse {}
        },
        |call: GetApplicationReportRequest| GetApplicationReportResponse {
            application_report: rm.report(now, user, call.application_id)?,
        },
        |call: GetApplicationsRequest| GetApplicationsResponse { applications: rm.list(now, user, &call) },
        |call: KillApplicationRequest| {
            let reason = format!("Killed by user {user}. {}", call.diagnostics());
            rm.kill(now, call.application_id, reason.trim_end())?;
            KillApplicationResponse { is_kill_completed: true }
        },
        |call: FailApplicationAttemptRequest| {
            rm.fail_attempt(now, call.application_attempt_id, &format!("Failed by user {user}."))?;
            FailApplicationAttemptResponse {}
        },
        |call: MoveApplicationAcrossQueuesRequest| {
            rm.move_to_queue(call.application_id, &call.target_queue)?;
            MoveApplicationAcrossQueuesResponse {}
        },
        |call: UpdateApplicationPriorityRequest| {
            rm.set_priority(call.application_id, call.application_priority.priority)?;
            UpdateApplicationPriorityResponse { application_priority: Some(call.application_priority) }
        },
        |call: GetApplicationAttemptReportRequest| GetApplicationAttemptReportResponse {
            application_attempt_report: attempt_report(rm, call.application_attempt_id)?,
        },
        |call: GetApplicationAttemptsRequest| GetApplicationAttemptsResponse {
            application_attempts: rm.attempt_reports(call.application_id)?,
        },
        |call: GetContainerReportRequest| GetContainerReportResponse {
            container_report: rm.container_report(call.container_id)?,
        },
        |call: GetContainersRequest| {
            let attempt = attempt_report(rm, call.application_attempt_id)?;
            let containers = rm.container_reports(call.application_attempt_id.application_id)?;
            GetContainersResponse { containers: if attempt.finish_time == 0 { containers } else { Vec::new() } }
        },
        |call: SignalContainerRequest| {
            rm.signal_container(call.container_id, call.command())?;
            SignalContainerResponse {}
        },
        |_: GetClusterMetricsRequest| {
            let nodes = rm.node_count() as i32;
            let cluster_metrics =
                YarnClusterMetrics { num_node_managers: nodes, num_active_nms: nodes, ..Default::default() };
            GetClusterMetricsResponse { cluster_metrics }
        },
        |call: GetClusterNodesRequest| {
            let wanted = call.node_states.is_empty() || call.node_states.contains(&NodeState::NsRunning.into());
            GetClusterNodesResponse { node_reports: if wanted { rm.node_reports(now) } else { Vec::new() } }
        },
        |call: GetQueueInfoRequest| GetQueueInfoResponse { queue_info: rm.queue_info(now, user, &call) },
        |_: GetQueueUserAclsInfoRequest| GetQueueUserAclsInfoResponse { queue_user_acls: queue_acls(rm) },
        |_: GetNodesToLabelsRequest| GetNodesToLabelsResponse { node_to_labels: labelled_nodes(rm, now).collect() },
        |call: GetLabelsToNodesRequest| GetLabelsToNodesResponse {
            labels_to_nodes: nodes_by_label(rm, now, &call.node_labels),
        },
        |_: GetClusterNodeLabelsRequest| GetClusterNodeLabelsResponse {
            deprecated_node_labels: rm.labels().cloned().collect(),
            node_labels: rm.labels().map(|name| NodeLabel { name: name.clone(), is_exclusive: true }).collect(),
        },
        |_: GetAllResourceTypeInfoRequest| GetAllResourceTypeInfoResponse { resource_type_info: rm.resource_types() },
    } else {
        // Built-in nodes have no attributes.
        GetClusterNodeAttributesRequest::METHOD
        | GetAttributesToNodesRequest::METHOD
        | GetNodesToAttributesRequest::METHOD => Ok(Bytes::new()),
        GetAllResourceProfilesRequest::METHOD | GetResourceProfileRequest::METHOD => {
            Err(Exception::new(class::FEATURE_NOT_ENABLED, Refusal::Unsupported("resource profiles").to_string()))
        },
        GetNewReservationRequest::METHOD
        | ReservationSubmissionRequest::METHOD
        | ReservationUpdateRequest::METHOD
        | ReservationDeleteRequest::METHOD
        | ReservationListRequest::METHOD => Err(Refusal::Unsupported("reservations").into()),
        UpdateApplicationTimeoutsRequest::METHOD => Err(Refusal::Unsupported("application time-outs").into()),
        other => Err(Exception::no_such_method(other, protocol::CLIENT)),
    })
}

fn attempt_report(rm: &ResourceManager, id: ApplicationAttemptId) -> Result<ApplicationAttemptReport, Refusal> {
    let mut attempts = rm.attempt_reports(id.application_id)?.into_iter();
    attempts.find(|attempt| attempt.application_attempt_id == id).ok_or(Refusal::UnknownAttempt(id))
}

/// Everybody may do everything.
fn queue_acls(rm: &ResourceManager) -> Vec<QueueUserAclInfo> {
    let all = [QueueAcl::QaclSubmitApplications.into(), QueueAcl::QaclAdministerQueue.into()];
    rm.queues().iter().map(|queue| QueueUserAclInfo { queue_name: queue.path.clone(), user_acls: all.into() }).collect()
}

fn labelled_nodes(rm: &ResourceManager, now: Millis) -> impl Iterator<Item = NodeIdToLabels> {
    let nodes = rm.node_reports(now).into_iter().filter(|node| !node.node_labels.is_empty());
    nodes.map(|node| NodeIdToLabels { node_id: node.node_id, node_labels: node.node_labels })
}

fn nodes_by_label(rm: &ResourceManager, now: Millis, wanted: &[String]) -> Vec<LabelsToNodeIds> {
    let with_nodes = |label: &String| {
        let nodes = labelled_nodes(rm, now).filter(|node| node.node_labels.contains(label));
        LabelsToNodeIds { node_labels: label.clone(), node_id: nodes.map(|node| node.node_id).collect() }
    };
    rm.labels().filter(|label| wanted.is_empty() || wanted.contains(label)).map(with_nodes).collect()
}
