//! What must not grow with the number of jobs, and how much it may vary.

use std::fs;
use std::time::Duration;

use anyhow::{Context, anyhow};
use plait_bench::usage::resident_megabytes;
use plait_harness::http;
use plait_subcluster::builtin::Settings;
use tokio::time::{Instant, sleep};

use crate::stage::Stage;

/// An ended session stays for 10 s, an idle connection for 16 s, and the receipt of a write for 30 s.
const REST_WITHIN: Duration = Duration::from_secs(90);
/// A process gives freed memory back every 5 s.
const MEMORY_RETURNS_WITHIN: Duration = Duration::from_secs(6);
/// Connections that are made at first use, and then kept.
const SPARE_CONNECTIONS: f64 = 8.0;
/// Tables that are made at first use, and the receipts of the agents' reports.
const SPARE_KEYS: f64 = 200.0;

#[derive(Clone, Copy)]
enum Bound {
    /// At most this much above what it was at the start.
    Start(f64),
    /// At most a fifth and this much above what it was once the caches had filled.
    Warmed(f64),
}

struct Level {
    name: String,
    value: f64,
    bound: Bound,
}

pub(crate) struct Levels(Vec<Level>);

impl Levels {
    pub(crate) async fn read(stage: &Stage) -> anyhow::Result<Self> {
        let mut levels = Vec::new();
        let mut note = |name: String, value, bound| levels.push(Level { name, value, bound });
        let router = ("Router", stage.router.daemon.pid(), stage.router.url("/metrics"));
        let others = stage.roles.iter().map(|role| (&*role.name, role.daemon.pid(), role.metrics_url.clone()));
        for (name, pid, metrics_url) in [router].into_iter().chain(others) {
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64;
            let metrics = http::get(&metrics_url).await.map_err(|error| anyhow!(error))?.into_body();
            note(format!("{name}: memory, MB"), resident_megabytes(&[pid])?, Bound::Warmed(1.0));
            note(format!("{name}: sockets and files"), descriptors, Bound::Start(SPARE_CONNECTIONS));
            note(format!("{name}: tasks"), number_after("plait_tasks ", &metrics)?, Bound::Start(SPARE_CONNECTIONS));
        }

        let files = stage.members.iter().map(|member| Ok(fs::read_dir(&member.proxy_folder)?.count()));
        note("Proxies' files on disk".into(), files.sum::<anyhow::Result<usize>>()? as f64, Bound::Start(0.0));
        let containers: i64 = stage.members.iter().map(|member| member.rm.usage().containers).sum();
        note("Containers in the RMs".into(), containers as f64, Bound::Start(0.0));

        // A record stays for as long as its RM remembers the application.
        let remembered = (stage.members.len() * Settings::default().kept_applications) as f64;
        let redis = &stage.redis.servers[0];
        let (keys, memory) = (redis.cli(&["DBSIZE"]).await, redis.cli(&["INFO", "memory"]).await);
        let records = redis.cli(&["HLEN", "{plait}:apps"]).await;
        note("Store: records".into(), records.trim().parse()?, Bound::Start(remembered));
        note("Store: keys".into(), keys.trim().parse()?, Bound::Start(SPARE_KEYS));
        note("Store: MB".into(), number_after("used_memory:", &memory)? / 1e6, Bound::Warmed(0.5));
        Ok(Self(levels))
    }

    /// Waits for all that should go back to where it started. What does not is left for [`judge`].
    pub(crate) async fn at_rest(stage: &Stage, start: &Self) -> anyhow::Result<Self> {
        let deadline = Instant::now() + REST_WITHIN;
        loop {
            let now = Self::read(stage).await?;
            let is_back = |(now, start): (&Level, &Level)| now.value <= now.limit(start, now);
            if now.0.iter().zip(&start.0).all(is_back) || Instant::now() >= deadline {
                sleep(MEMORY_RETURNS_WITHIN).await;
                return Self::read(stage).await;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Level {
    fn limit(&self, start: &Self, warmed: &Self) -> f64 {
        match self.bound {
            Bound::Start(spare) => start.value + spare,
            Bound::Warmed(spare) => warmed.value * 1.2 + spare,
        }
    }
}

/// A Markdown table, and the names of the levels that ended above their limits.
pub(crate) fn judge([start, warmed, end]: [&Levels; 3], [warm, jobs]: [usize; 2]) -> (String, Vec<String>) {
    let mut table =
        format!("| Level | At the start | After {warm} jobs | After {jobs} jobs | Limit |\n|---|---|---|---|---|");
    let mut grown = Vec::new();
    for ((start, warmed), end) in start.0.iter().zip(&warmed.0).zip(&end.0) {
        let limit = end.limit(start, warmed);
        let decimals = usize::from(matches!(end.bound, Bound::Warmed(_)));
        let cells = [start.value, warmed.value, end.value, limit].map(|value| format!("{value:.decimals$}"));
        table += &format!("\n| {} | {} |", end.name, cells.join(" | "));
        grown.extend((end.value > limit).then(|| end.name.clone()));
    }
    (table, grown)
}

fn number_after(label: &str, text: &str) -> anyhow::Result<f64> {
    let number = text.lines().find_map(|line| line.strip_prefix(label)).with_context(|| format!("no {label:?}"))?;
    Ok(number.trim().parse()?)
}
