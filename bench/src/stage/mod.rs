//! The sides of a comparison, all in front of the same two ResourceManagers.
//!
//! `hadoop` starts those, `relay` starts HAProxy, and `replay` stands in for them at sizes that they cannot hold.
//! `jobs` gives them applications.

mod hadoop;
pub(crate) mod jobs;
mod relay;
mod replay;

use std::{collections::HashMap, env, net::Ipv4Addr, slice, sync::Arc};

use anyhow::Context;
use plait_harness::{Certificates, Daemon, JavaRouter, Kdc, Lab, LabBuilder, Plait, Redis, Router};
use plait_ipc::{Client, Endpoints, Identity, Initiator, Protection, Security, kerberos::Login};
use plait_proto::protocol;

use self::{jobs::Application, relay::Relay, replay::Replay};
use crate::workloads::{Port, Scene, Work, Workload};

const CLUSTERS: [&str; 2] = ["sc1", "sc2"];
const ROOMY_GIGABYTES: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Side {
    /// Plait's Router or AMRMProxy
    Plait,
    /// Hadoop's Router, or the NodeManager that holds its AMRMProxy
    Java,
    /// HAProxy as a TCP relay
    Relay,
    /// The ResourceManagers themselves
    Direct,
}

impl Side {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plait => "Plait",
            Self::Java => "Hadoop's federation",
            Self::Relay => "HAProxy as a TCP relay",
            Self::Direct => "The ResourceManagers themselves",
        }
    }

    pub(crate) fn federates(self) -> bool {
        matches!(self, Self::Plait | Self::Java)
    }
}

pub(crate) struct Stage {
    pub lab: Lab,
    pub router: Router,
    /// Beside the first sub-cluster's node, once it is needed.
    proxy: Option<Daemon>,
    plait: Plait,
    agents: Vec<Daemon>,
    relay: Relay,
    replay: Option<Replay>,
    java_proxy_ip: Ipv4Addr,
    scene: Scene,
    /// Who the load is, on a secure stage.
    login: Option<Arc<Login>>,
    /// Applications that wait for ever, by their type.
    waiting: HashMap<String, Vec<Application>>,
    _stores: (Redis, Option<Kdc>),
}

impl Stage {
    pub(crate) async fn start(lab: LabBuilder, scene: Scene, with_java: bool) -> anyhow::Result<Self> {
        eprintln!("Starting Hadoop, the relay and Plait in {}", lab.sandbox().dir().display());
        let sandbox = lab.sandbox().clone();
        let kdc = if scene == Scene::Secure { Some(Kdc::start(&sandbox).await) } else { None };
        let java_proxy_ip = sandbox.fresh_ip();
        let lab = hadoop::start(lab, kdc.as_ref(), with_java.then_some(java_proxy_ip)).await;

        let redis = Redis::single(&sandbox).await;
        let mut plait = Plait::new(env::current_exe()?.with_file_name("plait"), &sandbox);
        let mut login = None;
        if let Some(kdc) = &kdc {
            plait = plait.secure(kdc, &Certificates::issue(&sandbox).await);
            login = Some(Arc::new(Login::from_keytab(kdc.keytab("alice").as_ref(), "alice@LAB", "lab")?));
        }
        let agents: Vec<_> = lab.clusters.iter().map(|cluster| plait.agent(&redis.url, cluster)).collect();
        for agent in &agents {
            plait_harness::eventually("an agent", async || agent.log().contains("is watching").then_some(())).await;
        }
        // Most load comes from one user, and the other sides set it no limit.
        let router = plait.router(&redis.url, &["--user-rate", "10000000"]).await;
        let relay = Relay::start(&lab).await;
        let (waiting, _stores) = (HashMap::new(), (redis, kdc));
        Ok(Self {
            lab,
            router,
            proxy: None,
            plait,
            agents,
            relay,
            replay: None,
            java_proxy_ip,
            scene,
            login,
            waiting,
            _stores,
        })
    }

    /// Brings about the workload's scene.
    pub(crate) async fn prepare(&mut self, workload: &Workload) -> anyhow::Result<()> {
        if self.scene < workload.scene {
            if workload.scene == Scene::Replayed {
                self.replace_resource_managers().await?;
            }
            if let Some(java) = &mut self.lab.java_router {
                java.limit_heap(ROOMY_GIGABYTES);
                java.daemon.start();
                java.ready().await;
            }
            self.scene = workload.scene;
        }
        if let Some(replay) = &self.replay {
            replay.multiply(workload)?;
        } else if let Work::Applications(count) = workload.work {
            self.listed(count).await?;
        }
        if matches!(self.scene, Scene::Roomy | Scene::Replayed) {
            // So that its memory is this workload's alone.
            self.router.daemon.start();
            self.router.ready().await;
        }
        if workload.port == Port::Scheduler {
            self.proxy().await;
        }
        Ok(())
    }

    async fn replace_resource_managers(&mut self) -> anyhow::Result<()> {
        self.listed(2).await?;
        let recordings = Replay::record(&self.lab, &jobs::listed_type(2)).await?;
        (self.agents, self.proxy) = (Vec::new(), None);
        for cluster in &mut self.lab.clusters {
            cluster.nodes.clear();
            cluster.rms[0].daemon.kill();
        }
        self.replay = Some(Replay::serve(recordings).await?);
        Ok(())
    }

    pub(crate) async fn proxy(&mut self) -> &mut Daemon {
        let home = &self.lab.clusters[0];
        let proxy = match self.proxy.take() {
            Some(running) => running,
            None => {
                self.router.apply_policy(jobs::POLICY).await;
                self.plait.amrmproxy(home, &home.nodes[0], slice::from_ref(&self.router)).await
            }
        };
        self.proxy.insert(proxy)
    }

    fn java_router(&self) -> anyhow::Result<&JavaRouter> {
        self.lab.java_router.as_ref().context("Hadoop's Router was not started")
    }

    /// `host:port`, for calls about what lives in the sub-cluster at that index.
    pub(crate) fn address(&self, side: Side, port: Port, home: usize) -> anyhow::Result<String> {
        let cluster = &self.lab.clusters[home];
        let ip = match (side, port) {
            (Side::Plait, Port::Scheduler) => cluster.nodes[0].ip,
            (Side::Plait, _) => self.router.ip,
            (Side::Java, Port::Scheduler) => self.java_proxy_ip,
            (Side::Java, _) => self.java_router()?.ip,
            (Side::Relay, _) => self.relay.ips[home],
            (Side::Direct, _) => hadoop::ip_of(cluster),
        };
        Ok(format!("{ip}:{}", if side.federates() { port.federated() } else { port.of_resource_manager() }))
    }

    /// The processes whose cost is that side's. Neither federation's store is among them.
    pub(crate) fn pids(&self, side: Side, port: Port) -> anyhow::Result<Vec<u32>> {
        Ok(match (side, port) {
            (Side::Plait, Port::Scheduler) => vec![self.proxy.as_ref().context("the proxy was not started")?.pid()],
            (Side::Plait, _) => vec![self.router.daemon.pid()],
            (Side::Java, Port::Scheduler) => vec![self.lab.clusters[0].nodes[0].daemon.pid()],
            (Side::Java, _) => vec![self.java_router()?.daemon.pid()],
            (Side::Relay, _) => vec![self.relay.daemon.pid()],
            (Side::Direct, _) => self.lab.clusters.iter().map(|cluster| cluster.rms[0].daemon.pid()).collect(),
        })
    }

    /// A connection of its own to that side's client port.
    pub(crate) fn client(&self, side: Side, home: usize, identity: Identity) -> anyhow::Result<Client> {
        let mut endpoints = Endpoints::new([self.address(side, Port::Rpc, home)?]);
        if let Some(login) = self.login.clone() {
            let server = if side == Side::Plait { Kdc::PLAIT } else { hadoop::PRINCIPAL }.to_owned();
            let kerberos = Some(Initiator { login, server });
            endpoints = endpoints.with_security(Security { protection: vec![Protection::Privacy], kerberos });
        }
        Ok(Client::new(endpoints, protocol::CLIENT, identity))
    }
}

impl Port {
    fn federated(self) -> u16 {
        match self {
            Self::Rpc => 8050,
            Self::Rest => 8089,
            Self::Scheduler => 8049,
        }
    }

    fn of_resource_manager(self) -> u16 {
        match self {
            Self::Rpc => 8032,
            Self::Rest => 8088,
            Self::Scheduler => 8030,
        }
    }
}
