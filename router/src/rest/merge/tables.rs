//! The rule of each field that sub-clusters answer differently. One table serves JSON and XML.

use super::rule::Rule::{self, *};

/// Amounts in different units are listed apart, never added.
static TOTAL: Rule = Record(&[
    ("memory vCores", &Sum),
    ("resourceInformations", &Record(&[("resourceInformation", &Keyed("name units", &Record(&[("value", &Sum)])))])),
]);

static LARGEST: Rule = Record(&[
    ("memory vCores", &Max),
    ("resourceInformations", &Record(&[("resourceInformation", &Keyed("name units", &Record(&[("value", &Max)])))])),
]);

static USE_BY_PARTITION: Rule = Record(&[(
    "resourceUsagesByPartition",
    &Keyed("partitionName", &Record(&[("used reserved pending amUsed amLimit userAmLimit", &TOTAL)])),
)]);

pub(in crate::rest) static NEW_APPLICATION: Rule = Record(&[("maximum-resource-capability", &LARGEST)]);

/// These are weighted by the size of each sub-cluster before they are added.
pub(super) const USAGE_SHARES: &str = "queueUsagePercentage clusterUsagePercentage";

/// The home's entry comes first, then those of its secondaries.
pub(super) static APP: Rule = Record(&[
    ("allocatedMB allocatedVCores reservedMB reservedVCores runningContainers", &Usage),
    ("memorySeconds vcoreSeconds preemptedMemorySeconds preemptedVcoreSeconds", &Usage),
    ("preemptedResourceMB preemptedResourceVCores numNonAMContainerPreempted", &Usage),
    (USAGE_SHARES, &Usage),
    ("resourceSecondsMap preemptedResourceSecondsMap", &Record(&[("entry", &Entries(&Record(&[("value", &Sum)])))])),
    ("resourceRequests", &Concat),
    ("resourceInfo", &USE_BY_PARTITION),
]);

pub(in crate::rest) static CONTAINERS: Rule = Record(&[("container", &Concat)]);

pub(in crate::rest) static METRICS: Rule = Record(&[
    ("appsSubmitted appsCompleted appsPending appsRunning appsFailed appsKilled", &Sum),
    ("reservedMB availableMB allocatedMB pendingMB totalMB utilizedMB", &Sum),
    ("reservedVirtualCores availableVirtualCores allocatedVirtualCores pendingVirtualCores", &Sum),
    ("totalVirtualCores utilizedVirtualCores", &Sum),
    ("containersAllocated containersReserved containersPending containerAssignedPerSecond", &Sum),
    ("totalNodes lostNodes unhealthyNodes decommissioningNodes decommissionedNodes", &Sum),
    ("rebootedNodes activeNodes shutdownNodes", &Sum),
    ("utilizedMBPercent", &MeanBy("totalMB")),
    ("utilizedVirtualCoresPercent", &MeanBy("totalVirtualCores")),
    // These tell how hard pressed an RM is, so the worst one counts.
    ("rmSchedulerBusyPercent rmEventQueueSize schedulerEventQueueSize", &Max),
    ("totalUsedResourcesAcrossPartition totalClusterResourcesAcrossPartition", &TOTAL),
    ("totalReservedResourcesAcrossPartition", &TOTAL),
    ("totalAllocatedContainersAcrossPartition", &Sum),
]);

pub(in crate::rest) static STATISTICS: Rule =
    Record(&[("statItem", &Keyed("state type", &Record(&[("count", &Sum)])))]);

pub(in crate::rest) static NODES: Rule = Record(&[("node", &Concat)]);

static PARTITION_SIZE: Rule = Record(&[("resourceAvailable", &TOTAL)]);

pub(in crate::rest) static LABELS: Rule = Record(&[(
    "nodeLabelInfo",
    &Keyed(
        "name",
        &Record(&[("exclusivity", &Prefer("false")), ("activeNMs", &Sum), ("partitionInfo", &PARTITION_SIZE)]),
    ),
)]);

pub(in crate::rest) static NODES_TO_LABELS: Rule =
    Record(&[("nodeToLabels", &Record(&[("entry", &Keyed("key", &Record(&[("value", &LABELS)])))]))]);

pub(in crate::rest) static LABELS_TO_NODES: Rule = {
    static LABEL: Rule = Record(&[
        ("key", &Record(&[("exclusivity", &Prefer("false"))])),
        ("value", &Record(&[("nodes", &Set), ("partitionInfo", &PARTITION_SIZE)])),
    ]);
    Record(&[("labelsToNodes", &Record(&[("entry", &Keyed("key/name", &LABEL))]))])
};

pub(in crate::rest) static ACCESS: Rule = Record(&[("allowed", &Prefer("true")), ("diagnostics", &Prefer(""))]);

pub(in crate::rest) static RESERVATIONS: Rule = Record(&[("reservations", &Concat)]);

pub(in crate::rest) static ACTIVITIES: Rule = Record(&[("activities", &Concat)]);

pub(in crate::rest) static OVERVIEW: Rule = Record(&[
    ("schedulerType", &Joined),
    ("maximumAllocation", &LARGEST),
    ("applicationPriority schedulerBusy rmDispatcherEventQueueSize schedulerDispatcherEventQueueSize", &Max),
]);

/// These shares are of the whole federation by the time they are added: see `queues`.
pub(super) const SHARES: &str = "absoluteCapacity absoluteMaxCapacity absoluteUsedCapacity";

/// The root, and every other queue.
pub(super) static CAPACITY_QUEUE: Rule = {
    static PARTITION: Rule = Record(&[
        (SHARES, &Sum),
        ("configuredMinResource configuredMaxResource effectiveMinResource effectiveMaxResource", &TOTAL),
    ]);
    static USER: Rule = Record(&[
        ("numPendingApplications numActiveApplications", &Sum),
        ("resourcesUsed AMResourceUsed userResourceLimit", &TOTAL),
        ("resources", &USE_BY_PARTITION),
        ("isActive", &Prefer("true")),
    ]);
    Record(&[
        (SHARES, &Sum),
        ("numApplications numActiveApplications numPendingApplications", &Sum),
        ("maxApplications maxApplicationsPerUser maxParallelApps", &Sum),
        ("numContainers allocatedContainers reservedContainers pendingContainers", &Sum),
        ("resourcesUsed minEffectiveCapacity maxEffectiveCapacity", &TOTAL),
        ("AMResourceLimit usedAMResource userAMResourceLimit", &TOTAL),
        ("maximumAllocation", &LARGEST),
        ("state", &Prefer("RUNNING")),
        ("preemptionDisabled intraQueuePreemptionDisabled", &Prefer("false")),
        ("nodeLabels", &Set),
        ("resources", &USE_BY_PARTITION),
        ("capacities", &Record(&[("queueCapacitiesByPartition", &Keyed("partitionName", &PARTITION))])),
        ("users", &Record(&[("user", &Keyed("username", &USER))])),
        ("queues", &Record(&[("queue", &Keyed("queueName", &CAPACITY_QUEUE))])),
    ])
};

pub(super) static FAIR: Rule = Record(&[("rootQueue", &FAIR_QUEUE)]);

static FAIR_QUEUE: Rule = Record(&[
    ("maxApps numPendingApps numActiveApps pendingContainers allocatedContainers reservedContainers", &Sum),
    ("minResources maxResources usedResources amUsedResources amMaxResources demandResources", &TOTAL),
    ("steadyFairResources fairResources clusterResources reservedResources", &TOTAL),
    ("maxContainerAllocation", &LARGEST),
    ("preemptable", &Prefer("true")),
    ("childQueues", &Record(&[("queue", &Keyed("queueName", &FAIR_QUEUE))])),
]);

pub(super) static FIFO: Rule = Record(&[
    ("numNodes usedNodeCapacity availNodeCapacity totalNodeCapacity numContainers", &Sum),
    ("usedCapacity", &MeanBy("totalNodeCapacity")),
    ("minQueueMemoryCapacity", &Min),
    ("maxQueueMemoryCapacity", &Max),
]);
