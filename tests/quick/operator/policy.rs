use std::time::{Duration, Instant};

use futures::future::join_all;
use plait_harness::eventually;
use plait_proto::control::node::SurveyRequest;
use plait_proto::control::node::node_client::NodeClient;
use plait_proto::control::operator::operator_client::OperatorClient;
use plait_proto::control::operator::{ApplyPolicyRequest, Authorship};
use plait_proto::control::{Link, Secret};
use serde_json::json;
use tonic::Code;

use super::{Cli, has_line};
use crate::federation::{Federation, NODE_SECRET, OPERATOR_SECRET};

fn only(id: &str) -> String {
    format!("# All in one place.\n[queue.\"*\"]\nweights = {{ {id} = 1 }}\n")
}

async fn apply(federation: &Federation, router: usize, text: String, base: Option<u64>) -> Result<u64, tonic::Status> {
    let link = Link::new(&[federation.routers[router].addresses.control.to_string()], &Secret::new(OPERATOR_SECRET));
    let request = ApplyPolicyRequest { text, by: Some(Authorship { author: "ann".into(), note: String::new(), base }) };
    let call = |channel| {
        let request = request.clone();
        async move { OperatorClient::new(channel).apply_policy(request).await }
    };
    Ok(link.unwrap().call(plait_harness::PATIENCE, call).await?.version)
}

async fn home_of_a_job(federation: &Federation, router: usize) -> Vec<&str> {
    federation.knowing(federation.client(router).start("default").await)
}

#[tokio::test]
async fn a_new_policy_is_in_force_on_every_router_within_a_second() {
    let federation = Federation::of(&["a", "b"]).routers(3).start().await;
    let mut times = Vec::new();
    for home in ["a", "b", "a", "b", "a"] {
        apply(&federation, 0, only(home), None).await.unwrap();
        let applied = Instant::now();
        let everywhere = || federation.routers.iter().all(|it| it.router.federation().policy.text() == only(home));
        eventually("the policy", async || everywhere().then_some(())).await;
        times.push(applied.elapsed());
        for router in 0..3 {
            assert_eq!(home_of_a_job(&federation, router).await, [home]);
        }
    }
    // The median, because a busy machine may hold up any one round.
    times.sort();
    assert!(times[2] < Duration::from_secs(1), "{times:?}");
}

#[tokio::test]
async fn a_bad_policy_is_refused_with_its_line_and_the_old_one_stays() {
    let federation = Federation::of(&["east", "west"]).start().await;
    let cli = Cli::of(&federation);
    cli.apply(&only("west"), &[]).await.unwrap();
    let cases = [
        ("wieghts = { east = 1 }", "line 2: unknown key \"wieghts\"; did you mean \"weights\"?"),
        ("weights = { east = 1 }\nroute = 'reject'", "line 2: route = \"reject\" ignores weights"),
        ("weights = { east = 0, west = 0 }", "line 2: weights are all zero"),
        ("weights = { east = -1, west = 2 }", "line 2: east has a negative weight"),
        ("weights = { esat = 1 }", "line 2: unknown sub-cluster \"esat\"; did you mean \"east\"?"),
        ("weights = {", "not valid TOML"),
    ];
    for (keys, reason) in cases {
        let text = format!("[queue.\"*\"]\n{keys}\n");
        let error = cli.apply(&text, &[]).await.unwrap_err();
        assert!(error.contains(reason), "{error}");
        // The Router does not rely on the command's own check.
        let status = apply(&federation, 0, text, None).await.unwrap_err();
        assert!(status.code() == Code::InvalidArgument && status.message().contains(reason), "{status}");
    }
    assert!(cli.apply("", &[]).await.unwrap_err().contains("it is empty"));
    assert!(apply(&federation, 0, "#".repeat(9 << 20), None).await.unwrap_err().message().contains("8 MiB"));
    assert!(cli.run(&["policy", "apply", "no/such.toml"], "").await.unwrap_err().contains("no/such.toml"));

    assert_eq!(cli.ok(&["policy", "show"]).await, only("west"));
    assert_eq!(home_of_a_job(&federation, 0).await, ["west"]);
}

#[tokio::test]
async fn only_the_operators_secret_opens_the_operators_calls() {
    let federation = Federation::of(&["a"]).start().await;
    for (secret, reason) in [("a-guess-at-the-secret", "wrong secret"), (NODE_SECRET, "that is the node secret")] {
        let cli = Cli { secret, ..Cli::of(&federation) };
        for error in [cli.apply(&only("a"), &[]).await.unwrap_err(), cli.run(&["status"], "").await.unwrap_err()] {
            assert!(error.contains(reason) && !error.contains(secret), "{error}");
        }
    }
    let address = format!("http://{}", federation.routers[0].addresses.control);
    let unsigned = OperatorClient::connect(address).await.unwrap().apply_policy(ApplyPolicyRequest::default()).await;
    assert_eq!(unsigned.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(federation.store.policy().await.unwrap(), None);
}

#[tokio::test]
async fn only_the_node_secret_opens_the_nodes_calls() {
    let federation = Federation::of(&["a"]).start().await;
    let survey = async |secret| {
        let link = Link::new(&[federation.routers[0].addresses.control.to_string()], &Secret::new(secret)).unwrap();
        let call = async |channel| NodeClient::new(channel).survey(SurveyRequest::default()).await;
        link.call(plait_harness::PATIENCE, call).await.err().map(|status| status.code())
    };
    assert_eq!(survey("a-guess-at-the-secret").await, Some(Code::Unauthenticated));
    assert_eq!(survey(OPERATOR_SECRET).await, Some(Code::PermissionDenied));
    assert!(!matches!(survey(NODE_SECRET).await, Some(Code::Unauthenticated | Code::PermissionDenied)));
}

#[tokio::test]
async fn of_many_changes_to_one_version_exactly_one_is_stored() {
    let federation = Federation::of(&["a"]).routers(2).start().await;
    let race = |base| {
        let federation = &federation;
        join_all((0..6).map(move |n| apply(federation, n % 2, format!("# {base:?} {n}\n"), base)))
    };
    let (won, lost): (Vec<_>, Vec<_>) = race(Some(0)).await.into_iter().partition(Result::is_ok);
    assert_eq!(won.len(), 1);
    assert!(lost.into_iter().all(|lost| lost.unwrap_err().code() == Code::Aborted));

    let mut versions: Vec<_> = race(None).await.into_iter().map(Result::unwrap).collect();
    versions.sort();
    assert_eq!(versions, [2, 3, 4, 5, 6, 7]);
}

#[tokio::test]
async fn history_names_authors_and_a_rollback_is_a_new_version() {
    let federation = Federation::of(&["a", "b"]).routers(2).start().await;
    let cli = Cli::of(&federation);
    assert!(cli.run(&["policy", "rollback"], "").await.unwrap_err().contains("no policy"));
    cli.apply(&only("a"), &["--author", "ann", "-m", "first"]).await.unwrap();
    cli.apply(&only("b"), &["--author", "bob", "--base", "1"]).await.unwrap();
    assert!(cli.apply(&only("b").replace('\n', "\r\n"), &[]).await.unwrap().contains("already, as version 2"));
    assert!(cli.apply(&only("a"), &["--base", "1"]).await.unwrap_err().contains("now at version 2, not 1"));

    federation.stop_router(0).await;
    let rolled_back = cli.ok(&["policy", "rollback", "--author", "cy"]).await;
    assert!(has_line(&rolled_back, "queue * weights { b = 1 } { a = 1 }"), "{rolled_back}");
    assert_eq!(home_of_a_job(&federation, 1).await, ["a"]);
    assert_eq!(cli.ok(&["policy", "show", "2"]).await, only("b"));
    let history = cli.json(&["policy", "history"]).await;
    let rows: Vec<_> =
        history.as_array().unwrap().iter().map(|it| json!([it["version"], it["author"], it["note"]])).collect();
    assert_eq!(rows, [json!([3, "cy", "back to version 1"]), json!([2, "bob", ""]), json!([1, "ann", "first"])]);

    assert!(cli.run(&["policy", "rollback", "9"], "").await.unwrap_err().contains("no policy version 9"));
    cli.ok(&["policy", "rollback", "0"]).await;
    assert_eq!(cli.json(&["policy", "show"]).await["text"], "");
}

#[tokio::test]
async fn a_plan_shows_the_diff_and_its_effect_on_recent_jobs_and_changes_nothing() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(&only("a")).await;
    for _ in 0..3 {
        federation.client(0).start("default").await;
    }
    let cli = Cli::of(&federation);
    let plan = cli.run(&["policy", "plan", "-"], &only("b")).await.unwrap();
    for line in [
        "queue * weights { a = 1 } { b = 1 }",
        "3 of the last 3 jobs",
        "root.default queue * 3 a (3) b (3)",
        "--base 1",
    ] {
        assert!(has_line(&plan, line), "{plan}");
    }
    let elsewhere = format!("{}[queue.etl]\nroute = 'reject'\n", only("a"));
    assert!(has_line(&cli.run(&["policy", "plan", "-"], &elsewhere).await.unwrap(), "0 of the last 3 jobs"));
    assert_eq!(cli.json(&["status"]).await["policy_version"], 1);
}

#[tokio::test]
async fn explain_gives_a_verdict_for_each_subcluster() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    let rules = "[[rule]]\nmatch = { user = 'ml-*', tag = 'gpu' }\nroute = 'priority'\nweights = { a = 1, c = 5 }\n";
    federation.apply_policy(rules).await;
    let cli = Cli::of(&federation);
    let explained = cli.ok(&["policy", "explain", "--user", "ml-ann", "--tag", "gpu"]).await;
    for line in ["Settings: rule 1", "spill, over a, c", "c home priority 5", "a fallback", "b ruled out has no weight"]
    {
        assert!(has_line(&explained, line), "{explained}");
    }
    let too_big = cli.ok(&["policy", "explain", "--memory", "1TiB"]).await;
    assert!(has_line(&too_big, "the AM needs 1048576"), "{too_big}");
    let draft = cli.run(&["policy", "explain", "--policy", "-"], "[queue.default]\nroute = 'reject'").await.unwrap();
    assert!(draft.contains("rejects this application in queue root.default"), "{draft}");
}

#[tokio::test]
async fn with_the_store_down_the_policy_shows_and_a_change_is_refused() {
    let federation = Federation::of(&["a"]).start().await;
    federation.apply_policy(&only("a")).await;
    let cli = Cli::of(&federation);
    federation.backend.set_down(true);
    assert_eq!(cli.ok(&["policy", "show"]).await, only("a"));
    assert!(cli.apply("# Another.\n", &[]).await.unwrap_err().contains("unavailable"));
    plait_harness::eventually("the outage", async || cli.ok(&["status"]).await.contains("last view").then_some(()))
        .await;
}
