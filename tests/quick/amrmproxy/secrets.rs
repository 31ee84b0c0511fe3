//! What a node's secret and an AM's token each allow, and replacing the secrets under a running job.

use plait_harness::{PATIENCE, Sandbox};
use plait_ipc::token::Credentials;
use plait_ipc::{Endpoints, Identity, class};
use plait_proto::control::node::{OpenRequest, node_client::NodeClient};
use plait_proto::control::{Link, Secret};
use plait_proto::protocol;
use plait_proto::yarn::{FinalApplicationStatus, Token};
use tonic::Code;

use super::*;
use crate::federation::{NODE_SECRET, OPERATOR_SECRET};

async fn open_in_b(site: &Site, secret: &str, master_token: Option<Token>) -> Result<bool, Code> {
    let link = Link::new(&site.proxy.config.routers, &Secret::new(secret)).unwrap();
    let request = &OpenRequest { master_token, home: "a".into(), subcluster: "b".into(), acls: Vec::new() };
    let opened = link.call(PATIENCE, |channel| async move { NodeClient::new(channel).open(request.clone()).await });
    opened.await.map(|reply| reply.token.is_some()).map_err(|status| status.code())
}

#[tokio::test]
async fn a_secondary_needs_both_the_node_secret_and_the_masters_token() {
    let site = Site::of(&[("a", 2), ("b", 2)]).await;
    let application = site.submit(|_| {}).await;
    let token = site.rm("a").master_token(application.attempt(1)).await;
    let guessed = Token { password: "guessed".into(), ..token.clone() };

    assert_eq!(open_in_b(&site, NODE_SECRET, None).await, Err(Code::InvalidArgument));
    assert_eq!(open_in_b(&site, NODE_SECRET, Some(guessed)).await, Err(Code::PermissionDenied));
    assert_eq!(open_in_b(&site, "not-the-secret", Some(token.clone())).await, Err(Code::Unauthenticated));
    assert_eq!(site.federation.knowing(application), ["a"]);
    assert_eq!(open_in_b(&site, NODE_SECRET, Some(token)).await, Ok(true));
}

#[tokio::test]
async fn a_token_planted_in_another_jobs_file_does_not_sign_in() {
    let site = Site::of(&[("a", 4)]).await;
    let victim = site.submit(|_| {}).await;
    let planted = Token { password: "chosen".into(), ..site.rm("a").master_token(victim.attempt(1)).await };
    let planter = site.submit(|_| {}).await;
    site.rm("a").master_token(planter.attempt(1)).await;
    let container = format!("container_{}_01_000002", planter.to_string().trim_start_matches("application_"));
    for dir in site.rm("a").local_dirs() {
        let folder = dir.join(format!("nmPrivate/{planter}/{container}"));
        let file = Credentials { tokens: vec![("planted".into(), planted.clone())], secrets: Vec::new() }.write();
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{container}.tokens")), file).unwrap();
    }

    let proxy = Endpoints::new([site.proxy.handle.address]);
    let refusal = plait_ipc::Client::new(proxy, protocol::SCHEDULER, Identity::Token(planted)).connect(PATIENCE).await;

    assert!(refusal.unwrap_err().is(class::SASL));
    assert_eq!(site.proxy.handle.sessions(), 0);
    site.attempt(victim, 1, &site.proxy).await.get(1).await;
}

#[tokio::test]
async fn both_secrets_are_replaced_under_a_job_that_then_spreads_further() {
    let (mut site, sandbox) = (Site::of(&[("a", 2), ("b", 2), ("c", 2)]).await, Sandbox::new("rotation"));
    site.span("span_weights = { a = 1, b = 1 }").await;
    let router = format!("# Kept\nrouter = '{}'\n", site.proxy.config.routers[0]);
    for (file, key, secret) in [
        ("client.toml", "operator_secret", OPERATOR_SECRET),
        ("old.toml", "operator_secret", OPERATOR_SECRET),
        ("node.toml", "node_secret", NODE_SECRET),
    ] {
        sandbox.write(file, format!("{router}{key} = '{secret}'\n"));
    }
    let command = |file: &str, words: &[&str]| {
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_plait"));
        command.args(words).args(["--config", file]);
        command
    };
    let plait = |file: &str, words: &[&str]| sandbox.run("plait", command(file, words));
    let (ip, home) = (sandbox.fresh_ip(), format!("a={}", site.rm("a").address().scheduler));
    let mut proxy = command("node.toml", &["amrmproxy", "--bind", &ip.to_string(), "--home", &home]);
    proxy.args(site.rm("a").local_dirs().iter().map(|dir| format!("--local-dir=a={}", dir.display())));
    let mut proxy = sandbox.daemon("plait-amrmproxy", proxy);
    proxy.listening(format!("{ip}:8049")).await;
    let attempt = site.submit(|_| {}).await.attempt(1);
    let token = site.rm("a").master_token(attempt).await;
    let mut master = Master::register(attempt, token.clone(), (ip, 8049).into()).await;
    master.get(3).await;

    plait("client.toml", &["secret", "rotate"]).succeed().await;
    plait("old.toml", &["status"]).succeed().await;
    let refused = plait("old.toml", &["secret", "retire"]).finish().await;
    assert!(refused.stderr.contains("a secret that this would retire"), "{refused}");
    plait("client.toml", &["secret", "retire"]).succeed().await;

    site.span("").await;
    master.get(2).await;
    assert_eq!(site.spread(attempt.application_id), [1, 2, 2]);
    assert_eq!(open_in_b(&site, NODE_SECRET, Some(token)).await, Err(Code::Unauthenticated));
    master.finish(FinalApplicationStatus::AppSucceeded).await;
    assert!(std::fs::read_to_string(sandbox.dir().join("node.toml")).unwrap().starts_with(&router));

    // A Router that starts now has the old secrets in its settings.
    let late = site.federation.add_router().await;
    let status = ["status", "--router", &site.federation.routers[late].addresses.control.to_string()];
    plait("client.toml", &status).succeed().await;
    assert!(plait("old.toml", &status).finish().await.stderr.contains("wrong secret"));
}
