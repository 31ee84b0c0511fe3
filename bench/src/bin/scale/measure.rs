//! One size's run: start the masters, let them idle, let them work, change the policy, and see every container end.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt};
use plait_bench::usage::{cpu_seconds, resident_megabytes};
use plait_harness::{PATIENCE, Sandbox};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep, timeout};

use crate::estate::Estate;
use crate::master::{Master, Tally, Waves};
use crate::stage::{PARTS, Stage};

const STARTING_AT_ONCE: usize = 32;
const IDLE_WINDOW: Duration = Duration::from_secs(3);
/// The masters start asking over a time that grows with the estate, so that secondaries open at one rate.
const RAMP_FOR_EACH: Duration = Duration::from_millis(600);
const SHORTEST_RAMP: Duration = Duration::from_secs(4);
/// After the ramp, this lets the first containers end.
const WARM_UP: Duration = Duration::from_secs(5);
/// Its effect is one that every master can see.
const NEW_POLICY: &str = "[queue.\"*\"]\nspan = \"reject\"\n";

pub(crate) struct Figures {
    pub estate: Estate,
    pub start_seconds: f64,
    pub idle_proxy_megabytes: f64,
    /// By part, before the first job and at the end of the busy window.
    pub megabytes: [[f64; PARTS.len()]; 2],
    pub idle: Rates,
    pub busy: Rates,
    pub spanning: usize,
    /// From the start of `plait policy apply` to the last ask that any master got through.
    pub policy_seconds: f64,
}

/// What happened in each second of a window.
pub(crate) struct Rates {
    pub heartbeats: f64,
    pub grants: f64,
    /// By part.
    pub cores: [f64; PARTS.len()],
    pub simulators_cores: f64,
}

pub(crate) async fn run(sandbox: &Sandbox, estate: Estate, waves: Waves, window: Duration) -> anyhow::Result<Figures> {
    eprintln!("{} sub-clusters: starting", estate.subclusters);
    let stage = Stage::start(sandbox, estate).await?;
    LocalSet::new().run_until(measure(&stage, estate, waves, window)).await
}

async fn measure(stage: &Stage, estate: Estate, waves: Waves, window: Duration) -> anyhow::Result<Figures> {
    let (tally, mut masters) = (Rc::<Tally>::default(), JoinSet::new());
    let (empty, began) = (by_part(stage, resident_megabytes)?, Instant::now());
    let ramp = SHORTEST_RAMP.max(RAMP_FOR_EACH * estate.subclusters as u32);
    let starts = (0..estate.masters()).map(|job| Master::start(stage, estate.tag_of(job), tally.clone()));
    let mut started = futures::stream::iter(starts).buffer_unordered(STARTING_AT_ONCE);
    while let Some(master) = started.try_next().await? {
        masters.spawn_local(master.run(waves, ramp));
    }
    let start_seconds = began.elapsed().as_secs_f64();

    let windows = async {
        sleep(Duration::from_secs(1)).await;
        let idle = rates(stage, &tally, IDLE_WINDOW).await?;
        tally.work_starts_at.set(Some(Instant::now()));
        sleep(ramp + WARM_UP).await;
        eprintln!("{} sub-clusters: measuring", estate.subclusters);
        anyhow::Ok((idle, rates(stage, &tally, window).await?))
    };
    let (idle, busy) = tokio::select! {
        rates = windows => rates?,
        Some(ended) = masters.join_next() => {
            ended??;
            bail!("a master was refused before the policy changed");
        }
    };
    let (megabytes, spanning) = ([empty, by_part(stage, resident_megabytes)?], tally.spanning.get());

    let applied = Instant::now();
    tally.is_policy_changing.set(true);
    stage.router.apply_policy(NEW_POLICY).await;
    let ends =
        timeout(PATIENCE, masters.join_all()).await.context("a master still waits for a container or its end")?;
    ends.into_iter().collect::<anyhow::Result<()>>()?;
    let policy_seconds = (tally.last_accepted_ask.get().context("no master asked")? - applied).as_secs_f64();
    let idle_proxy_megabytes = resident_megabytes(&[stage.idle_proxy.pid()])?;
    Ok(Figures { estate, start_seconds, idle_proxy_megabytes, megabytes, idle, busy, spanning, policy_seconds })
}

async fn rates(stage: &Stage, tally: &Tally, window: Duration) -> anyhow::Result<Rates> {
    let totals = || {
        anyhow::Ok(Rates {
            heartbeats: tally.heartbeats.get() as f64,
            grants: tally.grants.get() as f64,
            cores: by_part(stage, cpu_seconds)?,
            simulators_cores: cpu_seconds(&[stage.rms.pid(), std::process::id()])?,
        })
    };
    let (before, began) = (totals()?, Instant::now());
    sleep(window).await;
    let (after, seconds) = (totals()?, began.elapsed().as_secs_f64());
    let rate = |of: &dyn Fn(&Rates) -> f64| (of(&after) - of(&before)) / seconds;
    Ok(Rates {
        heartbeats: rate(&|it| it.heartbeats),
        grants: rate(&|it| it.grants),
        cores: std::array::from_fn(|part| rate(&|it| it.cores[part])),
        simulators_cores: rate(&|it| it.simulators_cores),
    })
}

fn by_part(stage: &Stage, read: fn(&[u32]) -> anyhow::Result<f64>) -> anyhow::Result<[f64; PARTS.len()]> {
    let mut figures = [0.0; PARTS.len()];
    for (figure, pids) in figures.iter_mut().zip(stage.parts()) {
        *figure = read(&pids)?;
    }
    Ok(figures)
}
