//! `plait app` on a stock job that spans two stock clusters.

use plait_harness::eventually;

use crate::estate::{Estate, home_in};

#[tokio::test]
async fn a_stock_job_is_explained_followed_through_both_clusters_logs_and_killed() {
    let estate = Estate::shared().await;
    let Estate { lab, client, up, .. } = &*estate;
    up.apply_policy(&home_in("sc1")).await;
    let gate = tempfile::tempdir_in(lab.sandbox().dir()).unwrap();
    let script = "echo early; until [ -e $1/open ]; do sleep 0.2; done; echo late; sleep 600";
    let command = format!("sh {} {}", lab.sandbox().write("talk.sh", script).display(), gate.path().display());
    let mut job = client.shell(&command, 12, &["-container_memory", "512"]);
    let id = job.application().await.to_string();
    let app = async |verb: &str| up.cli(&["app", verb, &id]).succeed().await.stdout;
    let said = |word: &'static str| {
        move |printed: &str| {
            let from =
                |id| printed.lines().any(|line| line.starts_with(id) && line.ends_with(&format!("stdout | {word}")));
            (from("sc1 ") && from("sc2 ")).then_some(())
        }
    };

    let mut logs = up.cli(&["app", "logs", &id, "--follow", "--file", "stdout"]);
    logs.watch("a first line from each cluster", said("early")).await;
    std::fs::write(gate.path().join("open"), "").unwrap();
    logs.watch("a later line from each cluster", said("late")).await;

    let why = eventually("a full cluster", async || Some(app("why").await).filter(|why| why.contains("is full"))).await;
    assert!(why.contains("Its home is sc1") && why.contains("has no weight") && why.contains("It waits for"), "{why}");
    assert!(app("status").await.contains("secondary  running"));
    assert!(app("kill").await.contains("is killed"));
    let printed = logs.succeed().await.stdout;
    assert_eq!(printed.lines().count(), std::collections::BTreeSet::from_iter(printed.lines()).len(), "{printed}");
    assert!(app("logs").await.contains("AppMaster.stderr | "));
    lab.idle().await;
}
