//! Plait in front of stock clusters that demand Kerberos, with a real KDC.

mod fleet;
mod levels;
mod refusals;
mod tokens;

use std::path::PathBuf;

use plait_harness::{Certificates, Client, Cluster, Curl, Kdc, Lab, Plait, Router, Run, Scheduler, eventually};
use plait_proto::yarn::ApplicationId;

use crate::estate::plait;
use crate::jobs::assert_spanned;

/// Two Kerberised clusters of 2 GB. The web ports of `sc2` demand TLS and a ticket too.
struct Realm {
    lab: Lab,
    kdc: Kdc,
    certificates: Certificates,
    plait: Plait,
}

impl Realm {
    async fn start(protection: &str, admins: &str) -> Self {
        let lab = Lab::builder(protection);
        let (kdc, certificates) = (Kdc::start(lab.sandbox()).await, Certificates::issue(lab.sandbox()).await);
        let lab = lab
            .kerberos(&kdc)
            .set("hadoop.rpc.protection", protection)
            .set("yarn.admin.acl", admins)
            .cluster(Cluster::new("sc1", Scheduler::Capacity))
            .cluster(Cluster::new("sc2", Scheduler::Capacity).secure_web(&kdc, &certificates).await);
        let lab = lab.proxied().start().await;
        Self { plait: plait(&lab).secure(&kdc, &certificates), lab, kdc, certificates }
    }

    /// Stock clients with the settings of `plait site`, and no ticket.
    async fn stranger(&self, router: &Router) -> Client {
        let (router, proxy) = (router.ip.to_string(), format!("{}:8049", self.lab.plait_ip));
        let settings = self.plait.site(&["client", "--router", &router, "--proxy", &proxy]).await;
        self.lab.client(&settings.set("yarn.client.failover-max-attempts", 4))
    }

    async fn client(&self, user: &str, router: &Router) -> Client {
        self.stranger(router).await.with_ticket(self.kdc.ticket(user).await)
    }

    async fn curl(&self, user: &str) -> Curl {
        self.kdc.curl(user, &self.certificates).await
    }

    /// Starts a DistributedShell job that fits in no one cluster, and waits until all of it runs.
    async fn wide_job(&self, client: &Client) -> WideJob {
        let go = self.lab.sandbox().dir().join(format!("go-{}", rand::random::<u32>()));
        let script = self.lab.sandbox().write("wait.sh", format!("until [ -e {} ]; do sleep 0.5; done", go.display()));
        let mut run = client.shell(&format!("sh {}", script.display()), 3, &["-container_memory", "768"]);
        let app = run.application().await;
        let started = || self.lab.clusters.iter().map(|cluster| cluster.containers(app).len()).sum::<usize>();
        eventually("the master and its three containers", async || (started() == 4).then_some(())).await;
        WideJob { app, run, go }
    }

    async fn assert_spanned_as_alice(&self, app: ApplicationId) {
        assert_spanned(&self.lab, app).await;
        for cluster in &self.lab.clusters {
            assert_eq!(cluster.application(app).await.unwrap()["user"], "alice", "in {}", cluster.id);
        }
    }
}

struct WideJob {
    app: ApplicationId,
    run: Run,
    go: PathBuf,
}

impl WideJob {
    async fn finish(self) -> ApplicationId {
        std::fs::write(self.go, "").unwrap();
        self.run.succeed().await;
        self.app
    }
}
