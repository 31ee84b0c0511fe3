//! Each role as a process of its own, on Redis, with `authentication`. These tests share one lab.

use plait_harness::{Certificates, Daemon, Lease, Redis, Router, Shared, eventually};
use plait_proto::yarn::ApplicationId;
use serde_json::{Value, json};

use super::Realm;
use crate::full::spark::shuffle_on;

pub(super) struct Fleet {
    pub realm: Realm,
    pub routers: [Router; 2],
    redis: Redis,
    agents: Vec<Daemon>,
    proxy: Daemon,
    generator: Daemon,
}

impl Fleet {
    pub(super) async fn shared() -> Lease<'static, Self> {
        static FLEET: Shared<Fleet> = Shared::empty();
        let fleet = FLEET.lease(Self::start).await;
        fleet.realm.lab.idle().await;
        fleet
    }

    /// The Router's user is an admin, so that a call which is made as the Router in place of its caller succeeds.
    async fn start() -> Self {
        let realm = Realm::start("authentication", "yarn,ops,plait").await;
        let Realm { lab, plait, .. } = &realm;
        let redis = Redis::single(lab.sandbox()).await;
        let agents = lab.clusters.iter().map(|cluster| plait.agent(&redis.url, cluster)).collect();
        let routers = [plait.router(&redis.url, &[]).await, plait.router(&redis.url, &[]).await];
        let mut proxy = plait.command(&["amrmproxy", "--bind", &lab.plait_ip.to_string()]);
        proxy.args(routers.iter().map(|router| format!("--router={}", router.ip)));
        for cluster in &lab.clusters {
            proxy.args(["--home", &cluster.as_argument()]);
            proxy.arg(format!("--local-dir={}={}", cluster.id, cluster.nodes[0].local_dir.display()));
        }
        let proxy = lab.sandbox().daemon("plait-amrmproxy", proxy);
        let generator = lab.sandbox().daemon("plait-gpg", plait.command(&["gpg", "--store", &redis.url]));
        let fleet = Self { realm, routers, redis, agents, proxy, generator };
        fleet.status_of_sc2("a report", |it| it["usage"]["nodes"] == 1 && it["problem"].is_null()).await;
        fleet
    }

    async fn status_of_sc2(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let status = self.routers[0].cli(&["status", "--json"]).succeed().await.stdout;
            Some(serde_json::from_str::<Value>(&status).unwrap()["subclusters"][1].take()).filter(&holds)
        })
        .await
    }

    pub(super) fn logs(&self) -> String {
        let routers = self.routers.iter().map(|router| &router.daemon);
        routers.chain(&self.agents).chain([&self.proxy, &self.generator]).map(Daemon::log).collect()
    }
}

#[tokio::test]
async fn spark_spans_and_both_rms_show_the_user_as_its_owner() {
    let fleet = Fleet::shared().await;
    let alice = fleet.realm.client("alice", &fleet.routers[0]).await;

    let app = shuffle_on(&fleet.realm.lab, &alice, "authentication", 3, &["--num-executors", "3"]).await;

    fleet.realm.assert_spanned_as_alice(app).await;
}

#[tokio::test]
async fn a_spanning_job_outlives_its_proxy_and_only_its_owner_could_kill_it() {
    let mut fleet = Fleet::shared().await;
    let Fleet { realm, routers, proxy, .. } = &mut *fleet;
    let job = realm.wide_job(&realm.client("alice", &routers[0]).await).await;

    proxy.start();
    let kill = realm.client("bob", &routers[1]).await.yarn(&["application", "-kill", &job.app.to_string()]);
    let kill = kill.finish().await;

    assert!(!kill.status.success() && kill.stderr.contains("User bob cannot perform operation MODIFY_APP"), "{kill}");
    realm.assert_spanned_as_alice(job.finish().await).await;
    assert!(proxy.log().contains("took up a running AM"));
}

#[tokio::test]
async fn a_router_serves_new_callers_after_its_first_ticket_has_expired() {
    let fleet = Fleet::shared().await;
    let (router, curl) = (fleet.realm.plait.router(&fleet.redis.url, &[]).await, fleet.realm.curl("ops").await);
    let mut kinit = fleet.realm.lab.sandbox().command("sh");
    // This ticket is younger than the Router's, and lasts as long.
    let script = r#"kinit -kt "$0" plait/lab && klist -s || exit; while klist -s; do sleep 0.5; done"#;
    kinit.env("KRB5CCNAME", "younger.ticket").args(["-c", script, &fleet.realm.kdc.keytab("plait")]);
    fleet.realm.lab.sandbox().run("kinit", kinit).succeed().await;

    // An operator's sign-in opens new IPC connections, and the REST call is the first to ask for a web ticket.
    router.cli_with(&fleet.realm.kdc.ticket("ops").await, &["status"]).succeed().await;
    let nodes = curl.fetch(&router.url("/ws/v1/cluster/nodes"), &[]).await.json();
    assert_eq!(nodes["nodes"]["node"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn the_generator_tunes_and_cleans_up_and_a_refused_poll_is_not_read_as_no_load() {
    let mut fleet = Fleet::shared().await;
    let sc2 = fleet.realm.lab.cluster("sc2");
    let orphan = ApplicationId::new(1_700_000_000_000, 1);
    let tags = json!({"tag": ["plait-secondary", "plait-home:sc1"]});
    let body =
        json!({"application-id": orphan, "unmanaged-AM": true, "application-tags": tags, "am-container-spec": {}});
    let url = format!("{}/ws/v1/cluster/apps", sc2.rms[0].address.web);
    let planted = fleet.realm.curl("alice").await.fetch(&url, &["-d", &body.to_string()]).await;
    assert_eq!(planted.status, 202, "{planted:?}");

    fleet.routers[0].apply_policy("[queue.etl]\nroute = 'random'\nweights = { sc1 = 1, sc2 = 1 }\ntune = true").await;
    let shown = async || fleet.routers[0].cli(&["policy", "show"]).succeed().await.to_string();
    eventually("tuned weights", async || shown().await.find("has laid this beside the policy")).await;
    assert_eq!(sc2.final_status(orphan).await, "KILLED");

    // This agent's copy of the settings does not say that the web port demands a ticket.
    let (sandbox, conf) = (fleet.realm.lab.sandbox().clone(), sc2.rms[0].conf_dir.clone());
    for name in ["core-site.xml", "yarn-site.xml"] {
        let text = std::fs::read_to_string(conf.join(name)).unwrap();
        sandbox.write(&format!("stale/{name}"), text.replace("hadoop.http.authentication.type", "unused"));
    }
    fleet.agents[1].kill();
    let stale = fleet.realm.plait.command(&["agent", "--store", &fleet.redis.url, "--subcluster", "sc2=./stale"]);
    let stale = sandbox.daemon("plait-agent-stale", stale);
    let refused = fleet.status_of_sc2("a refusal", |it| it["problem"].to_string().contains("401")).await;
    assert_eq!(refused["usage"]["capacity"]["memory_mb"], 2048);
    drop(stale);
    fleet.agents[1].start();
    fleet.status_of_sc2("the agent's return", |it| it["problem"].is_null()).await;
}

#[tokio::test]
async fn no_password_shows_in_a_page_a_log_or_an_error() {
    let fleet = Fleet::shared().await;
    let (router, curl) = (&fleet.routers[0], fleet.realm.curl("ops").await);
    let mut seen = String::new();
    for path in ["/conf", "/conf?subClusterId=sc2", "/logs/", "/cluster?subClusterId=sc2", "/ws/v1/cluster/nothing"] {
        seen += &curl.fetch(&router.url(path), &["-i"]).await.body;
    }
    seen += &router.cli(&["status", "--json"]).succeed().await.stdout;
    let mut wrong = fleet.realm.plait.command(&["status", "--router", &router.ip.to_string()]);
    wrong.env("PLAIT_OPERATOR_SECRET", "marker-that-is-wrong");
    seen += &fleet.realm.lab.sandbox().run("plait-status", wrong).finish().await.stderr;
    seen += &fleet.logs();

    assert!(seen.contains("wrong secret") && seen.contains("the Router is listening"));
    for secret in [Redis::PASSWORD, Certificates::PASSWORD, "marker-that-is-wrong", "secret-of-tests", "u=plait"] {
        assert!(!seen.contains(secret), "{secret}");
    }
}
