//! A batch workload: many small jobs and a few large ones, which arrive at random and in bursts.

use std::time::Duration;

use plait_policy::Resources;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Job, MASTER, Workload};
use crate::{Estate, Millis, Random};

/// Each of these is log-normal: its median, and the standard deviation of its logarithm.
const TASKS_PER_JOB: (f64, f64) = (20.0, 1.3);
const TASK_SECONDS_OF_A_JOB: (f64, f64) = (60.0, 0.9);
const TASK_WITHIN_ITS_JOB: (f64, f64) = (1.0, 0.25);
const MOST_TASKS: f64 = 2000.0;
const TASK_SECONDS: std::ops::RangeInclusive<f64> = 2.0..=1200.0;
const TASK_MEMORY_MB: [i64; 4] = [2048, 4096, 4096, 8192];
/// In a burst jobs arrive at this many times the rate between bursts.
const BURST_RATE: f64 = 2.0;
/// Means. A tenth of the time is burst.
const BURST_SECONDS: f64 = 30.0;
const CALM_SECONDS: f64 = 270.0;

#[derive(Debug, Clone)]
pub struct Shape {
    /// The memory that the jobs need, as a part of what the estate has over `duration`.
    pub load: f64,
    /// For how long jobs arrive.
    pub duration: Duration,
    /// Each job takes one at random.
    pub queues: Vec<String>,
    /// The part of the jobs whose data lies in one sub-cluster.
    pub local: f64,
}

impl Workload {
    pub fn generate(estate: &Estate, shape: &Shape, seed: u64) -> Self {
        let random = &mut Random::seed_from_u64(seed);
        let memory_mb = estate.node.memory_mb as f64 * estate.nodes() as f64;
        let mut work_left = shape.load * memory_mb * shape.duration.as_millis() as f64;
        let mut jobs = Vec::new();
        while work_left > 0.0 {
            let job = job(random, estate, shape);
            let tasks = job.task_size.memory_mb * job.tasks_ms.iter().sum::<Millis>();
            work_left -= (tasks + MASTER.memory_mb * job.longest_task()) as f64;
            jobs.push(job);
        }
        let rates = summed_rates(random, shape.duration.as_secs().max(1) as usize);
        for job in &mut jobs {
            let point = random.random_range(0.0..rates[rates.len() - 1]);
            job.submitted_ms =
                rates.partition_point(|sum| *sum <= point) as Millis * 1000 + random.random_range(0..1000);
        }
        jobs.sort_by_key(|job| job.submitted_ms);
        Self { jobs, seed }
    }
}

fn job(random: &mut Random, estate: &Estate, shape: &Shape) -> Job {
    let count = log_normal(random, TASKS_PER_JOB).round().clamp(1.0, MOST_TASKS);
    let typical = log_normal(random, TASK_SECONDS_OF_A_JOB);
    let mut task =
        || (typical * log_normal(random, TASK_WITHIN_ITS_JOB)).clamp(*TASK_SECONDS.start(), *TASK_SECONDS.end());
    let tasks_ms = (0..count as usize).map(|_| (task() * 1000.0) as Millis).collect();
    let memory_mb = TASK_MEMORY_MB[random.random_range(0..TASK_MEMORY_MB.len())].min(estate.node.memory_mb);
    let queue = shape.queues.choose(random).cloned().unwrap_or_default();
    let holder = estate.subclusters.choose_weighted(random, |(_, nodes)| *nodes).ok();
    Job {
        submitted_ms: 0,
        description: plait_policy::Job { queue, am: MASTER, ..Default::default() },
        task_size: Resources::new(memory_mb, 1),
        tasks_ms,
        data_in: holder.filter(|_| random.random_bool(shape.local)).map(|(id, _)| id.clone()),
    }
}

/// For each second, the sum of the arrival rates up to its end.
fn summed_rates(random: &mut Random, seconds: usize) -> Vec<f64> {
    let (mut is_burst, mut sum) = (false, 0.0);
    let second = |_| {
        is_burst ^= random.random_bool(1.0 / if is_burst { BURST_SECONDS } else { CALM_SECONDS });
        sum += if is_burst { BURST_RATE } else { 1.0 };
        sum
    };
    (0..seconds).map(second).collect()
}

fn log_normal(random: &mut Random, (median, sigma): (f64, f64)) -> f64 {
    let (radius, angle) = (1.0 - random.random::<f64>(), random.random_range(0.0..std::f64::consts::TAU));
    median * (sigma * (-2.0 * radius.ln()).sqrt() * angle.cos()).exp()
}
