//! What is measured without a load: the time to start, and the proxy's memory.

use std::time::{Duration, Instant};

use anyhow::ensure;
use plait_bench::{figures::spread, usage::resident_megabytes};
use plait_harness::{Daemon, PATIENCE, http};
use tokio::{net::TcpStream, time::sleep};

use crate::{
    callers::{Caller, masters},
    stage::{Side, Stage},
    targets::Results,
    workloads::{Port, Work},
};

pub(crate) const START: &str = "start to ready";
pub(crate) const PROXY_MEMORY: &str = "memory of the proxy";
const STARTS: usize = 5;
/// The first masters also page in the code that serves them.
const FIRST_MASTERS: usize = 4;

pub(crate) async fn starts(stage: &mut Stage, results: &mut Results) -> anyhow::Result<String> {
    let (url, proxy) = (stage.router.url("/readyz"), stage.address(Side::Plait, Port::Scheduler, 0)?);
    let is_ready = async || http::get(&url).await.is_ok_and(|answer| answer.status() == 200);
    let listens = async |address: &str| TcpStream::connect(address).await.is_ok();
    results.router_start_millis = time_starts(&mut stage.router.daemon, STARTS, is_ready).await?;
    results.proxy_start_millis = time_starts(stage.proxy().await, STARTS, async || listens(&proxy).await).await?;
    let mut text = format!(
        "| Process | Milliseconds |\n|---|---|\n| Plait's Router, until `/readyz` | {} |\n\
         | Plait's proxy, until it listens | {} |",
        spread(results.router_start_millis.clone(), 0),
        spread(results.proxy_start_millis.clone(), 0)
    );
    if let Ok(address) = stage.address(Side::Java, Port::Rpc, 0)
        && let Some(java) = &mut stage.lab.java_router
    {
        let taken = time_starts(&mut java.daemon, 1, async || listens(&address).await).await?;
        text += &format!("\n| Hadoop's Router, until it listens | {:.0} |", taken[0]);
    }
    Ok(text)
}

async fn time_starts(daemon: &mut Daemon, count: usize, is_ready: impl AsyncFn() -> bool) -> anyhow::Result<Vec<f64>> {
    let mut millis = Vec::new();
    for _ in 0..count {
        daemon.kill();
        let began = Instant::now();
        daemon.start();
        while !is_ready().await {
            ensure!(daemon.is_running() && began.elapsed() < PATIENCE, "it did not start:\n{}", daemon.log());
            sleep(began.elapsed() / 50).await;
        }
        millis.push(began.elapsed().div_duration_f64(Duration::from_millis(1)));
    }
    Ok(millis)
}

pub(crate) async fn proxy_memory(stage: &mut Stage, masters: usize, results: &mut Results) -> anyhow::Result<String> {
    let pids = [stage.proxy().await.pid()];
    sleep(Duration::from_secs(1)).await;
    let (mut megabytes, mut live) = (vec![resident_megabytes(&pids)?], Vec::new());
    for count in [FIRST_MASTERS, masters] {
        live.extend(masters::register(stage, Side::Plait, Work::Heartbeat, count).await?);
        for _ in 0..10 {
            futures::future::try_join_all(live.iter().map(Caller::call)).await?;
        }
        megabytes.push(resident_megabytes(&pids)?);
    }
    let (idle, each) = (megabytes[0], (megabytes[2] - megabytes[1]) * 1e3 / masters as f64);
    (results.idle_proxy_megabytes, results.master_kilobytes) = (vec![idle], vec![each]);
    Ok(format!("Plait's proxy holds {idle:.1} MB when idle, and {each:.0} KB for each of {masters} more live AMs."))
}
