use plait_harness::eventually;
use plait_ipc::{Exception, Request, class};
use plait_proto::site::RmAddress;
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};
use plait_subcluster::builtin::Port;
use prost::Message;

use super::admin_call;
use crate::federation::{Federation, ScriptedRm, id};

/// Built-in sub-clusters `a` and `b`, each with a scripted admin port that takes only `root` for an admin.
pub(super) async fn with_admin_ports() -> (Federation, [ScriptedRm; 2]) {
    let federation = Federation::of(&["a", "b"]).start().await;
    let ports = [admin_port("a").await, admin_port("b").await];
    for (name, port) in ["a", "b"].into_iter().zip(&ports) {
        let rms = [RmAddress { admin: port.address.client.clone(), ..federation.subcluster(name).address() }];
        federation.store.register(&id(name), &rms).await.unwrap();
        let router = &federation.routers[0].router;
        let moved = async || router.federation().upstream(name).unwrap().rms == rms && router.nodes().await.len() == 2;
        eventually("the new address", async || moved().await.then_some(())).await;
    }
    (federation, ports)
}

async fn admin_port(name: &'static str) -> ScriptedRm {
    let answer = move |request: Request| match request.method.as_str() {
        GetGroupsForUserRequest::METHOD => {
            Ok(GetGroupsForUserResponse { groups: vec!["staff".into(), name.into()] }.encode_to_vec())
        }
        _ if request.caller.user != "root" => Err(Exception::new(class::ACCESS_CONTROL, "Not an admin")),
        CheckForDecommissioningNodesRequest::METHOD => {
            Ok(CheckForDecommissioningNodesResponse { decommissioning_nodes: vec![node(name, 1)] }.encode_to_vec())
        }
        _ => Ok(Vec::new()),
    };
    ScriptedRm::speaking(protocol::ADMIN, move |request| std::future::ready(answer(request).map(Into::into))).await
}

fn node(host: &str, port: i32) -> NodeId {
    NodeId { host: host.into(), port }
}

#[tokio::test]
async fn a_router_tells_anyone_that_it_is_active() {
    let federation = Federation::of(&["a"]).start().await;

    let status = admin_call(&federation, "alice", &GetServiceStatusRequest {}).await.unwrap();

    assert_eq!(status.state(), get_service_status_response::HaServiceState::Active);
}

#[tokio::test]
async fn a_refresh_gives_a_result_per_subcluster_and_a_targeted_one_touches_no_other() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    let refresh = async |target: Option<&str>| {
        admin_call(&federation, "root", &RefreshQueuesRequest { sub_cluster_id: target.map(Into::into) }).await
    };
    let calls = || ["a", "c"].map(|name| federation.subcluster(name).calls(Port::Admin));
    federation.subcluster("b").stop().await;

    let error = refresh(None).await.unwrap_err();
    assert!(error.is(class::YARN), "{error}");
    for part in ["done in 2 of 3 sub-clusters", "a: done; b: not reached", "c: done"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(calls(), [1, 1]);
    refresh(Some("a")).await.unwrap();
    assert!(refresh(Some("b")).await.unwrap_err().to_string().contains("b: not reached"));
    assert!(refresh(Some("z")).await.unwrap_err().to_string().contains("no sub-cluster \"z\""));
    assert_eq!(calls(), [2, 1]);
}

#[tokio::test]
async fn every_relayed_call_reaches_the_subcluster_that_it_names() {
    let (federation, [a, b]) = with_admin_ports().await;
    macro_rules! check {
        ($($request:ident),+) => {$(
            let mut request = $request::default();
            request.sub_cluster_id.replace("b".into());
            admin_call(&federation, "root", &request).await.unwrap();
            assert_eq!(b.seen($request::METHOD), [request.encode_to_vec()]);
            assert!(a.seen($request::METHOD).is_empty());
        )+};
    }
    check!(RefreshQueuesRequest, RefreshNodesRequest, RefreshNodesResourcesRequest, RefreshAdminAclsRequest);
    check!(RefreshServiceAclsRequest, RefreshSuperUserGroupsConfigurationRequest, RefreshUserToGroupsMappingsRequest);
    check!(RefreshClusterMaxPriorityRequest, AddToClusterNodeLabelsRequest, RemoveFromClusterNodeLabelsRequest);
    check!(CheckForDecommissioningNodesRequest, UpdateNodeResourceRequest, ReplaceLabelsOnNodeRequest);
    check!(NodesToAttributesMappingRequest);
}

#[tokio::test]
async fn lists_are_merged_and_a_refusal_keeps_its_class() {
    let (federation, _ports) = with_admin_ports().await;
    let groups = admin_call(&federation, "ann", &GetGroupsForUserRequest { user: "ann".into() }).await.unwrap();
    assert_eq!(groups.groups, ["staff", "a", "b"]);
    let leaving = admin_call(&federation, "root", &CheckForDecommissioningNodesRequest::default()).await.unwrap();
    assert_eq!(leaving.decommissioning_nodes, [node("a", 1), node("b", 1)]);
    let error = admin_call(&federation, "ann", &RefreshNodesRequest::default()).await.unwrap_err();
    assert!(error.is(class::ACCESS_CONTROL) && error.to_string().contains("b: failed"), "{error}");
}

#[tokio::test]
async fn a_call_about_nodes_is_split_among_their_owners() {
    let (federation, [a, b]) = with_admin_ports().await;
    let relabel = |hosts: &[&str]| {
        let entry = |host: &&str| NodeIdToLabels { node_id: node(host, 0), node_labels: vec!["ssd".into()] };
        ReplaceLabelsOnNodeRequest { node_to_labels: hosts.iter().map(entry).collect(), sub_cluster_id: None }
    };
    let error = admin_call(&federation, "root", &relabel(&["node1.a", "stranger"])).await.unwrap_err();
    assert!(error.to_string().contains("\"stranger\"; name one with -subClusterId"), "{error}");

    admin_call(&federation, "root", &relabel(&["node1.a", "node1.b", "node2.a"])).await.unwrap();
    assert_eq!(a.seen(ReplaceLabelsOnNodeRequest::METHOD), [relabel(&["node1.a", "node2.a"]).encode_to_vec()]);
    assert_eq!(b.seen(ReplaceLabelsOnNodeRequest::METHOD), [relabel(&["node1.b"]).encode_to_vec()]);
}
