//! One federation of three Hadoop versions, with clients of two.

use std::path::PathBuf;

use http::Request;
use plait_harness::{Client, Cluster, Lab, Lease, Output, Run, Scheduler, Shared, eventually};
use plait_proto::yarn::ApplicationId;
use serde_json::Value;

use crate::{
    estate::{Estate, plait},
    jobs::pi_with,
};

const CLUSTERS: [(&str, &str, Scheduler); 4] = [
    ("sc1", "2.10.2", Scheduler::Capacity),
    ("sc2", "2.10.2", Scheduler::Fair),
    ("sc3", "3.4.2", Scheduler::Capacity),
    ("sc4", "3.5.0", Scheduler::Capacity),
];
/// So many tasks of 1 GB fill all four clusters, beside their master.
const TASKS: usize = 7;

struct Mixed {
    estate: Estate,
    /// Of 2.10.2 and of 3.4.2, both set up by `plait site client`.
    old: Client,
    new: Client,
}

impl Mixed {
    /// Every job is at home in `home`, and has a weight everywhere.
    async fn with_home(home: &str, more_policy: &str) -> Lease<'static, Self> {
        static MIXED: Shared<Mixed> = Shared::empty();
        let mixed = MIXED.lease(Self::start).await;
        let weights = format!("weights = {{ {home} = 1 }}\nspan_weights = {{ sc1 = 1, sc2 = 1, sc3 = 1, sc4 = 1 }}");
        mixed.estate.up.apply_policy(&format!("[queue.\"*\"]\n{weights}\n{more_policy}")).await;
        mixed.estate.lab.idle().await;
        mixed
    }

    async fn start() -> Self {
        let lab = CLUSTERS.into_iter().fold(Lab::builder("versions"), |lab, (id, version, scheduler)| {
            lab.cluster(Cluster::new(id, scheduler).version(version))
        });
        // Without this, a newer client does not look where 2.10.2 uploads.
        let lab = lab.set("yarn.log-aggregation.TFile.remote-app-log-dir-suffix", "logs");
        let estate = Estate::over(lab.log_aggregation().proxied().start().await).await;
        let (ip, lab) = (estate.up.ip.to_string(), &estate.lab);
        let site = plait(lab).site(&["client", "--router", &ip, "--proxy", &format!("{ip}:8049")]).await;
        let have_reported = |status: String| (!status.contains("\"usage\": null")).then_some(());
        let status = async || estate.up.cli(&["status", "--json"]).succeed().await.stdout;
        eventually("the agents", async || have_reported(status().await)).await;
        Self { old: lab.client_of("2.10.2", &site), new: lab.client(&site), estate }
    }

    /// A `plait run` that fills all clusters. Each task has printed a line, and lasts as long as the folder.
    async fn fill(&self) -> (Run, ApplicationId, PathBuf) {
        let folder = tempfile::tempdir_in(self.estate.lab.sandbox().dir()).unwrap().keep();
        let task = "echo said-by-$CONTAINER_ID; touch $0/$CONTAINER_ID; while [ -e $0 ]; do sleep 0.2; done";
        let (count, path) = (TASKS.to_string(), folder.to_str().unwrap());
        let words = ["run", "-n", &count, "--memory", "1G", "--queue", "root.etl", "sh", "-c", task, path];
        let mut run = self.estate.up.cli(&words);
        let app = run.application().await;
        eventually("all tasks to start", async || (folder.read_dir().unwrap().count() == TASKS).then_some(())).await;
        (run, app, folder)
    }

    async fn rest(&self, path: &str, format: &str) -> http::Response<String> {
        let request = Request::get(self.estate.up.url(&format!("/ws/v1/cluster/{path}")));
        let request = request.header("accept", format!("application/{format}")).body("").unwrap();
        let answer = plait_harness::http::send(request).await.unwrap();
        assert_eq!(answer.status(), 200, "{path}: {}", answer.body());
        answer
    }

    async fn json(&self, path: &str) -> Value {
        serde_json::from_str(self.rest(path, "json").await.body()).unwrap()
    }

    async fn assert_succeeded_in_just(&self, app: ApplicationId, ids: &[&str]) {
        let lab = &self.estate.lab;
        assert_eq!(lab.ran_in(app), ids);
        for cluster in &lab.clusters {
            match ids.contains(&cluster.id.as_str()) {
                true => assert_eq!(cluster.final_status(app).await, "SUCCEEDED", "in {}", cluster.id),
                false => assert_eq!(cluster.application(app).await, None, "in {}", cluster.id),
            }
        }
    }
}

#[tokio::test]
async fn mapreduce_spans_the_two_clusters_of_2_10_2_and_keeps_off_the_others() {
    let mixed = Mixed::with_home("sc1", "span = \"broadcast\"").await;

    // The Capacity scheduler of 2.10.2 knows this queue only as `etl`.
    let app = pi_with(&mixed.estate.lab, &mixed.old, &["-Dmapreduce.job.queuename=root.etl"]).await;

    mixed.assert_succeeded_in_just(app, &["sc1", "sc2"]).await;
}

#[tokio::test]
async fn mapreduce_spans_3_5_0_and_3_4_2_where_the_policy_allows_it() {
    let rule =
        "[[rule]]\nmatch = { type = \"MAPREDUCE\" }\nspan_versions = \"any\"\nspan_weights = { sc3 = 1, sc4 = 1 }";
    let mixed = Mixed::with_home("sc4", rule).await;

    let app = pi_with(&mixed.estate.lab, &mixed.new, &[]).await;

    mixed.assert_succeeded_in_just(app, &["sc3", "sc4"]).await;
}

#[tokio::test]
async fn plait_run_spans_all_versions_at_once_from_a_home_of_each() {
    for home in ["sc1", "sc3", "sc4"] {
        let mixed = Mixed::with_home(home, "").await;
        let (run, app, folder) = mixed.fill().await;
        let containers = format!("apps/{app}/appattempts/{}/containers", app.attempt(1));

        assert_eq!(mixed.json(&format!("apps/{app}")).await["app"]["runningContainers"], TASKS + 1);
        assert_eq!(mixed.json("apps?states=RUNNING").await["apps"]["app"].as_array().unwrap().len(), 1);
        let listed = mixed.json(&containers).await["container"].as_array().unwrap().clone();
        assert_eq!(listed.len(), TASKS + 1);
        for id in listed.iter().map(|container| container["containerId"].as_str().unwrap()) {
            assert!(mixed.rest(&format!("{containers}/{id}"), "xml").await.body().contains(id));
        }
        let logs = mixed.estate.up.cli(&["app", "logs", &app.to_string()]).succeed().await;
        assert_eq!(logs.stdout.matches("stdout | said-by-").count(), TASKS, "{logs}");

        std::fs::remove_dir_all(folder).unwrap();
        run.succeed().await;
        mixed.assert_succeeded_in_just(app, &CLUSTERS.map(|(id, ..)| id)).await;
    }
}

#[tokio::test]
async fn yarn_logs_of_either_version_reads_the_nodes_of_all() {
    let mixed = Mixed::with_home("sc4", "").await;
    let (run, app, folder) = mixed.fill().await;
    let id = app.to_string();
    let logs = async |client: &Client, options: &[&str]| {
        client.yarn(&[&["logs", "-applicationId", &id, "-log_files", "stdout"], options].concat()).succeed().await
    };
    let lines = |logs: &Output| logs.stdout.lines().filter(|line| line.starts_with("said-by-")).count();

    for client in [&mixed.old, &mixed.new] {
        let (running, master) = tokio::join!(logs(client, &[]), logs(client, &["-am", "1"]));
        assert_eq!(lines(&running), TASKS, "{running}");
        assert!(master.stdout.contains("LogType:stdout"), "{master}");
    }

    std::fs::remove_dir_all(folder).unwrap();
    run.succeed().await;
    for cluster in &mixed.estate.lab.clusters {
        let uploaded = || !cluster.nodes[0].log_dir.join(&id).exists();
        eventually("the node to upload its logs", async || uploaded().then_some(())).await;
    }
    let (old, new) = tokio::join!(logs(&mixed.old, &[]), logs(&mixed.new, &[]));
    assert_eq!(lines(&new), TASKS, "{new}");
    // Newer nodes upload to folders that 2.10.2 does not know, so it finds the two tasks of each cluster of its own.
    assert_eq!(lines(&old), 4, "{old}");
}

#[tokio::test]
async fn yarn_commands_of_either_version_cover_all_clusters() {
    let mixed = Mixed::with_home("sc3", "").await;
    let refreshes = || {
        let clusters = mixed.estate.lab.clusters.iter();
        clusters.map(|it| it.rms[0].daemon.log().matches("OPERATION=refreshQueues").count()).collect::<Vec<_>>()
    };

    for (client, round) in [(&mixed.old, 1), (&mixed.new, 2)] {
        let (run, app, _) = mixed.fill().await;
        let (id, attempt) = (app.to_string(), app.attempt(1).to_string());
        let expectations: [(&[&str], &str); 4] = [
            (&["node", "-list"], "Total Nodes:4"),
            (&["application", "-list"], "tags: []):1"),
            (&["container", "-list", &attempt], "Total number of containers :8"),
            (&["queue", "-status", "root.etl"], "State : RUNNING"),
        ];
        for (command, expected) in expectations.map(|(words, expected)| (client.yarn(words), expected)) {
            let output = command.succeed().await;
            assert!(output.stdout.contains(expected), "{output}");
        }
        client.yarn(&["rmadmin", "-refreshQueues"]).succeed().await;
        assert_eq!(refreshes(), [round; 4]);
        client.yarn(&["application", "-kill", &id]).succeed().await;
        assert!(!run.finish().await.status.success());
        mixed.estate.lab.idle().await;
    }
    // 2.10.2 lacks this call.
    let attributes = mixed.new.yarn(&["cluster", "--list-node-attributes"]).succeed().await;
    assert!(!attributes.stderr.contains("Exception"), "{attributes}");
}

#[tokio::test]
async fn rest_and_the_operators_views_add_up_all_versions() {
    let mixed = Mixed::with_home("sc1", "").await;
    let up = &mixed.estate.up;

    let metrics = mixed.json("metrics").await["clusterMetrics"].take();
    assert_eq!((&metrics["activeNodes"], &metrics["totalMB"]), (&4.into(), &8192.into()), "{metrics}");
    assert_eq!(mixed.json("nodes").await["nodes"]["node"].as_array().unwrap().len(), 4);
    let queues = mixed.json("scheduler").await["scheduler"]["schedulerInfo"]["queues"]["queue"].take();
    let shares = queues.as_array().unwrap().iter().map(|queue| queue["absoluteCapacity"].as_f64().unwrap().round());
    assert_eq!((queues.as_array().unwrap().len(), shares.sum::<f64>()), (3, 100.0), "{queues}");
    for format in ["json", "xml"] {
        for path in ["info", "userinfo", "apps", "appstatistics", "nodes", "get-node-labels", "label-mappings"] {
            assert_eq!(mixed.rest(path, format).await.headers().get("plait-missing"), None, "{path}");
        }
        for path in ["scheduler-overview", "get-rm-node-labels"] {
            assert_eq!(mixed.rest(path, format).await.headers()["plait-missing"], "sc1, sc2", "{path}");
        }
    }

    let members = up.cli(&["subcluster", "list"]).succeed().await;
    for (id, version, _) in CLUSTERS {
        assert!(members.stdout.lines().any(|row| row.starts_with(id) && row.contains(version)), "{members}");
    }
    let queues = up.console_page("/queues").await.unwrap().into_body();
    assert!(queues.contains("root.etl") && queues.contains(" of 8 GiB"), "{queues}");
    let findings = up.cli(&["doctor"]).finish().await;
    assert!(findings.stdout.contains("2.10 in sc1, sc2; 3.4 in sc3; 3.5 in sc4"), "{findings}");
    assert!(!findings.stdout.contains("reachability") && !findings.stdout.contains("epochs"), "{findings}");
}
