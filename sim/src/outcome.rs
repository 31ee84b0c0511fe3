//! What a run records, and the figures that follow from it.

use std::cmp::Reverse;

use serde::Serialize;

use crate::world::MASTER_START_MS;
use crate::{Job, Millis};

/// How many points a chart's line has at most.
const POINTS: usize = 240;

pub const COLUMNS: [&str; 12] = [
    "POLICY",
    "MEAN WAIT",
    "WAIT P50",
    "WAIT P95",
    "WAIT P99",
    "LARGE JOBS",
    "TASK WAIT P95",
    "UTILISATION",
    "FAIRNESS",
    "LOCALITY",
    "SPREAD",
    "UNFINISHED",
];

#[derive(Default)]
pub(crate) struct Run {
    pub jobs: Vec<Record>,
    pub finished: usize,
    pub ended_ms: Millis,
    /// One for each second.
    pub samples: Vec<Sample>,
    pub task_waits_ms: Vec<Millis>,
    /// For each task of a job with data, whether it ran beside that.
    pub local: Vec<bool>,
}

pub(crate) struct Record {
    submitted_ms: Millis,
    /// How long it would take on an empty cluster.
    alone_ms: Millis,
    /// Of all its tasks together.
    memory_mb: i64,
    last_start_ms: Option<Millis>,
    /// How many sub-clusters it touched. They are counted when it ends.
    pub subclusters: usize,
    pub finished_ms: Option<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Sample {
    pub utilisation: f64,
    pub waiting_jobs: f64,
}

impl Record {
    pub(crate) fn of(job: &Job) -> Self {
        let (submitted_ms, alone_ms) = (job.submitted_ms, MASTER_START_MS + job.longest_task());
        let memory_mb = job.task_size.memory_mb.saturating_mul(job.tasks_ms.len() as i64);
        Self { submitted_ms, alone_ms, memory_mb, subclusters: 0, last_start_ms: None, finished_ms: None }
    }
}

impl Run {
    pub(crate) fn task_started(&mut self, job: usize, now: Millis, is_local: Option<bool>) {
        self.jobs[job].last_start_ms = Some(now);
        self.task_waits_ms.push(now - self.jobs[job].submitted_ms);
        self.local.extend(is_local);
    }

    /// A job that never finishes waits until the end.
    fn waits_ms(&self) -> impl Iterator<Item = Millis> {
        self.jobs.iter().map(|job| job.finished_ms.and(job.last_start_ms).unwrap_or(self.ended_ms) - job.submitted_ms)
    }

    /// Those taken while jobs arrive, or all of them if the jobs all come in the first minute.
    fn samples_under_load(&self) -> &[Sample] {
        let last = self.jobs.iter().map(|job| job.submitted_ms).max().filter(|last| *last >= 60_000);
        &self.samples[..last.map_or(usize::MAX, |last| last as usize / 1000).min(self.samples.len())]
    }
}

/// How one contender did.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    pub name: String,
    pub jobs: usize,
    pub unfinished: usize,
    /// From a job's submission until its last task has started.
    pub wait_mean_s: f64,
    pub wait_p50_s: f64,
    pub wait_p95_s: f64,
    pub wait_p99_s: f64,
    /// The 95th percentile of each workload by itself.
    pub wait_p95_s_by_run: Vec<f64>,
    /// The mean wait of the twentieth of the jobs that ask for the most memory.
    pub large_job_wait_s: f64,
    /// From a job's submission until a task starts, over all tasks.
    pub task_wait_p95_s: f64,
    /// The part of all memory that is in use while jobs arrive.
    pub utilisation: f64,
    /// Jain's index of how much each job was slowed. It is 1 if all were slowed alike.
    pub fairness: f64,
    /// The part of the tasks with data that ran in its sub-cluster.
    pub locality: Option<f64>,
    /// How many sub-clusters a job touches, on average.
    pub spread: f64,
    /// Of the first workload, against minutes.
    #[serde(skip)]
    pub(crate) timeline: Vec<(f64, Sample)>,
}

impl Outcome {
    pub(crate) fn of(name: &str, runs: &[Run]) -> Self {
        let jobs = || runs.iter().flat_map(|run| &run.jobs);
        let waits = sorted(runs.iter().flat_map(Run::waits_ms));
        let mut by_size: Vec<_> = jobs().map(|job| job.memory_mb).zip(runs.iter().flat_map(Run::waits_ms)).collect();
        by_size.sort_by_key(|(memory_mb, _)| Reverse(*memory_mb));
        by_size.truncate(waits.len().div_ceil(20));
        let mean_s = |waits: &mut dyn Iterator<Item = Millis>| mean(waits.map(|ms| ms as f64 / 1000.0)).unwrap_or(0.0);
        let speed =
            |job: &Record| job.finished_ms.map_or(0.0, |end| job.alone_ms as f64 / (end - job.submitted_ms) as f64);
        let (mean_speed, mean_square) = (mean(jobs().map(speed)), mean(jobs().map(|job| speed(job).powi(2))));
        let samples = runs.first().map_or(&[][..], Run::samples_under_load);
        let stride = samples.len().div_ceil(POINTS).max(1);
        let point = |(index, samples): (usize, &[Sample])| {
            let of = |figure: fn(&Sample) -> f64| mean(samples.iter().map(figure)).unwrap_or(0.0);
            (
                (index * stride) as f64 / 60.0,
                Sample { utilisation: of(|it| it.utilisation), waiting_jobs: of(|it| it.waiting_jobs) },
            )
        };
        Self {
            name: name.to_owned(),
            jobs: waits.len(),
            unfinished: jobs().filter(|job| job.finished_ms.is_none()).count(),
            wait_mean_s: mean_s(&mut waits.iter().copied()),
            wait_p50_s: percentile(&waits, 0.5),
            wait_p95_s: percentile(&waits, 0.95),
            wait_p99_s: percentile(&waits, 0.99),
            wait_p95_s_by_run: runs.iter().map(|run| percentile(&sorted(run.waits_ms()), 0.95)).collect(),
            large_job_wait_s: mean_s(&mut by_size.into_iter().map(|(_, wait)| wait)),
            task_wait_p95_s: percentile(&sorted(runs.iter().flat_map(|run| run.task_waits_ms.iter().copied())), 0.95),
            utilisation: mean(runs.iter().flat_map(Run::samples_under_load).map(|it| it.utilisation)).unwrap_or(0.0),
            fairness: mean_speed
                .zip(mean_square.filter(|it| *it > 0.0))
                .map_or(0.0, |(mean, square)| mean * mean / square),
            locality: mean(runs.iter().flat_map(|run| &run.local).map(|is_local| f64::from(*is_local))),
            spread: mean(jobs().map(|job| job.subclusters as f64)).unwrap_or(0.0),
            timeline: samples.chunks(stride).enumerate().map(point).collect(),
        }
    }

    /// Its line under [`COLUMNS`].
    pub fn row(&self) -> [String; 12] {
        [
            self.name.clone(),
            seconds(self.wait_mean_s),
            seconds(self.wait_p50_s),
            seconds(self.wait_p95_s),
            seconds(self.wait_p99_s),
            seconds(self.large_job_wait_s),
            seconds(self.task_wait_p95_s),
            percent(self.utilisation),
            format!("{:.2}", self.fairness),
            self.locality.map_or("-".to_owned(), percent),
            format!("{:.1}", self.spread),
            self.unfinished.to_string(),
        ]
    }
}

pub(crate) fn seconds(value: f64) -> String {
    if value < 100.0 { format!("{value:.1} s") } else { format!("{value:.0} s") }
}

pub(crate) fn percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}

fn sorted(values: impl Iterator<Item = Millis>) -> Vec<Millis> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values
}

/// By nearest rank, in seconds.
fn percentile(sorted_ms: &[Millis], part: f64) -> f64 {
    let rank = (sorted_ms.len() as f64 * part).ceil() as usize;
    sorted_ms.get(rank.saturating_sub(1)).map_or(0.0, |ms| *ms as f64 / 1000.0)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u64), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}
