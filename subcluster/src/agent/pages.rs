//! The parts of the ResourceManager's REST pages that a snapshot is made from.
//!
//! A figure that every version of Hadoop gives is required, so that a page without it is an error, not an idle cluster.

use plait_policy::{Resources, Snapshot};
use serde::Deserialize;

use super::rm::Page;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InfoPage {
    pub(super) cluster_info: Info,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Info {
    #[serde(default)]
    pub(super) hadoop_version: String,
}

impl Page for InfoPage {
    const PATH: &str = "/ws/v1/cluster/info";
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetricsPage {
    pub(super) cluster_metrics: Metrics,
}

impl Page for MetricsPage {
    const PATH: &str = "/ws/v1/cluster/metrics";
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metrics {
    pub(super) active_nodes: u64,
    apps_running: i64,
    apps_pending: i64,
    #[serde(rename = "allocatedMB")]
    allocated_mb: i64,
    allocated_virtual_cores: i64,
    #[serde(rename = "reservedMB")]
    reserved_mb: i64,
    reserved_virtual_cores: i64,
    #[serde(rename = "pendingMB", default)]
    pending_mb: i64,
    #[serde(default)]
    pending_virtual_cores: i64,
    total_cluster_resources_across_partition: Option<Amount>,
}

impl Metrics {
    /// These totals leave out labelled nodes and further resource types, so a scheduler's own are preferred.
    pub(super) fn complete(self, snapshot: Snapshot) -> Snapshot {
        Snapshot {
            nodes: self.active_nodes,
            capacity: self.total_cluster_resources_across_partition.map_or(snapshot.capacity, |total| total.0),
            used: Resources {
                memory_mb: self.allocated_mb.saturating_add(self.reserved_mb),
                vcores: self.allocated_virtual_cores.saturating_add(self.reserved_virtual_cores),
                ..snapshot.used
            },
            pending: Resources::new(self.pending_mb, self.pending_virtual_cores),
            running_apps: count(self.apps_running),
            pending_apps: count(self.apps_pending),
            ..snapshot
        }
    }
}

/// Hadoop's counters can drift below zero.
pub(super) fn count(counter: i64) -> u64 {
    counter.try_into().unwrap_or(0)
}

/// The Capacity scheduler's configuration. It is shown only if it is mutable.
#[derive(Deserialize)]
pub(super) struct SchedulerConfPage {
    property: Vec<Setting>,
}

impl Page for SchedulerConfPage {
    const PATH: &str = "/ws/v1/cluster/scheduler-conf";
}

impl SchedulerConfPage {
    pub(super) fn maps_queues(self) -> bool {
        const RULES: [&str; 4] =
            [".queue-mappings", ".mapping-rule-json", ".mapping-rule-json-file", ".queue-placement-rules.app-name"];
        let mut set = self.property.iter().filter(|setting| !setting.value.trim().is_empty());
        set.any(|setting| RULES.iter().any(|rule| setting.name.ends_with(rule)))
    }
}

/// The ResourceManager's own configuration.
#[derive(Deserialize)]
pub(super) struct SettingsPage {
    properties: Vec<Setting>,
}

impl Page for SettingsPage {
    const PATH: &str = "/conf";
}

impl SettingsPage {
    pub(super) fn allows_undeclared_pools(self) -> bool {
        !self.says("yarn.scheduler.fair.allow-undeclared-pools", "false")
    }

    pub(super) fn has_open_lists(&self) -> bool {
        let filters = ["yarn.webapp.filter-entity-list-by-user", "yarn.resourcemanager.display.per-user-apps"];
        !filters.iter().any(|name| self.says(name, "true"))
    }

    fn says(&self, name: &str, value: &str) -> bool {
        self.properties.iter().any(|setting| setting.name == name && setting.value.trim().eq_ignore_ascii_case(value))
    }
}

#[derive(Deserialize)]
struct Setting {
    #[serde(alias = "key")]
    name: String,
    #[serde(default)]
    value: String,
}

/// An amount of every resource type.
#[derive(Default, Deserialize)]
#[serde(from = "AmountJson")]
pub(super) struct Amount(pub(super) Resources);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AmountJson {
    memory: i64,
    v_cores: i64,
    resource_informations: Option<Types>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Types {
    #[serde(default)]
    resource_information: Vec<Type>,
}

#[derive(Deserialize)]
struct Type {
    name: String,
    value: i64,
    #[serde(default)]
    units: String,
}

impl From<AmountJson> for Amount {
    fn from(json: AmountJson) -> Self {
        let types = json.resource_informations.into_iter().flat_map(|types| types.resource_information);
        let plain = Resources::new(json.memory, json.v_cores);
        Self(types.fold(plain, |all, each| all.with_in(&each.name, each.value, &each.units)))
    }
}
