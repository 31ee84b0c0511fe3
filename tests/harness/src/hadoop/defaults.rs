//! Settings that fit Hadoop on one small machine, and shorten its waits. None concerns federation.

use super::Settings;
use crate::Sandbox;

pub(super) fn everyone() -> Settings {
    Settings::from([
        // The jars come from `java-home/bin/java`.
        ("yarn.application.classpath", "$HADOOP_CONF_DIR"),
        ("yarn.scheduler.minimum-allocation-mb", "128"),
        ("yarn.resourcemanager.connect.retry-interval.ms", "300"),
        ("yarn.client.failover-sleep-base-ms", "300"),
        ("yarn.client.failover-sleep-max-ms", "1000"),
        ("ipc.client.connect.retry.interval", "100"),
    ])
}

pub(super) fn resource_manager() -> Settings {
    let general = Settings::from([
        ("yarn.resourcemanager.recovery.enabled", "true"),
        // Or it would lie on the default file system.
        ("yarn.resourcemanager.fs.state-store.uri", "file://${hadoop.tmp.dir}/yarn/system/rmstore"),
        ("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", "1000"),
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "200"),
        // The Fair scheduler would round every container up to 1 GB.
        ("yarn.scheduler.increment-allocation-mb", "128"),
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
        ("yarn.scheduler.capacity.node-locality-delay", "0"),
        ("yarn.scheduler.capacity.root.queues", "default,etl,adhoc"),
    ]);
    [("default", 50), ("etl", 30), ("adhoc", 20)].into_iter().fold(general, |settings, (queue, share)| {
        settings
            .set(format!("yarn.scheduler.capacity.root.{queue}.capacity"), share)
            .set(format!("yarn.scheduler.capacity.root.{queue}.user-limit-factor"), 100)
    })
}

pub(super) fn node_manager() -> Settings {
    Settings::from([
        ("yarn.nodemanager.resource.cpu-vcores", "64"),
        ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
        ("mapreduce.shuffle.port", "0"),
        ("yarn.nodemanager.container-monitor.enabled", "false"),
        ("yarn.nodemanager.resource-monitor.interval-ms", "0"),
        ("yarn.nodemanager.vmem-check-enabled", "false"),
        ("yarn.nodemanager.pmem-check-enabled", "false"),
        ("yarn.nodemanager.disk-health-checker.enable", "false"),
        ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ("yarn.nodemanager.log-container-debug-info.enabled", "false"),
    ])
}

pub(super) fn client(sandbox: &Sandbox) -> Settings {
    Settings::from([
        ("yarn.resourcemanager.connect.max-wait.ms", "120000"),
        ("yarn.client.application-client-protocol.poll-interval-ms", "100"),
        ("yarn.app.mapreduce.am.resource.mb", "512"),
        ("yarn.app.mapreduce.am.command-opts", "-Xmx400m"),
        ("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", "200"),
        ("mapreduce.framework.name", "yarn"),
        ("mapreduce.application.classpath", "$HADOOP_CONF_DIR"),
        ("mapreduce.client.completion.pollinterval", "200"),
        ("mapreduce.client.progressmonitor.pollinterval", "200"),
        ("mapreduce.map.memory.mb", "512"),
        ("mapreduce.reduce.memory.mb", "512"),
        ("mapreduce.task.io.sort.mb", "4"),
        // A crowded machine would otherwise run tasks twice.
        ("mapreduce.map.speculative", "false"),
        ("mapreduce.reduce.speculative", "false"),
    ])
    .set("yarn.app.mapreduce.am.staging-dir", sandbox.folder("staging").display())
}

pub(super) fn log_aggregation(sandbox: &Sandbox) -> Settings {
    Settings::from([("yarn.log-aggregation-enable", true)])
        .set("yarn.nodemanager.remote-app-log-dir", sandbox.dir().join("aggregated-logs").display())
}
