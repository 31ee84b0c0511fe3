//! Delegation tokens that the Routers mint.

use plait_harness::{Client, Curl, PATIENCE, Router, Run, eventually};
use plait_ipc::token::{self, Credentials};
use plait_ipc::{CallError, Endpoints, Identity, class};
use plait_proto::protocol;
use plait_proto::yarn::*;
use plait_store::now_ms;

use super::fleet::Fleet;

pub(super) fn stock(fleet: &Fleet, client: &Client, words: &[&str]) -> Run {
    let program = fleet.realm.lab.sandbox().write("Tokens.java", include_str!("Tokens.java"));
    client.java("tokens", program.to_str().unwrap(), words)
}

fn holder(router: &Router, token: &Token) -> plait_ipc::Client {
    plait_ipc::Client::new(Endpoints::new([router.client_address()]), protocol::CLIENT, Identity::Token(token.clone()))
}

async fn sign_in(router: &Router, token: &Token) -> Result<(), CallError> {
    holder(router, token).call(&GetClusterMetricsRequest {}, PATIENCE).await.map(drop)
}

#[tokio::test]
async fn a_token_outlives_its_router_lets_its_job_submit_a_child_and_ends_with_that_job() {
    let mut fleet = Fleet::shared().await;
    let alice = fleet.realm.client("alice", &fleet.routers[0]).await;
    // Jobs name the RM as the renewer, and an RM rejects a job whose token it cannot renew.
    let text = stock(&fleet, &alice, &["get", "yarn/lab@LAB"]).succeed().await.stdout;
    let token = token::from_text(text.lines().next().unwrap()).unwrap();
    fleet.routers[0].daemon.start();
    fleet.routers[0].ready().await;

    let client = plait_job::Client::signed_in(
        Endpoints::new([fleet.routers[0].client_address()]),
        Identity::Token(token.clone()),
    );
    let shell = "org.apache.hadoop.yarn.applications.distributedshell.Client -appname child -shell_command true \
                 -jar ${HARNESS_JARS%?}*distributedshell* -master_memory 256 -container_memory 128";
    let script = format!("CLASSPATH={} exec $JAVA_HOME/bin/java {shell}", alice.conf_dir.display());
    let script = fleet.realm.lab.sandbox().write("parent.sh", script);
    let parent = ApplicationSubmissionContext {
        application_id: client.new_application().await.unwrap().application_id,
        resource: Some(Resource { memory: 256, virtual_cores: 1, ..Resource::default() }),
        am_container_spec: ContainerLaunchContext {
            command: vec![format!("sh {} 2><LOG_DIR>/stderr", script.display())],
            tokens: Some(
                Credentials { tokens: vec![("router".into(), token.clone())], secrets: Vec::new() }.write().into(),
            ),
            ..Default::default()
        },
        max_app_attempts: 1,
        ..Default::default()
    };
    let parent = client.submit(parent).await.unwrap();
    assert_eq!((parent.yarn_application_state(), &*parent.user), (YarnApplicationState::Accepted, "alice"));

    // The parent never registers as a master, so it ends as soon as its client has seen the child end.
    let ended = async || Some(client.report(parent.application_id).await.unwrap());
    let parent =
        eventually("the parent", async || ended().await.filter(|it| it.yarn_application_state().is_final())).await;
    let listed = client.call(&GetApplicationsRequest::default()).await.unwrap().applications;
    let child = listed.iter().find(|it| it.name == "child").unwrap_or_else(|| panic!("{}", parent.diagnostics));
    assert_eq!((child.final_application_status(), &*child.user), (FinalApplicationStatus::AppSucceeded, "alice"));

    let refusal = eventually("the token to end", async || sign_in(&fleet.routers[1], &token).await.err()).await;
    assert!(
        refusal.is(class::INVALID_TOKEN) && refusal.to_string().contains("jobs that carried it ended"),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_token_works_renews_and_cancels_on_every_router_at_once() {
    let fleet = Fleet::shared().await;
    let (realm, [one, two]) = (&fleet.realm, &fleet.routers);
    let url = |router: &Router, rest| router.url(&format!("/ws/v1/cluster/delegation-token{rest}"));
    let issued = realm.curl("alice").await.fetch(&url(one, ""), &["-d", r#"{"renewer": "oozie"}"#]).await.json();
    let text = issued["token"].as_str().unwrap();
    let token = Token { service: one.client_address(), ..token::from_text(text).unwrap() };
    let (shown, as_proof) =
        (format!("Hadoop-YARN-RM-Delegation-Token: {text}"), format!("X-Hadoop-Delegation-Token: {text}"));
    let nobody = Curl::without_ticket(realm.lab.sandbox(), &realm.certificates);
    let who = two.url("/ws/v1/cluster/userinfo?subClusterId=sc2");

    for router in [one, two] {
        sign_in(router, &token).await.unwrap();
    }
    assert_eq!(nobody.fetch(&who, &["-H", &as_proof]).await.json()["requestedUser"], "alice");
    let wrong = sign_in(one, &Token { password: "wrong".into(), ..token.clone() }).await.unwrap_err();
    assert!(wrong.to_string().contains("password is wrong"), "{wrong}");
    let more = holder(one, &token).call(&GetDelegationTokenRequest::default(), PATIENCE).await.unwrap_err();
    assert!(more.to_string().contains("only with kerberos authentication"), "{more}");
    assert_eq!(nobody.fetch(&url(one, "?subClusterId=sc2"), &["-H", &as_proof, "-d", "{}"]).await.status, 403);
    for (method, rest) in [("POST", "/expiration"), ("DELETE", "")] {
        assert_eq!(realm.curl("bob").await.fetch(&url(two, rest), &["-X", method, "-H", &shown]).await.status, 403);
    }

    let (before, text) = (now_ms(), token::to_text(&token));
    let renewed = stock(&fleet, &realm.client("oozie", two).await, &["renew", &text]).succeed().await;
    let lasts = renewed.stdout.trim().parse::<i64>().unwrap() - 24 * 3600 * 1000;
    assert!((before..=now_ms()).contains(&lasts), "{renewed}");
    stock(&fleet, &realm.client("alice", one).await, &["cancel", &text]).succeed().await;

    for router in [two, one] {
        assert!(sign_in(router, &token).await.unwrap_err().is(class::INVALID_TOKEN));
    }
    assert_eq!(nobody.fetch(&who, &["-H", &as_proof]).await.status, 403);
    let late = realm.curl("oozie").await.fetch(&url(one, "/expiration"), &["-X", "POST", "-H", &shown]).await;
    assert_eq!(late.status, 400);
    assert!(!fleet.logs().contains(issued["token"].as_str().unwrap()));
}
