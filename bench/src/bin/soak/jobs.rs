//! The jobs. Each is submitted through the Router, takes containers through its home's proxy, and ends.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt};
use plait_harness::PATIENCE;
use plait_job::Scheduler;
use plait_proto::yarn::*;
use tokio::time::{Instant, sleep, sleep_until};

use crate::stage::{SPAN_TAG, Stage};

const AT_ONCE: usize = 120;
/// An ended session lingers for 10 s, so a proxy's peak memory follows the rate of jobs. Each job takes this long at
/// least, which holds the rate to 600 a second.
const SLOT: Duration = Duration::from_millis(200);
const CONTAINERS: usize = 2;
const HEARTBEAT: Duration = Duration::from_millis(30);
const ONE_IN_THIS_MANY_SPANS: usize = 10;
/// Its master never says goodbye. The two numbers share no factor, so some of these span.
const ONE_IN_THIS_MANY_IS_KILLED: usize = 49;
const PROGRESS_EVERY: usize = 10_000;

pub(crate) async fn run(stage: &Stage, numbers: Range<usize>) -> anyhow::Result<()> {
    let jobs = numbers.clone().map(async |number| job(stage, number).await.with_context(|| format!("job {number}")));
    let count = async |count, spanned| Ok(count + usize::from(spanned));
    let spanned = futures::stream::iter(jobs).buffer_unordered(AT_ONCE).try_fold(0, count).await?;
    eprintln!("{spanned} of {} jobs had containers away from home", numbers.len());
    ensure!(spanned * 2 >= numbers.len() / ONE_IN_THIS_MANY_SPANS, "too few jobs spanned");
    Ok(())
}

/// Returns whether it spanned.
async fn job(stage: &Stage, number: usize) -> anyhow::Result<bool> {
    if number.is_multiple_of(PROGRESS_EVERY) {
        eprintln!("starting job {number}");
    }
    let slot_ends = Instant::now() + SLOT;
    let application_id = stage.client.new_application().await?.application_id;
    let size = Resource { memory: 128, virtual_cores: 1, ..Default::default() };
    let context = ApplicationSubmissionContext {
        application_id,
        resource: Some(size.clone()),
        application_tags: Vec::from_iter(number.is_multiple_of(ONE_IN_THIS_MANY_SPANS).then(|| SPAN_TAG.to_owned())),
        am_container_spec: ContainerLaunchContext { command: vec!["true".into()], ..Default::default() },
        ..Default::default()
    };
    stage.client.submit(context).await?;
    let home = stage.members.iter().find(|member| member.rm.report(application_id).is_some()).context("no home")?;
    let token = home.rm.master_token(application_id.attempt(1)).await;
    let mut scheduler = Scheduler::new([&home.proxy_address], token).with_patience(PATIENCE);
    scheduler.register(RegisterApplicationMasterRequest::default()).await?;

    let num_containers = CONTAINERS as i32;
    let ask = ResourceRequest { resource_name: "*".into(), capability: size, num_containers, ..Default::default() };
    let request = AllocateRequest { ask: vec![ask], ..Default::default() };
    let (mut granted, deadline) = (scheduler.allocate(request).await?.allocated_containers, Instant::now() + PATIENCE);
    while granted.len() < CONTAINERS {
        ensure!(Instant::now() < deadline, "{application_id} got no containers");
        sleep(HEARTBEAT).await;
        granted.extend(scheduler.allocate(AllocateRequest::default()).await?.allocated_containers);
    }

    if number.is_multiple_of(ONE_IN_THIS_MANY_IS_KILLED) {
        stage.client.kill(application_id).await?;
    } else {
        let final_application_status = FinalApplicationStatus::AppSucceeded.into();
        scheduler.finish(FinishApplicationMasterRequest { final_application_status, ..Default::default() }).await?;
    }
    sleep_until(slot_ends).await;
    Ok(granted[0].id.epoch() != granted[1].id.epoch())
}
