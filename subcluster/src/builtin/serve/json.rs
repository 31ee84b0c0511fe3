//! The REST API's bodies: a stock ResourceManager's shapes, with the fields that Plait and people read.

use plait_proto::yarn::{ApplicationReport, FinalApplicationStatus, NodeReport, ResourceRequest, YarnApplicationState};
use serde_json::{Value, json};

use crate::builtin::Size;
use crate::builtin::rm::{Queue, ResourceManager};

pub(super) fn info(rm: &ResourceManager) -> Value {
    json!({"clusterInfo": {
        "id": rm.started_at(),
        "startedOn": rm.started_at(),
        "state": "STARTED",
        "haState": "ACTIVE",
        "resourceManagerVersion": "built-in",
        "hadoopVersion": rm.version(),
    }})
}

pub(super) fn metrics(rm: &ResourceManager) -> Value {
    let (usage, total) = (rm.usage(), rm.capacity());
    let count = |state| rm.count_applications(state);
    json!({"clusterMetrics": {
        "appsSubmitted": rm.applications_submitted(),
        "appsCompleted": count(YarnApplicationState::Finished),
        "appsPending": count(YarnApplicationState::Accepted),
        "appsRunning": count(YarnApplicationState::Running),
        "appsFailed": count(YarnApplicationState::Failed),
        "appsKilled": count(YarnApplicationState::Killed),
        "reservedMB": 0,
        "availableMB": total.memory_mb - usage.used.memory_mb,
        "allocatedMB": usage.used.memory_mb,
        "pendingMB": usage.pending.memory_mb,
        "reservedVirtualCores": 0,
        "availableVirtualCores": total.vcores - usage.used.vcores,
        "allocatedVirtualCores": usage.used.vcores,
        "pendingVirtualCores": usage.pending.vcores,
        "containersAllocated": usage.containers,
        "containersReserved": 0,
        "containersPending": usage.pending_containers,
        "totalMB": total.memory_mb,
        "totalVirtualCores": total.vcores,
        "totalNodes": rm.node_count(),
        "activeNodes": rm.node_count(),
        "totalUsedResourcesAcrossPartition": resource(usage.used),
        "totalClusterResourcesAcrossPartition": resource(total),
    }})
}

/// The queue tree has shares and limits under every scheduler, which is what the Capacity scheduler's shape holds.
pub(super) fn scheduler(rm: &ResourceManager) -> Value {
    let mut root = queue(rm, &rm.queues()[0]);
    root["type"] = "capacityScheduler".into();
    json!({"scheduler": {"schedulerInfo": root}})
}

fn queue(rm: &ResourceManager, it: &Queue) -> Value {
    let (usage, total) = (&it.usage, rm.capacity());
    let (share, limit) = (total.scaled(it.absolute_share), total.scaled(it.absolute_limit));
    let mut body = json!({
        "queueName": it.name,
        "queuePath": it.path,
        "queueType": if it.children.is_empty() { "leaf" } else { "parent" },
        "state": if it.stopped { "STOPPED" } else { "RUNNING" },
        "capacity": it.share * 100.0,
        "maxCapacity": it.limit * 100.0,
        "usedCapacity": usage.used.dominant_share(share) * 100.0,
        "absoluteCapacity": it.absolute_share * 100.0,
        "absoluteMaxCapacity": it.absolute_limit * 100.0,
        "absoluteUsedCapacity": usage.used.dominant_share(total) * 100.0,
        "numApplications": usage.active_applications + usage.waiting_applications,
        "maxParallelApps": it.max_active_applications.unwrap_or(i32::MAX.into()),
        "nodeLabels": ["*"],
        "allocatedContainers": usage.containers,
        "pendingContainers": usage.pending_containers,
        "resourcesUsed": resource(usage.used),
        "resources": {"resourceUsagesByPartition": [
            {"partitionName": "", "used": resource(usage.used), "pending": resource(usage.pending)},
        ]},
        "capacities": {"queueCapacitiesByPartition": [
            {"partitionName": "", "effectiveMinResource": resource(share), "effectiveMaxResource": resource(limit)},
        ]},
        "maximumAllocation": resource(rm.largest_container()),
        "autoCreationEligibility": "off",
    });
    if it.children.is_empty() {
        body["type"] = "capacitySchedulerLeafQueueInfo".into();
        body["numActiveApplications"] = usage.active_applications.into();
        body["numPendingApplications"] = usage.waiting_applications.into();
    } else {
        body["queues"] = list("queue", it.children.iter().map(|&child| queue(rm, &rm.queues()[child])));
    }
    body
}

pub(super) fn node(report: &NodeReport) -> Value {
    let (used, total) = (Size::from(&report.used), Size::from(&report.capability));
    let mut body = json!({
        "rack": report.rack_name,
        "state": "RUNNING",
        "id": report.node_id,
        "nodeHostName": report.node_id.host,
        "nodeHTTPAddress": report.http_address,
        "lastHealthUpdate": report.last_health_report_time,
        "healthReport": report.health_report,
        "numContainers": report.num_containers,
        "usedMemoryMB": used.memory_mb,
        "availMemoryMB": total.memory_mb - used.memory_mb,
        "usedVirtualCores": used.vcores,
        "availableVirtualCores": total.vcores - used.vcores,
        "totalResource": resource(total),
    });
    if !report.node_labels.is_empty() {
        body["nodeLabels"] = json!(report.node_labels);
    }
    body
}

pub(super) fn ask(ask: &ResourceRequest) -> Value {
    json!({
        "resourceName": ask.resource_name,
        "capability": resource(Size::from(&ask.capability)),
        "numContainers": ask.num_containers,
        "relaxLocality": ask.relax_locality,
        "nodeLabelExpression": ask.node_label_expression,
    })
}

pub(super) fn application(report: &ApplicationReport) -> Value {
    let usage = report.app_resource_usage.clone().unwrap_or_default();
    let elapsed = (report.finish_time > 0).then(|| report.finish_time - report.start_time);
    json!({
        "id": report.application_id,
        "user": report.user,
        "name": report.name,
        "queue": report.queue,
        "state": report.yarn_application_state().as_str_name(),
        "finalStatus": final_status(report.final_application_status()),
        "progress": report.progress * 100.0,
        "trackingUrl": report.tracking_url,
        "diagnostics": report.diagnostics,
        "rmClusterId": report.rm_cluster_id,
        "applicationType": report.application_type,
        "applicationTags": report.application_tags.join(","),
        "priority": report.priority.unwrap_or_default().priority,
        "startedTime": report.start_time,
        "launchTime": report.launch_time,
        "finishedTime": report.finish_time,
        "elapsedTime": elapsed.unwrap_or(-1),
        "allocatedMB": usage.used_resources.memory,
        "allocatedVCores": usage.used_resources.virtual_cores,
        "reservedMB": 0,
        "reservedVCores": 0,
        "runningContainers": usage.num_used_containers,
        "memorySeconds": usage.memory_seconds,
        "vcoreSeconds": usage.vcore_seconds,
        "queueUsagePercentage": usage.queue_usage_percentage,
        "clusterUsagePercentage": usage.cluster_usage_percentage,
        "unmanagedApplication": report.unmanaged_application,
    })
}

pub(super) fn final_status(status: FinalApplicationStatus) -> &'static str {
    status.as_str_name().trim_start_matches("APP_")
}

/// `{"name": [...]}`, or `{}` when there are no items.
pub(super) fn list(name: &str, items: impl IntoIterator<Item = Value>) -> Value {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { json!({}) } else { json!({name: items}) }
}

fn resource(size: Size) -> Value {
    json!({"memory": size.memory_mb, "vCores": size.vcores})
}
