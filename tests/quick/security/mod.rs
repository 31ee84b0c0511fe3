//! What holds with no KDC: failing closed, audit records, and staying up under a flood.

mod flood;

use plait_harness::{PATIENCE, Plait, Sandbox, eventually, http};
use plait_ipc::{Endpoints, Identity, class};
use plait_proto::protocol;
use plait_proto::site::Site;
use plait_proto::yarn::{GetClusterMetricsRequest, GetSubClustersRequest, RefreshQueuesRequest};
use serde_json::{Value, json};

use crate::federation::{Federation, NODE_SECRET, OPERATOR_SECRET, ScriptedRm, id};

fn admin(federation: &Federation) -> plait_ipc::Client {
    let endpoints = Endpoints::new([federation.routers[0].addresses.admin]);
    plait_ipc::Client::new(endpoints, protocol::ADMIN, Identity::user("alice"))
}

async fn assert_every_port_closes(federation: &Federation, connected_before: &crate::federation::Client) {
    let web = format!("http://{}", federation.routers[0].addresses.web);
    let status = async |path: &str| http::get(&format!("{web}{path}")).await.unwrap().status().as_u16();
    eventually("the Router to close", async || (status("/ws/v1/cluster/info").await == 403).then_some(())).await;

    for client in [connected_before, &federation.client(0)] {
        let refusal = client.call(&GetClusterMetricsRequest {}).await.unwrap_err();
        assert!(refusal.is(class::ACCESS_CONTROL) && refusal.to_string().contains("SIMPLE"), "{refusal}");
    }
    assert!(
        admin(federation)
            .call(&GetSubClustersRequest::default(), PATIENCE)
            .await
            .unwrap_err()
            .is(class::ACCESS_CONTROL)
    );
    assert_eq!([status("/proxy/application_1_0001/").await, status("/readyz").await], [403, 503]);
    assert_eq!([status("/metrics").await, status("/healthz").await], [403, 200]);
}

#[tokio::test]
async fn a_router_with_no_keytab_serves_nobody_once_a_secure_member_has_joined() {
    let federation = Federation::of(&["a"]).start().await;
    let client = federation.client(0);
    client.start("default").await;
    let mut site = Site::default();
    site.set("hadoop.security.authentication", "kerberos");
    site.set("yarn.resourcemanager.principal", "rm/_HOST@CORP");
    let rm = ScriptedRm::replying([]).await;
    let secure = plait_proto::site::RmAddress { security: site.security().unwrap(), ..rm.address.clone() };

    federation.store.register(&id("secure"), &[secure]).await.unwrap();

    assert_every_port_closes(&federation, &client).await;
}

#[tokio::test]
async fn it_does_so_too_if_only_the_rms_refusal_shows_that_it_is_secure() {
    let federation = Federation::of(&["a"]).start().await;
    let client = federation.client(0);
    client.start("default").await;
    let refusal = plait_ipc::Exception::new(class::ACCESS_CONTROL, "SIMPLE authentication is not enabled.");
    let rm = ScriptedRm::start(move |_| std::future::ready(Err(refusal.clone()))).await;

    federation.store.register(&id("secure"), std::slice::from_ref(&rm.address)).await.unwrap();

    assert_every_port_closes(&federation, &client).await;
}

#[tokio::test]
async fn each_change_leaves_an_audit_record_and_the_node_secret_changes_nothing() {
    let (federation, sandbox) = (Federation::of(&["a"]).routers(2).start().await, Sandbox::new("audit"));
    let plait = async |router: usize, secret: &str, words: &[&str]| {
        let mut command = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).command(words);
        command.env("PLAIT_ROUTER", federation.routers[router].addresses.control.to_string());
        command.env("PLAIT_OPERATOR_SECRET", secret);
        sandbox.run("plait", command).finish().await
    };
    sandbox.write("policy.toml", "[queue.etl]\nroute = 'random'");
    let apply = ["policy", "apply", "policy.toml", "-m", "a\nreason"];

    let refused = plait(0, NODE_SECRET, &apply).await;
    assert!(!refused.status.success() && refused.stderr.contains("that is the node secret"), "{refused}");
    assert_eq!(federation.store.policy().await.unwrap(), None);
    for words in [&apply[..], &apply, &["policy", "rollback", "0"], &["subcluster", "cordon", "a", "-m", "upgrade"]] {
        assert!(plait(0, OPERATOR_SECRET, words).await.status.success(), "{words:?}");
    }
    admin(&federation).call(&RefreshQueuesRequest::default(), PATIENCE).await.unwrap();

    let records: Vec<Value> =
        serde_json::from_str(&plait(1, OPERATOR_SECRET, &["audit", "--json"]).await.stdout).unwrap();
    let seen: Vec<_> =
        records.iter().map(|it| json!([it["author"], it["proof"], it["action"], it["detail"]])).collect();
    let me = plait_proto::login_name();
    let expected = [
        json!(["alice", "none", "rmadmin", "refreshQueues in a"]),
        json!([me, "secret", "subcluster cordon", "a: upgrade"]),
        json!([me, "secret", "policy change", "version 2 back to version 0"]),
        json!([me, "secret", "policy change", "version 1 a\nreason"]),
    ];
    assert_eq!(seen, expected);
    assert_eq!(plait(1, OPERATOR_SECRET, &["audit"]).await.stdout.lines().count(), 5);
}
