//! `plait run` and `plait demo`, with real processes on built-in nodes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use plait_amrmproxy::Home;
use plait_harness::{Output, Plait, Run, Sandbox, eventually, http};
use plait_proto::control::Secret;
use plait_proto::yarn::{ContainerId, YarnApplicationState};
use plait_subcluster::builtin::{Config, Port, Recovery, Usage};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::builtin::Lone;
use crate::federation::id;

/// A task that leaves its process id in `FOLDER/started/INDEX`, with a child in the background, and waits for
/// `FOLDER/go`.
const WAIT_TO_GO: &str = r#"cd "$0"; sleep 600 & echo $$ $! >"$PLAIT_TASK_INDEX"; mv "$PLAIT_TASK_INDEX" started
    until [ -e go ]; do sleep 0.05; done"#;

struct Bench {
    lone: Lone,
    sandbox: Sandbox,
}

impl Bench {
    async fn start() -> Self {
        Self { lone: Lone::start(|dir| Config::real("sc1", dir)).await, sandbox: Sandbox::new("run") }
    }

    fn run(&self, words: &[&str]) -> Run {
        let address = self.lone.cluster.address().client;
        let (host, port) = address.split_once(':').unwrap();
        let mut command = self.sandbox.command(env!("CARGO_BIN_EXE_plait"));
        command.args(["run", "--router", host, "--client-port", port]).args(words);
        self.sandbox.run("plait-run", command)
    }

    /// Starts copies of [`WAIT_TO_GO`].
    fn hold(&self, tasks: &str) -> (Run, PathBuf) {
        let folder = self.sandbox.folder("tasks/started").with_file_name("");
        (self.run(&["--json", "-n", tasks, "--", "sh", "-c", WAIT_TO_GO, folder.to_str().unwrap()]), folder)
    }
}

fn json(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output}"))
}

async fn log(run: &Value, name: &str) -> String {
    let answer = http::get(&format!("{}/{name}", run["logs"].as_str().unwrap())).await.unwrap();
    answer.into_body()
}

/// Waits for `tasks` copies of [`WAIT_TO_GO`], and gives their processes.
async fn started(folder: &Path, tasks: usize) -> Vec<String> {
    let files = || folder.join("started").read_dir().unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    let files = eventually("the tasks to start", async || Some(files()).filter(|files| files.len() == tasks)).await;
    let ids: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    ids.split_whitespace().map(str::to_owned).collect()
}

async fn assert_gone(processes: &[String]) {
    // An orphan stays a zombie where nothing reaps it.
    let runs =
        |id: &String| std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    eventually("every process to end", async || (!processes.iter().any(runs)).then_some(())).await;
}

#[tokio::test]
async fn each_task_gets_its_index_and_its_arguments_as_text() {
    let bench = Bench::start().await;
    let awkward = "it's \"$HOME\" `id` {{USER}} <LOG_DIR> \\";
    let script = r#"printf '%s of %s: %s' "$PLAIT_TASK_INDEX" "$PLAIT_TASK_COUNT" "$0""#;

    let summary = json(&bench.run(&["--json", "-n", "12", "--", "sh", "-c", script, awkward]).succeed().await);

    let runs = summary["runs"].as_array().unwrap();
    assert_eq!((runs.len(), &summary["result"]), (12, &"succeeded".into()));
    for (task, run) in runs.iter().enumerate() {
        assert_eq!(log(run, "stdout").await, format!("{task} of 12: {awkward}"));
    }
    eventually("an idle cluster", async || (bench.lone.cluster.usage() == Usage::default()).then_some(())).await;
}

#[tokio::test]
async fn a_task_that_fails_once_is_run_again() {
    let bench = Bench::start().await;
    let output = bench.run(&["--", "sh", "-c", "[ $PLAIT_TASK_ATTEMPT = 2 ] || exit 3"]).succeed().await;
    for text in ["exit code 3", "succeeded", "1 of 1 tasks succeeded"] {
        assert!(output.stdout.contains(text), "{output}");
    }
}

#[tokio::test]
async fn a_failing_job_shows_its_cause_as_text_and_exits_with_the_tasks_code() {
    let bench = Bench::start().await;
    let script = r"[ $PLAIT_TASK_INDEX = 1 ] || sleep 600; printf 'no such \033[31minput' >&2; exit 42";

    let output = bench.run(&["--json", "-n", "2", "--retries", "1", "--", "sh", "-c", script]).finish().await;

    assert_eq!(output.status.code(), Some(42), "{output}");
    assert!(output.stderr.contains("Task 1 exited with code 42") && output.stderr.contains(r"no such \u{1b}[31minput"));
    let endings: Vec<_> = json(&output)["runs"].as_array().unwrap().iter().map(|run| run["ending"].clone()).collect();
    assert_eq!(endings, ["stopped", "failed", "failed"]);
}

#[tokio::test]
async fn a_job_that_cannot_start_says_why() {
    let bench = Bench::start().await;
    for (options, cause) in [
        (["--queue", "nowhere"], "unknown queue: nowhere"),
        (["--memory", "5GiB"], "the largest container has 4096 MiB"),
        (["--master-program", "/no/such/plait"], "pass --master-program"),
    ] {
        let output = bench.run(&[&options[..], &["true"]].concat()).finish().await;
        assert!(output.status.code() == Some(1) && output.stderr.contains(cause), "{output}");
    }
}

#[tokio::test]
async fn the_master_answers_only_below_its_tracking_url() {
    let bench = Bench::start().await;
    let (mut run, folder) = bench.hold("1");
    let app = run.application().await;
    started(&folder, 1).await;
    let report = bench.lone.cluster.report(app).unwrap();

    assert!(http::get(&report.tracking_url).await.unwrap().body().contains("1 are running"));
    for path in [String::new(), format!("status/{}/0", app.attempt(1))] {
        let guess = format!("http://{}:{}/{path}", report.host, report.rpc_port);
        assert_eq!(http::get(&guess).await.unwrap().status(), 404);
    }
}

#[tokio::test]
async fn ctrl_c_kills_the_job_and_all_its_processes() {
    let bench = Bench::start().await;
    let (mut run, folder) = bench.hold("3");
    let app = run.application().await;
    let processes = started(&folder, 3).await;

    run.interrupt();

    assert_eq!(run.finish().await.status.code(), Some(130));
    assert_eq!(bench.lone.cluster.report(app).unwrap().yarn_application_state(), YarnApplicationState::Killed);
    assert_gone(&processes).await;
}

#[tokio::test]
async fn a_job_runs_each_task_once_through_a_key_roll_and_a_restart() {
    let bench = Bench::start().await;
    let cluster = &bench.lone.cluster;
    let (run, folder) = bench.hold("10");
    let processes = started(&folder, 7).await;

    cluster.roll_key();
    let heartbeats = cluster.calls(Port::Scheduler) + 2;
    let has_new_token = async || (cluster.calls(Port::Scheduler) >= heartbeats).then_some(());
    eventually("the master to get its new token", has_new_token).await;
    cluster.retire_old_key();
    cluster.stop().await;
    std::fs::write(folder.join("go"), "").unwrap();
    assert_gone(&processes).await;
    cluster.restart(Recovery::WorkPreserving).await.unwrap();

    let summary = json(&run.succeed().await);
    let runs = summary["runs"].as_array().unwrap();
    let after_restart = runs.iter().filter(|run| run["container"].as_str().unwrap().starts_with("container_e01_"));
    assert_eq!((runs.len(), after_restart.count()), (10, 3));
}

#[tokio::test]
async fn a_second_master_finishes_the_job_when_the_first_dies() {
    let bench = Bench::start().await;
    let (mut run, folder) = bench.hold("2");
    let app = run.application().await;
    let processes = started(&folder, 2).await;

    bench.lone.cluster.complete_container(app.attempt(1).container(0, 1), 137);
    assert_gone(&processes).await;
    std::fs::write(folder.join("go"), "").unwrap();

    let summary = json(&run.succeed().await);
    let containers: Vec<_> = summary["runs"].as_array().unwrap().iter().map(|run| run["container"].clone()).collect();
    assert_eq!(containers, [2, 3].map(|number| app.attempt(2).container(0, number).to_string()));
}

#[tokio::test]
async fn a_second_master_finishes_the_job_when_the_proxy_has_lost_its_record_of_the_first() {
    let (bench, stop) = (Bench::start().await, CancellationToken::new());
    let (cluster, ip) = (&bench.lone.cluster, bench.sandbox.fresh_ip());
    let proxy_on = |folder| plait_amrmproxy::Config {
        bind: (ip, plait_amrmproxy::DEFAULT_PORT).into(),
        homes: vec![Home { id: id("sc1"), rms: vec![cluster.address()], local_dirs: cluster.local_dirs() }],
        // None runs there, so the job stays at home.
        routers: vec![ip.to_string()],
        node_secret: Arc::new(Secret::random()),
        trust: Default::default(),
        state_dir: bench.sandbox.folder(folder),
        settings: Default::default(),
    };
    let first = plait_amrmproxy::start(proxy_on("lost"), stop.clone()).await.unwrap();
    let (folder, scheduler) = (bench.sandbox.folder("tasks/started").with_file_name(""), first.address.to_string());
    let run = bench.run(&["--json", "--scheduler", &scheduler, "--", "sh", "-c", WAIT_TO_GO, folder.to_str().unwrap()]);
    started(&folder, 1).await;

    stop.cancel();
    first.stopped().await;
    plait_amrmproxy::start(proxy_on("empty"), CancellationToken::new()).await.unwrap();
    std::fs::write(folder.join("go"), "").unwrap();

    let container: ContainerId = json(&run.succeed().await)["runs"][0]["container"].as_str().unwrap().parse().unwrap();
    assert_eq!(container.app_attempt_id.attempt_id, 2);
}

#[tokio::test]
async fn no_process_outlives_a_plait_that_is_killed() {
    let sandbox = Sandbox::new("killed");
    let (plait, ip) = (Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox), sandbox.fresh_ip().to_string());
    let mut up = sandbox.daemon("plait-up", plait.command(&["up", "--bind", &ip, "--data", "data"]));
    up.until("client.toml", async || sandbox.dir().join("data/client.toml").exists().then_some(())).await;
    let folder = sandbox.folder("tasks/started").with_file_name("");
    let words = ["run", "--config", "data/client.toml", "-n", "3", "sh", "-c", WAIT_TO_GO, folder.to_str().unwrap()];
    let _run = plait.run(&words);
    let processes = started(&folder, 3).await;

    up.kill();

    assert_gone(&processes).await;
}

#[tokio::test]
async fn the_demo_runs_one_job_in_all_three_subclusters_and_leaves_no_files() {
    let sandbox = Sandbox::new("demo");
    let output = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).run(&["demo"]).succeed().await;

    for text in ["18 of 18 tasks succeeded", " in sc1", " in sc2", " in sc3"] {
        assert!(output.stdout.contains(text), "{output}");
    }
    assert_eq!(["tmp", "home"].map(|name| sandbox.folder(name).read_dir().unwrap().count()), [0, 0]);
}
