//! `/proxy/APP/`, with scripted masters.

use axum::response::{IntoResponse, Redirect};
use http::{Request, Response};
use plait_harness::http::{browse, get};
use plait_proto::yarn::*;
use prost::Message;

use super::{ScriptedWeb, over, peer_of, refusal, url};
use crate::federation::{Federation, ScriptedRm};
use crate::router::preferring;

const APP: ApplicationId = ApplicationId { cluster_timestamp: 1, id: 1 };

/// An RM whose one application has this tracking URL.
async fn rm_with(tracking_url: &str, state: YarnApplicationState) -> ScriptedRm {
    let application_report = ApplicationReport {
        application_id: APP,
        yarn_application_state: state.into(),
        original_tracking_url: Some(tracking_url.into()),
        ..Default::default()
    };
    let reply = GetApplicationReportResponse { application_report };
    ScriptedRm::replying([("getApplicationReport", reply.encode_to_vec())]).await
}

/// Registers the application's master, as serving its pages at this URL.
async fn register(federation: &Federation, home: &str, tracking_url: String) -> ApplicationId {
    federation.apply_policy(&preferring(&[home])).await;
    let (app, home) = (federation.client(0).start("default").await, federation.subcluster(home));
    let mut master = plait_job::Scheduler::new([home.address().scheduler], home.master_token(app.attempt(1)).await);
    let request = RegisterApplicationMasterRequest { tracking_url: Some(tracking_url), ..Default::default() };
    master.register(request).await.unwrap();
    app
}

/// Sends `/` on to `/jobs`, and shows its name and what was asked for.
async fn master(name: &'static str) -> ScriptedWeb {
    ScriptedWeb::start(move |request| match request.uri().path() {
        "/" => Redirect::to(&format!("http://{}/jobs", request.headers()["host"].to_str().unwrap())).into_response(),
        "/form" => Redirect::to("/done").into_response(),
        _ => format!("{name} {}", request.uri()).into_response(),
    })
    .await
}

fn location(answer: &Response<String>) -> &str {
    answer.headers()["location"].to_str().unwrap()
}

#[tokio::test]
async fn each_jobs_own_pages_load_with_their_redirects() {
    let federation = Federation::of(&["a", "b"]).start().await;
    for home in ["a", "b"] {
        let master = master(home).await;
        let base = url(&federation, &format!("/proxy/{}", register(&federation, home, master.url.clone()).await));

        for (page, shown) in [("", "/jobs"), ("/", "/jobs"), ("/task/a%20b?x=1&y", "/task/a%20b?x=1&y")] {
            assert_eq!(browse(&format!("{base}{page}")).await.unwrap().body(), &format!("{home} {shown}"));
        }
        let put = plait_harness::http::send(Request::put(format!("{base}/form")).body("x").unwrap()).await.unwrap();
        assert_eq!(location(&put), format!("{base}/done"));
    }
}

#[tokio::test]
async fn a_master_sees_the_routers_address_and_the_callers_name_but_no_credentials() {
    let (federation, master) = (Federation::of(&["a"]).start().await, master("a").await);
    let app = register(&federation, "a", master.url.clone()).await;

    let request = Request::get(url(&federation, &format!("/proxy/{app}/jobs?user.name=bob")));
    let request = request.header("cookie", "sso=secret; proxy-user=root").header("authorization", "Basic secret");
    plait_harness::http::send(request.body("").unwrap()).await.unwrap();

    let [seen] = &master.take_requests()[..] else { panic!("one request was expected") };
    assert_eq!(peer_of(seen), federation.routers[0].addresses.web.ip());
    assert_eq!(seen.headers().get_all("cookie").iter().collect::<Vec<_>>(), ["proxy-user=bob"]);
    assert!(!seen.headers().contains_key("authorization"));
}

#[tokio::test]
async fn a_master_that_trusts_only_its_rm_is_reached_through_that() {
    let rm_web = ScriptedWeb::start(|request| format!("through the RM: {}", request.uri())).await;
    let sent_on = format!("{}/proxy/redirect/{APP}/jobs", rm_web.url);
    let master = ScriptedWeb::start(move |_| Redirect::to(&sent_on)).await;
    let rm = rm_with(&master.url, YarnApplicationState::Running).await;
    let federation = over(&[&rm_web], &rm).start().await;

    let page = get(&url(&federation, &format!("/proxy/{APP}/jobs?x=1"))).await.unwrap();
    assert_eq!(page.body(), &format!("through the RM: /proxy/{APP}/jobs?x=1"));

    let sent_back = get(&url(&federation, &format!("/proxy/redirect/{APP}/jobs"))).await.unwrap();
    assert!(refusal(&sent_back, 502).contains("plait site"));
}

#[tokio::test]
async fn a_job_without_a_master_to_ask_leads_to_its_history_or_to_its_page_at_the_router() {
    let rm_web = ScriptedWeb::start(|request| {
        axum::response::Html(format!(r#"{} <a href="http://rm:8088/proxy/{APP}/">"#, request.uri()))
    });
    let rm_web = rm_web.await;
    let page = format!("/cluster/app/{APP}");
    for (tracking_url, state) in
        [("N/A", YarnApplicationState::Accepted), (&format!("http://rm{page}"), YarnApplicationState::Killed)]
    {
        let rm = rm_with(tracking_url, state).await;
        let federation = over(&[&rm_web], &rm).start().await;
        let proxied = url(&federation, &format!("/proxy/{APP}/"));
        assert_eq!(location(&get(&proxied).await.unwrap()), url(&federation, &page));
        assert_eq!(browse(&proxied).await.unwrap().body(), &format!(r#"{page} <a href="{proxied}">"#));
    }

    let rm = rm_with("http://history:19888/job/1", YarnApplicationState::Finished).await;
    let federation = over(&[&rm_web], &rm).start().await;
    let answer = get(&url(&federation, &format!("/proxy/{APP}/tasks?x=1"))).await.unwrap();
    assert_eq!(location(&answer), "http://history:19888/job/1/tasks?x=1");
}

#[tokio::test]
async fn a_tracking_url_that_leads_back_to_the_router_ends() {
    let federation = Federation::of(&["a"]).start().await;
    let next = federation.client(0).new_id().await;
    let inner = register(&federation, "a", url(&federation, &format!("/proxy/{next}/"))).await;

    let answer = get(&url(&federation, &format!("/proxy/{inner}/"))).await.unwrap();
    assert!(refusal(&answer, 508).contains("leads back"));
    for unknown in [next.to_string(), "job_1".to_owned()] {
        assert!(refusal(&get(&url(&federation, &format!("/proxy/{unknown}/"))).await.unwrap(), 404).contains(&unknown));
    }
}

#[tokio::test]
async fn a_page_about_the_whole_cluster_offers_each_sub_clusters_own() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let page = get(&url(&federation, "/cluster/apps?x='&y")).await.unwrap();
    assert!(
        page.body().contains(r#"<a href="/cluster/apps?x=&apos;&amp;y&amp;subClusterId=b">b</a>"#),
        "{}",
        page.body()
    );
}
