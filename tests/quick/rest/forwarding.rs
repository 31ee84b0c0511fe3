//! What reaches the web ports of scripted ResourceManagers.

use axum::Json;
use http::{Request, StatusCode};
use plait_ipc::{Exception, class};
use plait_store::AppRecord;
use serde_json::{Value, json};

use super::{ScriptedWeb, get, json, over, refusal, send, url};
use crate::federation::{Federation, ScriptedRm, id};
use crate::router::{impatient, preferring};

async fn rm_without_applications() -> ScriptedRm {
    ScriptedRm::start(async |_| Err(Exception::new(class::APPLICATION_NOT_FOUND, "no such application"))).await
}

async fn agreeable() -> ScriptedWeb {
    ScriptedWeb::start(|request| match request.uri().path().rsplit('/').next() {
        Some("new-application") => Json(json!({"application-id": "application_1_0001"})),
        _ => Json(json!({})),
    })
    .await
}

async fn refusing() -> ScriptedWeb {
    ScriptedWeb::start(|_| (StatusCode::FORBIDDEN, Json(json!({"RemoteException": {"message": "not you"}})))).await
}

fn bodies(web: &ScriptedWeb) -> Vec<Value> {
    web.take_requests().iter().filter_map(|request| serde_json::from_slice(request.body()).ok()).collect()
}

fn submission(federation: &Federation) -> Value {
    let id = federation.routers[0].router.new_application_id();
    json!({"application-id": id, "queue": "etl", "future": {"field": [1]}})
}

#[tokio::test]
async fn the_callers_name_or_its_absence_reaches_every_rm() {
    let (webs, rm) = ([agreeable().await, agreeable().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;
    let cookie = r#"other=1; hadoop.auth="u=bob&p=bob&t=simple-dt&e=1&s=only-one-rm-can-check-this""#;

    for path in ["info", "metrics", "scheduler", "nodes", "apps", "label-mappings", "apps/application_1_0001/state"] {
        for (query, cookie, name) in
            [("", "", None), ("?user.name=a%26b", "", Some("a%26b")), ("", cookie, Some("bob"))]
        {
            let request = Request::get(url(&federation, &format!("/ws/v1/cluster/{path}{query}")));
            let answer = plait_harness::http::send(request.header("cookie", cookie).body("").unwrap()).await.unwrap();
            let requests: Vec<_> = webs.iter().flat_map(ScriptedWeb::take_requests).collect();
            assert!(answer.status().is_success() && !requests.is_empty(), "{path}");
            for request in requests {
                let mut pairs = request.uri().query().unwrap_or_default().split('&');
                assert_eq!(pairs.find_map(|pair| pair.strip_prefix("user.name=")), name, "{}", request.uri());
                assert!(request.headers().get("cookie").is_none_or(|cookie| cookie.is_empty()));
            }
        }
    }
}

#[tokio::test]
async fn a_submission_follows_the_policy_once_and_keeps_its_home() {
    let (webs, rm) = ([agreeable().await, agreeable().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;
    federation.apply_policy(&format!("{}[queue.etl]\nrename = {{ sc1 = \"root.batch\" }}", preferring(&["sc1"]))).await;
    let id = json(&send(&federation, "POST", "/apps/new-application", "").await, 200)["application-id"].take();
    assert_ne!(id, "application_1_0001");
    let submission = json!({"application-id": id, "queue": "etl", "future": {"field": [1]}});

    assert_eq!(send(&federation, "POST", "/apps?user.name=alice", format!("\u{feff}{submission}")).await.status(), 200);
    let renamed = json!({"application-id": id, "queue": "root.batch", "future": {"field": [1]}});
    assert_eq!((bodies(&webs[0]), bodies(&webs[1])), (vec![], vec![renamed]));

    federation.apply_policy(&preferring(&["sc0"])).await;
    assert_eq!(send(&federation, "POST", "/apps/?user.name=alice", &submission).await.status(), 200);
    assert_eq!((bodies(&webs[0]).len(), bodies(&webs[1]).len()), (0, 1));
    let record = federation.store.app(id.as_str().unwrap().parse().unwrap()).await.unwrap().unwrap();
    assert_eq!((record.home.as_str(), record.job.user.as_str()), ("sc1", "alice"));
}

#[tokio::test]
async fn a_wish_to_keep_containers_across_attempts_is_recorded_for_the_secondaries() {
    let (web, rm) = (agreeable().await, rm_without_applications().await);
    let federation = over(&[&web], &rm).start().await;
    let mut keeping = submission(&federation);
    keeping["keep-containers-across-application-attempts"] = json!(true);

    assert_eq!(send(&federation, "POST", "/apps", &keeping).await.status(), 200);

    let id = keeping["application-id"].as_str().unwrap().parse().unwrap();
    assert!(federation.store.app(id).await.unwrap().unwrap().keep_containers);
}

#[tokio::test]
async fn a_submission_keeps_its_tokens_and_goes_to_a_new_home_as_its_user_when_the_old_one_is_lost() {
    let (webs, rm) = ([agreeable().await, agreeable().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;
    let restarting = "[queue.etl]\non_lost = 'resubmit'\nrename = { sc1 = 'root.batch' }";
    federation.apply_policy(&format!("{}{restarting}", preferring(&["sc0", "sc1"]))).await;
    let mut job = submission(&federation);
    assert_eq!(send(&federation, "POST", "/apps?user.name=alice", &job).await.status(), 200);
    job["cancel-tokens-when-complete"] = json!("false");
    assert_eq!(bodies(&webs[0]), [job.clone()]);

    let _generator = federation.start_generator().await;
    federation.store.remove_member(&crate::federation::id("sc0")).await.unwrap();
    let id = job["application-id"].as_str().unwrap().parse().unwrap();
    let moved = async || federation.store.app(id).await.unwrap().filter(|record| record.home.as_str() == "sc1");
    plait_harness::eventually("the restart", moved).await;

    job["queue"] = json!("root.batch");
    let sent = webs[1].take_requests().into_iter().find(|request| request.method() == "POST").unwrap();
    assert!(sent.uri().query().unwrap().contains("user.name=alice"), "{}", sent.uri());
    assert_eq!(serde_json::from_slice::<Value>(sent.body()).unwrap(), job);
}

#[tokio::test]
async fn an_rms_refusal_of_a_submission_is_the_answer_and_no_other_rm_is_tried() {
    let (webs, rm) = ([refusing().await, agreeable().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;
    federation.apply_policy(&preferring(&["sc0", "sc1"])).await;

    assert_eq!(refusal(&send(&federation, "POST", "/apps", submission(&federation)).await, 403), "not you");
    assert_eq!((bodies(&webs[0]).len(), bodies(&webs[1]).len()), (1, 0));
}

#[tokio::test]
async fn a_bad_submission_is_refused_with_its_cause_and_reaches_no_rm() {
    let (web, rm) = (agreeable().await, rm_without_applications().await);
    let federation = over(&[&web], &rm).limits(|limits| limits.request_bytes = 1000).start().await;
    let good = submission(&federation);
    let with = |name: &str, value: Value| {
        let mut changed = good.clone();
        changed[name] = value;
        changed.to_string()
    };

    for (query, body, status, cause) in [
        ("", with("application-name", json!("x".repeat(1000))), 413, "at most 1000 bytes"),
        ("", with("application-id", json!("job_1")), 400, "Could not parse application id job_1"),
        ("", with("application-tags", json!({"tag": "plait-secondary"})), 400, "kept for Plait"),
        ("", "{\"a".to_owned(), 400, "malformed JSON"),
        ("?subClusterId=sc0", good.to_string(), 400, "leave subClusterId out"),
    ] {
        let message = refusal(&send(&federation, "POST", &format!("/apps{query}"), body).await, status);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(web.take_requests().len(), 0);
}

#[tokio::test]
async fn a_user_over_the_rate_is_told_to_come_back_and_others_are_served() {
    let (web, rm) = (agreeable().await, rm_without_applications().await);
    let slow = |limits: &mut plait_router::Limits| {
        (limits.user_rate, limits.hold) = (1.try_into().unwrap(), Default::default())
    };
    let federation = over(&[&web], &rm).limits(slow).start().await;

    let refused = async || Some(get(&federation, "/nodes?user.name=alice").await).filter(|it| it.status() == 429);
    assert_eq!(plait_harness::eventually("a refusal", refused).await.headers()["retry-after"], "1");
    assert_eq!(get(&federation, "/nodes?user.name=bob").await.status(), 200);
}

#[tokio::test]
async fn a_change_that_one_rm_refuses_fails_with_the_result_in_each() {
    let (webs, rm) = ([agreeable().await, refusing().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;

    let message = refusal(&send(&federation, "POST", "/add-node-labels", "{}").await, 400);
    assert!(
        message.starts_with("sub-cluster sc0: done; sub-cluster sc1: ") && message.ends_with("not you"),
        "{message}"
    );
    assert_eq!((bodies(&webs[0]).len(), bodies(&webs[1]).len()), (1, 1));
}

#[tokio::test]
async fn a_schedulers_settings_change_only_where_the_caller_says() {
    let (webs, rm) = ([agreeable().await, agreeable().await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;

    assert!(refusal(&send(&federation, "PUT", "/scheduler-conf", "{}").await, 400).ends_with("one of sc0, sc1"));
    assert_eq!(send(&federation, "PUT", "/scheduler-conf?subClusterId=sc1", "{}").await.status(), 200);
    assert_eq!(send(&federation, "PUT", "/scheduler-conf", json!({"subClusterId": "sc1"})).await.status(), 200);
    assert_eq!((bodies(&webs[0]).len(), bodies(&webs[1]).len()), (0, 2));
}

#[tokio::test]
async fn an_rm_that_refuses_a_read_is_missing_unless_it_only_lacks_the_queue() {
    let (webs, rm) =
        ([agreeable().await, ScriptedWeb::start(|_| StatusCode::BAD_REQUEST).await], rm_without_applications().await);
    let federation = over(&[&webs[0], &webs[1]], &rm).start().await;

    assert_eq!(json(&get(&federation, "/apps?deSelects=timeouts").await, 200), json!({"missingSubClusters": ["sc1"]}));
    assert_eq!(json(&get(&federation, "/apps?queue=etl").await, 200), json!({}));
}

#[tokio::test]
async fn an_rm_that_is_still_recovering_its_applications_is_not_believed() {
    let (web, rm) = (ScriptedWeb::start(|_| StatusCode::NOT_FOUND).await, rm_without_applications().await);
    let federation = over(&[&web], &rm).limits(impatient).start().await;
    let app = federation.routers[0].router.new_application_id();
    federation.store.adopt(&AppRecord { accepted: true, ..AppRecord::new(app, id("sc0")) }).await.unwrap();

    drop(rm);
    federation.seen_down("sc0", true).await;

    for path in [&format!("/apps/{app}"), "/apps"] {
        refusal(&get(&federation, path).await, 503);
    }
}
