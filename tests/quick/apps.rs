//! `plait app`, and who may use the console, through the real binary and its built-in sub-clusters.

use plait_harness::{Plait, Router, Sandbox, eventually, http};
use serde_json::Value;

async fn up() -> Router {
    Plait::new(env!("CARGO_BIN_EXE_plait"), &Sandbox::new("apps")).built_in(&[]).await
}

async fn app(up: &Router, words: &[&str]) -> String {
    up.cli(&[&["app"], words].concat()).succeed().await.stdout
}

async fn newest(up: &Router) -> String {
    eventually("an application", async || {
        let listed: Value = serde_json::from_str(&app(up, &["list", "--json"]).await).unwrap();
        listed["applications"][0]["id"].as_str().map(str::to_owned)
    })
    .await
}

#[tokio::test]
async fn names_and_logs_cannot_drive_the_terminal_and_the_list_follows_a_job_to_its_end() {
    let up = up().await;
    up.cli(&["run", "--name", "a\u{1b}[2J\u{9b}\nb", "--", "printf", "x\\033[2J\\ty"]).succeed().await;
    let id = newest(&up).await;

    for words in [&["list"][..], &["list", "--json"], &["status", &id], &["logs", &id], &["logs", &id, "--json"]] {
        let printed = app(&up, words).await;
        assert!(printed.contains("[2J") && !printed.contains(['\u{1b}', '\u{9b}']), "{words:?}: {printed:?}");
    }
    assert!(app(&up, &["logs", &id, "--file", "stdout", "--tail", "2"]).await.ends_with("stdout | \ty\n"));
    let succeeded = async || app(&up, &["list", "--state", "succeeded"]).await.find(&id);
    eventually("its end in the index", succeeded).await;
    assert_eq!(app(&up, &["list", "--state", "active"]).await, "No application matches.\n");
    for (words, cause) in [
        (["status", "job_1"], "is not an application id"),
        (["why", "application_1_0001"], "no sub-cluster knows"),
        (["list", "--state=done"], "use one of: active"),
    ] {
        let refusal = up.cli(&["app", words[0], words[1]]).finish().await;
        assert!(!refusal.status.success() && refusal.stderr.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_waiting_job_is_explained_in_each_sub_cluster_and_its_logs_end_with_its_kill() {
    let up = up().await;
    up.apply_policy("[queue.\"*\"]\nweights = { sc1 = 1 }\nspan_weights = { sc1 = 1, sc2 = 1 }\n").await;
    let _job = up.cli(&["run", "-n", "200", "--", "sh", "-c", "echo hello; sleep 600"]);
    let id = newest(&up).await;
    let mut logs = up.cli(&["app", "logs", &id, "-f"]);

    let explained = async || Some(app(&up, &["why", &id]).await).filter(|why| why.matches("is full").count() == 2);
    let why = eventually("two full sub-clusters", explained).await;

    assert!(why.contains("Its home is sc1") && why.contains("It waits for"), "{why}");
    assert!(why.lines().any(|line| line.starts_with("sc3") && line.contains("not used") && line.contains("no weight")));
    logs.watch("a line from sc2", |printed| printed.find("sc2 container_")).await;
    assert_eq!(app(&up, &["kill", &id, "--reason", "too big"]).await, format!("{id} is killed.\n"));
    logs.succeed().await;
    assert!(app(&up, &["status", &id]).await.contains("too big"));
}

#[tokio::test]
async fn only_a_live_session_or_the_secret_reads_or_changes_anything_through_the_console() {
    let up = up().await;
    let send = async |method: &str, path: &str, (name, value): (&str, &str)| {
        let request = ::http::Request::builder().method(method).uri(up.console(path)).header(name, value);
        let request = request.header("content-type", "application/x-www-form-urlencoded").body("reason=x");
        http::send(request.unwrap()).await.unwrap()
    };
    let signed_in = send("POST", "/session", ("authorization", &format!("Bearer {}", Plait::OPERATOR_SECRET))).await;
    assert!(!signed_in.headers().contains_key("set-cookie"));
    let token = serde_json::from_str::<Value>(signed_in.body()).unwrap()["token"].as_str().unwrap().to_owned();
    let session = format!("Session {token}");

    let paths = [
        "subclusters/sc1/cordon",
        "subclusters/sc1/uncordon",
        "applications/x/kill",
        "policy/review",
        "policy/apply",
        "policy/versions/0/restore",
    ];
    for path in paths {
        for proof in [("cookie", &*session), ("authorization", "Session guess"), ("authorization", "Bearer guess")] {
            assert_eq!(send("POST", &format!("/{path}"), proof).await.status(), 401, "{path} {proof:?}");
        }
    }
    for page in ["/", "/subclusters", "/queues", "/applications", "/applications/x", "/policy", "/policy/versions/0"] {
        assert_eq!(send("GET", page, ("cookie", &session)).await.status(), 401, "{page}");
    }
    assert_eq!(send("GET", "/policy", ("authorization", &session)).await.status(), 200);
    assert_eq!(send("POST", "/subclusters/sc1/cordon", ("authorization", &session)).await.status(), 303);
    send("DELETE", "/session", ("authorization", &session)).await;
    assert_eq!(send("POST", "/subclusters/sc1/uncordon", ("authorization", &session)).await.status(), 401);
    assert!(!up.daemon.log().contains(Plait::OPERATOR_SECRET) && !up.daemon.log().contains(&token));
}
