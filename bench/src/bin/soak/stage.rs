//! Each of Plait's roles as its own process, in front of built-in sub-clusters that run in this one.

use std::env;
use std::path::PathBuf;

use plait_harness::{Daemon, PATIENCE, Plait, Redis, Router, Sandbox, Settings, eventually};
use plait_subcluster::builtin::{self, Size};
use tokio_util::sync::CancellationToken;

const SUBCLUSTERS: [&str; 3] = ["sc1", "sc2", "sc3"];
pub(crate) const SPAN_TAG: &str = "spans";
const POLICY: &str = r#"
[queue."*"]
route = "round-robin"

[[rule]]
match = { tag = "spans" }
span = "weighted"
max_subclusters = 2
"#;
/// Small enough to be full when the warm-up ends.
const CACHED_HOMES: &str = "5000";
const METRICS_PORT: u16 = 9100;

pub(crate) struct Member {
    pub rm: builtin::Handle,
    pub proxy_address: String,
    pub proxy_folder: PathBuf,
}

pub(crate) struct Role {
    pub name: String,
    pub daemon: Daemon,
    pub metrics_url: String,
}

pub(crate) struct Stage {
    pub members: Vec<Member>,
    pub router: Router,
    /// All but the Router.
    pub roles: Vec<Role>,
    pub redis: Redis,
    pub client: plait_job::Client,
}

impl Stage {
    pub(crate) async fn start(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let plait = Plait::new(env::current_exe()?.with_file_name("plait"), sandbox);
        let redis = Redis::single(sandbox).await;
        let router = plait.router(&redis.url, &["--cached-homes", CACHED_HOMES]).await;
        let start = async |name: String, words: &[&str]| {
            let (mut command, metrics) = (plait.command(words), format!("{}:{METRICS_PORT}", sandbox.fresh_ip()));
            command.args(["--metrics", &metrics]);
            let mut daemon = sandbox.daemon(&name.replace(' ', "-"), command);
            daemon.listening(&metrics).await;
            Role { name, daemon, metrics_url: format!("http://{metrics}/metrics") }
        };

        let mut roles = vec![start("Generator".into(), &["gpg", "--store", &redis.url, "--keep-records", "3s"]).await];
        let mut members = Vec::new();
        for (epoch, id) in (0..).step_by(1000).zip(SUBCLUSTERS) {
            let config = builtin::Config::simulated(id, sandbox.folder(id)).with_nodes(8, Size::new(1 << 17, 1024));
            let config = builtin::Config { epoch, bind: sandbox.fresh_ip().into(), ..config };
            let rm = builtin::start(config, CancellationToken::new()).await?;
            let conf = format!("{id}={}", write_settings(sandbox, id, &rm).display());
            roles.push(start(format!("Agent {id}"), &["agent", "--store", &redis.url, "--subcluster", &conf]).await);

            let (ip, local_dir) = (sandbox.fresh_ip().to_string(), format!("{id}={}", rm.local_dirs()[0].display()));
            let (router, data) = (router.ip.to_string(), format!("proxy-{id}"));
            let places = ["--home", &conf, "--local-dir", &local_dir, "--router", &router, "--bind", &ip];
            roles.push(start(format!("Proxy {id}"), &[&["amrmproxy", "--data", &data][..], &places].concat()).await);
            members.push(Member { rm, proxy_address: format!("{ip}:8049"), proxy_folder: sandbox.folder(&data) });
        }
        let have_reported = async || {
            let status = router.cli(&["status", "--json"]).succeed().await.stdout;
            (status.matches("\"usage\": {").count() >= SUBCLUSTERS.len()).then_some(())
        };
        eventually("the agents' reports", have_reported).await;
        router.apply_policy(POLICY).await;
        let client = plait_job::Client::new([router.client_address()], "soak").with_patience(PATIENCE);
        Ok(Self { members, router, roles, redis, client })
    }
}

/// Returns the folder.
fn write_settings(sandbox: &Sandbox, id: &str, rm: &builtin::Handle) -> PathBuf {
    let address = rm.address();
    let ports = [
        ("address", &*address.client),
        ("scheduler.address", &address.scheduler),
        ("admin.address", &address.admin),
        ("webapp.address", address.web.trim_start_matches("http://")),
    ];
    let set = |settings: Settings, (key, value)| settings.set(format!("yarn.resourcemanager.{key}"), value);
    ports.into_iter().fold(Settings::default(), set).write(sandbox, &format!("conf-{id}"), "WARN")
}
