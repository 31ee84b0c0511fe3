use plait_harness::eventually;
use plait_policy::Snapshot;
use plait_proto::login_name;
use plait_proto::site::RmAddress;
use plait_proto::yarn::*;
use plait_store::{Report, now_ms};

use super::admin::with_admin_ports;
use super::admin_call;
use crate::federation::{Federation, ScriptedRm, id};

fn batch(queues: &[(&str, &str)]) -> BatchSaveFederationQueuePoliciesRequest {
    let weight = |(queue, weights): &(&str, &str)| FederationQueueWeight {
        queue: (*queue).into(),
        router_weight: (*weights).into(),
        amrm_weight: (*weights).into(),
        head_room_alpha: "1.0".into(),
        policy_manager_class_name: "WeightedLocalityPolicyManager".into(),
    };
    BatchSaveFederationQueuePoliciesRequest { federation_queue_weights: queues.iter().map(weight).collect() }
}

#[tokio::test]
async fn only_an_admin_of_the_subclusters_may_change_the_federation() {
    let (federation, _ports) = with_admin_ports().await;
    let errors = [
        admin_call(&federation, "ann", &batch(&[("default", "b:1")])).await.unwrap_err(),
        admin_call(&federation, "ann", &DeleteFederationQueuePoliciesRequest::default()).await.unwrap_err(),
        admin_call(&federation, "ann", &DeregisterSubClusterRequest::default()).await.unwrap_err(),
        admin_call(&federation, "ann", &DeleteFederationApplicationRequest::default()).await.unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("only an admin")), "{errors:?}");
    assert_eq!(federation.store.policy().await.unwrap(), None);

    admin_call(&federation, "root", &batch(&[("default", "b:1")])).await.unwrap();
    assert_eq!(federation.store.policy().await.unwrap().unwrap().author, "root");
    assert_eq!(federation.knowing(federation.client(0).start("default").await), ["b"]);
}

#[tokio::test]
async fn subclusters_that_take_everyone_for_an_admin_let_only_the_routers_own_user_change_the_federation() {
    let (federation, save) = (Federation::of(&["a"]).start().await, batch(&[("default", "a:1")]));

    let error = admin_call(&federation, "eve", &save).await.unwrap_err();

    assert!(error.to_string().contains("yarn.admin.acl names its admins"), "{error}");
    assert_eq!(federation.store.policy().await.unwrap(), None);
    admin_call(&federation, &login_name(), &save).await.unwrap();
}

#[tokio::test]
async fn a_batch_is_saved_whole_or_not_at_all_and_lists_by_page() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let error = admin_call(&federation, &login_name(), &batch(&[("q1", "a:1"), ("q2", "zz:1")])).await.unwrap_err();
    assert!(error.to_string().contains("unknown sub-cluster \"zz\""), "{error}");
    assert_eq!(federation.store.policy().await.unwrap(), None);

    admin_call(&federation, &login_name(), &batch(&[("q1", "a:1"), ("q2", "b:1"), ("q3", "a:1,b:3")])).await.unwrap();
    let page = async |current_page| {
        let request = QueryFederationQueuePoliciesRequest { page_size: 2, current_page, ..Default::default() };
        admin_call(&federation, "ann", &request).await
    };
    let second = page(2).await.unwrap();
    let [listed] = second.federation_queue_weights.as_slice() else { panic!("{second:?}") };
    assert_eq!((second.total_size, second.total_page), (3, 2));
    assert_eq!((listed.queue.as_str(), listed.router_weight.as_str()), ("root.q3", "a:0.25,b:0.75"));
    assert_eq!(page(i32::MAX).await.unwrap().federation_queue_weights, []);
    assert!(page(0).await.is_err());
}

#[tokio::test]
async fn deregistering_removes_only_a_subcluster_that_has_long_been_silent() {
    let nowhere = ScriptedRm::replying([]).await.address.clone();
    let nowhere = [RmAddress { admin: nowhere.client.clone(), ..nowhere }];
    let federation = Federation::of(&["a"]).member("blip", &nowhere).member("gone", &nowhere).start().await;
    for (name, minutes) in [("blip", 1), ("gone", 31)] {
        let report = Report {
            snapshot: Some(Snapshot::default()),
            snapshot_ms: now_ms() - minutes * 60_000,
            ..Report::default()
        };
        federation.store.put_report(&id(name), &report).await.unwrap();
        federation.seen_down(name, true).await;
    }
    let reports = || federation.routers[0].router.federation().view.reports.len();
    eventually("the reports", async || (reports() == 3).then_some(())).await;

    let reply = admin_call(&federation, &login_name(), &DeregisterSubClusterRequest::default()).await.unwrap();
    let outcomes: Vec<_> = reply.deregister_sub_clusters.iter().map(|row| row.deregister_state.as_str()).collect();
    assert_eq!(outcomes, ["NONE", "NONE", "SUCCESS"]);
    let left = admin_call(&federation, "ann", &GetSubClustersRequest {}).await.unwrap().sub_clusters;
    let left: Vec<_> = left.iter().map(|row| format!("{} {}", row.sub_cluster_id, row.sub_cluster_state)).collect();
    assert_eq!(left, ["a SC_RUNNING", "blip SC_LOST"]);
}

#[tokio::test]
async fn a_record_can_be_deleted_only_once_its_application_has_ended() {
    let federation = Federation::of(&["a"]).start().await;
    let app = federation.client(0).start("default").await;
    let request = DeleteFederationApplicationRequest { application: app.to_string() };
    assert!(admin_call(&federation, &login_name(), &request).await.unwrap_err().to_string().contains("kill it first"));
    federation.client(0).kill(app).await.unwrap();
    eventually("the deletion", async || admin_call(&federation, &login_name(), &request).await.ok()).await;
    assert_eq!(federation.store.app(app).await.unwrap(), None);
    assert!(admin_call(&federation, &login_name(), &request).await.unwrap_err().to_string().contains("no record"));
}
