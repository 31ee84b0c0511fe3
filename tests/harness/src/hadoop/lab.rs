use std::{collections::BTreeMap, net::Ipv4Addr, path::PathBuf};

use plait_proto::yarn::ApplicationId;

use super::{
    Client, Cluster, Services, Settings, Subcluster,
    archive::archive,
    defaults,
    jvm::{FRUGAL, FULL_SPEED, Jvm, REFERENCE_VERSION, fetch},
    peer,
};
use crate::{Daemon, Kdc, Sandbox};

/// Stock YARN clusters that know nothing of one another.
pub struct Lab {
    pub clusters: Vec<Subcluster>,
    /// Where the nodes of a [`LabBuilder::proxied`] lab expect Plait.
    pub plait_ip: Ipv4Addr,
    /// Hadoop's own Router, after [`LabBuilder::java_federation`].
    pub java_router: Option<peer::JavaRouter>,
    /// After [`LabBuilder::services`].
    pub services: Option<Services>,
    _zookeeper: Option<Daemon>,
    jvm: Jvm,
    /// For the other versions of its clusters.
    other_jvms: BTreeMap<String, Jvm>,
    client_defaults: Settings,
    extra_flags: Vec<String>,
}

impl Lab {
    pub fn builder(name: &str) -> LabBuilder {
        LabBuilder {
            sandbox: Sandbox::new(name),
            clusters: Vec::new(),
            settings: Settings::default(),
            extra_flags: Vec::new(),
            equal_epochs: false,
            proxied: false,
            java_federation: false,
            services: false,
            full_speed: false,
        }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.jvm.sandbox
    }

    pub fn cluster(&self, id: &str) -> &Subcluster {
        self.clusters.iter().find(|cluster| cluster.id == id).expect("a cluster of this lab")
    }

    pub fn cluster_mut(&mut self, id: &str) -> &mut Subcluster {
        self.clusters.iter_mut().find(|cluster| cluster.id == id).expect("a cluster of this lab")
    }

    /// The clusters whose nodes have started a container of this application.
    pub fn ran_in(&self, app: ApplicationId) -> Vec<&str> {
        let used = self.clusters.iter().filter(|cluster| !cluster.containers(app).is_empty());
        used.map(|cluster| cluster.id.as_str()).collect()
    }

    /// How many of its containers have been started in all, the master's included.
    pub fn containers(&self, app: ApplicationId) -> usize {
        self.clusters.iter().map(|cluster| cluster.containers(app).len()).sum()
    }

    /// Waits until no container holds memory in any cluster.
    pub async fn idle(&self) {
        for cluster in &self.clusters {
            cluster.idle().await;
        }
    }

    /// Stock clients with these settings, which must at least say where the ResourceManager is.
    pub fn client(&self, settings: &Settings) -> Client {
        self.client_of(REFERENCE_VERSION, settings)
    }

    /// The same, in the version of one of the clusters.
    pub fn client_of(&self, version: &str, settings: &Settings) -> Client {
        let jvm = if version == REFERENCE_VERSION { &self.jvm } else { &self.other_jvms[version] };
        Client::new(jvm.clone(), &self.client_defaults.clone().with(settings), self.extra_flags.clone())
    }
}

pub struct LabBuilder {
    sandbox: Sandbox,
    clusters: Vec<Cluster>,
    settings: Settings,
    extra_flags: Vec<String>,
    equal_epochs: bool,
    proxied: bool,
    java_federation: bool,
    services: bool,
    full_speed: bool,
}

/// What a lab decides for one of its clusters.
pub(super) struct Surroundings<'a> {
    pub jvm: Jvm,
    pub settings: &'a Settings,
    pub log_level: &'static str,
    pub epoch: usize,
    pub zookeeper: Option<&'a str>,
    pub proxy: Option<String>,
}

impl LabBuilder {
    /// For what must run or exist before Hadoop does, such as a KDC and its keytabs.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn cluster(mut self, cluster: Cluster) -> Self {
        self.clusters.push(cluster);
        self
    }

    /// A setting for every daemon and client.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.settings = self.settings.set(key, value);
        self
    }

    /// A flag for every JVM, those in containers included.
    pub fn jvm_flag(mut self, flag: impl Into<String>) -> Self {
        self.extra_flags.push(flag.into());
        self
    }

    /// Turns security on. The KDC must be in this lab's sandbox.
    pub fn kerberos(mut self, kdc: &Kdc) -> Self {
        self.settings = self.settings.with(&kdc.settings());
        let flag = format!("-Djava.security.krb5.conf={}", self.sandbox.dir().join("krb5.conf").display());
        self.jvm_flag(flag)
    }

    /// Leaves every cluster at epoch 0, so that their container ids clash.
    pub fn equal_epochs(self) -> Self {
        Self { equal_epochs: true, ..self }
    }

    /// Every node names the AMRMProxy at [`Lab::plait_ip`] as its scheduler.
    pub fn proxied(self) -> Self {
        Self { proxied: true, ..self }
    }

    /// All nodes upload the logs of ended applications to one folder.
    pub fn log_aggregation(self) -> Self {
        Self { settings: self.settings.with(&defaults::log_aggregation(&self.sandbox)), ..self }
    }

    /// Adds HDFS as the default file system, with the aggregated logs on it, and the JobHistory and Timeline servers.
    pub fn services(self) -> Self {
        Self { services: true, ..self }
    }

    /// Adds Hadoop's own Router, and turns on its AMRMProxy in each NodeManager.
    pub fn java_federation(self) -> Self {
        Self { java_federation: true, ..self }
    }

    /// Tunes the JVMs for throughput instead of a quick start, and logs warnings only.
    pub fn full_speed(self) -> Self {
        Self { full_speed: true, ..self }
    }

    /// Starts everything, and waits until each cluster has all its nodes.
    pub async fn start(self) -> Lab {
        let archive = if self.full_speed { None } else { Some(archive(&fetch(&["hadoop", REFERENCE_VERSION])).await) };
        self.launch(archive).await
    }

    pub(super) async fn launch(self, archive: Option<PathBuf>) -> Lab {
        let sandbox = &self.sandbox;
        let plait_ip = sandbox.fresh_ip();
        let (tuning, log_level) = if self.full_speed { (&FULL_SPEED[..], "WARN") } else { (&FRUGAL[..], "INFO") };
        let jvm_of = |version: &str| {
            let archive = archive.iter().filter(|_| version == REFERENCE_VERSION);
            let flags: Vec<_> = (tuning.iter().map(ToString::to_string))
                .chain(archive.map(|archive| format!("-XX:SharedArchiveFile={}", archive.display())))
                .chain(self.extra_flags.iter().cloned())
                .collect();
            Jvm::new(sandbox, fetch(&["hadoop", version]).join("lib"), &flags)
        };
        let jvm = jvm_of(REFERENCE_VERSION);
        let versions = self.clusters.iter().filter_map(|cluster| cluster.version.clone());
        let other_jvms: BTreeMap<_, _> = versions.map(|version| (version.clone(), jvm_of(&version))).collect();
        let mut services = if self.services { Some(Services::start(&jvm).await) } else { None };
        let chosen = services.as_ref().map(Services::settings).unwrap_or_default().with(&self.settings);

        let needs_zookeeper = self.java_federation || self.clusters.iter().any(Cluster::is_pair);
        let (zookeeper, quorum) = if needs_zookeeper { Some(start_zookeeper(&jvm).await) } else { None }.unzip();
        let mut settings = defaults::everyone();
        let mut java_router = None;
        let peer_store = quorum.as_deref().filter(|_| self.java_federation);
        if let Some(quorum) = peer_store {
            settings = settings.with(&peer::settings(quorum));
            // It goes first, as daemons that race to create the store's folders fail.
            java_router = Some(peer::start_router(&jvm, settings.clone().with(&chosen), log_level).await);
        }
        let settings = settings.with(&chosen);

        let mut clusters: Vec<_> = (self.clusters.iter().zip(1..))
            .map(|(cluster, number)| {
                cluster.spawn(Surroundings {
                    jvm: cluster.version.as_ref().map_or(&jvm, |version| &other_jvms[version]).clone(),
                    settings: &settings,
                    log_level,
                    epoch: if self.equal_epochs { 0 } else { 1000 * number },
                    zookeeper: quorum.as_deref(),
                    proxy: self.proxied.then(|| format!("{plait_ip}:8049")),
                })
            })
            .collect();
        if let Some(services) = &mut services {
            services.join(clusters.iter().flat_map(|cluster| &cluster.nodes)).await;
        }
        for cluster in &mut clusters {
            cluster.ready().await;
            if let Some(quorum) = peer_store {
                peer::joined(&jvm, quorum, &cluster.id).await;
            }
        }
        let client_defaults = defaults::everyone().with(&defaults::client(sandbox)).with(&chosen);
        let extra_flags = self.extra_flags;
        Lab {
            clusters,
            plait_ip,
            java_router,
            services,
            _zookeeper: zookeeper,
            jvm,
            other_jvms,
            client_defaults,
            extra_flags,
        }
    }
}

async fn start_zookeeper(jvm: &Jvm) -> (Daemon, String) {
    let sandbox = &jvm.sandbox;
    let (ip, data) = (sandbox.fresh_ip(), sandbox.folder("zookeeper/data"));
    let config = format!(
        "dataDir={}\nclientPortAddress={ip}\nclientPort=2181\nadmin.enableServer=false\nforceSync=no\npreAllocSize=1024\n",
        data.display()
    );
    let conf = Settings::default().write(sandbox, "zookeeper/conf", "WARN");
    let mut command = jvm.command(&conf, "org.apache.zookeeper.server.ZooKeeperServerMain");
    command.arg(sandbox.write("zookeeper/zoo.cfg", config));
    let (mut daemon, address) = (sandbox.daemon("zookeeper", command), format!("{ip}:2181"));
    daemon.listening(&address).await;
    (daemon, address)
}
