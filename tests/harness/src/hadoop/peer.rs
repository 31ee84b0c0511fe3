//! Hadoop's own federation, which the benchmarks compare Plait with.

use std::net::Ipv4Addr;

use super::{Settings, jvm::Jvm};
use crate::{Daemon, eventually};

const SERVER: &str = "org.apache.hadoop.yarn.server";

pub(super) fn settings(zookeeper: &str) -> Settings {
    let user = plait_proto::login_name();
    let classes = [
        ("yarn.federation.state-store.class", "federation.store.impl.ZookeeperFederationStateStore"),
        ("yarn.router.clientrm.interceptor-class.pipeline", "router.clientrm.FederationClientInterceptor"),
        ("yarn.router.rmadmin.interceptor-class.pipeline", "router.rmadmin.FederationRMAdminInterceptor"),
        ("yarn.router.webapp.interceptor-class.pipeline", "router.webapp.FederationInterceptorREST"),
        ("yarn.nodemanager.amrmproxy.interceptor-class.pipeline", "nodemanager.amrmproxy.FederationInterceptor"),
    ];
    Settings::from([
        ("hadoop.zk.address", zookeeper),
        ("yarn.federation.enabled", "true"),
        ("yarn.federation.non-ha.enabled", "true"),
        ("yarn.federation.failover.enabled", "false"),
        ("yarn.federation.state-store.heartbeat.initial-delay", "1s"),
        // Its cleaner would read the members before any has joined, and so cache an empty list.
        ("yarn.router.deregister.subcluster.enabled", "false"),
        ("yarn.nodemanager.amrmproxy.enabled", "true"),
    ])
    .with(&classes.map(|(key, class)| (key, format!("{SERVER}.{class}"))).into())
    // Its Router calls the RMs on behalf of each user.
    .set(format!("hadoop.proxyuser.{user}.hosts"), "*")
    .set(format!("hadoop.proxyuser.{user}.users"), "*")
}

pub(super) async fn start_router(jvm: &Jvm, settings: Settings, log_level: &str) -> (Daemon, Ipv4Addr) {
    let ip = jvm.sandbox.fresh_ip();
    let settings = settings.set("yarn.router.bind-host", ip).set("yarn.federation.failover.enabled", true);
    let conf = settings.write(&jvm.sandbox, "java-router/conf", log_level);
    let mut daemon = jvm.sandbox.daemon("java-router", jvm.command(&conf, &format!("{SERVER}.router.Router")));
    daemon.listening(format!("{ip}:8089")).await;
    (daemon, ip)
}

/// Waits for a cluster's first heartbeat to the store. The Router would remember its absence for five minutes.
pub(super) async fn joined(jvm: &Jvm, zookeeper: &str, cluster: &str) {
    let conf = Settings::default().write(&jvm.sandbox, "zookeeper/client", "WARN");
    eventually(&format!("{cluster} to join Hadoop's federation"), async || {
        let mut command = jvm.command(&conf, "org.apache.zookeeper.ZooKeeperMain");
        command.args(["-server", zookeeper, "get", &format!("/federationstore/memberships/{cluster}")]);
        jvm.sandbox.run("zookeeper", command).finish().await.stdout.contains("appsSubmitted").then_some(())
    })
    .await;
}
