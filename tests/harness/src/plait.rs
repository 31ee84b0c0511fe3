//! The `plait` binary, run as an operator would run it.

use std::{net::Ipv4Addr, path::PathBuf, process::Command};

use crate::{Certificates, Curl, Daemon, Kdc, Lab, Node, Run, Sandbox, Settings, Subcluster, eventually, http};

const SECRETS: [(&str, &str); 2] =
    [("PLAIT_OPERATOR_SECRET", Plait::OPERATOR_SECRET), ("PLAIT_NODE_SECRET", Plait::NODE_SECRET)];

/// Starts Plait's roles and commands in a sandbox. They share one pair of secrets.
#[derive(Clone)]
pub struct Plait {
    binary: PathBuf,
    sandbox: Sandbox,
    variables: Vec<(&'static str, String)>,
    /// For web ports that demand TLS.
    curl: Option<Curl>,
}

impl Plait {
    pub const OPERATOR_SECRET: &str = "the-operator-secret-of-tests";
    pub const NODE_SECRET: &str = "the-node-secret-of-tests";

    /// In a test, `binary` is `env!("CARGO_BIN_EXE_plait")`.
    pub fn new(binary: impl Into<PathBuf>, sandbox: &Sandbox) -> Self {
        Self { binary: binary.into(), sandbox: sandbox.clone(), variables: Vec::new(), curl: None }
    }

    /// Its roles have the keytab and the certificate, and its commands know whom to trust.
    pub fn secure(mut self, kdc: &Kdc, certificates: &Certificates) -> Self {
        self.variables.extend([
            ("PLAIT_KEYTAB", kdc.keytab("plait")),
            ("PLAIT_PRINCIPAL", Kdc::PLAIT.to_owned()),
            ("PLAIT_ROUTER_PRINCIPAL", Kdc::PLAIT.to_owned()),
            ("PLAIT_TLS_CERT", certificates.certificate.clone()),
            ("PLAIT_TLS_KEY", certificates.key.clone()),
            ("PLAIT_TLS_CA", certificates.authority.clone()),
        ]);
        Self { curl: Some(Curl::without_ticket(&self.sandbox, certificates)), ..self }
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.binary);
        command.envs(SECRETS).envs(self.variables.iter().cloned()).args(words);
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
        self.up_with(lab, &[]).await
    }

    pub async fn up_with(&self, lab: &Lab, options: &[&str]) -> Router {
        let mut command = self.command(&["up", "--bind", &lab.plait_ip.to_string()]);
        command.args(options).arg("--data").arg(self.sandbox.dir().join("plait-data"));
        for cluster in &lab.clusters {
            command.args(["--subcluster", &cluster.as_argument()]);
            for node in &cluster.nodes {
                command.args(["--local-dir", &format!("{}={}", cluster.id, node.local_dir.display())]);
            }
        }
        self.serve("plait-up", command, lab.plait_ip).await
    }

    /// `plait up` with its built-in sub-clusters, on an address of its own, once each of them has reported.
    pub async fn built_in(&self, options: &[&str]) -> Router {
        let ip = self.sandbox.fresh_ip();
        let mut command = self.command(&["up", "--data", "plait-data", "--bind", &ip.to_string()]);
        command.args(options);
        let up = self.serve("plait-up", command, ip).await;
        let have_reported = |status: String| (!status.contains("\"usage\": null")).then_some(());
        eventually("the agents", async || have_reported(up.cli(&["status", "--json"]).succeed().await.stdout)).await;
        up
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

    /// Starts a `plait up` or a `plait router` that binds `ip`.
    pub async fn serve(&self, name: &str, command: Command, ip: Ipv4Addr) -> Router {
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
        let is_ready = async || match &self.plait.curl {
            Some(curl) => curl.fetch(&url, &[]).await.status == 200,
            None => http::get(&url).await.is_ok_and(|answer| answer.status() == 200),
        };
        self.daemon.until(&url, async || is_ready().await.then_some(())).await;
    }

    pub fn client_address(&self) -> String {
        format!("{}:8050", self.ip)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}:8089{path}", if self.plait.curl.is_some() { "https" } else { "http" }, self.ip)
    }

    pub fn console(&self, path: &str) -> String {
        format!("http://{}:8051{path}", self.ip)
    }

    /// A page of the console, as an operator gets it.
    pub async fn console_page(&self, path: &str) -> http::Answer {
        let proof = format!("Bearer {}", Plait::OPERATOR_SECRET);
        http::send(::http::Request::get(self.console(path)).header("authorization", proof).body("")?).await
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

    /// `plait WORDS...` with a Kerberos ticket in place of the operator's secret.
    pub fn cli_with(&self, ticket: &std::path::Path, words: &[&str]) -> Run {
        let mut command = self.plait.command(words);
        command.env("PLAIT_ROUTER", self.ip.to_string()).env_remove("PLAIT_OPERATOR_SECRET").env("KRB5CCNAME", ticket);
        // Or it would find the secret that a `plait up` has left.
        command.env("PLAIT_CONFIG", "/dev/null");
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
