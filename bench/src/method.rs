//! How a comparison is kept fair: warm JVMs, sides in turn, and idle cost taken off.

use std::time::{Duration, Instant};

use plait_bench::usage::{cpu_seconds, resident_megabytes};

use crate::{
    load::Load,
    stage::{Side, Stage},
    workloads::Workload,
};

pub(crate) struct Method {
    pub rounds: usize,
    /// How long each side works in a round.
    pub window: Duration,
    /// The fewest and the most windows that a JVM gets to level off.
    warm_up: (usize, usize),
}

/// One side's figures over one window.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub cpu_micros_per_call: f64,
    pub calls_per_second: f64,
    pub resident_megabytes: f64,
}

impl Method {
    pub(crate) const FULL: Self = Self { rounds: 5, window: Duration::from_secs(4), warm_up: (15, 60) };
    pub(crate) const SHORT: Self = Self { rounds: 2, window: Duration::from_millis(500), warm_up: (1, 1) };

    /// Gives, for each round, a sample of each side.
    pub(crate) async fn measure(&self, stage: &Stage, workload: &'static Workload) -> anyhow::Result<Vec<Vec<Sample>>> {
        for side in &stage.sides {
            self.warm(stage, side, workload).await?;
        }
        let idle = self.idle_cores(&stage.sides).await?;
        let mut rounds = vec![vec![Sample::default(); stage.sides.len()]; self.rounds];
        for (number, round) in rounds.iter_mut().enumerate() {
            eprintln!("{}: round {} of {}", workload.name, number + 1, self.rounds);
            // A different side leads each round, so none always follows the same one.
            for index in (0..stage.sides.len()).map(|turn| (turn + number) % stage.sides.len()) {
                round[index] = self.sample(stage, &stage.sides[index], workload, idle[index]).await?;
            }
        }
        Ok(rounds)
    }

    async fn warm(&self, stage: &Stage, side: &Side, workload: &'static Workload) -> anyhow::Result<()> {
        let (fewest, most) = if side.is_warmed { self.warm_up } else { (1, 1) };
        let mut costs = Vec::new();
        while costs.len() < fewest || (costs.len() < most && !has_levelled(&costs)) {
            costs.push(self.sample(stage, side, workload, 0.0).await?.cpu_micros_per_call);
            eprintln!("{}: warming {}, {:.1} µs a call", workload.name, side.name, costs[costs.len() - 1]);
        }
        if fewest < most && !has_levelled(&costs) {
            println!("{} had not levelled off, so its figures may be too high.", side.name);
        }
        Ok(())
    }

    /// How much of a core each side uses with no calls. The lower of two windows, as a JVM may still be compiling.
    async fn idle_cores(&self, sides: &[Side]) -> anyhow::Result<Vec<f64>> {
        let used = || sides.iter().map(|side| cpu_seconds(&side.pids)).collect::<anyhow::Result<Vec<_>>>();
        let mut lowest = vec![f64::MAX; sides.len()];
        for _ in 0..2 {
            let before = used()?;
            tokio::time::sleep(self.window).await;
            for (lowest, (after, before)) in lowest.iter_mut().zip(used()?.into_iter().zip(before)) {
                *lowest = lowest.min((after - before) / self.window.as_secs_f64());
            }
        }
        Ok(lowest)
    }

    async fn sample(
        &self,
        stage: &Stage,
        side: &Side,
        workload: &'static Workload,
        idle_cores: f64,
    ) -> anyhow::Result<Sample> {
        let load = Load::connect(side, workload, &stage.applications).await?;
        let (start, cpu_before) = (Instant::now(), cpu_seconds(&side.pids)?);
        let calls = load.run(self.window).await? as f64;
        let seconds = start.elapsed().as_secs_f64();
        let cpu = cpu_seconds(&side.pids)? - cpu_before - idle_cores * seconds;
        Ok(Sample {
            cpu_micros_per_call: cpu / calls * 1e6,
            calls_per_second: calls / seconds,
            resident_megabytes: resident_megabytes(&side.pids)?,
        })
    }
}

/// Whether the last three windows cost within 5% of the three before them, or more.
fn has_levelled(costs: &[f64]) -> bool {
    costs.last_chunk::<6>().is_some_and(|[a, b, c, d, e, f]| d + e + f >= 0.95 * (a + b + c))
}

#[cfg(test)]
mod tests {
    use super::has_levelled;

    #[test]
    fn a_cost_that_still_falls_has_not_levelled_but_a_noisy_flat_one_has() {
        assert!(!has_levelled(&[60.0; 5]));
        assert!(!has_levelled(&[150.0, 110.0, 90.0, 80.0, 74.0, 70.0]));
        assert!(has_levelled(&[150.0, 66.0, 59.0, 70.0, 61.0, 69.0, 62.0]));
    }
}
