//! The merge rule of each field that sub-clusters answer differently.

use plait_proto::yarn::*;

use super::Key::{Field, LastSegment};
use super::Rule::*;
use super::Rules;

static TOTAL: Rules = Rules(&[
    (Resource::MEMORY, Sum),
    (Resource::VIRTUAL_CORES, SumOfLimits),
    (
        Resource::RESOURCE_VALUE_MAP,
        Keyed(Field(ResourceInformation::KEY), &Rules(&[(ResourceInformation::VALUE, InOneUnit(i64::saturating_add))])),
    ),
]);

static LARGEST: Rules = Rules(&[
    (Resource::MEMORY, Max),
    (Resource::VIRTUAL_CORES, Max),
    (
        Resource::RESOURCE_VALUE_MAP,
        Keyed(Field(ResourceInformation::KEY), &Rules(&[(ResourceInformation::VALUE, InOneUnit(i64::max))])),
    ),
]);

/// Nothing in the message adds up, so the first sub-cluster speaks for all.
pub(crate) static FIRST: Rules = Rules(&[]);

pub(crate) static NEW_APPLICATION: Rules = Rules(&[(GetNewApplicationResponse::MAXIMUM_CAPABILITY, Message(&LARGEST))]);

pub(crate) static USAGE: Rules = {
    type Usage = ApplicationResourceUsageReport;
    static SECONDS: Rules = Rules(&[(StringLongMap::VALUE, Sum)]);
    Rules(&[
        (Usage::NUM_USED_CONTAINERS, Sum),
        (Usage::NUM_RESERVED_CONTAINERS, Sum),
        (Usage::USED_RESOURCES, Message(&TOTAL)),
        (Usage::RESERVED_RESOURCES, Message(&TOTAL)),
        (Usage::NEEDED_RESOURCES, Message(&TOTAL)),
        (Usage::MEMORY_SECONDS, Sum),
        (Usage::VCORE_SECONDS, Sum),
        (Usage::QUEUE_USAGE_PERCENTAGE, Mean),
        (Usage::CLUSTER_USAGE_PERCENTAGE, Mean),
        (Usage::PREEMPTED_MEMORY_SECONDS, Sum),
        (Usage::PREEMPTED_VCORE_SECONDS, Sum),
        (Usage::APPLICATION_RESOURCE_USAGE_MAP, Keyed(Field(StringLongMap::KEY), &SECONDS)),
        (Usage::APPLICATION_PREEMPTED_RESOURCE_USAGE_MAP, Keyed(Field(StringLongMap::KEY), &SECONDS)),
    ])
};

pub(crate) static CONTAINERS: Rules = Rules(&[(GetContainersResponse::CONTAINERS, Concat)]);

pub(crate) static METRICS: Rules = Rules(&[(
    GetClusterMetricsResponse::CLUSTER_METRICS,
    Message(&Rules(&[
        (YarnClusterMetrics::NUM_NODE_MANAGERS, Sum),
        (YarnClusterMetrics::NUM_DECOMMISSIONED_NMS, Sum),
        (YarnClusterMetrics::NUM_ACTIVE_NMS, Sum),
        (YarnClusterMetrics::NUM_LOST_NMS, Sum),
        (YarnClusterMetrics::NUM_UNHEALTHY_NMS, Sum),
        (YarnClusterMetrics::NUM_REBOOTED_NMS, Sum),
        (YarnClusterMetrics::NUM_DECOMMISSIONING_NMS, Sum),
        (YarnClusterMetrics::NUM_SHUTDOWN_NMS, Sum),
    ])),
)]);

pub(crate) static NODES: Rules = Rules(&[(GetClusterNodesResponse::NODE_REPORTS, Concat)]);

pub(crate) static QUEUE: Rules = Rules(&[
    (QueueInfo::CAPACITY, Mean),
    (QueueInfo::MAXIMUM_CAPACITY, Mean),
    (QueueInfo::CURRENT_CAPACITY, MeanOf(QueueInfo::CAPACITY)),
    (QueueInfo::STATE, Prefer(QueueState::QRunning as u64)),
    (QueueInfo::CHILD_QUEUES, Keyed(LastSegment(QueueInfo::QUEUE_NAME), &QUEUE)),
    (QueueInfo::ACCESSIBLE_NODE_LABELS, Union),
    (QueueInfo::QUEUE_STATISTICS, Message(&QUEUE_STATISTICS)),
    (QueueInfo::PREEMPTION_DISABLED, Prefer(0)),
    (QueueInfo::INTRA_QUEUE_PREEMPTION_DISABLED, Prefer(0)),
    (QueueInfo::QUEUE_CONFIGURATIONS_MAP, IfAll(&Keyed(Field(QueueConfigurationsMap::PARTITION_NAME), &PARTITION))),
    (QueueInfo::WEIGHT, Agreed),
    (QueueInfo::SCHEDULER_TYPE, Agreed),
    (QueueInfo::SUB_CLUSTER_ID, Agreed),
    (QueueInfo::MAX_PARALLEL_APPS, IfAll(&SumOfLimits)),
    (QueueInfo::MAX_RUNNING_APP, IfAll(&SumOfLimits)),
    (QueueInfo::MIN_RESOURCE_VCORE, IfAll(&SumOfLimits)),
    (QueueInfo::MIN_RESOURCE_MEMORY, IfAll(&Sum)),
    (QueueInfo::MAX_RESOURCE_VCORE, IfAll(&SumOfLimits)),
    (QueueInfo::MAX_RESOURCE_MEMORY, IfAll(&Sum)),
    (QueueInfo::RESERVED_RESOURCE_VCORE, IfAll(&SumOfLimits)),
    (QueueInfo::RESERVED_RESOURCE_MEMORY, IfAll(&Sum)),
    (QueueInfo::STEADY_FAIR_SHARE_VCORE, IfAll(&SumOfLimits)),
    (QueueInfo::STEADY_FAIR_SHARE_MEMORY, IfAll(&Sum)),
]);

static QUEUE_STATISTICS: Rules = Rules(&[
    (QueueStatistics::NUM_APPS_SUBMITTED, Sum),
    (QueueStatistics::NUM_APPS_RUNNING, Sum),
    (QueueStatistics::NUM_APPS_PENDING, Sum),
    (QueueStatistics::NUM_APPS_COMPLETED, Sum),
    (QueueStatistics::NUM_APPS_KILLED, Sum),
    (QueueStatistics::NUM_APPS_FAILED, Sum),
    // The same user may be active in several sub-clusters.
    (QueueStatistics::NUM_ACTIVE_USERS, Max),
    (QueueStatistics::AVAILABLE_MEMORY_MB, Sum),
    (QueueStatistics::ALLOCATED_MEMORY_MB, Sum),
    (QueueStatistics::PENDING_MEMORY_MB, Sum),
    (QueueStatistics::RESERVED_MEMORY_MB, Sum),
    (QueueStatistics::AVAILABLE_VCORES, Sum),
    (QueueStatistics::ALLOCATED_VCORES, Sum),
    (QueueStatistics::PENDING_VCORES, Sum),
    (QueueStatistics::RESERVED_VCORES, Sum),
    (QueueStatistics::ALLOCATED_CONTAINERS, Sum),
    (QueueStatistics::PENDING_CONTAINERS, Sum),
    (QueueStatistics::RESERVED_CONTAINERS, Sum),
]);

static PARTITION: Rules = Rules(&[(
    QueueConfigurationsMap::QUEUE_CONFIGURATIONS,
    Message(&Rules(&[
        (QueueConfigurations::CAPACITY, Mean),
        (QueueConfigurations::ABSOLUTE_CAPACITY, Mean),
        (QueueConfigurations::MAX_CAPACITY, Mean),
        (QueueConfigurations::ABSOLUTE_MAX_CAPACITY, Mean),
        (QueueConfigurations::MAX_AM_PERCENTAGE, Mean),
        (QueueConfigurations::EFFECTIVE_MIN_CAPACITY, Message(&TOTAL)),
        (QueueConfigurations::EFFECTIVE_MAX_CAPACITY, Message(&TOTAL)),
        (QueueConfigurations::CONFIGURED_MIN_CAPACITY, Message(&TOTAL)),
        (QueueConfigurations::CONFIGURED_MAX_CAPACITY, Message(&TOTAL)),
    ])),
)]);

pub(crate) static QUEUE_ACLS: Rules = Rules(&[(
    GetQueueUserAclsInfoResponse::QUEUE_USER_ACLS,
    Keyed(Field(QueueUserAclInfo::QUEUE_NAME), &Rules(&[(QueueUserAclInfo::USER_ACLS, Union)])),
)]);

pub(crate) static LABELS: Rules = Rules(&[
    (GetClusterNodeLabelsResponse::DEPRECATED_NODE_LABELS, Union),
    (
        GetClusterNodeLabelsResponse::NODE_LABELS,
        Keyed(Field(NodeLabel::NAME), &Rules(&[(NodeLabel::IS_EXCLUSIVE, Prefer(0))])),
    ),
]);

pub(crate) static NODES_TO_LABELS: Rules = Rules(&[(
    GetNodesToLabelsResponse::NODE_TO_LABELS,
    Keyed(Field(NodeIdToLabels::NODE_ID), &Rules(&[(NodeIdToLabels::NODE_LABELS, Union)])),
)]);

pub(crate) static LABELS_TO_NODES: Rules = Rules(&[(
    GetLabelsToNodesResponse::LABELS_TO_NODES,
    Keyed(Field(LabelsToNodeIds::NODE_LABELS), &Rules(&[(LabelsToNodeIds::NODE_ID, Union)])),
)]);

pub(crate) static ATTRIBUTES: Rules = Rules(&[(GetClusterNodeAttributesResponse::NODE_ATTRIBUTES, Union)]);

pub(crate) static ATTRIBUTES_TO_NODES: Rules = Rules(&[(
    GetAttributesToNodesResponse::ATTRIBUTES_TO_NODES,
    Keyed(Field(AttributeToNodes::NODE_ATTRIBUTE), &Rules(&[(AttributeToNodes::NODE_VALUE_MAP, Union)])),
)]);

pub(crate) static NODES_TO_ATTRIBUTES: Rules = Rules(&[(
    GetNodesToAttributesResponse::NODES_TO_ATTRIBUTES,
    Keyed(Field(NodeToAttributes::NODE), &Rules(&[(NodeToAttributes::NODE_ATTRIBUTES, Union)])),
)]);

pub(crate) static PROFILES: Rules = Rules(&[(
    GetAllResourceProfilesResponse::RESOURCE_PROFILES,
    Message(&Rules(&[(
        ResourceProfiles::RESOURCE_PROFILES_MAP,
        Keyed(Field(ResourceProfileEntry::NAME), &Rules(&[(ResourceProfileEntry::RESOURCES, Message(&LARGEST))])),
    )])),
)]);

pub(crate) static PROFILE: Rules = Rules(&[(GetResourceProfileResponse::RESOURCES, Message(&LARGEST))]);

pub(crate) static RESOURCE_TYPES: Rules =
    Rules(&[(GetAllResourceTypeInfoResponse::RESOURCE_TYPE_INFO, Keyed(Field(ResourceTypeInfo::NAME), &FIRST))]);

pub(crate) static RESERVATIONS: Rules = Rules(&[(ReservationListResponse::RESERVATIONS, Concat)]);
