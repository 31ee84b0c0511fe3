//! Every client call, with its errors, gets the same answer from a stock RM and from a Router in front of it alone.

mod twins;

use std::net::Ipv4Addr;

use bytes::Bytes;
use plait_harness::{Cluster, Lab, PATIENCE, Scheduler, Settings, eventually};
use plait_ipc::token::Credentials;
use plait_ipc::{Client, Endpoints, Identity};
use plait_proto::control::Secret;
use plait_proto::site::RmAddress;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::*;
use plait_proto::{login_name, protocol};
use plait_router::Addresses;
use plait_store::{Store, now_ms};
use plait_subcluster::agent;
use prost::Message;
use tokio_util::sync::CancellationToken;
use twins::Twins;

const UNKNOWN: ApplicationId = ApplicationId { cluster_timestamp: 1_600_000_000_000, id: 1 };
/// Where the RM points its tracking URLs. Nothing follows them.
const WEB_PROXY: &str = "localhost:8088";
const PROFILES: &str = r#"{"default": {"memory-mb": 128, "vcores": 1}}"#;

#[tokio::test]
async fn a_router_answers_every_client_call_as_the_stock_rm_behind_it_does() {
    let lab = start_lab().await;
    let rm = &lab.cluster("sc1").rms[0].address;
    let stop = CancellationToken::new();
    let _stop = stop.drop_guard_ref();
    let alone = start_router(rm, &["sc1"], &stop).await;
    let [mut owner, mut stranger] = ["alice", "bob"].map(|user| twins(user, rm, alone));
    label_a_node(rm, &lab.cluster("sc1").nodes[0].ip.to_string()).await;

    let app = submissions(&mut owner).await;
    for twins in [&mut owner, &mut stranger] {
        cluster_calls(twins, app).await;
    }
    application_calls(&mut owner, &mut stranger, app).await;
    reservation_calls(&mut owner).await;
    a_reservable_queue_is_seen_to_take_applications(rm, &stop).await;
    token_calls(&mut owner, &mut stranger, &lab, alone).await;

    // With the same RM behind it twice, a Router must merge, and what is a union must not change.
    union_calls(&mut twins("alice", rm, start_router(rm, &["sc1", "again"], &stop).await)).await;

    let mut left_out = twins::methods();
    left_out.retain(|method| !owner.compared.contains(method.name()));
    assert_eq!((twins::methods().len(), left_out), (35, vec![]));
}

pub(crate) async fn start_lab() -> Lab {
    let lab = Lab::builder("client-calls");
    let sandbox = lab.sandbox();
    let cluster = Cluster::new("sc1", Scheduler::Capacity)
        .set("yarn.web-proxy.address", WEB_PROXY)
        .set("yarn.acl.enable", true)
        .set("yarn.admin.acl", login_name())
        .set("yarn.cluster.max-application-priority", 5)
        .set("yarn.scheduler.capacity.root.acl_administer_queue", "nobody")
        .set("yarn.scheduler.capacity.root.adhoc.reservable", true)
        .set("yarn.resourcemanager.reservation-system.enable", true)
        .set("yarn.resourcemanager.resource-profiles.enabled", true)
        .set("yarn.resourcemanager.resource-profiles.source-file", sandbox.write("profiles.json", PROFILES).display())
        .set("yarn.node-labels.enabled", true)
        .set("yarn.node-labels.fs-store.root-dir", sandbox.folder("labels").display())
        .set("yarn.node-attribute.fs-store.root-dir", sandbox.folder("attributes").display());
    lab.cluster(cluster).start().await
}

pub(crate) async fn start_router(rm: &RmAddress, ids: &[&str], stop: &CancellationToken) -> Addresses {
    let store = Store::in_memory();
    for id in ids {
        let config = agent::Config { id: id.parse().unwrap(), rms: vec![rm.clone()] };
        agent::start(config, store.clone(), stop.clone()).await.unwrap();
    }
    let addresses = Addresses::ephemeral(Ipv4Addr::LOCALHOST.into());
    let config = plait_router::Config::new(addresses, Secret::new("operator"), Secret::new("node"));
    plait_router::start(config, store, stop.clone()).await.unwrap().addresses
}

fn twins(user: &str, rm: &RmAddress, router: Addresses) -> Twins {
    Twins::new(
        user,
        [&rm.client, &router.client.to_string()],
        [&format!("http://{WEB_PROXY}"), &format!("http://{}", router.web)],
    )
}

/// A message that our schema passes on unread.
fn message(fields: &[(u32, Value)]) -> Bytes {
    let mut message = Vec::new();
    fields.iter().for_each(|(number, value)| wire::put(&mut message, *number, *value));
    message.into()
}

async fn label_a_node(rm: &RmAddress, host: &str) {
    let admin = Client::new(Endpoints::new([&rm.admin]), protocol::ADMIN, Identity::user(login_name()));
    let node_labels = vec![NodeLabel { name: "gpu".into(), is_exclusive: false }];
    let add = AddToClusterNodeLabelsRequest { node_labels, ..Default::default() };
    // The admin port is the last to take the RM for active.
    eventually("the label", async || admin.call(&add, PATIENCE).await.ok()).await;
    // Another host, so that the real node stays in the default partition.
    let node_id = NodeId { host: "127.0.0.1".into(), port: 1 };
    let node_to_labels = vec![NodeIdToLabels { node_id, node_labels: vec!["gpu".into()] }];
    admin.call(&ReplaceLabelsOnNodeRequest { node_to_labels, ..Default::default() }, PATIENCE).await.unwrap();
    let key = message(&[(1, "rm.yarn.io".into()), (2, "os".into())]);
    let attribute = message(&[(1, Value::Bytes(&key)), (2, 1.into()), (3, "linux".into())]);
    let node = NodeToAttributes { node: host.into(), node_attributes: vec![attribute] }.encode_to_vec();
    let replace = message(&[(1, 1.into()), (NodesToAttributesMappingRequest::NODE_TO_ATTRIBUTES, Value::Bytes(&node))]);
    admin.forward("mapAttributesToNodes", replace, PATIENCE).await.unwrap();
}

async fn submission(
    twins: &mut Twins,
    adjust: impl FnOnce(&mut ApplicationSubmissionContext),
) -> SubmitApplicationRequest {
    let mut context = ApplicationSubmissionContext {
        application_id: twins.agree_but(&GetNewApplicationRequest {}, &["application_id"]).await.application_id,
        resource: Some(Resource { memory: 128, virtual_cores: 1, ..Default::default() }),
        am_container_spec: ContainerLaunchContext { command: vec!["sleep 600".into()], ..Default::default() },
        application_tags: vec!["twin".into()],
        ..Default::default()
    };
    adjust(&mut context);
    SubmitApplicationRequest { application_submission_context: context }
}

/// Leaves a master that is launched and never registers, so that its application holds still.
async fn submissions(twins: &mut Twins) -> ApplicationId {
    let refused: [fn(&mut ApplicationSubmissionContext); 3] = [
        |context| context.resource.as_mut().unwrap().memory = 1 << 30,
        |context| context.node_label_expression = Some("no-such-label".into()),
        |context| context.application_tags = (0..11).map(|number| number.to_string()).collect(),
    ];
    for adjust in refused {
        let request = submission(twins, adjust).await;
        twins.refuse(&request).await;
    }

    let unmanaged = submission(twins, |context| context.unmanaged_am = true).await;
    twins.agree(&unmanaged).await;
    let report =
        GetApplicationReportRequest { application_id: unmanaged.application_submission_context.application_id };
    eventually("a master's token", async || twins.agree(&report).await.application_report.am_rm_token).await;

    let managed = submission(twins, |_| {}).await;
    twins.agree(&managed).await;
    let application_id = managed.application_submission_context.application_id;
    eventually("the master's launch", async || {
        let attempt =
            twins.agree(&GetApplicationAttemptsRequest { application_id }).await.application_attempts.pop()?;
        (attempt.yarn_application_attempt_state() == YarnApplicationAttemptState::AppAttemptLaunched).then_some(())
    })
    .await;
    application_id
}

async fn union_calls(twins: &mut Twins) {
    twins.agree_but(&GetNewApplicationRequest {}, &["application_id"]).await;
    assert!(!twins.agree(&GetQueueUserAclsInfoRequest {}).await.queue_user_acls.is_empty());
    assert!(!twins.agree(&GetClusterNodeLabelsRequest {}).await.node_labels.is_empty());
    assert!(!twins.agree(&GetNodesToLabelsRequest {}).await.node_to_labels.is_empty());
    assert!(!twins.agree(&GetLabelsToNodesRequest::default()).await.labels_to_nodes.is_empty());
    assert!(!twins.agree(&GetClusterNodeAttributesRequest {}).await.node_attributes.is_empty());
    assert!(!twins.agree(&GetAttributesToNodesRequest {}).await.attributes_to_nodes.is_empty());
    assert!(!twins.agree(&GetNodesToAttributesRequest::default()).await.nodes_to_attributes.is_empty());
    twins.agree(&GetAllResourceTypeInfoRequest {}).await;
    twins.agree(&GetAllResourceProfilesRequest {}).await;
    twins.agree(&GetResourceProfileRequest { profile: "default".into() }).await;
    twins.refuse(&GetResourceProfileRequest { profile: "no-such-profile".into() }).await;
}

async fn cluster_calls(twins: &mut Twins, app: ApplicationId) {
    union_calls(twins).await;
    twins.agree(&GetClusterMetricsRequest {}).await;
    for node_states in [vec![], vec![NodeState::NsLost.into()]] {
        twins.agree(&GetClusterNodesRequest { node_states }).await;
    }
    for name in ["root", "default", "root.etl", "nowhere"] {
        let (include_applications, include_child_queues, recursive) = (true, true, true);
        let queue = GetQueueInfoRequest { queue_name: name.into(), ..Default::default() };
        twins
            .agree(&GetQueueInfoRequest { include_applications, include_child_queues, recursive, ..queue.clone() })
            .await;
        twins.agree(&queue).await;
    }
    let all = GetApplicationsRequest::default;
    assert!(twins.agree(&all()).await.applications.iter().any(|report| report.application_id == app));
    for filter in [
        GetApplicationsRequest { limit: Some(1), ..all() },
        GetApplicationsRequest { application_tags: vec!["twin".into()], queues: vec!["default".into()], ..all() },
        GetApplicationsRequest { application_types: vec!["SPARK".into()], ..all() },
        GetApplicationsRequest { scope: Some(ApplicationsRequestScope::Viewable.into()), ..all() },
    ] {
        twins.agree(&filter).await;
    }
    twins.agree(&GetApplicationReportRequest { application_id: app }).await;
}

/// What may be asked of one application, in an order in which all of it succeeds.
fn requests(application_id: ApplicationId, container_id: ContainerId) -> Vec<(&'static str, Bytes)> {
    fn call<C: plait_proto::Call>(request: C) -> (&'static str, Bytes) {
        (C::METHOD, request.encode_to_vec().into())
    }
    let application_attempt_id = application_id.attempt(1);
    let lifetime = message(&[(1, 1.into()), (2, "2999-01-01T00:00:00.000+0000".into())]);
    vec![
        call(GetApplicationAttemptsRequest { application_id }),
        call(GetApplicationAttemptReportRequest { application_attempt_id }),
        call(GetContainersRequest { application_attempt_id }),
        call(GetContainerReportRequest { container_id }),
        call(UpdateApplicationPriorityRequest { application_id, application_priority: Priority { priority: 9 } }),
        call(UpdateApplicationTimeoutsRequest { application_id, application_timeouts: vec![lifetime] }),
        call(MoveApplicationAcrossQueuesRequest { application_id, target_queue: "etl".into() }),
        call(SignalContainerRequest { container_id, command: SignalContainerCommand::OutputThreadDump.into() }),
        call(FailApplicationAttemptRequest { application_attempt_id }),
        call(KillApplicationRequest { application_id, diagnostics: None }),
    ]
}

async fn application_calls(owner: &mut Twins, stranger: &mut Twins, application_id: ApplicationId) {
    let containers = owner.agree(&GetContainersRequest { application_attempt_id: application_id.attempt(1) }).await;
    let master = containers.containers[0].container_id;

    for (method, request) in requests(UNKNOWN, UNKNOWN.attempt(1).container(0, 1)) {
        owner.refuse_bytes(method, request).await;
    }
    for (method, request) in requests(application_id, master) {
        stranger.refuse_bytes(method, request).await;
    }
    let (application_attempt_id, container_id) = (application_id.attempt(9), ContainerId { id: 99, ..master });
    owner.refuse(&GetApplicationReportRequest { application_id: UNKNOWN }).await;
    owner.refuse_bytes("getApplicationReport", Bytes::new()).await;
    owner.refuse(&GetApplicationAttemptReportRequest { application_attempt_id }).await;
    owner.refuse(&GetContainersRequest { application_attempt_id }).await;
    owner.refuse(&FailApplicationAttemptRequest { application_attempt_id }).await;
    owner.refuse(&GetContainerReportRequest { container_id }).await;
    owner
        .refuse(&SignalContainerRequest { container_id, command: SignalContainerCommand::OutputThreadDump.into() })
        .await;
    owner.refuse(&MoveApplicationAcrossQueuesRequest { application_id, target_queue: "nowhere".into() }).await;
    owner.refuse(&UpdateApplicationTimeoutsRequest { application_id, application_timeouts: vec![] }).await;

    for (method, request) in requests(application_id, master) {
        owner.agree_bytes(method, request).await;
    }
    let ended = eventually("the kill", async || {
        let report = owner.agree(&GetApplicationReportRequest { application_id }).await.application_report;
        report.yarn_application_state().is_final().then_some(report)
    });
    let ended = ended.await;
    assert_eq!((ended.queue.trim_start_matches("root."), ended.priority), ("etl", Some(Priority { priority: 5 })));
}

async fn reservation_calls(twins: &mut Twins) {
    let reservation_id = Some(twins.agree_but(&GetNewReservationRequest {}, &["reservation_id"]).await.reservation_id);
    let arrival = now_ms() + 3_600_000;
    let definition = |memory| {
        let size = Resource { memory, virtual_cores: 1, ..Default::default() }.encode_to_vec();
        let ask = message(&[(1, Value::Bytes(&size)), (2, 1.into()), (3, 1.into()), (4, 60_000.into())]);
        let asks = message(&[(1, Value::Bytes(&ask)), (2, 1.into())]);
        Some(message(&[
            (1, Value::Bytes(&asks)),
            (2, arrival.into()),
            (3, (arrival + 600_000).into()),
            (4, "r".into()),
        ]))
    };
    let submission = |queue: &str| ReservationSubmissionRequest {
        queue: Some(queue.into()),
        reservation_definition: definition(128),
        reservation_id,
    };
    let update = ReservationUpdateRequest { reservation_definition: definition(256), reservation_id };
    let list = |queue: &str| ReservationListRequest {
        queue: Some(queue.into()),
        start_time: Some(-1),
        end_time: Some(-1),
        ..Default::default()
    };
    let delete = ReservationDeleteRequest { reservation_id };

    twins.refuse(&update).await;
    twins.refuse(&submission("default")).await;
    twins.refuse(&ReservationSubmissionRequest::default()).await;
    twins.refuse(&list("default")).await;
    // The plan learns of the node's capacity in its own time.
    let submit = async || twins.router.call(&submission("root.adhoc"), PATIENCE).await.ok();
    eventually("room for a reservation", submit).await;
    twins.agree(&submission("root.adhoc")).await;
    twins.agree(&update).await;
    assert_eq!(twins.agree(&list("root.adhoc")).await.reservations.len(), 1);
    let reserved = self::submission(twins, |context| {
        (context.queue, context.reservation_id) = ("root.adhoc".into(), reservation_id)
    })
    .await;
    twins.agree(&reserved).await;
    twins.router.call(&delete, PATIENCE).await.unwrap();
    twins.refuse(&delete).await;
}

/// Routing would otherwise pass it over, as the parent of its reservations' queues.
async fn a_reservable_queue_is_seen_to_take_applications(rm: &RmAddress, stop: &CancellationToken) {
    let store = Store::in_memory();
    let config = agent::Config { id: "sc1".parse().unwrap(), rms: vec![rm.clone()] };
    agent::start(config, store.clone(), stop.clone()).await.unwrap();
    let watch = store.watch().await.unwrap();
    let snapshot = eventually("a snapshot", async || watch.current().reports.get("sc1")?.snapshot.clone()).await;
    assert!(!snapshot.queues["root.adhoc"].parent);
}

async fn token_calls(owner: &mut Twins, stranger: &mut Twins, lab: &Lab, router: Addresses) {
    let request = GetDelegationTokenRequest { renewer: "alice".into() };
    let token = owner.agree_but(&request, &["identifier", "password"]).await.token.unwrap();
    let (renew, cancel) =
        (RenewDelegationTokenRequest { token: token.clone() }, CancelDelegationTokenRequest { token });
    owner.agree_but(&renew, &["newExpiryTime"]).await;
    stranger.refuse(&renew).await;
    stranger.refuse(&cancel).await;

    let held = Token { service: router.client.to_string(), ..renew.token.clone() };
    let credentials = Credentials { tokens: vec![("rm".into(), held)], secrets: vec![] };
    let settings = Settings::default()
        .set("yarn.resourcemanager.address", router.client)
        .set("hadoop.token.files", lab.sandbox().write("tokens", credentials.write()).display());
    let nodes = lab.client(&settings).yarn(&["node", "-list"]).succeed().await;
    assert!(nodes.stdout.contains("Total Nodes:1"), "a client that holds a token: {nodes}");

    owner.router.call(&cancel, PATIENCE).await.unwrap();
    owner.refuse(&cancel).await;
    owner.refuse(&renew).await;
}
