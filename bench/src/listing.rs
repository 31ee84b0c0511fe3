//! How long the console and `plait app list` take to answer, with many applications in Redis.

use std::env;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use plait_bench::{figures::spread, usage::resident_megabytes};
use plait_harness::{Plait, Redis, Sandbox};
use plait_policy::{Candidate, Job, Merit, Placement};
use plait_proto::yarn::ApplicationId;
use plait_store::{AppRecord, Ended, Outcome, Store, now_ms};
use tokio::task::JoinSet;

pub(crate) const NAME: &str = "listing applications";
const SUBCLUSTERS: [&str; 3] = ["sc1", "sc2", "sc3"];
const WRITERS: i32 = 32;
const TRIES: usize = 9;

pub(crate) async fn run(applications: i32) -> anyhow::Result<String> {
    let sandbox = Sandbox::new("listing");
    let redis = Redis::single(&sandbox).await;
    eprintln!("Writing {applications} records");
    let (store, mut writers) = (Store::open(&redis.url).await?, JoinSet::new());
    for first in 1..=WRITERS {
        let store = store.clone();
        writers.spawn(async move {
            for number in (first..=applications).step_by(WRITERS as usize) {
                store.adopt(&record(number)?).await?;
            }
            anyhow::Ok(())
        });
    }
    writers.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;

    let started = Instant::now();
    let plait = Plait::new(env::current_exe()?.with_file_name("plait"), &sandbox);
    let up = plait.built_in(&["--store", &redis.url]).await;
    let page = async |path: &str, expected: &str| {
        let answer = up.console_page(path).await.map_err(|error| anyhow!(error))?;
        ensure!(answer.body().contains(expected), "{path} does not show {expected:?}");
        Ok(())
    };
    let all = format!("of {applications}<");
    page("/applications", &all).await?;
    let mut text = format!(
        "{applications} records. The first listing came {:.1} s after the process started.\n\n\
         | Request | Milliseconds |\n|---|---|",
        started.elapsed().as_secs_f64()
    );

    let oldest = record(1)?.id;
    for (path, expected) in [
        ("/".to_owned(), "3 of 3"),
        ("/subclusters".to_owned(), "Cordon"),
        ("/queues".to_owned(), "root."),
        ("/policy".to_owned(), "Review"),
        ("/applications".to_owned(), all.as_str()),
        (format!("/applications?before={}", record(30)?.id), all.as_str()),
        ("/applications?search=nothing".to_owned(), "No application"),
        ("/applications?search=nightly+spark+report&queue=team1&subcluster=sc2&user=user1".to_owned(), "user1"),
        (format!("/applications/{oldest}"), "Footprint"),
    ] {
        text += &format!("\n| `{path}` | {} |", time(async || page(&path, expected).await).await?);
    }
    for words in
        [&["app", "list"][..], &["app", "list", "nothing"], &["app", "list", "--state", "failed", "-n", "1000"]]
    {
        let command = async || {
            let output = plait.command(words).env("PLAIT_ROUTER", up.ip.to_string()).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        text += &format!("\n| `plait {}` | {} |", words.join(" "), time(command).await?);
    }
    Ok(format!("{text}\n\n`plait up` then held {:.0} MB.", resident_megabytes(&[up.daemon.pid()])?))
}

async fn time(request: impl AsyncFn() -> anyhow::Result<()>) -> anyhow::Result<String> {
    let mut taken = Vec::new();
    for _ in 0..TRIES {
        let began = Instant::now();
        request().await?;
        taken.push(began.elapsed().div_duration_f64(Duration::from_millis(1)));
    }
    Ok(spread(taken, 0))
}

/// A record as a Router would have left it.
fn record(number: i32) -> anyhow::Result<AppRecord> {
    let queue = format!("root.team{}", number % 50);
    let candidate = |id: &str| {
        let merit = Merit::Load { percent: 50, room: true, weight: 1.0 };
        anyhow::Ok(Candidate { id: id.parse()?, queue: None, merit, doubt: None })
    };
    let candidates = SUBCLUSTERS.into_iter().map(candidate).collect::<anyhow::Result<_>>()?;
    let outcome = if number % 10 == 0 { Outcome::Failed } else { Outcome::Succeeded };
    Ok(AppRecord {
        accepted: true,
        job: Job {
            user: format!("user{}", number % 500),
            queue: queue.clone(),
            name: format!("Nightly report of warehouse table {number}, partition 2026-01-01"),
            application_type: "SPARK".to_owned(),
            ..Job::default()
        },
        placement: Some(Placement { queue, scope: "defaults".to_owned(), candidates, ..Placement::default() }),
        ended: Some(Ended { outcome, at_ms: now_ms() }),
        ..AppRecord::new(ApplicationId::new(1_700_000_000_000, number), SUBCLUSTERS[number as usize % 3].parse()?)
    })
}
