//! `plait up` and the settings of the roles, through the real binary.

use std::{
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use plait_harness::{Daemon, Output, Sandbox};
use plait_proto::site::Site;

struct Machine {
    sandbox: Sandbox,
    ip: Ipv4Addr,
}

impl Machine {
    fn new() -> Self {
        let sandbox = Sandbox::new("up");
        Self { ip: sandbox.fresh_ip(), sandbox }
    }

    fn command(&self, words: &[&str]) -> std::process::Command {
        let mut command = self.sandbox.command(env!("CARGO_BIN_EXE_plait"));
        command.args(words).env("PLAIT_BIND", self.ip.to_string());
        command
    }

    async fn plait(&self, words: &[&str]) -> Output {
        self.sandbox.run("plait", self.command(words)).finish().await
    }

    async fn refusal(&self, words: &[&str]) -> String {
        let output = self.plait(words).await;
        assert!(!output.status.success(), "{output}");
        output.stderr
    }

    async fn up(&self, name: &str) -> Daemon {
        let mut up = self.sandbox.daemon(name, self.command(&["up", "--data", "data"]));
        let log = self.sandbox.dir().join(format!("logs/{name}.log"));
        up.until("its greeting", async || std::fs::read_to_string(&log).ok()?.find("Plait is up")).await;
        up
    }

    fn file(&self, name: &str) -> PathBuf {
        self.sandbox.dir().join("data").join(name)
    }
}

#[tokio::test]
async fn commands_find_a_local_up_and_its_policy_and_secret_outlast_a_clean_stop() {
    let machine = Machine::new();
    let mut up = machine.up("first").await;
    let client_file = std::fs::read_to_string(machine.file("client.toml")).unwrap();
    for file in ["client.toml", "node.toml"] {
        assert_eq!(machine.file(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    machine.sandbox.write("policy.toml", "[queue.etl]\nroute = \"priority\"\nweights = { sc2 = 1 }\n");
    assert!(machine.plait(&["policy", "apply", "policy.toml"]).await.status.success());
    assert!(up.terminate().await.success());

    let _up = machine.up("second").await;

    assert_eq!(std::fs::read_to_string(machine.file("client.toml")).unwrap(), client_file);
    let job = machine.plait(&["run", "--queue", "etl", "--", "true"]).await;
    assert!(job.stdout.contains("1 in sc2"), "{job}");
}

#[tokio::test]
async fn a_taken_port_or_folder_is_named() {
    let machine = Machine::new();
    for port in [8049, 8050, 8051, 8052, 8089] {
        let _taken = TcpListener::bind((machine.ip, port)).unwrap();
        let refusal = machine.refusal(&["up", "--data", "data"]).await;
        assert!(refusal.contains(&format!("cannot listen on {}:{port}", machine.ip)), "{refusal}");
    }
    let _up = machine.up("up").await;
    assert!(machine.refusal(&["up", "--data", "data"]).await.contains("another plait is using"));
}

#[tokio::test]
async fn a_role_with_bad_settings_says_what_to_change() {
    let machine = Machine::new();
    let secret = "a-marker-of-sixteen-or-more";
    machine.sandbox.write("short.toml", "operator_secret = \"short\"");
    machine.sandbox.write("equal.toml", format!("operator_secret = {secret:?}\nnode_secret = {secret:?}"));
    machine.sandbox.write("misspelt.toml", "\n\nstor = \"redis://a\"");
    for (words, cause) in [
        (&["router"][..], "set PLAIT_OPERATOR_SECRET"),
        (&["router", "--config", "short.toml"], "too easy to guess"),
        (&["router", "--config", "equal.toml"], "are equal"),
        (&["router", "--config", "misspelt.toml"], r#"line 3: "stor" is not a setting; the nearest is "store""#),
        (&["router", "--operator-secret", secret], "every user can see a command line"),
        (&["agent", "--subcluster", "a=127.0.0.1"], "pass --store"),
        (&["up", "--subcluster", "a=./nowhere"], "has no yarn-site.xml"),
        (&["up", "--subcluster", "a=127.0.0.1", "--subcluster", "b=127.0.0.1"], "the same ResourceManager"),
        (&["up", "--local-dir", "typo=/data"], "--local-dir names typo"),
        (&["status"], "start `plait up`"),
    ] {
        let refusal = machine.refusal(words).await;
        assert!(refusal.contains(cause) && !refusal.contains(secret), "{words:?}: {refusal}");
    }
}

#[tokio::test]
async fn a_node_overrides_every_scheduler_address_that_a_client_sets() {
    let machine = Machine::new();
    let site = async |words: &[&str]| {
        Site::parse(&machine.plait(&[&["site"], words, &["--router", "a--1,b,c"]].concat()).await.stdout).unwrap()
    };
    let client = site(&["client"]).await;
    let proxied = site(&["node", "--subcluster", "sc1=rm1,rm2"]).await;
    let direct = site(&["node", "--subcluster", "sc1=rm1,rm2", "--no-proxy"]).await;

    let keys: Vec<_> = client.keys().filter(|key| key.contains("scheduler.address")).collect();
    assert!(keys.iter().all(|key| proxied.is_final(key) && direct.is_final(key)));
    let values = |site: &Site| keys.iter().map(|key| site.get(key).unwrap().unwrap()).collect::<Vec<_>>();
    assert_eq!(values(&proxied), ["127.0.0.1:8049"; 4]);
    assert_eq!(values(&direct), ["rm1:8030", "rm1:8030", "rm2:8030", "rm1:8030"]);
}

#[tokio::test]
async fn a_subcluster_that_is_added_runs_jobs_at_once_and_after_a_restart() {
    let machine = Machine::new();
    let mut up = machine.up("first").await;
    let stop = tokio_util::sync::CancellationToken::new();
    let _stop = stop.clone().drop_guard();
    let config = plait_subcluster::builtin::Config::real("sc4", machine.sandbox.folder("sc4"));
    let added = plait_subcluster::builtin::start(config, stop).await.unwrap();
    added.point_masters_at(format!("{}:8049", machine.ip));
    let dirs: Vec<_> = added.local_dirs().iter().map(|dir| dir.display().to_string()).collect();
    let site = crate::federation::site_of(&added.address(), &[("yarn.nodemanager.local-dirs", &dirs.join(","))]);
    machine.sandbox.write("conf/yarn-site.xml", site);
    machine.sandbox.write("policy.toml", "[queue.'*']\nweights = { sc4 = 1 }\n");
    let runs_there = async || {
        let job = machine.plait(&["run", "--", "true"]).await;
        assert!(job.stdout.contains("1 in sc4"), "{job}");
        let has_load = async || machine.plait(&["subcluster", "list"]).await.stdout.matches("built-in").count() == 4;
        plait_harness::eventually("its agent's report", async || has_load().await.then_some(())).await;
    };

    for words in [["subcluster", "add", "sc4=./conf"], ["policy", "apply", "policy.toml"]] {
        let output = machine.plait(&words).await;
        assert!(output.status.success(), "{output}");
    }
    runs_there().await;

    assert!(up.terminate().await.success());
    let _up = machine.up("second").await;
    runs_there().await;
}

#[tokio::test]
async fn every_command_has_an_example_and_a_completion() {
    let machine = Machine::new();
    let script = machine.plait(&["completions", "bash"]).await.stdout;
    let mut paths = vec![Vec::<String>::new()];
    while let Some(path) = paths.pop() {
        let words: Vec<_> = path.iter().map(String::as_str).chain(["--help"]).collect();
        let help = machine.plait(&words).await.stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        let below: Vec<_> =
            names.filter(|name| *name != "help").map(|name| [&path[..], &[name.into()]].concat()).collect();
        assert!(!below.is_empty() || path == ["demo"] || help.contains("Example"), "{path:?} has no example");
        assert!(path.last().is_none_or(|name| script.contains(&format!(",{name})"))), "{path:?} is not completed");
        paths.extend(below);
    }
}
