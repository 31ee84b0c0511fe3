//! Drives a workload's callers: in a closed loop, or at a fixed rate.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{sync::mpsc, task::JoinSet};

use crate::callers::Caller;

pub(crate) struct Load {
    /// One for each call in flight.
    lanes: Vec<Arc<Lane>>,
}

/// Callers that take turns, each with the size of its checked answer.
#[derive(Default)]
struct Lane {
    callers: Vec<(Arc<dyn Caller>, usize)>,
    turn: AtomicUsize,
}

impl Lane {
    /// Errors and short answers may be cheaper than right ones, so either fails the side.
    async fn call(&self) -> anyhow::Result<()> {
        let (caller, checked) = &self.callers[self.turn.fetch_add(1, Relaxed) % self.callers.len()];
        let size = caller.call().await?;
        ensure!(size >= checked * 3 / 4, "an answer has {size} bytes, where the right one had {checked}");
        Ok(())
    }
}

impl Load {
    /// Opens the connections, and checks an answer on each.
    pub(crate) async fn connect(callers: Vec<Arc<dyn Caller>>, at_once: usize) -> anyhow::Result<Self> {
        let checks = stream::iter(&callers).map(|caller| caller.checked_call());
        let sizes: Vec<_> = checks.buffered(at_once).try_collect().await?;
        let mut lanes: Vec<_> = (0..at_once).map(|_| Lane::default()).collect();
        for (number, checked) in callers.into_iter().zip(sizes).enumerate() {
            lanes[number % at_once].callers.push(checked);
        }
        Ok(Self { lanes: lanes.into_iter().map(Arc::new).collect() })
    }

    /// Each lane sends its next call when the last is answered. Gives the number of calls.
    pub(crate) async fn closed_loop(&self, duration: Duration) -> anyhow::Result<usize> {
        let end = Instant::now() + duration;
        let mut loops = JoinSet::new();
        for lane in self.lanes.clone() {
            loops.spawn(async move {
                let mut calls = 0;
                while calls == 0 || Instant::now() < end {
                    lane.call().await?;
                    calls += 1;
                }
                anyhow::Ok(calls)
            });
        }
        loops.join_all().await.into_iter().sum()
    }

    /// Gives each call's latency, from the time at which it should have left.
    pub(crate) async fn at_rate(&self, rate: u32, duration: Duration) -> anyhow::Result<Vec<Duration>> {
        let count = (duration.as_secs_f64() * f64::from(rate)).ceil() as u32;
        let (ticker, mut ticks) = mpsc::channel(count as usize);
        // The runtime's own timer is only good to a millisecond.
        thread::spawn(move || {
            let start = Instant::now();
            (1..=count).map(|number| start + Duration::from_secs(number.into()) / rate).try_for_each(|due| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                ticker.blocking_send(due)
            })
        });
        let mut calls = JoinSet::new();
        for lane in self.lanes.clone().into_iter().cycle() {
            let Some(due) = ticks.recv().await else { break };
            calls.spawn(async move { lane.call().await.map(|()| due.elapsed()) });
        }
        calls.join_all().await.into_iter().collect()
    }
}
