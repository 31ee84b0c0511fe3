//! The two stock clusters. Their queue `default` starts no application, `adhoc` starts none and soon ends each,
//! and `etl` runs them.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::Context;
use plait_harness::{Cluster, Kdc, Lab, LabBuilder, Scheduler, Subcluster, http};

use super::{CLUSTERS, Stage};

/// Of Hadoop's daemons, its Router included.
pub(super) const PRINCIPAL: &str = "yarn/lab@LAB";

const SETTINGS: [(&str, &str); 9] = [
    ("yarn.resourcemanager.recovery.enabled", "false"),
    ("yarn.resourcemanager.max-completed-applications", "1000"),
    ("yarn.resourcemanager.application-timeouts.monitor.interval-ms", "500"),
    ("yarn.scheduler.capacity.maximum-applications", "1000000"),
    ("yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments", "100"),
    ("yarn.scheduler.capacity.root.default.max-parallel-apps", "0"),
    ("yarn.scheduler.capacity.root.adhoc.max-parallel-apps", "0"),
    ("yarn.scheduler.capacity.root.adhoc.maximum-application-lifetime", "1"),
    ("yarn.am.liveness-monitor.expiry-interval-ms", "3600000"),
];

/// With an address for its AMRMProxy, Hadoop's own federation runs too.
pub(super) async fn start(mut lab: LabBuilder, kdc: Option<&Kdc>, java_proxy_ip: Option<Ipv4Addr>) -> Lab {
    for (id, proxy_ip) in CLUSTERS.into_iter().zip([java_proxy_ip, None]) {
        let proxy_ip = proxy_ip.unwrap_or_else(|| lab.sandbox().fresh_ip());
        let cluster = Cluster::new(id, Scheduler::Capacity).nodes(usize::from(kdc.is_none())).memory_mb(1 << 17);
        let cluster = SETTINGS.into_iter().fold(cluster, |cluster, (key, value)| cluster.set(key, value));
        // Or `/jmx` would give figures that are ten seconds old.
        lab.sandbox().write(&format!("{id}-rm1/conf/hadoop-metrics2.properties"), "*.periodMillis=20\n");
        lab = lab.cluster(cluster.set("yarn.nodemanager.amrmproxy.address", format!("{proxy_ip}:8049")));
    }
    if let Some(kdc) = kdc {
        lab = (lab.kerberos(kdc).set("hadoop.rpc.protection", "privacy"))
            .set("yarn.router.kerberos.principal", PRINCIPAL)
            .set("yarn.router.keytab.file", kdc.keytab("yarn"))
            .set("hadoop.proxyuser.yarn.hosts", "*")
            .set("hadoop.proxyuser.yarn.users", "*");
    }
    if java_proxy_ip.is_some() {
        lab = lab.java_federation();
    }
    // The compilers' time is read from their threads, which must therefore stay.
    lab.full_speed().jvm_flag("-XX:-UseDynamicNumberOfCompilerThreads").start().await
}

pub(super) fn ip_of(cluster: &Subcluster) -> Ipv4Addr {
    *cluster.rms[0].address.client.parse::<SocketAddrV4>().expect("the harness gives each daemon an address").ip()
}

impl Stage {
    /// The calls that the ResourceManagers' scheduler ports have served, by their own count.
    pub(crate) async fn scheduler_calls(&self) -> anyhow::Result<f64> {
        const BEAN: &str = "Hadoop:service=ResourceManager,name=RpcActivityForPort8030";
        let mut calls = 0.0;
        for cluster in &self.lab.clusters {
            let page = http::json(&format!("{}/jmx?qry={BEAN}", cluster.rms[0].address.web)).await;
            let count = page.and_then(|page| page["beans"][0]["RpcProcessingTimeNumOps"].as_f64());
            calls += count.with_context(|| format!("{} does not say how many calls it has served", cluster.id))?;
        }
        Ok(calls)
    }
}
