//! Who may speak for an attempt, at the proxy and at the Router.

use plait_harness::PATIENCE;
use plait_ipc::class;
use plait_ipc::token::Credentials;
use plait_job::Scheduler;
use plait_proto::control::node::{Attempt, OpenRequest, node_client::NodeClient};
use plait_proto::control::{Link, Secret};
use plait_proto::yarn::{ApplicationAttemptId, RegisterApplicationMasterRequest, Token};
use tonic::Code;

use super::Site;
use crate::federation::{Client, NODE_SECRET, context};

/// Writes a token where a node would for the container of that attempt.
fn plant(site: &Site, attempt: ApplicationAttemptId, token: &Token) {
    let container = attempt.container(0, 1);
    let folder = site.rm("a").local_dirs()[0].join(format!("nmPrivate/{}/{container}", attempt.application_id));
    std::fs::create_dir_all(&folder).unwrap();
    let credentials = Credentials { tokens: vec![(String::new(), token.clone())], secrets: Vec::new() };
    std::fs::write(folder.join(format!("{container}.tokens")), credentials.write()).unwrap();
}

async fn is_refused(site: &Site, token: Token) -> bool {
    let mut scheduler = Scheduler::new([site.proxy.handle.address], token);
    let outcome = scheduler.register(RegisterApplicationMasterRequest::default()).await;
    outcome.is_err_and(|error| [class::INVALID_TOKEN, class::SASL].into_iter().any(|class| error.is(class)))
}

#[tokio::test]
async fn a_token_that_the_home_did_not_issue_gets_nothing_wherever_it_is_planted() {
    let site = Site::of(&[("a", 4), ("b", 4)]).await;
    let (victim, other) = (site.submit(|_| {}).await.attempt(1), site.submit(|_| {}).await.attempt(1));
    let genuine = site.rm("a").master_token(victim).await;
    let forged = Token { password: "made up".into(), ..genuine.clone() };
    site.rm("a").master_token(other).await;

    plant(&site, other, &forged);
    assert!(is_refused(&site, forged.clone()).await);
    plant(&site, victim, &forged);
    assert!(is_refused(&site, forged.clone()).await);
    assert_eq!(std::fs::read_dir(&site.proxy.config.state_dir).unwrap().count(), 1, "only the lock");

    plant(&site, victim, &genuine);
    plait_harness::eventually("the forgery's end", async || (site.proxy.handle.sessions() == 0).then_some(())).await;
    let mut master = site.attempt(victim.application_id, 1, &site.proxy).await;
    plant(&site, victim, &forged);
    assert!(is_refused(&site, forged).await);
    master.get(1).await;
}

#[tokio::test]
async fn a_router_opens_a_secondary_only_for_a_live_attempts_token_from_its_home() {
    let site = Site::of(&[("a", 4), ("b", 4), ("c", 4)]).await;
    let attempt = site.submit(|it| it.max_app_attempts = 2).await.attempt(1);
    let genuine = site.rm("a").master_token(attempt).await;
    let open = async |secret: &str, home: &str, token: &Token| {
        let link = Link::new(&site.proxy.config.routers, &Secret::new(secret)).unwrap();
        let request =
            &OpenRequest { master_token: Some(token.clone()), home: home.into(), subcluster: "b".into(), acls: vec![] };
        let reply = link.call(PATIENCE, |channel| async move { NodeClient::new(channel).open(request.clone()).await });
        reply.await.map(|reply| reply.token.is_some()).map_err(|status| status.code())
    };

    assert_eq!(open("not-the-node-secret", "a", &genuine).await, Err(Code::Unauthenticated));
    let forged = Token { password: "made up".into(), ..genuine.clone() };
    assert_eq!(open(NODE_SECRET, "a", &forged).await, Err(Code::PermissionDenied));
    assert_eq!(site.federation.knowing(attempt.application_id), ["a"]);
    assert_eq!(open(NODE_SECRET, "a", &genuine).await, Ok(true));

    let same_id = context(attempt.application_id, "default");
    Client::new([site.rm("c").address().client], "bob").submit(same_id).await.unwrap();
    assert_eq!(open(NODE_SECRET, "c", &site.rm("c").master_token(attempt).await).await, Err(Code::PermissionDenied));

    site.rm("a").complete_container(attempt.container(0, 1), 137);
    site.rm("a").master_token(attempt.application_id.attempt(2)).await;
    assert_eq!(open(NODE_SECRET, "a", &genuine).await, Err(Code::PermissionDenied));
}

#[tokio::test]
async fn a_router_that_has_read_no_policy_sends_proxies_on_to_one_that_has() {
    let mut site = Site::of(&[("a", 2), ("b", 4)]).await;
    let attempt = site.submit(|_| {}).await.attempt(1);
    let master_token = Some(site.rm("a").master_token(attempt).await);
    site.federation.store.apply_policy("of_a_later_version = true", "ada", "", None).await.unwrap();
    site.federation.add_router().await;
    let config = site.federation.proxy_config();

    // A link starts anywhere in its list. With the newcomer in it twice, two tries of each call show that it went on.
    let newcomer =
        Link::new(&[config.routers[1].clone(), config.routers[1].clone()], &Secret::new(NODE_SECRET)).unwrap();
    let watch = &Attempt { id: Some(attempt), home: "a".into(), queue: "default".into() };
    let open = &OpenRequest { master_token, home: "a".into(), subcluster: "b".into(), acls: vec![] };
    let tries = std::cell::Cell::new(0);
    let client = &|channel| {
        tries.update(|count| count + 1);
        NodeClient::new(channel)
    };
    let watched = newcomer.call(PATIENCE, |channel| async move { client(channel).watch(watch.clone()).await });
    let opened = newcomer.call(PATIENCE, |channel| async move { client(channel).open(open.clone()).await });
    for refusal in [watched.await.unwrap_err(), opened.await.unwrap_err()] {
        assert!(refusal.message().contains("cannot read the policy"), "{refusal}");
    }
    assert_eq!(tries.get(), 4);
    assert_eq!(site.federation.knowing(attempt.application_id), ["a"]);

    let proxy = site.federation.start_proxy(config).await;
    site.attempt(attempt.application_id, 1, &proxy).await.get(3).await;
    assert_eq!(site.spread(attempt.application_id), [1, 2]);
}

#[tokio::test]
async fn a_second_proxy_is_told_that_the_port_or_the_folder_is_taken() {
    let site = Site::of(&[("a", 2)]).await;
    let (running, fresh) = (site.proxy.config.clone(), site.federation.proxy_config());
    let error =
        async |config| plait_amrmproxy::start(config, site.federation.stop.clone()).await.err().unwrap().to_string();

    assert!(error(running.clone()).await.contains(&running.bind.to_string()));
    assert!(error(plait_amrmproxy::Config { bind: fresh.bind, ..running }).await.contains("another proxy"));
}
