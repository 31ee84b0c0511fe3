//! What clients are told about applications, containers, nodes and queues.

use plait_proto::exit_status;
use plait_proto::yarn::{
    ApplicationAttemptReport, ApplicationId, ApplicationReport, ApplicationResourceUsageReport,
    ApplicationsRequestScope, ContainerId, ContainerReport, ContainerState, FinalApplicationStatus,
    GetApplicationsRequest, GetQueueInfoRequest, NodeReport, NodeState, Priority, QueueInfo, QueueState,
    QueueStatistics, ResourceRequest, ResourceTypeInfo, ResourceTypes, YarnApplicationState,
};

use super::application::{Application, Attempt, AttemptState};
use super::asks::{ANY, Ask};
use super::{Millis, Refusal, ResourceManager, Size};

/// How YARN writes a value that is not there.
const ABSENT: &str = "N/A";

impl ResourceManager {
    /// An unmanaged master's token is shown only to its owner, and only until it registers.
    pub fn report(&self, now: Millis, caller: &str, id: ApplicationId) -> Result<ApplicationReport, Refusal> {
        Ok(self.describe(now, caller, self.application(id)?))
    }

    pub(crate) fn list(&self, now: Millis, caller: &str, filter: &GetApplicationsRequest) -> Vec<ApplicationReport> {
        let queues: Vec<_> = filter.queues.iter().filter_map(|name| self.queues.find(name)).collect();
        let in_queues = |application: &Application| {
            filter.queues.is_empty() || application.queue.is_some_and(|queue| queues.contains(&queue))
        };
        let chosen = self.applications.values().filter(|it| in_queues(it) && matches(it, caller, filter));
        let limit = filter.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or_default());
        chosen.take(limit).map(|application| self.describe(now, caller, application)).collect()
    }

    pub(crate) fn attempt_reports(&self, id: ApplicationId) -> Result<Vec<ApplicationAttemptReport>, Refusal> {
        let describe = |attempt: &Attempt| {
            let (host, rpc_port, tracking_url) = whereabouts(Some(attempt));
            ApplicationAttemptReport {
                application_attempt_id: attempt.id,
                host,
                rpc_port,
                tracking_url,
                diagnostics: attempt.diagnostics.clone(),
                yarn_application_attempt_state: attempt.state.into(),
                am_container_id: attempt.master,
                start_time: attempt.started_at,
                finish_time: attempt.ended_at,
            }
        };
        Ok(self.application(id)?.attempts.iter().map(describe).collect())
    }

    /// What an application still waits for, on any node.
    pub(crate) fn pending_asks(&self, id: ApplicationId) -> Vec<ResourceRequest> {
        let totals = self.application(id).into_iter().flat_map(|application| application.asks.totals());
        let request = |ask: &Ask| ResourceRequest {
            resource_name: ANY.to_owned(),
            capability: ask.size.into(),
            num_containers: ask.count.try_into().unwrap_or(i32::MAX),
            relax_locality: ask.relax_locality,
            node_label_expression: Some(ask.label.clone()),
            ..ResourceRequest::default()
        };
        totals.map(request).collect()
    }

    /// An application's live containers.
    pub(crate) fn container_reports(&self, id: ApplicationId) -> Result<Vec<ContainerReport>, Refusal> {
        self.application(id)?.containers.keys().map(|&container| self.container_report(container)).collect()
    }

    pub(crate) fn container_report(&self, id: ContainerId) -> Result<ContainerReport, Refusal> {
        let (_, held) = self.held(id)?;
        let web = &self.instance.web_address;
        Ok(ContainerReport {
            container_id: id,
            resource: held.size.into(),
            node_id: self.nodes.all[held.node].id.clone(),
            priority: Priority { priority: held.key.priority },
            creation_time: held.granted_at,
            finish_time: 0,
            diagnostics_info: String::new(),
            log_url: format!("http://{web}/ws/v1/node/containers/{id}/logs"),
            container_exit_status: exit_status::INVALID,
            container_state: ContainerState::CRunning.into(),
            node_http_address: format!("http://{web}"),
        })
    }

    pub(crate) fn node_reports(&self, now: Millis) -> Vec<NodeReport> {
        let reports = self.nodes.all.iter().map(|node| NodeReport {
            node_id: node.id.clone(),
            http_address: self.instance.web_address.clone(),
            rack_name: node.rack.clone(),
            used: (node.size - node.free).into(),
            capability: node.size.into(),
            num_containers: node.containers,
            node_state: NodeState::NsRunning.into(),
            last_health_report_time: now,
            node_labels: Some(node.label.clone()).into_iter().filter(|label| !label.is_empty()).collect(),
            ..Default::default()
        });
        reports.collect()
    }

    pub(crate) fn applications_submitted(&self) -> u64 {
        self.arrivals
    }

    /// How many of the applications that it remembers are in a state.
    pub(crate) fn count_applications(&self, state: YarnApplicationState) -> usize {
        self.applications.values().filter(|application| application.state() == state).count()
    }

    pub fn node_count(&self) -> usize {
        self.nodes.all.len()
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = &String> {
        self.nodes.labels.iter()
    }

    pub(crate) fn resource_types(&self) -> Vec<ResourceTypeInfo> {
        let describe = |(name, units): (&str, &str)| ResourceTypeInfo {
            name: name.to_owned(),
            units: units.to_owned(),
            r#type: Some(ResourceTypes::Countable.into()),
        };
        [("memory-mb", "Mi"), ("vcores", "")].map(describe).into()
    }

    pub(crate) fn queue_info(&self, now: Millis, caller: &str, request: &GetQueueInfoRequest) -> Option<QueueInfo> {
        let index = self.queues.find(&request.queue_name)?;
        let levels = match (request.include_child_queues, request.recursive) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        let mut info = self.describe_queue(index, levels);
        if request.include_applications {
            let is_below =
                |queue| self.queues.lineage(queue).any(|above| Some(&above.path) == info.queue_path.as_ref());
            let inside = self.applications.values().filter(|it| it.outcome.is_none() && it.queue.is_some_and(is_below));
            info.applications = inside.map(|application| self.describe(now, caller, application)).collect();
        }
        Some(info)
    }

    fn describe_queue(&self, index: usize, levels: usize) -> QueueInfo {
        let (queue, available) = (&self.queues.all[index], self.queues.headroom(index));
        let usage = &queue.usage;
        let children = queue.children.iter().filter(|_| levels > 0);
        QueueInfo {
            queue_name: queue.name.clone(),
            queue_path: Some(queue.path.clone()),
            capacity: queue.share as f32,
            maximum_capacity: queue.limit as f32,
            current_capacity: usage.used.dominant_share(self.nodes.total.scaled(queue.absolute_share)) as f32,
            state: if queue.stopped { QueueState::QStopped } else { QueueState::QRunning }.into(),
            child_queues: children.map(|&child| self.describe_queue(child, levels - 1)).collect(),
            accessible_node_labels: vec!["*".to_owned()],
            scheduler_type: Some("CapacityScheduler".to_owned()),
            queue_statistics: Some(QueueStatistics {
                num_apps_running: usage.active_applications,
                num_apps_pending: usage.waiting_applications,
                available_memory_mb: available.memory_mb,
                allocated_memory_mb: usage.used.memory_mb,
                pending_memory_mb: usage.pending.memory_mb,
                available_vcores: available.vcores,
                allocated_vcores: usage.used.vcores,
                pending_vcores: usage.pending.vcores,
                allocated_containers: usage.containers,
                pending_containers: usage.pending_containers,
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn describe(&self, now: Millis, caller: &str, application: &Application) -> ApplicationReport {
        let (context, attempt, outcome) = (&application.context, application.attempts.last(), application.outcome);
        let queue = application.queue.map(|queue| &self.queues.all[queue]);
        let (host, rpc_port, tracking_url) = whereabouts(attempt);
        let awaits_its_master = |attempt: &&Attempt| {
            attempt.state == AttemptState::AppAttemptLaunched && context.unmanaged_am && caller == application.user
        };
        let diagnostics = match outcome {
            None if !application.active => "Application is added to the scheduler and is not yet activated.",
            _ => &application.diagnostics,
        };
        ApplicationReport {
            application_id: application.id(),
            user: application.user.clone(),
            queue: queue.map_or(&context.queue, |queue| &queue.path).clone(),
            name: context.application_name.clone(),
            host,
            rpc_port,
            yarn_application_state: application.state().into(),
            original_tracking_url: Some(tracking_url.clone()),
            tracking_url,
            diagnostics: diagnostics.to_owned(),
            start_time: application.submitted_at,
            finish_time: outcome.map_or(0, |outcome| outcome.at),
            final_application_status: outcome.map_or(FinalApplicationStatus::AppUndefined, |it| it.status).into(),
            app_resource_usage: Some(self.describe_usage(now, application, queue.map_or(1.0, |it| it.absolute_share))),
            current_application_attempt_id: attempt.map(|attempt| attempt.id),
            progress: application.progress,
            application_type: context.application_type.clone(),
            am_rm_token: attempt.filter(awaits_its_master).map(|attempt| self.keys.master_token(attempt.id)),
            application_tags: context.application_tags.clone(),
            unmanaged_application: context.unmanaged_am,
            priority: Some(Priority { priority: application.priority }),
            app_node_label_expression: context.node_label_expression.clone(),
            launch_time: Some(application.launched_at),
            submit_time: Some(application.submitted_at),
            rm_cluster_id: Some(self.instance.cluster_id.clone()),
        }
    }

    fn describe_usage(&self, now: Millis, application: &Application, share: f64) -> ApplicationResourceUsageReport {
        let (used, size_millis) = (application.meter.used, application.meter.size_millis(now));
        let percent_of = |whole: Size| (used.dominant_share(whole) * 100.0) as f32;
        ApplicationResourceUsageReport {
            num_used_containers: application.containers.len() as i32,
            used_resources: used.into(),
            needed_resources: used.into(),
            memory_seconds: size_millis.memory_mb / 1000,
            vcore_seconds: size_millis.vcores / 1000,
            queue_usage_percentage: percent_of(self.nodes.total.scaled(share)),
            cluster_usage_percentage: percent_of(self.nodes.total),
            ..Default::default()
        }
    }
}

/// The host, port and tracking URL that an attempt's master registered.
fn whereabouts(attempt: Option<&Attempt>) -> (String, i32, String) {
    match attempt.and_then(|attempt| attempt.registration.as_ref()) {
        None => (ABSENT.to_owned(), -1, ABSENT.to_owned()),
        Some(it) => {
            let url = it.tracking_url.as_deref().filter(|url| !url.is_empty()).unwrap_or(ABSENT);
            (it.host.clone(), it.rpc_port, url.to_owned())
        }
    }
}

fn matches(application: &Application, caller: &str, filter: &GetApplicationsRequest) -> bool {
    fn allows<T>(wanted: &[T], test: impl Fn(&T) -> bool) -> bool {
        wanted.is_empty() || wanted.iter().any(test)
    }
    let within = |time: Millis, begin: Option<Millis>, end: Option<Millis>| {
        begin.is_none_or(|begin| begin <= time) && end.is_none_or(|end| time <= end)
    };
    let context = &application.context;
    allows(&filter.application_types, |kind| kind.eq_ignore_ascii_case(&context.application_type))
        && allows(&filter.application_states, |&state| state == i32::from(application.state()))
        && allows(&filter.users, |user| *user == application.user)
        && allows(&filter.application_tags, |tag| context.application_tags.contains(tag))
        && within(application.submitted_at, filter.start_begin, filter.start_end)
        && within(application.outcome.map_or(0, |outcome| outcome.at), filter.finish_begin, filter.finish_end)
        && filter.name.as_ref().is_none_or(|name| *name == context.application_name)
        && (filter.scope() != ApplicationsRequestScope::Own || caller == application.user)
}
