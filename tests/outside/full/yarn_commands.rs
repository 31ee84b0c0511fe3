//! The `yarn` commands on a job that spans two stock clusters, whose home fails over while it runs.

use plait_harness::{Client, Cluster, Lab, Scheduler, eventually};
use plait_proto::yarn::ApplicationId;

use crate::estate::{Estate, home_in, plait};

/// With its master, these do not fit in one cluster.
const TASKS: usize = 5;

#[tokio::test]
async fn every_yarn_command_works_on_a_spanning_job_whose_home_fails_over() {
    let mut estate = Estate::over(start_lab().await).await;
    estate.up.apply_policy(&home_in("sc1")).await;
    let gate = estate.lab.sandbox().dir().join("gate");
    let script = format!(
        "trap 'echo signal-to-$CONTAINER_ID' QUIT; echo said-by-$CONTAINER_ID; until [ -e {} ]; do sleep 0.5; done",
        gate.display()
    );
    let command = format!("sh {}", estate.lab.sandbox().write("wait.sh", script).display());
    let mut job = estate.client.shell(&command, TASKS, &["-container_memory", "512"]);
    let app = job.application().await;
    let started = |lab: &Lab| lab.clusters.iter().flat_map(|cluster| cluster.containers(app)).collect::<Vec<_>>();
    let containers = eventually("the tasks", async || Some(started(&estate.lab)).filter(|all| all.len() > TASKS)).await;
    assert_eq!(estate.lab.ran_in(app), ["sc1", "sc2"]);
    let [master, tasks @ ..] = &containers.iter().map(ToString::to_string).collect::<Vec<_>>()[..] else {
        unreachable!()
    };

    let active = estate.lab.cluster("sc1").active().await;
    estate.lab.cluster_mut("sc1").rms[active].daemon.kill();
    let client = &estate.client;
    shows(client, &format!("application -status {app}"), &["Application-Name : DistributedShell"]).await;
    assert_ne!(estate.lab.cluster("sc1").active().await, active);
    let running = async || {
        let listed = estate.lab.cluster("sc1").application(app).await?;
        (listed["state"] == "RUNNING" && listed["runningContainers"].as_i64() > Some(1)).then_some(())
    };
    eventually("the new RM to recover the job", running).await;

    cluster_commands(client, &estate.lab, app).await;
    application_commands(client, app, master, tasks).await;
    let away = estate.lab.cluster("sc2").application(app).await.unwrap();
    assert_eq!(away["queue"], "root.etl");

    std::fs::write(gate, "").unwrap();
    job.succeed().await;
    assert_eq!(started(&estate.lab), containers);
    let logs = eventually("the aggregated logs of both clusters", async || {
        let logs = client.yarn(&["logs", "-applicationId", &app.to_string()]).finish().await;
        tasks.iter().all(|task| logs.stdout.contains(&format!("said-by-{task}"))).then_some(logs)
    });
    assert!(logs.await.stdout.contains(&format!("signal-to-{}", tasks[TASKS - 1])));
}

async fn start_lab() -> Lab {
    let home = Cluster::new("sc1", Scheduler::Capacity).ha_pair().set("yarn.cluster.max-application-priority", 5);
    let lab = Lab::builder("yarn-commands").cluster(home).cluster(Cluster::new("sc2", Scheduler::Fair));
    lab.set("yarn.node-labels.enabled", true).proxied().log_aggregation().start().await
}

/// Runs `yarn COMMAND`, which must succeed and print all of these.
async fn shows(client: &Client, command: &str, expected: &[&str]) {
    let output = client.yarn(&command.split(' ').collect::<Vec<_>>()).succeed().await;
    for words in expected {
        assert!(output.stdout.contains(words), "`yarn {command}` does not show {words:?}: {output}");
    }
}

async fn cluster_commands(client: &Client, lab: &Lab, app: ApplicationId) {
    let [near, far] = ["sc1", "sc2"].map(|id| format!("{}:8041", lab.cluster(id).nodes[0].ip));
    shows(client, "node -list -showDetails", &["Total Nodes:2", &near, &far]).await;
    shows(client, &format!("node -status {far}"), &["Memory-Capacity : 2048MB"]).await;

    for (id, label) in [("sc1", "near"), ("sc2", "far")] {
        let rm = lab.client(&lab.cluster(id).client_settings());
        rm.yarn(&["rmadmin", "-addToClusterNodeLabels", label]).succeed().await;
    }
    shows(client, "cluster -lnl", &["<near:", "<far:"]).await;

    shows(client, "queue -status default", &["State : RUNNING", "Capacity : "]).await;
    // The command sends a sub-cluster's id only with the federation setting that `plait site` prints.
    let federated = lab.client(&plait(lab).site(&["client", "--router", &lab.plait_ip.to_string()]).await);
    shows(&federated, "queue -status default -subClusterId sc2", &["FairScheduler"]).await;
    shows(client, "queue -list all", &["root.etl", "root.adhoc"]).await;

    let mut top = client.yarn(&["top", "-cols", "200", "-rows", "20"]);
    let is_whole = |screen: &str| screen.contains("2 total, 2 active") && screen.contains(&app.to_string());
    top.watch("both nodes and the job", |screen| is_whole(screen).then_some(())).await;
}

async fn application_commands(client: &Client, app: ApplicationId, master: &str, tasks: &[String]) {
    let (attempt, away) = (app.attempt(1).to_string(), tasks.last().unwrap());
    shows(client, "application -list", &["]):1\n", &app.to_string()]).await;
    shows(client, &format!("applicationattempt -list {app}"), &["attempts :1\n", &attempt]).await;
    shows(client, &format!("applicationattempt -status {attempt}"), &["State : RUNNING", master]).await;

    let tasks: Vec<_> = tasks.iter().map(String::as_str).collect();
    shows(client, &format!("container -list {attempt}"), &tasks).await;
    shows(client, &format!("container -status {away}"), &["State : RUNNING"]).await;
    shows(client, &format!("container -signal {away} OUTPUT_THREAD_DUMP"), &[away]).await;

    let said: Vec<_> = tasks.iter().map(|task| format!("said-by-{task}")).collect();
    let said: Vec<_> = said.iter().map(String::as_str).collect();
    shows(client, &format!("logs -applicationId {app} -log_files stdout"), &said).await;
    shows(client, &format!("logs -applicationId {app} -am 1 -log_files AppMaster.stderr"), &[master]).await;

    shows(client, &format!("application -appId {app} -updatePriority 3"), &["Successfully updated"]).await;
    shows(client, &format!("application -appId {app} -updateLifetime 3600"), &["Successfully updated"]).await;
    shows(client, &format!("application -appId {app} -changeQueue etl"), &["Successfully completed"]).await;
    shows(client, &format!("application -status {app}"), &["Priority : 3", "etl"]).await;
}
