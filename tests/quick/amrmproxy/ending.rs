//! What a secondary looks like, and how it ends with its application.

use std::time::Duration;

use futures::StreamExt;
use plait_harness::{eventually, within};
use plait_proto::yarn::*;

use super::{Master, Site, ask, asking};
use crate::federation::Client;

/// "Within seconds", on a busy machine.
const SOON: Duration = Duration::from_secs(60);

async fn spanning_job(site: &Site) -> Master {
    let mut master = site.attempt(site.submit(|it| it.max_app_attempts = 1).await, 1, &site.proxy).await;
    master.get(3).await;
    master
}

async fn is_cleaned_up(site: &Site, application: ApplicationId, status: FinalApplicationStatus) {
    let tokens_are_gone = async || {
        let record = site.federation.store.app(application).await.unwrap().unwrap();
        record.secondaries.values().all(|secondary| secondary.ended && secondary.token.is_none()).then_some(())
    };
    within(SOON, "the secondary's token to go", tokens_are_gone).await;
    assert_eq!(site.rm("b").report(application).unwrap().final_application_status(), status);
    assert!(site.rm("b").containers(application).is_empty());
}

#[tokio::test]
async fn a_secondary_shows_its_job_and_its_home_and_takes_the_jobs_final_status() {
    let site = Site::of(&[("a", 2), ("b", 10)]).await;
    site.span("rename = { b = \"root.etl\" }").await;
    let describe = |it: &mut ApplicationSubmissionContext| {
        (it.application_name, it.application_type) = ("nightly".into(), "SPARK".into());
        it.application_tags = vec!["team-x".into()];
    };
    let application = site.submit(describe).await;
    let mut master = site.attempt(application, 1, &site.proxy).await;
    master.get(3).await;

    let mut report = site.rm("b").report(application).unwrap();
    report.application_tags.sort();
    assert_eq!(
        [report.user, report.name, report.application_type, report.queue],
        ["alice", "nightly", "SPARK", "root.etl"]
    );
    assert_eq!(report.application_tags, ["plait-home:a", "plait-secondary", "team-x"]);

    master.finish(FinalApplicationStatus::AppFailed).await;
    is_cleaned_up(&site, application, FinalApplicationStatus::AppFailed).await;
}

#[tokio::test]
async fn a_kill_through_a_router_or_at_the_home_frees_every_sub_cluster() {
    let site = Site::of(&[("a", 2), ("b", 10)]).await;
    for client in [site.federation.client(0), Client::new([site.rm("a").address().client], "alice")] {
        let application = spanning_job(&site).await.application();
        client.kill(application).await.unwrap();
        is_cleaned_up(&site, application, FinalApplicationStatus::AppKilled).await;
    }
}

#[tokio::test]
async fn a_secondary_and_its_token_go_with_the_last_attempt_even_if_the_proxy_is_dead() {
    let mut site = Site::of(&[("a", 2), ("b", 10)]).await;
    let master = spanning_job(&site).await;
    site.proxy.stop().await;

    site.rm("a").complete_container(master.attempt.container(0, 1), 137);

    is_cleaned_up(&site, master.application(), FinalApplicationStatus::AppFailed).await;
    site.proxy.restart().await;
    eventually("the proxy to drop the dead attempt", async || (site.proxy.handle.sessions() == 0).then_some(())).await;
}

#[tokio::test]
async fn a_job_that_went_past_the_routers_spans_and_is_cleaned_up() {
    let site = Site::of(&[("a", 2), ("b", 10)]).await;
    let client = Client::new([site.rm("a").address().client], "bob");
    let application = client.start("default").await;
    site.attempt(application, 1, &site.proxy).await.get(3).await;
    assert_eq!(site.rm("b").report(application).unwrap().user, "bob");

    client.kill(application).await.unwrap();
    is_cleaned_up(&site, application, FinalApplicationStatus::AppKilled).await;
}

/// `PLAIT_JOBS=1000` runs more of them.
#[tokio::test]
async fn many_spanning_jobs_leave_no_session_file_task_or_container_behind() {
    let jobs = std::env::var("PLAIT_JOBS").map_or(90, |jobs| jobs.parse().expect("PLAIT_JOBS is a number"));
    let site = Site::adjusted(&[("a", 100), ("b", 2000)], |config| config.settings.kept_applications = jobs).await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let baseline = tasks();

    let run = async |number: usize| {
        let mut master = site.attempt(site.submit(|it| it.max_app_attempts = 1).await, 1, &site.proxy).await;
        master.send(asking([ask("/b", 1), ResourceRequest { relax_locality: false, ..ask("*", 1) }])).await;
        master.until_running(1).await;
        match number % 3 {
            0 => master.finish(FinalApplicationStatus::AppSucceeded).await,
            1 => site.federation.client(0).kill(master.application()).await.unwrap(),
            _ => {}
        }
        site.rm("a").complete_container(master.attempt.container(0, 1), (number % 3) as i32);
    };
    futures::stream::iter(0..jobs).for_each_concurrent(40, run).await;

    let files = || std::fs::read_dir(&site.proxy.config.state_dir).unwrap().count();
    let left = || (site.proxy.handle.sessions(), files() - 1, site.rm("b").usage().containers);
    // Each connection is a task. The Router keeps a few for the user.
    eventually("the baseline", async || (left() == (0, 0, 0) && tasks() <= baseline + 20).then_some(())).await;
    assert_eq!(site.rm("b").applications().len(), jobs);
}
