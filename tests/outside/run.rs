//! `plait run` on stock NodeManagers.

use plait_harness::{Output, http};
use serde_json::Value;

use crate::estate::Estate;

fn json(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output}"))
}

#[tokio::test]
async fn plait_run_spans_both_clusters_and_its_arguments_stay_text() {
    let estate = Estate::shared().await;
    let arrivals = estate.lab.sandbox().folder("run-arrivals");
    // Each copy waits for all five, which do not fit in one cluster.
    let meet = r#"cd "$0"; touch $PLAIT_TASK_INDEX; printf '[%s]' "$1"
        until [ $(ls | wc -l) -ge $PLAIT_TASK_COUNT ]; do sleep 0.2; done"#;
    let awkward = "it's \"$HOME\" `id` {{USER}} <LOG_DIR> <CPS> é! \\";

    let words = ["run", "--json", "-n", "5", "--memory", "512M", "sh", "-c", meet, arrivals.to_str().unwrap(), awkward];
    let output = estate.up.cli(&words).succeed().await;

    assert_eq!(estate.lab.ran_in(output.application()), ["sc1", "sc2"]);
    let summary = json(&output);
    let runs = summary["runs"].as_array().unwrap();
    assert_eq!(runs.len(), 5, "{output}");
    for run in runs {
        let cluster = estate.lab.cluster(run["subcluster"].as_str().unwrap());
        assert!(
            cluster.containers(output.application()).contains(&run["container"].as_str().unwrap().parse().unwrap())
        );
        let log = http::get(&format!("{}/stdout", run["logs"].as_str().unwrap())).await.unwrap().into_body();
        assert!(log.contains(&format!("[{awkward}]")), "{log}");
        let (app, container) = (output.application().to_string(), run["container"].as_str().unwrap());
        let ended = estate.up.cli(&["app", "logs", &app, "--container", container]).succeed().await;
        assert_eq!(ended.stdout, format!("{} {container} stdout | [{awkward}]\n", cluster.id));
    }
}

#[tokio::test]
async fn a_failing_plait_run_gives_the_tasks_errors_and_exit_code() {
    let estate = Estate::shared().await;

    let words = ["run", "--json", "--retries", "1", "sh", "-c", "echo no such input >&2; exit 42"];
    let output = estate.up.cli(&words).finish().await;

    assert_eq!(output.status.code(), Some(42), "{output}");
    assert!(output.stderr.contains("no such input"), "{output}");
    assert_eq!(json(&output)["runs"].as_array().unwrap().len(), 2);
}
