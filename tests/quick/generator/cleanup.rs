use std::time::Duration;

use plait_proto::yarn::{ApplicationSubmissionContext, GetApplicationReportResponse};
use plait_proto::{HOME_TAG_PREFIX, SECONDARY_TAG};
use plait_subcluster::builtin::{Port, Recovery};
use prost::Message;

use super::*;
use crate::federation::{Client, ScriptedRm, context};

/// Goes past the Routers.
async fn submit_at(federation: &Federation, name: &str, context: ApplicationSubmissionContext) {
    Client::new([federation.subcluster(name).address().client], "alice").submit(context).await.unwrap();
}

#[tokio::test]
async fn the_records_of_a_stopped_rm_survive_and_its_jobs_are_reachable_when_it_returns() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy("[queue.'*']\nweights = { b = 1 }").await;
    let client = federation.client(0);
    let (running, ended) = (client.start("default").await, client.start("default").await);
    client.kill(ended).await.unwrap();
    eventually("the end to be recorded", async || record(&federation, ended).await?.ended).await;
    federation.subcluster("b").stop().await;
    let forgotten = plant_forgotten(&federation, 1, "b").await;

    let _generator = federation.start_generator().await;
    cleaned(&federation, "a").await;
    for application in [running, ended, forgotten] {
        assert!(record(&federation, application).await.is_some(), "{application}");
    }

    federation.subcluster("b").restart(Recovery::WorkPreserving).await.unwrap();
    cleaned(&federation, "b").await;
    assert_eq!(record(&federation, forgotten).await, None);
    for application in [running, ended] {
        assert_eq!(record(&federation, application).await.unwrap().home, id("b"));
        assert_eq!(client.report(application).await.unwrap().application_id, application);
    }
}

#[tokio::test]
async fn the_record_of_a_submission_that_has_not_reached_its_rm_survives() {
    let federation = Federation::of(&["a"]).start().await;
    let client = federation.client(0);
    let stalled = AppRecord {
        created_ms: plait_store::now_ms() - 60_000,
        senders: vec![7],
        ..AppRecord::new(client.new_id().await, id("a"))
    };
    federation.store.claim(stalled.id, Default::default(), |_| Some(stalled.clone())).await.unwrap();

    let _generator = federation.start_generator().await;
    cleaned(&federation, "a").await;
    assert_eq!(record(&federation, stalled.id).await.unwrap().senders, [7]);
    submit_at(&federation, "a", context(stalled.id, "default")).await;
    assert_eq!(client.report(stalled.id).await.unwrap().application_id, stalled.id);
}

#[tokio::test]
async fn the_store_levels_off_at_what_the_rm_remembers() {
    let federation = Federation::builder().builtin_with("a", |it| it.settings.kept_applications = 10).start().await;
    let _generator = federation.start_generator().await;
    let client = federation.client(0);
    for _ in 0..4 {
        for _ in 0..10 {
            client.kill(client.start("default").await).await.unwrap();
        }
        let unfinished = async || federation.store.unfinished_apps(&id("a"), None, 1).await.unwrap();
        eventually("the agent to see them end", async || unfinished().await.is_empty().then_some(())).await;
    }
    let mut remembered: Vec<_> = federation.subcluster("a").applications().iter().map(|it| it.application_id).collect();
    remembered.sort_by(|a, b| b.cmp(a));
    let recorded = async || Vec::from_iter(federation.store.apps(None, 1000).await.unwrap().iter().map(|it| it.id));
    eventually("the store to level off", async || (recorded().await.len() <= 10).then_some(())).await;
    cleaned(&federation, "a").await;
    assert_eq!(recorded().await, remembered);
}

#[tokio::test]
async fn records_of_several_pages_go_but_not_in_a_dry_run() {
    let federation = Federation::of(&["a"]).start().await;
    for number in 1..=1100 {
        plant_forgotten(&federation, number, "a").await;
    }
    let (calls, before) = (|| federation.subcluster("a").calls(Port::Client), federation.store.apps(None, 1000).await);
    let dry_run = federation.start_generator_with(|config| config.dry_run = true).await;
    eventually("every record to be asked about", async || (calls() > 1500).then_some(())).await;
    dry_run.stop().await;
    assert_eq!(federation.store.apps(None, 1000).await, before);
    assert_eq!(federation.store.standings().await, Ok(None));

    let _generator = federation.start_generator().await;
    cleaned(&federation, "a").await;
    assert_eq!(federation.store.apps(None, 1000).await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_secondary_is_killed_only_once_its_home_says_that_the_job_is_over() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let application = ApplicationId::new(5, 5);
    let application_tags = vec![SECONDARY_TAG.into(), format!("{HOME_TAG_PREFIX}a")];
    submit_at(&federation, "a", context(application, "default")).await;
    let secondary =
        ApplicationSubmissionContext { unmanaged_am: true, application_tags, ..context(application, "default") };
    submit_at(&federation, "b", secondary).await;

    let _generator = federation.start_generator().await;
    federation.subcluster("a").stop().await;
    for _ in 0..4 {
        cleaned(&federation, "b").await;
    }
    assert!(is_alive(&federation, "b", application));

    federation.subcluster("a").restart(Recovery::Forget).await.unwrap();
    assert!(killed(&federation, "b", application).await.diagnostics.contains("has ended in a"));
}

#[tokio::test]
async fn of_a_job_that_runs_twice_the_recorded_copy_stays() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(HOME_A).await;
    let client = federation.client(0);
    let application = client.new_id().await;
    submit_at(&federation, "b", context(application, "default")).await;
    client.submit(context(application, "default")).await.unwrap();
    assert_eq!(federation.knowing(application), ["a", "b"]);

    let _generator = federation.start_generator().await;
    assert!(killed(&federation, "b", application).await.diagnostics.contains("also runs in a"));
    assert!(is_alive(&federation, "a", application));
    assert!(!client.report(application).await.unwrap().yarn_application_state().is_final());
}

#[tokio::test]
async fn a_new_leader_ends_a_secondary_in_its_first_pass_if_the_application_ended_long_ago() {
    let yarn_application_state = YarnApplicationState::Finished.into();
    let application_report = ApplicationReport { yarn_application_state, finish_time: 1, ..Default::default() };
    let report = GetApplicationReportResponse { application_report }.encode_to_vec();
    let home = ScriptedRm::replying([("getApplicationReport", report), ("getApplications", Vec::new())]).await;
    let federation = Federation::of(&["b"]).member("a", std::slice::from_ref(&home.address)).start().await;
    let (app, application_tags) = (ApplicationId::new(1, 1), vec![SECONDARY_TAG.into(), format!("{HOME_TAG_PREFIX}a")]);
    submit_at(&federation, "b", ApplicationSubmissionContext { application_tags, ..context(app, "default") }).await;

    let _generator = federation.start_generator_with(|config| config.clean_every = Duration::from_hours(1)).await;

    killed(&federation, "b", app).await;
}
