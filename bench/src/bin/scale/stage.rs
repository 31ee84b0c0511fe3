//! Starts the processes of one size of estate.

use std::cell::Cell;
use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use plait_harness::{Daemon, PATIENCE, Plait, Redis, Router, Sandbox, eventually};

use crate::estate::{self, Estate, PROXIES};
use crate::proxies::{self, SUBCLUSTERS_IN_A_HOST};

/// Plait's own parts, in the order of [`Stage::parts`].
pub(crate) const PARTS: [&str; 5] = ["Proxies", "Router", "Agents", "Generator", "Redis"];

pub(crate) struct Stage {
    pub router: Router,
    pub client: plait_job::Client,
    pub rms: Daemon,
    /// A real `plait amrmproxy`, with no master.
    pub idle_proxy: Daemon,
    hosts: Vec<(Ipv4Addr, Daemon)>,
    agents: Daemon,
    generator: Daemon,
    redis: Redis,
    sandbox: Sandbox,
    /// By sub-cluster.
    masters_started: Vec<Cell<usize>>,
}

impl Stage {
    pub(crate) async fn start(sandbox: &Sandbox, estate: Estate) -> anyhow::Result<Self> {
        let own_binary = env::current_exe()?;
        let plait = Plait::new(own_binary.with_file_name("plait"), sandbox);
        let start_part = |name: &str, words: &[&str], rms: &[String]| {
            let mut command = sandbox.command(&own_binary);
            command.args(words).args(rms);
            sandbox.daemon(name, command)
        };
        let addresses: Vec<_> = (0..estate.subclusters).map(|_| sandbox.fresh_ip().to_string()).collect();
        let mut rms = start_part("rms", &["rms"], &addresses);
        rms.listening(format!("{}:8088", addresses[estate.subclusters - 1])).await;

        let redis = Redis::single(sandbox).await;
        let mut agents = plait.command(&["agent", "--store", &redis.url]);
        for (index, address) in addresses.iter().enumerate() {
            agents.args(["--subcluster", &format!("{}={address}", estate::name(index))]);
        }
        let agents = sandbox.daemon("agents", agents);
        let generator = sandbox.daemon("generator", plait.command(&["gpg", "--store", &redis.url]));
        let router = plait.router(&redis.url, &[]).await;
        let router_ip = router.ip.to_string();

        let mut hosts = Vec::new();
        for (first, rms) in (0..).step_by(SUBCLUSTERS_IN_A_HOST).zip(addresses.chunks(SUBCLUSTERS_IN_A_HOST)) {
            let ip = sandbox.fresh_ip();
            let words = ["proxies", &ip.to_string(), &router_ip, &first.to_string()];
            let mut host = start_part(&format!("proxies-{first}"), &words, rms);
            host.listening(proxies::address(ip, first + rms.len() - 1, PROXIES - 1)).await;
            hosts.push((ip, host));
        }
        let mut idle = plait.command(&["amrmproxy", "--router", &router_ip, "--local-dir", "idle=.", "--data", "idle"]);
        idle.args(["--home", &format!("idle={}", addresses[0]), "--bind", &sandbox.fresh_ip().to_string()]);
        let idle_proxy = sandbox.daemon("idle-proxy", idle);

        let have_reported = async || {
            let status = router.cli(&["status", "--json"]).succeed().await.stdout;
            (status.matches("\"usage\": {").count() >= estate.subclusters).then_some(())
        };
        eventually("the agents' reports", have_reported).await;
        router.apply_policy(&estate.policy()).await;
        let client = plait_job::Client::new([router.client_address()], "scale").with_patience(PATIENCE);
        let (sandbox, masters_started) = (sandbox.clone(), vec![Cell::new(0); estate.subclusters]);
        Ok(Self { router, client, rms, idle_proxy, hosts, agents, generator, redis, sandbox, masters_started })
    }

    pub(crate) fn dir(&self) -> &Path {
        self.sandbox.dir()
    }

    /// A sub-cluster's proxies take its masters in turn.
    pub(crate) fn next_proxy(&self, subcluster: usize) -> SocketAddr {
        let started = &self.masters_started[subcluster];
        let proxy = started.replace(started.get() + 1) % PROXIES;
        proxies::address(self.hosts[subcluster / SUBCLUSTERS_IN_A_HOST].0, subcluster, proxy)
    }

    /// The processes of each of [`PARTS`].
    pub(crate) fn parts(&self) -> [Vec<u32>; PARTS.len()] {
        let [router, agents, generator, redis] =
            [&self.router.daemon, &self.agents, &self.generator, &self.redis.servers[0].daemon]
                .map(|it| vec![it.pid()]);
        [self.hosts.iter().map(|(_, host)| host.pid()).collect(), router, agents, generator, redis]
    }
}
