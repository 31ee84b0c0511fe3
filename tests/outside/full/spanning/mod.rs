//! Jobs that span two stock clusters, through every kind of restart. Each is at home in `sc1`.

mod asks;
mod crashes;
mod held_job;
mod logs;

use std::{fs, path::PathBuf, time::Duration};

use plait_harness::{Cluster, Lab, LabBuilder, Scheduler, eventually, http};
use plait_proto::yarn::ApplicationAttemptId;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::estate::{Estate, home_in};

/// Four containers fill a cluster.
const SLOT_MB: i64 = 512;

type Master = plait_harness::Master<SLOT_MB>;

fn two_clusters(name: &str) -> LabBuilder {
    Lab::builder(name).cluster(Cluster::new("sc1", Scheduler::Capacity)).cluster(Cluster::new("sc2", Scheduler::Fair))
}

async fn estate(lab: LabBuilder) -> Estate {
    let estate = Estate::over(lab.proxied().start().await).await;
    estate.up.apply_policy(&home_in("sc1")).await;
    estate
}

impl Estate {
    /// `kill -9` of the proxy, and with it of the only Router.
    async fn restart_plait(&mut self) {
        self.up.daemon.start();
        self.up.ready().await;
    }

    async fn restart_rm(&mut self, id: &str) {
        let cluster = self.lab.cluster_mut(id);
        cluster.rms[0].daemon.start();
        cluster.ready().await;
    }

    /// A file that the home's NodeManager keeps about a master's container, once it is written.
    async fn master_file(&self, attempt: ApplicationAttemptId, extension: &str) -> Vec<u8> {
        let (home, app) = (self.lab.cluster("sc1"), attempt.application_id);
        eventually(&format!("the {extension} file of {attempt}"), async || {
            let master = home.containers(app).into_iter().find(|container| container.app_attempt_id == attempt)?;
            let path: PathBuf = format!("nmPrivate/{app}/{master}/{master}.{extension}").into();
            fs::read(home.nodes[0].local_dir.join(path)).ok().filter(|content| !content.is_empty())
        })
        .await
    }

    async fn kill_master(&self, attempt: ApplicationAttemptId) {
        let id = String::from_utf8(self.master_file(attempt, "pid").await).unwrap();
        kill_process_group(Pid::from_raw(id.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    }
}

/// Reads an application through a Router's REST port all through an outage of its home. No answer may deny it.
async fn assert_never_missing(url: &str, outage: impl Future<Output = ()>) {
    let read = async || {
        let answer = http::get(url).await.unwrap();
        assert!([200, 503].contains(&answer.status().as_u16()), "{}: {}", answer.status(), answer.body());
        answer.status().is_success()
    };
    let keep_reading = async {
        loop {
            read().await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = keep_reading => {}
        () = outage => {}
    }
    eventually("the application to show again", async || read().await.then_some(())).await;
}
