//! A closed loop: each connection sends its next call when the last is answered.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use plait_harness::PATIENCE;
use plait_ipc::{Client, Endpoints, Identity};
use plait_proto::{login_name, protocol, yarn::ApplicationId};
use tokio::task::JoinSet;

use crate::{
    stage::{Application, Side},
    workloads::Workload,
};

/// A connection of its own, as the user who runs the benchmark.
pub(crate) fn client(address: &str) -> Client {
    Client::new(Endpoints::new([address]), protocol::CLIENT, Identity::user(login_name()))
}

pub(crate) struct Load {
    workload: &'static Workload,
    connections: Vec<(Client, ApplicationId)>,
}

impl Load {
    /// Opens the connections, and checks an answer on each.
    pub(crate) async fn connect(
        side: &Side,
        workload: &'static Workload,
        applications: &[Application],
    ) -> anyhow::Result<Self> {
        let mut connections = Vec::new();
        for app in &applications[..workload.connections] {
            let client = client(&side.addresses[app.home]);
            let reply = client.forward(workload.method, (workload.request)(app.id), PATIENCE).await;
            let reply = reply.with_context(|| format!("{} failed a call about {}", side.name, app.id))?;
            ensure!((workload.is_right)(app.id, reply), "{} gave a wrong answer about {}", side.name, app.id);
            connections.push((client, app.id));
        }
        Ok(Self { workload, connections })
    }

    /// Counts the calls answered. One that fails ends the benchmark, as errors may be cheaper than answers.
    pub(crate) async fn run(&self, duration: Duration) -> anyhow::Result<u64> {
        let end = Instant::now() + duration;
        let mut loops = JoinSet::new();
        for (client, app) in self.connections.clone() {
            let (method, request) = (self.workload.method, (self.workload.request)(app));
            loops.spawn(async move {
                let mut calls = 0;
                while Instant::now() < end {
                    client.forward(method, request.clone(), PATIENCE).await?;
                    calls += 1;
                }
                anyhow::Ok(calls)
            });
        }
        loops.join_all().await.into_iter().sum()
    }
}
