//! A fleet of separate processes on Redis, with Hadoop set up by `plait site` alone.

use plait_harness::{Client, Cluster, Daemon, Lab, Plait, Redis, Router, Scheduler, Shared, eventually, http};
use plait_proto::yarn::ApplicationId;
use serde_json::Value;

use crate::{
    estate::plait,
    jobs::{PI_OF_600_SAMPLES, assert_spanned},
};

static FLEET: Shared<Fleet> = Shared::empty();

struct Fleet {
    lab: Lab,
    plait: Plait,
    routers: [Router; 2],
    _store: (Redis, Vec<Daemon>),
}

impl Fleet {
    async fn start() -> Self {
        let lab = Lab::builder("site")
            .cluster(Cluster::new("sc1", Scheduler::Capacity))
            .cluster(Cluster::new("sc2", Scheduler::Fair));
        let lab = lab.start().await;
        let (plait, redis) = (plait(&lab), Redis::single(lab.sandbox()).await);
        let agents = lab.clusters.iter().map(|cluster| plait.agent(&redis.url, cluster)).collect();
        let routers = [plait.router(&redis.url, &[]).await, plait.router(&redis.url, &[]).await];
        Self { lab, plait, routers, _store: (redis, agents) }
    }

    /// Gives clients and nodes what `plait site` prints, and starts each proxy with its printed settings.
    async fn set_up(&mut self, proxied: bool) -> (Client, Vec<Daemon>) {
        let [first, second] = self.routers.each_ref().map(|router| router.ip.to_string());
        let routers = ["--router", &first, "--router", &second];
        let words = |head: &[&str], proxy: String| {
            let proxy = if proxied { format!("--proxy={proxy}:8049") } else { "--no-proxy".into() };
            head.iter().chain(&routers).map(ToString::to_string).chain([proxy]).collect::<Vec<_>>()
        };
        let sandbox = self.lab.sandbox().clone();
        let mut proxies = Vec::new();
        for cluster in &mut self.lab.clusters {
            let (subcluster, node) = (cluster.as_argument(), &mut cluster.nodes[0]);
            // Nodes that share a machine cannot all have their proxy on 127.0.0.1.
            let words = words(&["site", "node", "--subcluster", &subcluster], node.ip.to_string());
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            node.configure(&self.plait.site(&words[1..]).await);
            node.daemon.start();
            if proxied {
                let printed = self.plait.run(&[&words[..], &["--json"]].concat()).succeed().await.stdout;
                let printed: Value = serde_json::from_str(&printed).unwrap();
                let name = format!("proxy-{}", cluster.id);
                let config = sandbox.write(&format!("{name}.toml"), printed["proxy_settings"].as_str().unwrap());
                let mut command = self.plait.command(&["amrmproxy"]);
                command.arg("--config").arg(config).arg("--data").arg(sandbox.dir().join(&name));
                command.env("HADOOP_CONF_DIR", &node.conf_dir);
                proxies.push(sandbox.daemon(&name, command));
            }
        }
        // Nothing listens at this proxy address, so only the nodes' final settings can lead a master anywhere.
        let words = words(&["client"], self.lab.plait_ip.to_string());
        let settings = self.plait.site(&words.iter().map(String::as_str).collect::<Vec<_>>()).await;
        (self.lab.client(&settings), proxies)
    }

    /// Runs pi, and kills each Router in turn while its maps are held up in `clusters` clusters.
    async fn pi_through_router_kills(&mut self, client: &Client, clusters: usize) -> ApplicationId {
        let gate = self.lab.sandbox().dir().join(format!("gate-{clusters}"));
        let wait = format!("-Dmapreduce.map.env.GATE=`until [ -e {} ]; do sleep 0.2; done`", gate.display());
        let mut job = client.mapreduce(&["pi", &wait, "6", "100"]);
        let app = job.application().await;

        self.routers[0].daemon.kill();
        job.watch("the job to run", |printed| printed.find("map 0% reduce 0%")).await;
        eventually("the maps to start", async || (self.lab.ran_in(app).len() == clusters).then_some(())).await;
        assert_tracking_url_loads(client, app, &self.routers[1]).await;

        self.routers[0].daemon.start();
        self.routers[0].ready().await;
        self.routers[1].daemon.kill();
        assert_tracking_url_loads(client, app, &self.routers[0]).await;

        std::fs::write(gate, "").unwrap();
        let output = job.succeed().await;
        assert!(output.stdout.contains(PI_OF_600_SAMPLES), "{output}");
        assert_eq!(self.lab.containers(app), 8, "the master, each map once, and the reduce: {output}");
        self.routers[1].daemon.start();
        self.routers[1].ready().await;
        app
    }
}

async fn assert_tracking_url_loads(client: &Client, app: ApplicationId, survivor: &Router) {
    let report = http::json(&survivor.url(&format!("/ws/v1/cluster/apps/{app}"))).await.unwrap();
    let proxied = report["app"]["trackingUrl"].as_str().unwrap();
    assert_eq!(proxied, survivor.url(&format!("/proxy/{app}/")));
    // The command line prints the master's own address, which sends a browser on to a Router.
    let status = client.yarn(&["application", "-status", &app.to_string()]).succeed().await;
    let direct = status.stdout.split_once("Tracking-URL : ").unwrap().1.lines().next().unwrap();

    for url in [proxied, direct] {
        let page = http::browse(url).await.unwrap();
        assert_eq!(page.status(), 200, "{url}: {}", page.body());
        assert!(page.body().contains("QuasiMonteCarlo"), "{url}: {}", page.body());
    }
}

#[tokio::test]
async fn mapreduce_spans_through_proxies_and_outlives_each_router() {
    let mut fleet = FLEET.lease(Fleet::start).await;
    let (client, _proxies) = fleet.set_up(true).await;

    let app = fleet.pi_through_router_kills(&client, 2).await;

    assert_spanned(&fleet.lab, app).await;
    fleet.lab.idle().await;
}

#[tokio::test]
async fn mapreduce_stays_at_home_without_proxies_and_outlives_each_router() {
    let mut fleet = FLEET.lease(Fleet::start).await;
    let (client, _) = fleet.set_up(false).await;

    let app = fleet.pi_through_router_kills(&client, 1).await;

    assert_eq!(fleet.lab.ran_in(app).len(), 1);
    fleet.lab.idle().await;
}
