//! `yarn logs` through the Router.

use plait_harness::{Output, eventually};

use super::{estate, two_clusters};

#[tokio::test]
async fn yarn_logs_shows_containers_of_both_clusters_while_running_and_after_aggregation() {
    let estate = estate(two_clusters("logs").log_aggregation()).await;
    let (lab, folder) = (&estate.lab, estate.lab.sandbox().folder("running"));
    let script = "echo said-by-$CONTAINER_ID; touch $1/$CONTAINER_ID; while [ -e $1 ]; do sleep 0.2; done";
    let command = format!("sh {} {}", lab.sandbox().write("say.sh", script).display(), folder.display());
    let mut job = estate.client.shell(&command, 6, &["-container_memory", "512"]);
    let app = job.application().await;
    let names = || folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect::<Vec<_>>();
    let containers = eventually("six containers", async || Some(names()).filter(|names| names.len() == 6)).await;
    assert_eq!(lab.ran_in(app), ["sc1", "sc2"]);
    let logs = async || {
        estate.client.yarn(&["logs", "-applicationId", &app.to_string(), "-log_files", "stdout"]).finish().await
    };
    let has_all =
        |logs: &Output| containers.iter().all(|id| logs.stdout.contains(&format!("said-by-{}", id.display())));

    let running = logs().await;
    assert!(has_all(&running), "{running}");

    std::fs::remove_dir_all(&folder).unwrap();
    job.succeed().await;
    for cluster in &lab.clusters {
        let uploaded = || !cluster.nodes[0].log_dir.join(app.to_string()).exists();
        eventually("the node to upload its logs", async || uploaded().then_some(())).await;
    }
    let ended = logs().await;
    assert!(has_all(&ended) && ended.stdout.contains("LogAggregationType: AGGREGATED"), "{ended}");
}
