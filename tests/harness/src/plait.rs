//! The `plait` binary, run as an operator would run it.

use std::{net::Ipv4Addr, path::PathBuf, process::Command};

use crate::{Daemon, Lab, Node, Run, Sandbox, Settings, Subcluster, http};

const SECRETS: [(&str, &str); 2] =
    [("PLAIT_OPERATOR_SECRET", "the-operator-secret-of-tests"), ("PLAIT_NODE_SECRET", "the-node-secret-of-tests")];

/// Starts Plait's roles and commands in a sandbox. They share one pair of secrets.
#[derive(Clone)]
pub struct Plait {
    binary: PathBuf,
    sandbox: Sandbox,
}

impl Plait {
    /// In a test, `binary` is `env!("CARGO_BIN_EXE_plait")`.
    pub fn new(binary: impl Into<PathBuf>, sandbox: &Sandbox) -> Self {
        Self { binary: binary.into(), sandbox: sandbox.clone() }
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.binary);
        command.envs(SECRETS).args(words);
        command
    }

    pub fn run(&self, words: &[&str]) -> Run {
        self.sandbox.run(&format!("plait-{}", words[0]), self.command(words))
    }

    /// The settings that `plait site WORDS...` prints.
    pub async fn site(&self, words: &[&str]) -> Settings {
        Settings::from_xml(&self.run(&[&["site"], words].concat()).succeed().await.stdout)
    }

    /// `plait up` in front of all the lab's clusters, at [`Lab::plait_ip`].
    pub async fn up(&self, lab: &Lab) -> Router {
        let mut command = self.command(&["up", "--bind", &lab.plait_ip.to_string()]);
        command.arg("--data").arg(self.sandbox.dir().join("plait-data"));
        for cluster in &lab.clusters {
            command.args(["--subcluster", &cluster.as_argument()]);
            for node in &cluster.nodes {
                command.args(["--local-dir", &format!("{}={}", cluster.id, node.local_dir.display())]);
            }
        }
        self.serve("plait-up", command, lab.plait_ip).await
    }

    /// `plait router` on an address of its own. Start the agents first: it is ready once it has probed their clusters.
    pub async fn router(&self, store: &str, options: &[&str]) -> Router {
        let ip = self.sandbox.fresh_ip();
        let mut command = self.command(&["router", "--store", store, "--bind", &ip.to_string()]);
        command.args(options);
        self.serve(&format!("plait-router-{ip}"), command, ip).await
    }

    /// `plait agent` for one cluster.
    pub fn agent(&self, store: &str, cluster: &Subcluster) -> Daemon {
        let command = self.command(&["agent", "--store", store, "--subcluster", &cluster.as_argument()]);
        self.sandbox.daemon(&format!("plait-agent-{}", cluster.id), command)
    }

    /// `plait amrmproxy` beside one node, on that node's address and port 8049.
    pub async fn amrmproxy(&self, cluster: &Subcluster, node: &Node, routers: &[Router]) -> Daemon {
        let name = format!("plait-amrmproxy-{}", node.ip);
        let mut command =
            self.command(&["amrmproxy", "--bind", &node.ip.to_string(), "--home", &cluster.as_argument()]);
        command.arg("--hadoop-conf").arg(&node.conf_dir).arg("--data").arg(self.sandbox.dir().join(&name));
        for router in routers {
            command.args(["--router", &router.ip.to_string()]);
        }
        let mut daemon = self.sandbox.daemon(&name, command);
        daemon.listening(format!("{}:8049", node.ip)).await;
        daemon
    }

    async fn serve(&self, name: &str, command: Command, ip: Ipv4Addr) -> Router {
        let mut router = Router { daemon: self.sandbox.daemon(name, command), ip, plait: self.clone() };
        router.ready().await;
        router
    }
}

/// A `plait up` or a `plait router`, on the usual ports.
pub struct Router {
    pub daemon: Daemon,
    pub ip: Ipv4Addr,
    plait: Plait,
}

impl Router {
    /// Waits for `/readyz`. Use it after starting the daemon again.
    pub async fn ready(&mut self) {
        let url = self.url("/readyz");
        self.daemon.until(&url, async || http::get(&url).await.ok().filter(|answer| answer.status() == 200)).await;
    }

    pub fn client_address(&self) -> String {
        format!("{}:8050", self.ip)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}:8089{path}", self.ip)
    }

    /// What makes stock clients take this Router for their only ResourceManager, and its proxy for the scheduler.
    pub fn client_settings(&self) -> Settings {
        let ports = [("address", 8050), ("admin.address", 8052), ("webapp.address", 8089), ("scheduler.address", 8049)];
        ports.into_iter().fold(Settings::default(), |settings, (key, port)| {
            settings.set(format!("yarn.resourcemanager.{key}"), format!("{}:{port}", self.ip))
        })
    }

    /// `plait WORDS...` as this Router's operator.
    pub fn cli(&self, words: &[&str]) -> Run {
        let mut command = self.plait.command(words);
        command.env("PLAIT_ROUTER", self.ip.to_string());
        self.plait.sandbox.run(&format!("plait-{}", words[0]), command)
    }

    /// No text is the default policy.
    pub async fn apply_policy(&self, text: &str) {
        let file = self.plait.sandbox.write("policy.toml", text);
        let [command, what] =
            if text.is_empty() { ["rollback", "0"] } else { ["apply", file.to_str().expect("a UTF-8 path")] };
        self.cli(&["policy", command, what]).succeed().await;
    }
}
