//! One stock cluster: what a test asks for, and the daemons that it gets.

use std::{collections::BTreeSet, net::Ipv4Addr, path::PathBuf};

use plait_proto::{
    site::RmAddress,
    yarn::{ApplicationId, ContainerId},
};
use serde_json::Value;

use super::{Settings, defaults, lab::Surroundings};
use crate::{Certificates, Curl, Daemon, Kdc, Sandbox, eventually, http, sandbox::asset};

const SERVER: &str = "org.apache.hadoop.yarn.server";

#[derive(Clone, Copy, Debug)]
pub enum Scheduler {
    Capacity,
    Fair,
    Fifo,
}

/// The plan of a cluster. Under Capacity and Fair its queues are `default`, `etl` and `adhoc`.
pub struct Cluster {
    id: String,
    scheduler: Scheduler,
    nodes: usize,
    memory_mb: u32,
    rms: usize,
    settings: Settings,
    pub(super) version: Option<String>,
    /// For web ports that demand a ticket.
    curl: Option<Curl>,
}

impl Cluster {
    /// One ResourceManager that recovers its work, and one node of 2 GB.
    pub fn new(id: &str, scheduler: Scheduler) -> Self {
        Self {
            id: id.into(),
            scheduler,
            nodes: 1,
            memory_mb: 2048,
            rms: 1,
            settings: Settings::default(),
            version: None,
            curl: None,
        }
    }

    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// What each node offers.
    pub fn memory_mb(self, memory_mb: u32) -> Self {
        Self { memory_mb, ..self }
    }

    /// Two ResourceManagers, `rm1` and `rm2`, that elect the active one on ZooKeeper.
    pub fn ha_pair(self) -> Self {
        Self { rms: 2, ..self }
    }

    pub fn version(self, version: &str) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// A setting for this cluster's daemons.
    pub fn set(self, key: &str, value: impl ToString) -> Self {
        Self { settings: self.settings.set(key, value), ..self }
    }

    /// Its web ports demand TLS and a ticket.
    pub async fn secure_web(self, kdc: &Kdc, certificates: &Certificates) -> Self {
        let settings = self.settings.with(&kdc.spnego_settings()).with(&certificates.settings());
        Self { settings, curl: Some(kdc.curl("ops", certificates).await), ..self }
    }

    pub(super) fn is_pair(&self) -> bool {
        self.rms == 2
    }

    pub(super) fn spawn(&self, lab: Surroundings) -> Subcluster {
        let hosts: Vec<_> = (0..self.rms).map(|_| lab.jvm.sandbox.fresh_ip()).collect();
        let addresses = addresses(&self.id, &hosts);
        let chosen = lab.settings.clone().with(&addresses).with(&self.settings);
        Subcluster {
            id: self.id.clone(),
            rms: hosts.iter().zip(1..).map(|(&ip, number)| self.spawn_rm(&lab, &chosen, ip, number)).collect(),
            nodes: (1..=self.nodes).map(|number| self.spawn_node(&lab, &chosen, number)).collect(),
            addresses,
            curl: self.curl.clone(),
        }
    }

    fn spawn_rm(&self, lab: &Surroundings, chosen: &Settings, ip: Ipv4Addr, number: usize) -> ResourceManager {
        let (sandbox, name) = (&lab.jvm.sandbox, format!("{}-rm{number}", self.id));
        let scheduler = match self.scheduler {
            Scheduler::Capacity => "capacity.CapacityScheduler",
            Scheduler::Fair => "fair.FairScheduler",
            Scheduler::Fifo => "fifo.FifoScheduler",
        };
        let mut settings = defaults::resource_manager()
            .set("hadoop.tmp.dir", sandbox.folder(&name).display())
            .set("yarn.resourcemanager.epoch", lab.epoch)
            .set("yarn.resourcemanager.scheduler.class", format!("{SERVER}.resourcemanager.scheduler.{scheduler}"))
            .set("yarn.scheduler.fair.allocation.file", asset("conf/fair-scheduler.xml").display());
        // By default, every ResourceManager on a machine shares these two folders.
        for store in ["node-labels", "node-attribute"] {
            let folder = sandbox.folder(&format!("{}-{store}", self.id));
            settings = settings.set(format!("yarn.{store}.fs-store.root-dir"), format!("file://{}", folder.display()));
        }
        if let Some(zookeeper) = lab.zookeeper.filter(|_| self.is_pair()) {
            settings = settings
                .set("hadoop.zk.address", zookeeper)
                .set("yarn.resourcemanager.ha.id", format!("rm{number}"))
                .set("yarn.resourcemanager.store.class", format!("{SERVER}.resourcemanager.recovery.ZKRMStateStore"))
                .set("yarn.resourcemanager.zk-state-store.parent-path", format!("/{}", self.id));
        }
        let conf_dir = settings.with(chosen).write(sandbox, &format!("{name}/conf"), lab.log_level);
        let command = lab.jvm.command(&conf_dir, &format!("{SERVER}.resourcemanager.ResourceManager"));
        let mut address = RmAddress { id: format!("rm{number}"), ..RmAddress::on_host(&ip.to_string()) };
        if self.curl.is_some() {
            address.web = format!("https://{ip}:8090");
        }
        ResourceManager { daemon: sandbox.daemon(&name, command), address, conf_dir }
    }

    fn spawn_node(&self, lab: &Surroundings, chosen: &Settings, number: usize) -> Node {
        let (sandbox, name) = (&lab.jvm.sandbox, format!("{}-nm{number}", self.id));
        let ip = sandbox.fresh_ip();
        let (local_dir, log_dir) = (sandbox.folder(&format!("{name}/local")), sandbox.folder(&format!("{name}/logs")));
        let mut settings = defaults::node_manager()
            .set("hadoop.tmp.dir", sandbox.folder(&name).display())
            .set("yarn.nodemanager.hostname", ip)
            .set("yarn.nodemanager.address", format!("{ip}:8041"))
            .set("yarn.nodemanager.webapp.https.address", format!("{ip}:8044"))
            .set("yarn.nodemanager.amrmproxy.address", format!("{ip}:8049"))
            .set("yarn.nodemanager.local-dirs", local_dir.display())
            .set("yarn.nodemanager.log-dirs", log_dir.display())
            .set("yarn.nodemanager.env-whitelist", lab.jvm.inherited())
            .set("yarn.nodemanager.resource.memory-mb", self.memory_mb)
            .with(chosen);
        if let Some(proxy) = &lab.proxy {
            for suffix in ["", ".rm1", ".rm2"] {
                settings = settings.set(format!("yarn.resourcemanager.scheduler.address{suffix}"), proxy);
            }
        }
        let conf_dir = settings.write(sandbox, &format!("{name}/conf"), lab.log_level);
        let daemon = sandbox.daemon(&name, lab.jvm.command(&conf_dir, &format!("{SERVER}.nodemanager.NodeManager")));
        Node { daemon, ip, conf_dir, local_dir, log_dir, name, settings, sandbox: sandbox.clone() }
    }
}

/// Each ResourceManager keeps Hadoop's usual ports, on an address of its own.
fn addresses(id: &str, hosts: &[Ipv4Addr]) -> Settings {
    let settings = Settings::from([("yarn.resourcemanager.cluster-id", id)]);
    match hosts {
        [only] => settings.set("yarn.resourcemanager.hostname", only),
        _ => hosts.iter().zip(1..).fold(
            settings.set("yarn.resourcemanager.ha.enabled", true).set("yarn.resourcemanager.ha.rm-ids", "rm1,rm2"),
            |settings, (ip, number)| {
                settings
                    .set(format!("yarn.resourcemanager.hostname.rm{number}"), ip)
                    .set(format!("yarn.resourcemanager.webapp.address.rm{number}"), format!("{ip}:8088"))
            },
        ),
    }
}

pub struct ResourceManager {
    pub daemon: Daemon,
    pub address: RmAddress,
    pub conf_dir: PathBuf,
}

pub struct Node {
    pub daemon: Daemon,
    pub ip: Ipv4Addr,
    pub conf_dir: PathBuf,
    pub local_dir: PathBuf,
    /// Holds `APPLICATION/CONTAINER/stdout` and the like, until they are aggregated.
    pub log_dir: PathBuf,
    name: String,
    settings: Settings,
    sandbox: Sandbox,
}

impl Node {
    /// Rewrites its files as its first settings plus these. New containers read them; the NodeManager does on a restart.
    pub fn configure(&self, extra: &Settings) {
        self.settings.clone().with(extra).write(&self.sandbox, &format!("{}/conf", self.name), "INFO");
    }
}

/// A running cluster. What it tells comes straight from Hadoop, never through Plait.
pub struct Subcluster {
    pub id: String,
    pub rms: Vec<ResourceManager>,
    pub nodes: Vec<Node>,
    addresses: Settings,
    curl: Option<Curl>,
}

async fn json(curl: Option<&Curl>, url: &str) -> Option<Value> {
    match curl {
        Some(curl) => curl.json(url).await,
        None => http::json(url).await,
    }
}

impl Subcluster {
    /// What a client needs to use this cluster directly.
    pub fn client_settings(&self) -> Settings {
        self.addresses.clone()
    }

    /// `ID=CONF_DIR`, as Plait's command line takes it.
    pub fn as_argument(&self) -> String {
        format!("{}={}", self.id, self.rms[0].conf_dir.display())
    }

    /// Waits until a ResourceManager is active and has all the nodes. Use it after starting a daemon again.
    pub async fn ready(&mut self) {
        let nodes = self.nodes.len();
        let webs: Vec<_> = self.rms.iter().map(|rm| rm.address.web.clone()).collect();
        let what = format!("{} to have {nodes} nodes", self.id);
        let probe = async || {
            for web in &webs {
                let metrics = json(self.curl.as_ref(), &format!("{web}/ws/v1/cluster/metrics")).await;
                if metrics.is_some_and(|metrics| metrics["clusterMetrics"]["activeNodes"] == nodes) {
                    return Some(());
                }
            }
            None
        };
        let alive = self.rms.iter_mut().map(|rm| &mut rm.daemon).find_map(|rm| rm.is_running().then_some(rm));
        alive.expect("a running ResourceManager").until(&what, probe).await;
    }

    /// The index in `rms` of the active ResourceManager, once there is one.
    pub async fn active(&self) -> usize {
        eventually(&format!("an active ResourceManager in {}", self.id), async || {
            for (index, rm) in self.rms.iter().enumerate() {
                let info = json(self.curl.as_ref(), &format!("{}/ws/v1/cluster/info", rm.address.web)).await;
                if info.is_some_and(|info| info["clusterInfo"]["haState"] == "ACTIVE") {
                    return Some(index);
                }
            }
            None
        })
        .await
    }

    /// The active ResourceManager's answer to a GET of `/ws/v1/cluster/PATH`.
    pub async fn rest(&self, path: &str) -> Value {
        let url = format!("{}/ws/v1/cluster/{path}", self.rms[self.active().await].address.web);
        eventually(&url, async || json(self.curl.as_ref(), &url).await).await
    }

    /// Every application that it remembers, secondaries included, as REST shows them.
    pub async fn applications(&self) -> Vec<Value> {
        self.rest("apps").await["apps"]["app"].as_array().cloned().unwrap_or_default()
    }

    pub async fn application(&self, app: ApplicationId) -> Option<Value> {
        let id = app.to_string();
        self.applications().await.into_iter().find(|listed| listed["id"] == id.as_str())
    }

    /// Waits for the application to end here, and gives `SUCCEEDED`, `FAILED` or `KILLED`.
    pub async fn final_status(&self, app: ApplicationId) -> Value {
        eventually(&format!("{app} to end in {}", self.id), async || {
            Some(self.application(app).await?["finalStatus"].take()).filter(|status| status != "UNDEFINED")
        })
        .await
    }

    /// The application's containers that its nodes were asked to start, by their audit logs.
    pub fn containers(&self, app: ApplicationId) -> BTreeSet<ContainerId> {
        let logs: String = self.nodes.iter().map(|node| node.daemon.log()).collect();
        let marker = format!("RESULT=SUCCESS\tAPPID={app}\tCONTAINERID=");
        (logs.lines().filter(|line| line.contains("OPERATION=Start Container Request")))
            .filter_map(|line| line.split_once(&marker)?.1.split_whitespace().next()?.parse().ok())
            .collect()
    }

    /// Waits until no container holds any of its memory.
    pub async fn idle(&self) {
        let free = async || (self.rest("metrics").await["clusterMetrics"]["allocatedMB"] == 0).then_some(());
        eventually(&format!("{} to be idle", self.id), free).await;
    }
}
