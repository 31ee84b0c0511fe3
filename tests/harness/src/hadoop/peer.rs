//! Hadoop's own federation, which the benchmarks compare Plait with.

use std::{fs, net::Ipv4Addr};

use super::{Settings, jvm::Jvm};
use crate::{Daemon, Sandbox, eventually};

const SERVER: &str = "org.apache.hadoop.yarn.server";
const OWN_FLAGS: &str = "java-router/flags";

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
    .with(&best_settings())
    // Its Router calls the RMs on behalf of each user.
    .set(format!("hadoop.proxyuser.{user}.hosts"), "*")
    .set(format!("hadoop.proxyuser.{user}.users"), "*")
}

/// Where the defaults would hold it back.
fn best_settings() -> Settings {
    Settings::from([
        ("yarn.federation.cache-entity.nums", "100000"),
        ("yarn.router.pipeline.cache-max-size", "10000"),
        ("yarn.router.webapp.connect-timeout", "30000"),
        ("yarn.router.webapp.read-timeout", "30000"),
        ("ipc.client.connection.maxidletime", "60000"),
        ("yarn.nodemanager.amrmproxy.client.thread-count", "25"),
        // The proxy misses a reply that comes before it has begun to wait, and then waits twice this long.
        ("yarn.federation.amrmproxy.hb.maximum.wait.ms", "50"),
    ])
    // Its cheapest policy: a random home, and no spanning.
    .set("yarn.federation.policy-manager", format!("{SERVER}.federation.policies.manager.HomePolicyManager"))
}

/// Hadoop's own Router, on the usual ports.
pub struct JavaRouter {
    pub daemon: Daemon,
    pub ip: Ipv4Addr,
    sandbox: Sandbox,
}

impl JavaRouter {
    /// Holds for its next start.
    pub fn limit_heap(&self, gigabytes: u32) {
        self.sandbox.write(OWN_FLAGS, format!("-Xmx{gigabytes}g"));
    }

    /// Waits for the client port, which opens after the web port.
    pub async fn ready(&mut self) {
        self.daemon.listening(format!("{}:8050", self.ip)).await;
    }
}

pub(super) async fn start_router(jvm: &Jvm, settings: Settings, log_level: &str) -> JavaRouter {
    let (sandbox, ip) = (jvm.sandbox.clone(), jvm.sandbox.fresh_ip());
    let settings = settings.set("yarn.router.bind-host", ip).set("yarn.federation.failover.enabled", true);
    let conf = settings.write(&sandbox, "java-router/conf", log_level);
    // Or it would write three lines for each submission that goes well.
    let logging = fs::read_to_string(conf.join("log4j.properties")).expect("the file that was just written");
    sandbox.write("java-router/conf/log4j.properties", format!("{logging}log4j.logger.{SERVER}.federation=FATAL\n"));
    let mut command = jvm.command(&conf, &format!("@{}", sandbox.write(OWN_FLAGS, "").display()));
    command.arg(format!("{SERVER}.router.Router"));
    let mut router = JavaRouter { daemon: sandbox.daemon("java-router", command), ip, sandbox };
    router.ready().await;
    router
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
