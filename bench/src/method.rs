//! How a comparison is kept fair: warm JVMs, sides in turn, and idle cost taken off.

use std::{
    collections::{BTreeMap, HashSet},
    mem::{Discriminant, discriminant},
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::ensure;
use plait_bench::usage::{Compilers, cpu_seconds, forget_peak, peak_megabytes};
use tokio::time::sleep;

use crate::{
    callers,
    load::Load,
    stage::{Side, Stage},
    workloads::{Port, Scene, Work, Workload},
};

const WARMING_WINDOW: Duration = Duration::from_secs(1);
/// The least and the most seconds, for work of a kind that the JVM has already been warmed on.
const SHORT_WARM_UP: Range<u64> = 3..8;
/// For what a side still does after its last answer.
const SETTLING: Duration = Duration::from_millis(50);
/// Plait's Router reads new records into its search index half a second later, which is part of their cost.
const SETTLING_AFTER_SUBMITS: Duration = Duration::from_millis(650);
/// Below this share of a JVM's time, its compilers have done their work.
const QUIET_COMPILERS: f64 = 0.1;

pub(crate) struct Method {
    pub sides: Vec<Side>,
    pub rounds: Option<usize>,
    /// How long each side works in a round.
    pub window: Option<Duration>,
    pub warms_up: bool,
    /// The kinds of work that Hadoop's federation has been warmed on.
    pub warm: HashSet<(Scene, Port, Discriminant<Work>)>,
}

/// One side's figures over one window.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub cpu_micros: f64,
    pub calls_per_second: f64,
    pub megabytes: f64,
    /// The calls that reached a scheduler, for each call made.
    pub reach: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    compiling_share: f64,
}

/// What a workload showed.
#[derive(Default)]
pub(crate) struct Measured {
    /// One for each round.
    pub samples: BTreeMap<Side, Vec<Sample>>,
    pub failures: BTreeMap<Side, String>,
    pub window: Duration,
    /// How long Hadoop's federation was warmed, and whether it had then levelled off.
    pub warm_up: Option<(Duration, bool)>,
}

/// One side, ready to be measured.
struct Contender {
    side: Side,
    load: Load,
    pids: Vec<u32>,
    compilers: Compilers,
    idle_cores: f64,
}

impl Method {
    /// A side that fails drops out, and the others go on.
    pub(crate) async fn measure(&mut self, stage: &mut Stage, workload: &Workload) -> Measured {
        let (rounds, millis) = match (workload.rate, workload.has_target) {
            (Some(_), _) => (7, 3_000),
            (None, true) => (5, 1_000),
            (None, false) => (3, 600),
        };
        let window = self.window.unwrap_or(Duration::from_millis(millis));
        let (mut measured, mut contenders) = (Measured { window, ..Measured::default() }, Vec::new());
        let mut sides: Vec<_> = self.sides.iter().copied().filter(|&side| workload.suits(side)).collect();
        // Its warm-up serves the ResourceManagers too, and the others' connections would fall idle during it.
        sides.sort_by_key(|&side| side != Side::Java);
        for side in sides {
            match self.ready(stage, side, workload, &mut measured).await {
                Ok(contender) => contenders.push(contender),
                Err(error) => measured.fail(side, &error),
            }
        }
        find_idle_cores(&mut contenders).await;
        for round in 1..=self.rounds.unwrap_or(rounds) {
            for contender in &contenders {
                let side = contender.side;
                if measured.failures.contains_key(&side) {
                    continue;
                }
                eprintln!("{}: round {round}, {}, process {:?}", workload.name, side.name(), contender.pids);
                match contender.sample(stage, workload, window).await {
                    Ok(sample) => measured.samples.entry(side).or_default().push(sample),
                    Err(error) => measured.fail(side, &error),
                }
            }
            // A different side leads each round.
            let turn = contenders.len().min(1);
            contenders.rotate_left(turn);
        }
        measured
    }

    async fn ready(
        &mut self,
        stage: &mut Stage,
        side: Side,
        workload: &Workload,
        measured: &mut Measured,
    ) -> anyhow::Result<Contender> {
        let load = Load::connect(callers::of(stage, side, workload).await?, workload.at_once).await?;
        let pids = stage.pids(side, workload.port)?;
        let contender = Contender { side, load, compilers: Compilers::of(&pids)?, pids, idle_cores: 0.0 };
        if self.warms_up && side == Side::Java {
            let is_new = self.warm.insert((workload.scene, workload.port, discriminant(&workload.work)));
            let seconds = if is_new { workload.warm_up() } else { SHORT_WARM_UP };
            measured.warm_up = Some(contender.warm(stage, &Workload { rate: None, ..*workload }, seconds).await?);
        } else {
            contender.load.closed_loop(WARMING_WINDOW / 5).await?;
        }
        Ok(contender)
    }
}

impl Measured {
    fn fail(&mut self, side: Side, error: &anyhow::Error) {
        self.samples.remove(&side);
        self.failures.insert(side, format!("{error:#}"));
    }
}

impl Contender {
    async fn warm(&self, stage: &Stage, workload: &Workload, seconds: Range<u64>) -> anyhow::Result<(Duration, bool)> {
        let (began, mut samples) = (Instant::now(), Vec::new());
        loop {
            let sample = self.sample(stage, workload, WARMING_WINDOW).await?;
            let (cost, compiling) = (sample.cpu_micros, 100.0 * sample.compiling_share);
            eprintln!("{}: warming, {cost:.1} µs a call, and {compiling:.0}% of the time compiling", workload.name);
            samples.push(sample);
            let (taken, has_levelled) = (began.elapsed(), has_levelled(&samples));
            if taken.as_secs() >= if has_levelled { seconds.start } else { seconds.end } {
                return Ok((taken, has_levelled));
            }
        }
    }

    /// CPU seconds at work, and compiling.
    fn used(&self) -> anyhow::Result<(f64, f64)> {
        let compiling = self.compilers.cpu_seconds()?;
        Ok((cpu_seconds(&self.pids)? - compiling, compiling))
    }

    async fn sample(&self, stage: &Stage, workload: &Workload, window: Duration) -> anyhow::Result<Sample> {
        let reached = async || if workload.port == Port::Scheduler { stage.scheduler_calls().await } else { Ok(0.0) };
        let reached_before = reached().await?;
        forget_peak(&self.pids)?;
        let (began, before) = (Instant::now(), self.used()?);
        let (calls, mut latencies) = match workload.rate {
            Some(rate) => self.load.at_rate(rate, window).await.map(|all| (all.len() as f64, all))?,
            None => (self.load.closed_loop(window).await? as f64, Vec::new()),
        };
        let calls_per_second = calls / began.elapsed().as_secs_f64();
        let indexes = self.side == Side::Plait && workload.work == Work::Submit;
        sleep(if indexes { SETTLING_AFTER_SUBMITS } else { SETTLING }).await;
        let after = self.used()?;
        let (working, compiling) = (after.0 - before.0, after.1 - before.1);
        let idling = self.idle_cores * began.elapsed().as_secs_f64();
        let reach = (reached().await? - reached_before) / calls;
        ensure!(workload.port != Port::Scheduler || reach > 0.0, "no heartbeat reached a ResourceManager");
        latencies.sort();
        let percentile =
            |rank: usize| latencies.get(latencies.len() * rank / 100).map_or(0.0, Duration::as_secs_f64) * 1e6;
        Ok(Sample {
            cpu_micros: (working - idling) / calls * 1e6,
            calls_per_second,
            megabytes: peak_megabytes(&self.pids)?,
            reach,
            p50_micros: percentile(50),
            p99_micros: percentile(99),
            compiling_share: compiling / (working + compiling),
        })
    }
}

/// The lower of two windows, as a side may still be clearing up. One that has died fails in its first round.
async fn find_idle_cores(contenders: &mut [Contender]) {
    const WINDOW: Duration = Duration::from_millis(500);
    let used = || contenders.iter().map(|it| it.used().unwrap_or_default().0).collect::<Vec<_>>();
    let first = used();
    sleep(WINDOW).await;
    let second = used();
    sleep(WINDOW).await;
    let third = used();
    for (at, contender) in contenders.iter_mut().enumerate() {
        contender.idle_cores = (second[at] - first[at]).min(third[at] - second[at]) / WINDOW.as_secs_f64();
    }
}

/// Whether the compilers are quiet, and the last three windows cost within 5% of the three before them, or more.
fn has_levelled(samples: &[Sample]) -> bool {
    let total = |samples: &[Sample], figure: fn(&Sample) -> f64| samples.iter().map(figure).sum::<f64>();
    samples.last_chunk::<6>().map(|last| last.split_at(3)).is_some_and(|(earlier, later)| {
        total(later, |it| it.compiling_share) < 3.0 * QUIET_COMPILERS
            && total(later, |it| it.cpu_micros) >= 0.95 * total(earlier, |it| it.cpu_micros)
    })
}

#[cfg(test)]
mod tests {
    use super::{Sample, has_levelled};

    fn costing(costs: &[f64], compiling_share: f64) -> Vec<Sample> {
        costs.iter().map(|&cpu_micros| Sample { cpu_micros, compiling_share, ..Sample::default() }).collect()
    }

    #[test]
    fn a_cost_that_still_falls_has_not_levelled_but_a_noisy_flat_one_has() {
        assert!(!has_levelled(&costing(&[60.0; 5], 0.0)));
        assert!(!has_levelled(&costing(&[150.0, 110.0, 90.0, 80.0, 74.0, 70.0], 0.0)));
        assert!(has_levelled(&costing(&[150.0, 66.0, 59.0, 70.0, 61.0, 69.0, 62.0], 0.0)));
    }

    #[test]
    fn a_flat_cost_has_not_levelled_while_the_compilers_are_busy() {
        assert!(!has_levelled(&costing(&[60.0; 6], 0.3)));
    }
}
