//! The sides of a comparison, all in front of the same two stock ResourceManagers.

use std::env;

use anyhow::Context;
use plait_harness::{Cluster, Daemon, Lab, LabBuilder, PATIENCE, Plait, Redis, Scheduler};
use plait_proto::yarn::{
    ApplicationId, ApplicationSubmissionContext, GetApplicationReportRequest, GetNewApplicationRequest, Resource,
    SubmitApplicationRequest,
};

use crate::load::client;

const CLUSTERS: [&str; 2] = ["sc1", "sc2"];
/// Plait's place among the sides.
pub(crate) const PLAIT: usize = 0;

pub(crate) struct Side {
    pub name: &'static str,
    /// Where to ask about an application, by its home.
    pub addresses: [String; 2],
    /// The processes whose cost is this side's.
    pub pids: Vec<u32>,
    /// Whether it gets a long warm-up. The Java Router's warms the ResourceManagers too.
    pub is_warmed: bool,
}

pub(crate) struct Application {
    pub id: ApplicationId,
    pub home: usize,
}

pub(crate) struct Stage {
    pub sides: [Side; 4],
    pub applications: Vec<Application>,
    _running: (Lab, Redis, Vec<Daemon>),
}

impl Stage {
    pub(crate) async fn start(lab: LabBuilder, applications: usize) -> anyhow::Result<Self> {
        eprintln!("Starting Hadoop, its Router, the relay and Plait");
        // With no nodes, applications stay accepted and cost nothing.
        let cluster =
            |id| Cluster::new(id, Scheduler::Capacity).nodes(0).set("yarn.resourcemanager.recovery.enabled", false);
        let lab = CLUSTERS.into_iter().fold(lab, |lab, id| lab.cluster(cluster(id)));
        let lab = lab.java_federation().full_speed().start().await;
        let (java, java_ip) = lab.java_router.as_ref().context("no Java Router")?;
        let java_address = format!("{java_ip}:8050");
        let rms = CLUSTERS.map(|id| lab.cluster(id).rms[0].address.client.clone());
        let applications = submit(applications, &java_address, &rms).await?;

        let redis = Redis::single(lab.sandbox()).await;
        let plait = Plait::new(env::current_exe()?.with_file_name("plait"), lab.sandbox());
        let mut daemons: Vec<_> = lab.clusters.iter().map(|cluster| plait.agent(&redis.url, cluster)).collect();
        // All the load comes from one user, and the other sides set it no limit.
        let router = plait.router(&redis.url, &["--user-rate", "10000000"]).await;
        let (relay, relay_addresses) = start_relay(&lab, &rms).await;

        let side = |name, addresses, pids| Side { name, addresses, pids, is_warmed: false };
        let rm_pids = lab.clusters.iter().map(|cluster| cluster.rms[0].daemon.pid()).collect();
        let sides = [
            side("Plait Router", CLUSTERS.map(|_| router.client_address()), vec![router.daemon.pid()]),
            Side { is_warmed: true, ..side("Java Router", CLUSTERS.map(|_| java_address.clone()), vec![java.pid()]) },
            side("HAProxy as a TCP relay", relay_addresses, vec![relay.pid()]),
            side("The ResourceManagers themselves", rms, rm_pids),
        ];
        daemons.extend([router.daemon, relay]);
        Ok(Self { sides, applications, _running: (lab, redis, daemons) })
    }
}

/// The Java Router knows only the applications that went through it. Plait finds them by asking.
async fn submit(count: usize, java_router: &str, rms: &[String; 2]) -> anyhow::Result<Vec<Application>> {
    let (router, rms) = (client(java_router), rms.each_ref().map(|rm| client(rm)));
    let mut applications = Vec::new();
    for _ in 0..count {
        let id = router.call(&GetNewApplicationRequest {}, PATIENCE).await?.application_id;
        let application_submission_context = ApplicationSubmissionContext {
            application_id: id,
            resource: Some(Resource { memory: 1024, virtual_cores: 1, ..Default::default() }),
            ..Default::default()
        };
        router.call(&SubmitApplicationRequest { application_submission_context }, PATIENCE).await?;
        let in_first = rms[0].call(&GetApplicationReportRequest { application_id: id }, PATIENCE).await.is_ok();
        applications.push(Application { id, home: usize::from(!in_first) });
    }
    Ok(applications)
}

/// One thread is HAProxy's cheapest way to pass a call on.
async fn start_relay(lab: &Lab, rms: &[String; 2]) -> (Daemon, [String; 2]) {
    let addresses = CLUSTERS.map(|_| format!("{}:8032", lab.sandbox().fresh_ip()));
    let mut config = String::from("global\n nbthread 1\n maxconn 1000\n");
    config += "defaults\n mode tcp\n timeout connect 10s\n timeout client 1m\n timeout server 1m\n";
    for ((id, address), rm) in CLUSTERS.iter().zip(&addresses).zip(rms) {
        config += &format!("listen {id}\n bind {address}\n server rm {rm}\n");
    }
    let mut command = lab.sandbox().command("haproxy");
    command.args(["-db", "-f"]).arg(lab.sandbox().write("haproxy.cfg", config));
    let mut relay = lab.sandbox().daemon("haproxy", command);
    relay.listening(&addresses[1]).await;
    (relay, addresses)
}
