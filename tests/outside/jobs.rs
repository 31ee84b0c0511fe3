//! Stock jobs and `yarn` commands through Plait, on two stock clusters.

use plait_harness::{Client, Lab, eventually};
use plait_proto::yarn::ApplicationId;

use crate::estate::{Estate, home_in};

pub(crate) const PI_OF_600_SAMPLES: &str = "Estimated value of Pi is 3.16666666666666666667";

/// A command that waits until `count` copies of it have started.
fn meeting(lab: &Lab, count: usize) -> String {
    let arrivals = tempfile::tempdir_in(lab.sandbox().dir()).unwrap().keep();
    let script = lab.sandbox().write("meet.sh", "mktemp -p $1; until [ $(ls $1 | wc -l) -ge $2 ]; do sleep 0.2; done");
    format!("sh {} {} {count}", script.display(), arrivals.display())
}

/// Holds the maps until four have started. Three fit at home, and might else run them all before the job has spread.
fn four_maps_at_once(lab: &Lab) -> String {
    format!("-Dmapreduce.map.env=MET=`{}`", meeting(lab, 4))
}

/// Runs `pi 6 100`, and checks its answer.
pub(crate) async fn pi(estate: &Estate) -> ApplicationId {
    pi_with(&estate.lab, &estate.client, &[]).await
}

pub(crate) async fn pi_with(lab: &Lab, client: &Client, options: &[&str]) -> ApplicationId {
    let hold = four_maps_at_once(lab);
    let output = client.mapreduce(&[&["pi", &hold], options, &["6", "100"]].concat()).succeed().await;
    assert!(output.stdout.contains(PI_OF_600_SAMPLES), "{output}");
    output.application()
}

/// Checks that the job ran containers in both clusters, and that both came to record its success.
pub(crate) async fn assert_spanned(lab: &Lab, app: ApplicationId) {
    assert_eq!(lab.ran_in(app), ["sc1", "sc2"]);
    for cluster in &lab.clusters {
        assert_eq!(cluster.final_status(app).await, "SUCCEEDED", "in {}", cluster.id);
    }
}

#[tokio::test]
async fn mapreduce_pi_runs_in_both_clusters() {
    let estate = Estate::shared().await;

    let app = pi(&estate).await;

    assert_spanned(&estate.lab, app).await;
}

#[tokio::test]
async fn a_terasort_shuffled_across_clusters_is_accepted_by_teravalidate() {
    let estate = Estate::shared().await;
    estate.up.apply_policy(&home_in("sc2")).await;
    let folder = estate.lab.sandbox().folder("terasort");
    let [rows, sorted, verdict] = ["rows", "sorted", "verdict"].map(|name| folder.join(name).display().to_string());
    // Only the sort is under test, so the other two run inside their clients.
    let local = "-Dmapreduce.framework.name=local";

    let generated = estate.client.mapreduce(&["teragen", local, "20000", &rows]).succeed().await;
    let sort = [
        "terasort",
        "-Dmapreduce.input.fileinputformat.split.maxsize=340000",
        "-Dmapreduce.job.reduces=2",
        // On a local file system, a task finds the partition list only through a FileSystem object of its own.
        "-Dfs.file.impl.disable.cache=true",
        &four_maps_at_once(&estate.lab),
        &rows,
        &sorted,
    ];
    let sort = estate.client.mapreduce(&sort).succeed().await;
    estate.client.mapreduce(&["teravalidate", local, &sorted, &verdict]).succeed().await;

    assert_spanned(&estate.lab, sort.application()).await;
    // TeraValidate writes a line for each row out of order, and a checksum of all rows.
    let checksum: u64 = generated.stderr.rsplit_once("CHECKSUM=").unwrap().1.lines().next().unwrap().parse().unwrap();
    let verdict = std::fs::read_to_string(format!("{verdict}/part-r-00000")).unwrap();
    assert_eq!(verdict, format!("checksum\t{checksum:x}\n"));
}

#[tokio::test]
async fn distributed_shell_runs_in_both_clusters() {
    let estate = Estate::shared().await;
    let command = meeting(&estate.lab, 6);

    let app = estate.client.shell(&command, 6, &["-container_memory", "512"]).succeed().await.application();

    assert_spanned(&estate.lab, app).await;
    assert_eq!(estate.lab.containers(app), 7);
}

#[tokio::test]
async fn yarn_commands_show_one_cluster_and_kill_a_spanning_job_everywhere() {
    let estate = Estate::shared().await;
    let Estate { lab, client, .. } = &*estate;
    let mut job = client.shell("sleep 600", 6, &["-container_memory", "512", "-appname", "wide"]);
    let app = job.application().await;
    let id = app.to_string();
    eventually("the master and its six containers", async || (lab.containers(app) == 7).then_some(())).await;

    let nodes = client.yarn(&["node", "-list"]).succeed().await;
    assert!(nodes.stdout.contains("Total Nodes:2"), "{nodes}");
    for cluster in &lab.clusters {
        assert!(nodes.stdout.contains(&format!("{}:8041", cluster.nodes[0].ip)), "{nodes}");
    }

    let list = client.yarn(&["application", "-list"]).succeed().await;
    let rows: Vec<_> = list.stdout.lines().filter(|row| row.trim_start().starts_with(&id)).collect();
    assert!(matches!(rows[..], [row] if row.contains("wide") && row.contains("RUNNING")), "{list}");

    let status = client.yarn(&["application", "-status", &id]).succeed().await;
    for line in ["Application-Name : wide", "State : RUNNING", "Unmanaged Application : false"] {
        assert!(status.stdout.contains(line), "{status}");
    }

    client.yarn(&["application", "-kill", &id]).succeed().await;
    assert!(!job.finish().await.status.success());
    lab.idle().await;
    for cluster in &lab.clusters {
        assert_eq!(cluster.final_status(app).await, "KILLED", "in {}", cluster.id);
    }
}
