//! Two stock clusters, and each of Plait's roles twice on Redis with Sentinel.
//!
//! Plait's roles and Redis call out through the relays, and clients reach the Routers through them. A master reaches
//! its proxy directly, and so does a NodeManager its RM.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use futures::future::join_all;
use plait_harness::{Cluster, Daemon, Lab, Plait, Redis, Scheduler, eventually, http};
use plait_store::Store;
use tokio::net::TcpStream;

use crate::disk::SmallDisk;
use crate::network::Network;
use crate::{Part, Violation};

/// The queues that jobs name, each after its way of spanning. No RM has them.
pub(crate) const QUEUES: [&str; 3] = ["spill", "weighted", "broadcast"];
/// The RMs' name for all of those. A job that is anywhere else was not routed by the policy.
pub(crate) const REAL_QUEUE: &str = "root.etl";
/// Enough that no job fails because faults happened to strike each of its masters.
pub(crate) const MOST_ATTEMPTS: i32 = 10;
const RM_PORTS: [u16; 4] = [8030, 8032, 8033, 8088];
const ROUTER_PORTS: [u16; 3] = [8050, 8051, 8089];
const LONGER_THAN_A_CAMPAIGN_MS: u32 = 3 * 3_600_000;
const SIGTERM: i32 = 15;

pub(crate) struct Fleet {
    pub lab: Lab,
    pub redis: Redis,
    pub network: Network,
    pub plait: Plait,
    /// A copy, so that a build does not change what is tested.
    pub binary: PathBuf,
    /// As clients and proxies reach them.
    pub routers: Vec<Ipv4Addr>,
    pub roles: BTreeMap<Part, Daemon>,
    /// One for each proxy, or none.
    pub disks: Vec<SmallDisk>,
    crashes: Vec<Violation>,
}

impl Fleet {
    pub(crate) async fn start(original: &Path, small_disks: bool) -> Self {
        let lab = start_hadoop().await;
        let sandbox = lab.sandbox().clone();
        let binary = sandbox.dir().join("plait");
        std::fs::copy(original, &binary).unwrap_or_else(|error| panic!("cannot copy {}: {error}", original.display()));
        let names = lab.clusters.iter().filter(|_| small_disks).map(|cluster| format!("disk-{}", cluster.id));
        let disks = join_all(names.map(async |name| SmallDisk::mount(&sandbox, &name).await)).await;
        let network = Network::new(&sandbox);
        let redis = Redis::sentinel_behind(&sandbox, |ip, port| network.front(ip, &[port])).await;
        redis.fail_over_unaided().await;
        let apply = async || Store::open(&redis.url).await.ok()?.apply_policy(&policy(), "ada", "", None).await.ok();
        eventually("Redis to take the policy", apply).await;

        let plait = Plait::new(&binary, &sandbox);
        let (routers, roles, crashes) = (Vec::new(), BTreeMap::new(), Vec::new());
        let mut fleet = Self { lab, redis, network, plait, binary, routers, roles, disks, crashes };
        let store = fleet.redis.url.clone();
        for number in 0..2 {
            let ip = sandbox.fresh_ip();
            fleet.routers.push(fleet.network.front(ip, &ROUTER_PORTS));
            fleet.spawn(Part::Router(number), &["router", "--store", &store, "--bind", &ip.to_string()]);
            fleet.spawn(Part::Generator(number), &["gpg", "--store", &store]);
        }
        for number in 0..2 {
            fleet.join(number).await;
        }
        fleet.ready().await;
        fleet
    }

    /// Starts a cluster's agent, and the proxy of its one node.
    async fn join(&mut self, number: usize) {
        let cluster = &self.lab.clusters[number];
        let (node, (rm, _)) = (&cluster.nodes[0], cluster.rms[0].address.client.split_once(':').expect("host:port"));
        let home = format!("{}={}", cluster.id, self.network.front(rm.parse().expect("an IP address"), &RM_PORTS));
        let (routers, ip, conf) = (self.router_option(), node.ip.to_string(), node.conf_dir.display().to_string());
        let site = ["node", "--subcluster", &home, "--proxy", &format!("{ip}:8049"), &routers];
        node.configure(&self.plait.site(&site).await);
        let folder = self.disks.get(number).map_or(self.lab.sandbox().dir(), |disk| &disk.path);
        let data = folder.join(format!("proxy-{}", cluster.id)).display().to_string();

        self.spawn(Part::Agent(number), &["agent", "--store", &self.redis.url.clone(), "--subcluster", &home]);
        let proxy = ["amrmproxy", "--home", &home, "--bind", &ip, "--hadoop-conf", &conf, "--data", &data, &routers];
        self.spawn(Part::Proxy(number), &proxy);
    }

    fn spawn(&mut self, part: Part, words: &[&str]) {
        let name = format!("plait-{part:?}").to_lowercase().replace('(', "-").replace(')', "");
        self.roles.insert(part, self.lab.sandbox().daemon(&name, self.plait.command(words)));
    }

    pub(crate) fn router_option(&self) -> String {
        format!("--router={},{}", self.routers[0], self.routers[1])
    }

    /// Waits until the Routers and the proxies serve, and revives any role meanwhile.
    pub(crate) async fn ready(&mut self) {
        eventually("Plait to be ready", async || {
            self.revive().await;
            for router in &self.routers {
                http::get(&format!("http://{router}:8089/readyz")).await.ok().filter(|it| it.status() == 200)?;
            }
            for cluster in &self.lab.clusters {
                TcpStream::connect((cluster.nodes[0].ip, 8049)).await.ok()?;
            }
            Some(())
        })
        .await;
    }

    /// Starts the roles that have ended, as systemd would. One may exit because it found no store, but none may crash.
    pub(crate) async fn revive(&mut self) {
        for (&part, daemon) in &mut self.roles {
            if !daemon.is_running() {
                // An upgrade's SIGTERM may come before the role listens for it.
                let signal = daemon.terminate().await.signal().filter(|signal| *signal != SIGTERM);
                self.crashes.extend(signal.map(|signal| Violation::Crash { part, signal }));
                daemon.start();
            }
        }
    }

    pub(crate) fn panics_and_crashes(&self) -> Vec<Violation> {
        let panic_of = |(part, daemon): (&Part, &Daemon)| {
            let line = daemon.log().lines().find(|line| line.contains("panicked at"))?.to_owned();
            Some(Violation::Panic { part: *part, line })
        };
        self.roles.iter().filter_map(panic_of).chain(self.crashes.iter().cloned()).collect()
    }
}

/// Under `random`, a job whose record is lost would go to the other cluster every second time.
fn policy() -> String {
    let rename = format!("rename = {{ sc1 = '{REAL_QUEUE}', sc2 = '{REAL_QUEUE}' }}");
    QUEUES.map(|span| format!("[queue.{span}]\nroute = 'random'\nspan = '{span}'\n{rename}\n")).concat()
}

async fn start_hadoop() -> Lab {
    let clusters = [("sc1", Scheduler::Capacity), ("sc2", Scheduler::Fair)];
    let roomy = |(id, scheduler)| Cluster::new(id, scheduler).memory_mb(64 << 10);
    (clusters.map(roomy).into_iter().fold(Lab::builder("campaign"), |lab, cluster| lab.cluster(cluster)))
        .set("yarn.nodemanager.resource.cpu-vcores", 512)
        .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 500)
        .set("yarn.resourcemanager.am.max-attempts", MOST_ATTEMPTS)
        .set("mapreduce.am.max-attempts", MOST_ATTEMPTS)
        // The RMs must neither forget a job, nor sweep up what Plait has leaked.
        .set("yarn.resourcemanager.max-completed-applications", 100_000)
        .set("yarn.am.liveness-monitor.expiry-interval-ms", LONGER_THAN_A_CAMPAIGN_MS)
        .set("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", LONGER_THAN_A_CAMPAIGN_MS)
        .start()
        .await
}
