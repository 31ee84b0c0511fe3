use plait_ipc::{Exception, class};
use plait_proto::Call;
use plait_proto::yarn::{GetApplicationsRequest, SubmitApplicationRequest};
use plait_subcluster::builtin::Recovery;
use prost::Message;

use super::*;
use crate::federation::{ScriptedRm, context};

const RESUBMIT: &str = "[queue.'*']\nroute = 'priority'\nweights = { a = 2, b = 1 }\n[queue.etl]\non_lost = 'resubmit'";

async fn moved_to(federation: &Federation, application: ApplicationId, home: &str) {
    eventually("the restart", async || record(federation, application).await.filter(|it| it.home == id(home))).await;
    assert!(is_alive(federation, home, application));
}

#[tokio::test]
async fn a_job_starts_again_under_its_id_and_the_old_copy_is_killed_when_its_home_returns() {
    let mut federation = Federation::of(&["a", "b"]).routers(2).start().await;
    federation.apply_policy(&format!("{RESUBMIT}\nrename = {{ b = 'adhoc' }}")).await;
    let client = federation.client(0);
    let (application, waiting) = (client.new_id().await, client.start("default").await);
    let mut submission = context(application, "etl");
    submission.am_container_spec.command = vec!["a-secret-word".into()];
    client.submit(submission).await.unwrap();
    let kept = federation.store.submission(application).await.unwrap().unwrap();
    assert!(!String::from_utf8_lossy(&kept).contains("a-secret-word"));
    assert_eq!(federation.store.submission(waiting).await, Ok(None));

    // The Router that took the job is not needed to restart it.
    federation.stop_router(0).await;
    federation.routers.remove(0);
    let _generator = federation.start_generator().await;
    federation.subcluster("a").stop().await;
    moved_to(&federation, application, "b").await;
    let report = federation.client(0).report(application).await.unwrap();
    assert_eq!((report.user.as_str(), report.queue.as_str()), ("alice", "root.adhoc"));

    federation.subcluster("a").restart(Recovery::WorkPreserving).await.unwrap();
    assert!(killed(&federation, "a", application).await.diagnostics.contains("restarted in b"));
    assert!(is_alive(&federation, "b", application) && is_alive(&federation, "a", waiting));
    assert_eq!(federation.knowing(waiting), ["a"]);
    federation.seen_down("a", false).await;
    let rows = federation.client(0).list(GetApplicationsRequest::default()).await;
    let rows: Vec<_> = rows.iter().filter(|row| row.application_id == application).map(|row| &row.queue).collect();
    assert_eq!(rows, ["root.adhoc"]);

    federation.client(0).kill(application).await.unwrap();
    let is_dropped = async || federation.store.submission(application).await.unwrap().is_none().then_some(());
    eventually("the submission to be dropped", is_dropped).await;
}

#[tokio::test]
async fn the_jobs_of_a_removed_subcluster_start_again_at_once() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(RESUBMIT).await;
    let application = federation.client(0).start("etl").await;
    let _generator =
        federation.start_generator_with(|config| config.lost_after = std::time::Duration::from_hours(1)).await;
    federation.store.remove_member(&id("a")).await.unwrap();
    moved_to(&federation, application, "b").await;
}

#[tokio::test]
async fn only_a_job_that_may_start_again_tells_its_rm_to_leave_its_tokens_alone() {
    let rm = ScriptedRm::start(|call| {
        let accepted = (call.method == SubmitApplicationRequest::METHOD).then(Default::default);
        std::future::ready(accepted.ok_or_else(|| Exception::new(class::APPLICATION_NOT_FOUND, "no such application")))
    })
    .await;
    let federation = Federation::builder().member("a", std::slice::from_ref(&rm.address)).start().await;
    federation.apply_policy("[queue.etl]\non_lost = 'resubmit'").await;
    for queue in ["etl", "default"] {
        let id = federation.routers[0].router.new_application_id();
        federation.client(0).submit(context(id, queue)).await.unwrap();
    }

    let read = |body| SubmitApplicationRequest::decode(body).unwrap().application_submission_context;
    let seen = rm.seen(SubmitApplicationRequest::METHOD).into_iter().map(read);
    assert_eq!(Vec::from_iter(seen.map(|it| it.cancel_tokens_when_complete)), [false, true]);
}

#[tokio::test]
async fn a_job_with_nowhere_to_go_is_told_why_and_goes_when_there_is_somewhere() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(RESUBMIT).await;
    let client = federation.client(0);
    let application = client.start("etl").await;
    federation.store.cordon(&id("b"), "upgrade", "test").await.unwrap();
    let _generator = federation.start_generator().await;
    federation.subcluster("a").stop().await;

    let why = "It cannot start again elsewhere: a is lost; b is cordoned (upgrade).";
    let is_told = async || client.list(Default::default()).await.into_iter().find(|row| row.diagnostics.ends_with(why));
    eventually("the reason", is_told).await;
    federation.store.uncordon(&id("b")).await.unwrap();
    moved_to(&federation, application, "b").await;
}
