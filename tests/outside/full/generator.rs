//! The generator in front of two stock clusters of 4 GB: `sc1` with the Capacity scheduler, and `sc2` with the Fair one.

use std::time::{Duration, Instant};

use plait_harness::{Cluster, Lab, Router, Run, Scheduler, eventually, within};
use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext};
use serde_json::Value;

use crate::estate::plait;

const TASK_MB: i64 = 512;

struct Stage {
    lab: Lab,
    up: Router,
}

/// One test, because its last part ends a cluster.
#[tokio::test]
async fn weights_shift_a_limit_holds_a_guarantee_returns_and_a_lost_job_restarts() {
    let cluster = |id, scheduler| Cluster::new(id, scheduler).memory_mb(4096);
    let lab =
        Lab::builder("generator").cluster(cluster("sc1", Scheduler::Capacity)).cluster(cluster("sc2", Scheduler::Fair));
    let lab = lab.proxied().start().await;
    let mut stage = Stage { up: plait(&lab).up_with(&lab, &["--lost-after", "10s"]).await, lab };

    stage.a_backlog_shifts_three_quarters_of_new_jobs_within_20_seconds().await;
    stage.two_jobs_fill_a_limit_and_pass_it_by_at_most_one_container_each().await;
    stage.a_guarantee_is_back_within_60_seconds_from_a_borrower_that_ignores_preemption().await;
    stage.a_job_comes_back_after_its_cluster_is_killed_for_good().await;
}

impl Stage {
    async fn a_backlog_shifts_three_quarters_of_new_jobs_within_20_seconds(&self) {
        let policy = "[queue.etl]\nroute = 'random'\ntune = true\n[queue.adhoc]\nweights = { sc1 = 1 }";
        self.up.apply_policy(policy).await;
        let (backlog, _) = self.start("adhoc", "14", "sleep 600").await;
        let waiting = async || self.lab.cluster("sc1").rest("metrics").await["clusterMetrics"]["pendingMB"].as_i64();
        eventually("the backlog", async || waiting().await.filter(|memory_mb| *memory_mb >= 4 * TASK_MB)).await;

        let began = Instant::now();
        let shifted = async || {
            let shown = self.up.cli(&["policy", "show", "--json"]).succeed().await.stdout;
            serde_json::from_str::<Value>(&shown).unwrap()["generated"]["weights"][0]["tuned"]
                .as_f64()
                .filter(|it| *it < 0.06)
        };
        within(Duration::from_secs(20), "the weights to shift", shifted).await;
        println!("the weights shifted in {:.1?}", began.elapsed());

        let (client, mut in_sc2) = (plait_job::Client::new([self.up.client_address()], "ann"), 0);
        for _ in 0..40 {
            let application_id = client.new_application().await.unwrap().application_id;
            let queue = "etl".to_owned();
            client
                .submit(ApplicationSubmissionContext {
                    application_id,
                    queue,
                    unmanaged_am: true,
                    ..Default::default()
                })
                .await
                .unwrap();
            in_sc2 += u32::from(self.lab.cluster("sc2").application(application_id).await.is_some());
            client.kill(application_id).await.unwrap();
        }
        println!("{in_sc2} of 40 new jobs went to sc2");
        assert!(in_sc2 >= 30);
        self.end([backlog]).await;
    }

    async fn two_jobs_fill_a_limit_and_pass_it_by_at_most_one_container_each(&self) {
        let homes = "[[rule]]\nmatch = { queue = 'etl' }\nroute = 'round-robin'";
        self.up.apply_policy(&format!("[queue.etl]\nlimit = {{ memory = '5GiB' }}\n{homes}")).await;
        let (first, second) = (self.start("etl", "500", "sleep 5").await, self.start("etl", "500", "sleep 5").await);
        let (mut peak, mut shared_at) = (0, None);
        let watch = async || {
            let used = self.used([first.1, second.1]).await;
            peak = peak.max(used[0] + used[1]);
            if used[0] + used[1] >= 5120 && used[0].min(used[1]) >= 4 * TASK_MB {
                shared_at.get_or_insert_with(Instant::now);
            }
            // Two more generations of tasks.
            shared_at.filter(|at: &Instant| at.elapsed() > Duration::from_secs(12))
        };
        eventually("both jobs to share the whole limit", watch).await;
        println!("two jobs under a limit of 5120 MB peaked at {peak} MB");
        assert!(peak <= 5120 + 2 * TASK_MB);
        self.end([first.0, second.0]).await;
    }

    async fn a_guarantee_is_back_within_60_seconds_from_a_borrower_that_ignores_preemption(&self) {
        self.up.apply_policy("[queue.etl]\nguarantee = { memory = '3GiB' }").await;
        let borrower = self.start("adhoc", "30", "sleep 600").await;
        eventually("the borrower to fill both", async || {
            (self.used([borrower.1]).await[0] > 15 * TASK_MB).then_some(())
        })
        .await;

        let began = Instant::now();
        let owner = self.start("etl", "6", "sleep 600").await;
        let is_back = async || (self.used([owner.1]).await[0] >= 3072).then_some(());
        within(Duration::from_secs(60).saturating_sub(began.elapsed()), "the guarantee", is_back).await;
        let [kept] = self.used([borrower.1]).await;
        println!("the guarantee was back in {:.1?}, and the borrower kept {kept} MB", began.elapsed());
        assert!(kept >= 8 * TASK_MB, "no more was taken than the owner could use");
        self.end([borrower.0, owner.0]).await;
    }

    async fn a_job_comes_back_after_its_cluster_is_killed_for_good(&mut self) {
        self.up
            .apply_policy("[queue.etl]\nroute = 'priority'\nweights = { sc1 = 1, sc2 = 2 }\non_lost = 'resubmit'")
            .await;
        let first_run = self.lab.sandbox().dir().join("first-run");
        let (run, application) =
            self.start("etl", "1", &format!("mkdir '{}' && sleep 600; true", first_run.display())).await;
        eventually("the task to start", async || first_run.exists().then_some(())).await;
        assert_eq!(self.lab.ran_in(application), ["sc2"]);

        let lost = self.lab.cluster_mut("sc2");
        lost.rms[0].daemon.kill();
        lost.nodes[0].daemon.kill();
        run.succeed().await;
        assert_eq!(self.lab.cluster("sc1").final_status(application).await, "SUCCEEDED");
    }

    /// The master of `plait run` pays no heed to preemption messages.
    async fn start(&self, queue: &str, tasks: &str, script: &str) -> (Run, ApplicationId) {
        let memory = TASK_MB.to_string();
        let mut run = self.up.cli(&["run", "--queue", queue, "-n", tasks, "--memory", &memory, "sh", "-c", script]);
        let application = run.application().await;
        (run, application)
    }

    async fn end<const N: usize>(&self, runs: [Run; N]) {
        for mut run in runs {
            run.interrupt();
            run.finish().await;
        }
        self.lab.idle().await;
    }

    /// The memory of each job, as the RMs themselves count it.
    async fn used<const N: usize>(&self, jobs: [ApplicationId; N]) -> [i64; N] {
        let running = |id| self.lab.cluster(id).rest("apps?states=ACCEPTED,RUNNING");
        let listings = <[Value; 2]>::from(tokio::join!(running("sc1"), running("sc2")));
        let rows = || listings.iter().filter_map(|listing| listing["apps"]["app"].as_array()).flatten();
        jobs.map(|job| {
            rows()
                .filter(|row| row["id"] == job.to_string())
                .filter_map(|row| row["allocatedMB"].as_i64())
                .map(|mb| mb.max(0))
                .sum()
        })
    }
}
