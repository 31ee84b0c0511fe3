//! Real Redis: one server, Sentinel or Cluster, always with a password.

use std::{net::Ipv4Addr, path::PathBuf};

use crate::{Daemon, Sandbox, eventually};

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const MASTER: &str = "main";
/// Nothing fails over by itself on a crowded machine. A test that wants it to shortens this.
const CALM_MS: &str = "120000";
const ALERT_MS: &str = "2000";

pub struct Redis {
    /// What Plait is given as its store.
    pub url: String,
    pub servers: Vec<RedisServer>,
    pub sentinels: Vec<RedisServer>,
}

impl Redis {
    pub const PASSWORD: &str = "marker-sesame";

    /// One server that keeps nothing on disk.
    pub async fn single(sandbox: &Sandbox) -> Self {
        let server = RedisServer::start(sandbox, "").await;
        Self::new("redis", vec![server], Vec::new(), "")
    }

    /// One server that Plait reaches by TLS, with certificates on both sides.
    pub async fn tls(sandbox: &Sandbox) -> Self {
        let ip = sandbox.fresh_ip();
        let (cert, key) = self_signed(sandbox, ip).await;
        let (cert, key) = (cert.display(), key.display());
        let settings = format!("tls-port 6380\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}");
        let server = RedisServer::spawn(sandbox, ip, PORT, &settings).await;
        let url = format!("rediss://:{}@{ip}:6380?ca={cert}&cert={cert}&key={key}", Self::PASSWORD);
        Self { url, servers: vec![server], sentinels: Vec::new() }
    }

    /// A primary, two replicas and three Sentinels.
    pub async fn sentinel(sandbox: &Sandbox) -> Self {
        Self::sentinel_behind(sandbox, |ip, _| ip).await
    }

    /// The same, but they are known, to one another too, by the address that `front` gives for an address and a port.
    pub async fn sentinel_behind(sandbox: &Sandbox, front: impl Fn(Ipv4Addr, u16) -> Ipv4Addr) -> Self {
        let spawn = async |port, announce: &str, settings: &str| {
            let ip = sandbox.fresh_ip();
            let known_as = front(ip, port);
            let server = RedisServer::spawn(sandbox, ip, port, &format!("{announce} {known_as}\n{settings}")).await;
            RedisServer { known_as, ..server }
        };
        let mut servers = vec![spawn(PORT, "replica-announce-ip", "").await];
        let primary = format!("{} {PORT}", servers[0].known_as);
        for _ in 0..2 {
            servers.push(spawn(PORT, "replica-announce-ip", &format!("replicaof {primary}")).await);
        }
        servers[0].shows(&["INFO", "replication"], "state=online", 2).await;
        let settings = format!(
            "sentinel monitor {MASTER} {primary} 2\nsentinel auth-pass {MASTER} {}\n\
             sentinel down-after-milliseconds {MASTER} {CALM_MS}\nsentinel failover-timeout {MASTER} 5000",
            Self::PASSWORD
        );
        let mut sentinels = Vec::new();
        for _ in 0..3 {
            sentinels.push(spawn(SENTINEL_PORT, "sentinel announce-ip", &settings).await);
        }
        for sentinel in &sentinels {
            sentinel.shows(&["INFO", "sentinel"], "slaves=2,sentinels=3", 1).await;
        }
        Self::new("redis+sentinel", servers, sentinels, &format!("/{MASTER}?sentinel_password={}", Self::PASSWORD))
    }

    /// Three primaries, each with a replica.
    pub async fn cluster(sandbox: &Sandbox) -> Self {
        let mut servers = Vec::new();
        for _ in 0..6 {
            let ip = sandbox.fresh_ip();
            let settings = format!("cluster-enabled yes\ncluster-announce-ip {ip}\ncluster-node-timeout 15000");
            servers.push(RedisServer::spawn(sandbox, ip, PORT, &settings).await);
        }
        let addresses: Vec<_> = servers.iter().map(RedisServer::address).collect();
        let mut create = vec!["--cluster", "create"];
        create.extend(addresses.iter().map(String::as_str).chain(["--cluster-replicas", "1", "--cluster-yes"]));
        servers[0].cli(&create).await;
        for server in &servers {
            server.shows(&["CLUSTER", "INFO"], "cluster_state:ok", 1).await;
            server.shows(&["CLUSTER", "NODES"], "slave", 3).await;
        }
        let redis = Self::new("redis+cluster", servers, Vec::new(), "");
        redis.servers[redis.primary().await].shows(&["INFO", "replication"], "state=online", 1).await;
        redis
    }

    fn new(scheme: &str, servers: Vec<RedisServer>, sentinels: Vec<RedisServer>, rest: &str) -> Self {
        let listed = if sentinels.is_empty() { &servers } else { &sentinels };
        let hosts: Vec<_> = listed.iter().map(|server| format!("{}:{}", server.known_as, server.port)).collect();
        Self { url: format!("{scheme}://:{}@{}{rest}", Self::PASSWORD, hosts.join(",")), servers, sentinels }
    }

    /// The index in `servers` of the one that has Plait's keys, once there is one.
    pub async fn primary(&self) -> usize {
        eventually("a Redis primary", async || {
            let named = match self.sentinels.first() {
                Some(sentinel) => Some(sentinel.cli(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER]).await),
                None => None,
            };
            for (index, server) in self.servers.iter().enumerate() {
                let ip = server.known_as.to_string();
                let is_named = named.as_ref().is_none_or(|named| named.lines().next() == Some(&ip));
                // Only a primary that owns the slot takes a write.
                if is_named && server.cli(&["DEL", "{plait}:probe"]).await == "0" {
                    return Some(index);
                }
            }
            None
        })
        .await
    }

    /// Stops replication, so that the next failover loses the writes from now on. Fail over within 15 s.
    pub async fn cut_off_replicas(&self) {
        self.on_all(&["CONFIG", "SET", "masterauth", "wrong"]).await;
        self.on_all(&["CLIENT", "KILL", "TYPE", "replica"]).await;
    }

    /// `kill -9` of the primary. It returns once Redis has noticed, and promoted a replica.
    pub async fn kill_primary(&mut self) {
        let old = self.primary().await;
        self.servers[old].daemon.kill();
        self.fail_over_unaided().await;
        self.primary().await;
        self.suspect_after(CALM_MS).await;
        self.on_all(&["CONFIG", "SET", "masterauth", Self::PASSWORD]).await;
    }

    /// Has Sentinel promote a replica. The old primary does not know, and takes writes for some seconds more.
    pub async fn depose_primary(&self) {
        let old = self.primary().await;
        self.sentinels[0].shows(&["SENTINEL", "FAILOVER", MASTER], "OK", 1).await;
        eventually("another Redis primary", async || (self.primary().await != old).then_some(())).await;
        self.on_all(&["CONFIG", "SET", "masterauth", Self::PASSWORD]).await;
    }

    /// From now on, a primary that is silent for two seconds is replaced.
    pub async fn fail_over_unaided(&self) {
        self.suspect_after(ALERT_MS).await;
    }

    async fn suspect_after(&self, ms: &str) {
        for sentinel in &self.sentinels {
            sentinel.cli(&["SENTINEL", "SET", MASTER, "down-after-milliseconds", ms]).await;
        }
        self.on_all(&["CONFIG", "SET", "cluster-node-timeout", ms]).await;
    }

    async fn on_all(&self, command: &[&str]) {
        for server in &self.servers {
            server.cli(command).await;
        }
    }
}

pub struct RedisServer {
    pub daemon: Daemon,
    ip: Ipv4Addr,
    known_as: Ipv4Addr,
    port: u16,
    sandbox: Sandbox,
}

impl RedisServer {
    async fn start(sandbox: &Sandbox, settings: &str) -> Self {
        Self::spawn(sandbox, sandbox.fresh_ip(), PORT, settings).await
    }

    async fn spawn(sandbox: &Sandbox, ip: Ipv4Addr, port: u16, settings: &str) -> Self {
        let (name, password) = (format!("redis-{ip}"), Redis::PASSWORD);
        let mut config =
            format!("bind {ip}\nport {port}\ndir {}\nrequirepass {password}\n", sandbox.folder(&name).display());
        // Redis would write its title over its environment, where the reaper looks for the sandbox's mark.
        config += "set-proc-title no\n";
        if port == PORT {
            config +=
                &format!("masterauth {password}\nreplica-announce-ip {ip}\nsave \"\"\nrepl-diskless-sync-delay 0\n");
        }
        let mut command = sandbox.command("redis-server");
        command.arg(sandbox.write(&format!("{name}/redis.conf"), config + settings + "\n"));
        command.args((port == SENTINEL_PORT).then_some("--sentinel"));
        let mut server =
            Self { daemon: sandbox.daemon(&name, command), ip, known_as: ip, port, sandbox: sandbox.clone() };
        let address = server.address();
        server.daemon.listening(address).await;
        server
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }

    /// What `redis-cli` prints. That is nothing if the server is down.
    pub async fn cli(&self, args: &[&str]) -> String {
        let mut command = self.sandbox.command("redis-cli");
        command.env("REDISCLI_AUTH", Redis::PASSWORD).args(["-h", &self.ip.to_string(), "-p", &self.port.to_string()]);
        command.args(args);
        self.sandbox.run("redis-cli", command).finish().await.stdout.trim().to_owned()
    }

    async fn shows(&self, command: &[&str], text: &str, times: usize) {
        let shown = async || (self.cli(command).await.matches(text).count() == times).then_some(());
        eventually(&format!("Redis at {} to show {text}", self.address()), shown).await;
    }
}

/// A certificate for `ip`, and its key.
async fn self_signed(sandbox: &Sandbox, ip: Ipv4Addr) -> (PathBuf, PathBuf) {
    let folder = sandbox.folder(&format!("redis-{ip}"));
    let (cert, key) = (folder.join("cert.pem"), folder.join("key.pem"));
    let mut command = sandbox.command("openssl");
    command.args("req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=redis".split(' '));
    command.args(["-addext", &format!("subjectAltName=IP:{ip}"), "-addext", "basicConstraints=CA:FALSE"]);
    command.arg("-out").arg(&cert).arg("-keyout").arg(&key);
    sandbox.run("openssl", command).succeed().await;
    (cert, key)
}
