//! What a client sees of an application that has a secondary.

use plait_harness::{PATIENCE, eventually};
use plait_ipc::{Endpoints, Identity, class};
use plait_proto::yarn::*;
use plait_proto::{SECONDARY_TAG, protocol};
use plait_store::Secondary;

use super::{impatient, preferring, thrown};
use crate::federation::{Client, Federation, context, id};

/// Starts an application in `b`, and then gives it a secondary with one container in `a`, as another Router would.
pub(crate) async fn spanning(federation: &Federation) -> (ApplicationId, ContainerId) {
    federation.apply_policy(&preferring(&["b"])).await;
    let app = federation.client(0).start("default").await;
    federation.subcluster("b").master_token(app.attempt(1)).await;
    assert_eq!(used_containers(&federation.client(0).report(app).await.unwrap()), 1);

    let a = federation.subcluster("a");
    let small = context(app, "default");
    let ask = ResourceRequest {
        resource_name: "*".into(),
        capability: small.resource.clone().unwrap(),
        num_containers: 1,
        ..Default::default()
    };
    let secondary =
        ApplicationSubmissionContext { unmanaged_am: true, application_tags: vec![SECONDARY_TAG.into()], ..small };
    Client::new([a.address().client], "alice").submit(secondary).await.unwrap();
    let token = Identity::Token(a.master_token(app.attempt(1)).await);
    let master = plait_ipc::Client::new(Endpoints::new([a.address().scheduler]), protocol::SCHEDULER, token);
    master.call(&RegisterApplicationMasterRequest::default(), PATIENCE).await.unwrap();
    master.call(&AllocateRequest { ask: vec![ask], ..Default::default() }, PATIENCE).await.unwrap();
    let container = eventually("a container", async || a.containers(app).pop()).await.container_id;

    let record = |record: &mut plait_store::AppRecord| drop(record.secondaries.insert(id("a"), Secondary::default()));
    federation.store.update_app(app, record).await.unwrap();
    let report = async || federation.client(0).report(app).await.ok().filter(|report| used_containers(report) == 2);
    eventually("the Router to hear of the secondary", report).await;
    (app, container)
}

fn used_containers(report: &ApplicationReport) -> i32 {
    report.app_resource_usage.as_ref().unwrap().num_used_containers
}

#[tokio::test]
async fn a_spanning_job_is_one_row_with_the_usage_of_all_its_parts() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let (app, _) = spanning(&federation).await;
    let client = federation.client(0);

    let queue = GetQueueInfoRequest { queue_name: "default".into(), include_applications: true, ..Default::default() };
    for rows in [
        vec![client.report(app).await.unwrap()],
        client.list(GetApplicationsRequest::default()).await,
        client.call(&queue).await.unwrap().queue_info.unwrap().applications,
    ] {
        let [row] = &rows[..] else { panic!("{rows:?}") };
        assert!(!row.unmanaged_application && row.application_tags.is_empty());
        assert_eq!((used_containers(row), row.app_resource_usage.as_ref().unwrap().used_resources.memory), (2, 256));
    }
}

#[tokio::test]
async fn containers_of_a_secondary_are_listed_reported_and_signalled() {
    let federation = Federation::of(&["a", "b"]).limits(impatient).start().await;
    let (app, container_id) = spanning(&federation).await;
    let client = federation.client(0);
    let signal = |container_id| SignalContainerRequest {
        container_id,
        command: SignalContainerCommand::OutputThreadDump.into(),
    };

    let listed =
        client.call(&GetContainersRequest { application_attempt_id: app.attempt(1) }).await.unwrap().containers;
    assert_eq!((listed.len(), listed[1].container_id), (2, container_id));
    let report = client.call(&GetContainerReportRequest { container_id }).await.unwrap().container_report;
    assert!(report.node_id.host.ends_with(".a"));
    client.call(&signal(container_id)).await.unwrap();

    let absent = app.attempt(1).container(0, 99);
    thrown(client.call(&GetContainerReportRequest { container_id: absent }).await, class::CONTAINER_NOT_FOUND);
    assert!(client.call(&signal(absent)).await.is_err());
    federation.subcluster("a").stop().await;
    federation.seen_down("a", true).await;
    thrown(client.call(&GetContainerReportRequest { container_id }).await, class::STANDBY);
    assert_eq!(used_containers(&client.report(app).await.unwrap()), 1);
}

#[tokio::test]
async fn a_move_a_priority_and_a_kill_reach_the_secondary() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let (application_id, _) = spanning(&federation).await;
    let (client, application_priority) = (federation.client(0), Priority { priority: 3 });

    client.call(&MoveApplicationAcrossQueuesRequest { application_id, target_queue: "etl".into() }).await.unwrap();
    client.call(&UpdateApplicationPriorityRequest { application_id, application_priority }).await.unwrap();
    client.kill(application_id).await.unwrap();

    for name in ["a", "b"] {
        let report = federation.subcluster(name).report(application_id).unwrap();
        assert_eq!((report.queue.as_str(), report.priority), ("root.etl", Some(application_priority)));
        assert_eq!(report.yarn_application_state(), YarnApplicationState::Killed);
    }
}

#[tokio::test]
async fn a_search_takes_no_secondary_for_the_home_even_if_the_record_does() {
    let mut federation = Federation::of(&["a", "b"]).start().await;
    let (app, _) = spanning(&federation).await;

    federation.store.update_app(app, |record| (record.home, record.accepted) = (id("a"), false)).await.unwrap();
    let misled = federation.add_router().await;
    assert!(!federation.client(misled).report(app).await.unwrap().unmanaged_application);

    federation.store.remove_app(app, |_| true).await.unwrap();
    let cold = federation.add_router().await;
    let report = federation.client(cold).report(app).await.unwrap();
    assert_eq!((report.unmanaged_application, used_containers(&report)), (false, 2));
    let record = federation.store.app(app).await.unwrap().unwrap();
    assert_eq!((record.home, record.secondaries.len()), (id("b"), 1));
}

#[tokio::test]
async fn secondaries_do_not_use_up_a_lists_limit() {
    let federation = Federation::of(&["a"]).start().await;
    let rm = Client::new([federation.subcluster("a").address().client], "alice");
    for number in 0..21 {
        let mut submission = context(rm.new_id().await, "default");
        submission.application_tags.extend((!(9..12).contains(&number)).then(|| SECONDARY_TAG.into()));
        rm.submit(submission).await.unwrap();
    }

    for (limit, rows) in [(1, 1), (2, 2), (3, 3), (4, 3), (21, 3), (0, 0)] {
        let listed =
            federation.client(0).list(GetApplicationsRequest { limit: Some(limit), ..Default::default() }).await;
        assert_eq!(listed.len(), rows, "with a limit of {limit}");
    }
}
