//! The metrics, the alert rules and the dashboard, judged by Prometheus's own `promtool`.

use std::collections::BTreeSet;
use std::fs::{self, File};

use plait_harness::{Plait, Redis, Sandbox, eventually, http};
use serde_json::{Value, json};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/monitoring");

async fn promtool(sandbox: &Sandbox, words: &[&str], input: &str) {
    let mut command = sandbox.command("promtool");
    command.args(words).stdin(File::open(sandbox.write("input", input)).unwrap());
    sandbox.run("promtool", command).succeed().await;
}

fn names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("plait_")).collect()
}

#[tokio::test]
async fn promtool_accepts_the_rules_and_the_dashboards_queries_and_the_alerts_fire_as_described() {
    let sandbox = Sandbox::new("rules");
    let dashboard: Value = serde_json::from_slice(&fs::read(format!("{FOLDER}/dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |target: &Value| json!({"record": "panel", "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")});
    let queries = json!({"groups": [{"name": "dashboard", "rules": Vec::from_iter(targets.map(rule))}]});
    let queries = sandbox.write("queries.yml", queries.to_string());

    promtool(&sandbox, &["check", "rules", "--lint=none", queries.to_str().unwrap()], "").await;
    promtool(&sandbox, &["check", "rules", "--lint-fatal", &format!("{FOLDER}/alerts.yml")], "").await;
    promtool(&sandbox, &["test", "rules", &format!("{FOLDER}/alerts.test.yml")], "").await;
}

#[tokio::test]
async fn every_metric_that_the_rules_the_dashboard_or_the_manual_names_is_served_and_promtool_accepts_it() {
    let sandbox = Sandbox::new("metrics");
    let up = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).built_in(&[]).await;
    up.apply_policy("[queue.etl]\nguarantee = { memory = \"1GiB\" }\nlimit = { memory = \"1TiB\" }\n").await;
    up.cli(&["run", "--queue", "etl", "--", "true"]).succeed().await;
    let files = ["alerts.yml", "dashboard.json", "../../docs/monitoring.md"];
    let named = files.map(|file| fs::read_to_string(format!("{FOLDER}/{file}")).unwrap()).concat();

    let page = eventually("the queue's figures", async || {
        let page = http::get(&up.url("/metrics")).await.unwrap().into_body();
        (page.contains("plait_queue_memory_limit_bytes{") && page.contains("plait_subcluster_nodes{")).then_some(page)
    })
    .await;

    promtool(&sandbox, &["check", "metrics"], &page).await;
    assert_eq!(Vec::from_iter(names(&named).difference(&names(&page))), [&""; 0]);
    let taken = page.lines().filter(|line| line.starts_with("plait_router_submissions_total{"));
    assert_eq!(taken.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>(), 1);
}

#[tokio::test]
async fn each_role_serves_its_own_metrics_on_the_metrics_port() {
    let sandbox = Sandbox::new("roles");
    let (plait, redis) = (Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox), Redis::single(&sandbox).await);
    let (absent, own) = (sandbox.fresh_ip().to_string(), sandbox.fresh_ip().to_string());
    let member = format!("sc1={absent}");
    let roles = [
        (vec!["agent", "--store", &redis.url, "--subcluster", &member], r#"plait_agent_polls_total{outcome="failed""#),
        (vec!["gpg", "--store", &redis.url], "plait_gpg_leading 1"),
        (vec!["router", "--store", &redis.url, "--bind", &own], r#"plait_subcluster_up{subcluster="sc1"} 0"#),
        (
            vec!["amrmproxy", "--bind", &own, "--home", &member, "--router", &own, "--local-dir", "sc1=."],
            "plait_amrmproxy_sessions 0",
        ),
    ];
    for (words, line) in roles {
        let address = format!("{}:9464", sandbox.fresh_ip());
        let mut role = sandbox.daemon(words[0], plait.command(&[&words[..], &["--metrics", &address]].concat()));
        let scrape =
            async || http::get(&format!("http://{address}/metrics")).await.ok().map(|answer| answer.into_body());
        let page = role.until(line, async || scrape().await.filter(|page| page.contains(line))).await;
        promtool(&sandbox, &["check", "metrics"], &page).await;
    }
}
