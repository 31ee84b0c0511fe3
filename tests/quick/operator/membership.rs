use plait_harness::eventually;
use plait_proto::SECONDARY_TAG;
use plait_proto::yarn::ApplicationSubmissionContext;
use plait_subcluster::agent;
use serde_json::{Value, json};

use super::{Cli, has_line};
use crate::federation::{Client, Federation, context, id, site_of};

const A_FIRST: &str = "[queue.'*']\nroute = 'priority'\nweights = { a = 2, b = 1 }";

async fn members(cli: &Cli) -> Vec<Value> {
    cli.json(&["subcluster", "list"]).await.as_array().unwrap().iter().map(|member| member["id"].clone()).collect()
}

#[tokio::test]
async fn a_drain_shows_homes_and_secondaries_at_its_deadline_and_ends_when_they_do() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(A_FIRST).await;
    let (cli, client) = (Cli::of(&federation), federation.client(0));
    let direct = Client::new([federation.subcluster("a").address().client], "bob");
    let (home, secondary) = (client.start("default").await, direct.new_id().await);
    let application_tags = vec![SECONDARY_TAG.to_owned()];
    direct.submit(ApplicationSubmissionContext { application_tags, ..context(secondary, "default") }).await.unwrap();

    let (code, left, _) = cli.output(&["subcluster", "drain", "a", "--deadline", "1s", "-m", "new disks"], "").await;
    assert_eq!(code, 3, "{left}");
    assert!(has_line(&left, &format!("{home} home alice")) && has_line(&left, &format!("{secondary} secondary bob")));
    assert_eq!(federation.knowing(client.start("default").await), ["b"]);
    let refusal = cli.run(&["subcluster", "remove", "a"], "").await.unwrap_err();
    assert!(refusal.contains("unfinished applications (2)"), "{refusal}");

    let end_both = async { tokio::try_join!(client.kill(home), direct.kill(secondary)).unwrap() };
    let (outcome, _) = tokio::join!(cli.json(&["subcluster", "drain", "a"]), end_both);
    assert_eq!((&outcome["drained"], &outcome["applications"]), (&json!(true), &json!([])));
    assert_eq!(cli.json(&["subcluster", "list"]).await[0]["cordon"]["reason"], "new disks");
    assert!(cli.ok(&["subcluster", "remove", "a"]).await.contains("The policy still names it"));
    assert_eq!(members(&cli).await, ["b"]);
}

#[tokio::test]
async fn a_subcluster_that_is_open_needed_or_silent_goes_only_by_force() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let cli = Cli::of(&federation);
    let refusal = async || cli.run(&["subcluster", "remove", "b"], "").await.unwrap_err();
    assert!(refusal().await.contains("still takes new jobs"));

    federation.apply_policy("[queue.etl]\nweights = { b = 1 }").await;
    assert!(refusal().await.contains("allows only b for queue root.etl"));

    federation.subcluster("b").stop().await;
    federation.seen_down("b", true).await;
    let (code, _, progress) = cli.output(&["subcluster", "drain", "b", "--deadline", "1s"], "").await;
    assert_eq!(code, 3, "unreachable is not empty: {progress}");
    assert!(refusal().await.contains("pass --force"));

    for _repeated in 0..2 {
        cli.ok(&["subcluster", "remove", "b", "--force"]).await;
    }
    assert_eq!(members(&cli).await, ["a"]);
}

#[tokio::test]
async fn a_removed_subcluster_stays_out_when_its_agent_restarts_until_it_is_added() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let (cli, rm) = (Cli::of(&federation), federation.subcluster("b").address());
    cli.ok(&["subcluster", "cordon", "b", "-m", "going"]).await;
    cli.ok(&["subcluster", "remove", "b"]).await;

    let config = agent::Config { id: id("b"), rms: vec![rm.clone()] };
    agent::start(config, federation.store.clone(), federation.stop.child_token()).await.unwrap();
    assert!(!federation.store.watch().await.unwrap().current().members.contains_key(&id("b")));

    let conf = tempfile::tempdir().unwrap();
    std::fs::write(conf.path().join("yarn-site.xml"), site_of(&rm, &[])).unwrap();
    let add = async |name| cli.run(&["subcluster", "add", &format!("{name}={}", conf.path().display())], "").await;
    assert!(add("a").await.unwrap_err().contains("a is a member at other addresses"));
    add("b").await.unwrap();
    assert!(add("c").await.unwrap_err().contains("a member already, as b"));
    federation.apply_policy("[queue.'*']\nweights = { b = 1 }").await;
    assert_eq!(federation.knowing(federation.client(0).start("default").await), ["b"]);

    cli.ok(&["subcluster", "remove", "b", "--force"]).await;
    federation.subcluster("b").stop().await;
    eventually("a refusal", async || add("b").await.err().filter(|error| error.contains("cannot call it"))).await;
}
