//! Who is let in as whom, on each port of a secure Router.

use plait_harness::Curl;
use serde_json::{Value, json};

use super::fleet::Fleet;

#[tokio::test]
async fn a_stock_client_with_no_ticket_is_refused() {
    let fleet = Fleet::shared().await;

    let list = fleet.realm.stranger(&fleet.routers[0]).await.yarn(&["application", "-list"]).finish().await;

    assert!(!list.status.success() && list.stderr.contains("cannot authenticate via:[TOKEN, KERBEROS]"), "{list}");
}

#[tokio::test]
async fn only_an_admin_of_the_rms_changes_anything_and_each_change_is_audited() {
    let fleet = Fleet::shared().await;
    let (realm, router) = (&fleet.realm, &fleet.routers[0]);
    let (bob, ops) = (realm.kdc.ticket("bob").await, realm.kdc.ticket("ops").await);
    let policy = realm.lab.sandbox().write("by-ops.toml", "# By ops").display().to_string();
    let (refresh, apply) = (["rmadmin", "-refreshQueues"], ["policy", "apply", &policy]);

    let refused = realm.client("bob", router).await.yarn(&refresh).finish().await;
    assert!(!refused.status.success() && refused.to_string().contains("User bob doesn't have permission"), "{refused}");
    let refused = router.cli_with(&bob, &apply).finish().await;
    assert!(!refused.status.success() && refused.stderr.contains("only an admin"), "{refused}");
    realm.client("ops", router).await.yarn(&refresh).succeed().await;
    router.cli_with(&ops, &apply).succeed().await;

    let audit = fleet.routers[1].cli(&["audit", "-n", "2", "--json"]).succeed().await.stdout;
    let records: Vec<Value> = serde_json::from_str(&audit).unwrap();
    let records: Vec<_> = records.iter().map(|it| json!([it["author"], it["proof"], it["action"]])).collect();
    assert_eq!(records, ["policy change", "rmadmin"].map(|action| json!(["ops", "kerberos ops@LAB", action])));
}

#[tokio::test]
async fn curl_negotiates_over_tls_and_an_rm_that_demands_spnego_sees_the_caller() {
    let fleet = Fleet::shared().await;
    let (realm, router) = (&fleet.realm, &fleet.routers[0]);
    let seen_as = async |curl: &Curl, query: &str| {
        let url = router.url(&format!("/ws/v1/cluster/userinfo?subClusterId=sc2&{query}"));
        let answer = curl.fetch(&url, &[]).await;
        if answer.status == 200 { answer.json()["requestedUser"].take() } else { answer.status.into() }
    };
    let (alice, oozie) = (realm.curl("alice").await, realm.curl("oozie").await);

    for query in ["", "user.name=ops", "x=1;doAs=ops", "op=GETDELEGATIONTOKEN"] {
        assert_eq!(seen_as(&alice, query).await, "alice", "{query}");
    }
    assert_eq!(seen_as(&Curl::without_ticket(realm.lab.sandbox(), &realm.certificates), "").await, 401);
    assert_eq!(seen_as(&alice, "doAs=ops").await, 403);
    // Only the RMs know that alice is in the group that oozie may act for.
    assert_eq!(seen_as(&oozie, "doAs=alice").await, "alice");
    assert_eq!(seen_as(&oozie, "doAs=bob").await, 403);
    let metrics = alice.fetch(&router.url("/ws/v1/cluster/metrics"), &[]).await.json();
    assert_eq!(metrics["clusterMetrics"]["activeNodes"], 2);
}

#[tokio::test]
async fn a_stock_proxy_user_acts_only_for_those_that_the_rms_settings_allow() {
    let fleet = Fleet::shared().await;
    let oozie = fleet.realm.client("oozie", &fleet.routers[0]).await;

    let token = super::tokens::stock(&fleet, &oozie, &["get", "alice", "alice"]).succeed().await;
    let refused = super::tokens::stock(&fleet, &oozie, &["get", "bob", "bob"]).finish().await;

    assert!(token.stdout.contains("alice (auth:PROXY) via oozie"), "{token}");
    assert!(refused.stderr.contains("User: oozie is not allowed to impersonate bob"), "{refused}");
}
