//! Single rules of the AM protocol, each shown on its own.

use std::time::Duration;

use bytes::Bytes;
use plait_amrmproxy::session::{BadRecord, Input, Method, Notice, Session, Settings, Time};
use plait_ipc::class;
use plait_policy::SpanKind;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::*;
use prost::Message;

use crate::bench::{Bench, SECOND, ask};
use crate::model::rm::{APPLICATION, SLOT_MB, size};

pub(crate) fn idle() -> AllocateRequest {
    AllocateRequest::default()
}

/// Two containers at home, then two in a secondary.
fn spanning() -> (Bench, Vec<ContainerId>) {
    let mut bench = Bench::new(&[2, 4]).registered();
    let mut ids: Vec<_> = bench.run(ask(4), 4).allocated_containers.iter().map(|container| container.id).collect();
    ids.sort();
    assert_eq!(bench.spread(), [2, 2]);
    bench.calls.clear();
    (bench, ids)
}

pub(crate) fn told(bench: &Bench, rm: usize) -> AllocateRequest {
    AllocateRequest::decode(&*bench.told(rm)).unwrap()
}

pub(crate) fn field(number: u32, message: &impl Message) -> Vec<u8> {
    let mut out = Vec::new();
    wire::put_message(&mut out, number, message);
    out
}

#[test]
fn an_ask_for_a_host_waits_ten_seconds_for_its_owners_secondary_to_start() {
    for (seconds, spread) in [(8, [0, 2]), (14, [2, 0])] {
        let mut bench = Bench::new(&[4, 4]).registered();
        let at = |place: &str| ResourceRequest { resource_name: place.into(), ..ask(2).ask.remove(0) };
        bench.hung.insert(1);

        bench.run(AllocateRequest { ask: ["n0.sc1", "/rack", "*"].map(at).into(), ..idle() }, seconds);
        bench.hung.clear();
        bench.run(idle(), 4);

        assert_eq!(bench.spread(), spread);
    }
}

#[test]
fn an_rm_that_is_only_slow_to_answer_sends_no_job_to_the_routers() {
    let mut bench = Bench::new(&[4, 4]).registered();
    bench.run(idle(), 2);
    bench.hung.insert(0);
    bench.heartbeat(ask(2));

    bench.now += SECOND * 3 / 2;
    bench.hung.clear();
    bench.feed(Input::Tick);
    bench.run(idle(), 2);

    assert_eq!((bench.surveys, bench.spread()), (0, vec![2, 0]));
}

#[test]
fn response_ids_wrap_on_each_hop_and_a_repeat_gets_the_same_reply() {
    let (mut bench, _) = spanning();
    bench
        .rms
        .iter_mut()
        .for_each(|rm| rm.attempt.as_mut().unwrap().last_reply.as_mut().unwrap().response_id = i32::MAX - 3);
    bench.response_id = i32::MAX - 1;
    bench.restart_proxy();

    assert_eq!(bench.heartbeat(ask(1)).response_id, i32::MAX);
    let wrapped = bench.raw_heartbeat(idle(), &[]).unwrap();
    assert_eq!(bench.response_id, 0);
    bench.response_id = i32::MAX;
    assert_eq!(bench.raw_heartbeat(ask(9), &[]).unwrap(), wrapped);
    bench.run(idle(), 6);
    assert_eq!(bench.spread(), [2, 3]);

    bench.response_id = 2;
    let wrong = bench.raw_heartbeat(idle(), &[]).unwrap_err();
    assert!(wrong.is(class::INVALID_MASTER_REQUEST) && wrong.message.contains(" expect responseId to be 6 but get 2"));
}

#[test]
fn a_registration_sent_twice_reaches_the_home_once_and_both_calls_get_its_reply() {
    let mut bench = Bench::new(&[2]);
    bench.hung.insert(0);
    let calls = [(); 2].map(|()| bench.begin(Method::Register, Bytes::new()));
    assert!(bench.replies.is_empty() && bench.record.is_empty());

    bench.hung.clear();
    bench.feed(Input::Tick);

    assert_eq!(bench.replies[&calls[0]].as_ref().unwrap(), bench.replies[&calls[1]].as_ref().unwrap());
    assert_eq!(bench.calls.iter().filter(|(_, method, _)| *method == Method::Register).count(), 1);
    bench.heartbeat(idle());
    assert!(bench.call(Method::Register, Bytes::new()).unwrap_err().message.contains("already registered"));
}

#[test]
fn a_hung_home_delays_one_heartbeat_a_little_and_replies_stay_whole() {
    let (mut bench, _) = spanning();
    bench.hung.insert(0);
    let mut delay = || {
        let start = bench.now + SECOND;
        let reply = bench.heartbeat(idle());
        assert!(reply.limit.is_some() && reply.application_priority.is_some() && reply.enhanced_headroom.is_some());
        assert_eq!(reply.num_cluster_nodes, 4);
        bench.now - start
    };
    assert!(delay() <= Duration::from_millis(25));
    assert!((0..10).all(|_| delay() <= Duration::from_millis(1)));
    assert_eq!(bench.run(ask(2), 4).allocated_containers.len(), 2);
}

#[test]
fn a_secondary_that_hangs_on_register_holds_up_no_heartbeat_and_no_ask() {
    let mut bench = Bench::new(&[6, 6]);
    bench.router.rules.kind = SpanKind::Weighted;
    bench.hung.insert(1);
    let mut bench = bench.registered();

    let start = bench.now;
    assert_eq!(bench.run(ask(6), 8).allocated_containers.len(), 6);
    assert!(bench.now - start < 8 * SECOND + Duration::from_millis(20));
    assert!(bench.rms[1].attempt.is_some());
}

#[test]
fn negative_and_zero_headroom_still_get_an_ask_placed() {
    for kind in [SpanKind::Spill, SpanKind::Weighted, SpanKind::Broadcast] {
        let mut bench = Bench::new(&[0, 5]);
        (bench.rms[0].false_headroom, bench.rms[1].false_headroom) = (Some(-3), Some(0));
        bench.router.rules.kind = kind;
        bench.router.rules.headroom_alpha = 1.0;

        let replies = bench.registered().run(ask(3), 15);
        assert_eq!((replies.allocated_containers.len(), replies.limit.unwrap().memory), (3, 0), "{kind}");
    }
}

#[test]
fn a_weighted_split_follows_the_weights_even_one_ask_at_a_time() {
    let start = || {
        let mut bench = Bench::new(&[500, 500]);
        (bench.router.rules.kind, bench.router.weights) = (SpanKind::Weighted, vec![70.0, 30.0]);
        bench.registered()
    };
    let mut bench = start();
    bench.run(ask(100), 3);
    assert_eq!(bench.spread(), [70, 30]);

    let mut bench = start();
    (0..200).for_each(|_| drop(bench.run(ask(1), 3)));
    assert!((120..160).contains(&bench.spread()[0]), "{:?}", bench.spread());
}

#[test]
fn a_restarted_secondary_alone_hears_asks_releases_and_the_blacklist_again() {
    let (mut bench, ids) = spanning();
    let blacklist = ResourceBlacklistRequest { blacklist_additions: vec!["n1.sc1".into()], ..Default::default() };
    bench.heartbeat(AllocateRequest { blacklist_request: Some(blacklist.clone()), ..idle() });
    bench.hung.insert(1);
    bench.heartbeat(AllocateRequest { release: vec![ids[2]], ..ask(2) });
    bench.rms[1].restart();
    bench.calls.clear();
    bench.hung.clear();

    let replies = bench.run(idle(), 3);

    assert_eq!((replies.allocated_containers.len(), replies.completed_container_statuses.len()), (2, 1));
    assert_eq!(told(&bench, 1).blacklist_request, Some(blacklist));
    assert_eq!(told(&bench, 0), AllocateRequest { response_id: told(&bench, 0).response_id, ..idle() });
    assert_eq!(bench.spread(), [2, 3]);
}

#[test]
fn a_sub_cluster_that_stays_silent_has_its_containers_and_nodes_reported_lost() {
    let (mut bench, ids) = spanning();
    bench.hung.insert(1);
    assert!(bench.run(idle(), 590).completed_container_statuses.is_empty());

    let replies = bench.run(idle(), 20);
    let lost: Vec<_> =
        replies.completed_container_statuses.iter().map(|it| (it.container_id, it.exit_status)).collect();
    assert_eq!(lost, [(ids[2], -100), (ids[3], -100)]);
    assert_eq!(replies.updated_nodes.iter().map(NodeReport::node_state).collect::<Vec<_>>(), [NodeState::NsLost]);
    assert_eq!(replies.num_cluster_nodes, 2);

    bench.hung.clear();
    let replies = bench.run(idle(), 3);
    assert_eq!((bench.spread(), replies.completed_container_statuses.len()), (vec![2, 0], 0));
    assert_eq!(replies.updated_nodes[0].node_state(), NodeState::NsRunning);
}

#[test]
fn clashing_ids_are_reported_once_and_never_reach_the_master() {
    let mut bench = Bench::new(&[3, 3]);
    bench.rms[1].epoch = 0;
    let mut bench = bench.registered();

    let mut ids: Vec<_> = bench.run(ask(6), 12).allocated_containers.iter().map(|it| it.id.counter()).collect();
    ids.sort();
    ids.dedup();

    assert_eq!((ids.len(), bench.spread()), (6, vec![3, 3]));
    assert!(!ids.contains(&1), "that is the master's own id");
    assert_eq!(bench.notices.iter().filter(|notice| matches!(notice, Notice::Clash(_))).count(), 1);
}

#[test]
fn a_grant_that_the_master_no_longer_wants_is_released_unseen() {
    let (mut bench, _) = spanning();
    bench.heartbeat(ask(2));
    while bench.rms[1].schedule(0) {}
    bench.now = bench.session.deadline();
    bench.feed(Input::Tick);

    let replies = bench.run(ask(1), 3);

    assert_eq!((replies.allocated_containers.len(), replies.completed_container_statuses.len()), (1, 0));
    assert_eq!(bench.spread(), [2, 3]);
}

#[test]
fn each_reply_field_merges_by_its_own_rule() {
    let (mut bench, ids) = spanning();
    for (rm, id) in [(0, ids[0]), (1, ids[2])] {
        let named = [id, APPLICATION.attempt(1).container(9, 9)].map(|id| PreemptionContainer { id }).to_vec();
        let resource = vec![PreemptionResourceRequest::default()];
        let (value, units) = if rm == 0 { (2, "Gi") } else { (3072, "Mi") };
        let disk = ResourceInformation { key: "disk".into(), value, units: units.into() };
        let reply = AllocateResponse {
            limit: Some(Resource { resource_value_map: vec![disk], ..size(1 + rm as i64) }),
            num_cluster_nodes: 10,
            enhanced_headroom: Some(EnhancedHeadroom { total_pending_count: 5, total_active_cores: 7 }),
            application_priority: Some(Priority { priority: 3 + rm as i32 }),
            collector_info: Some(format!("collector{rm}").into()),
            updated_nodes: vec![NodeReport::default()],
            preempt: Some(PreemptionMessage {
                strict_contract: Some(StrictPreemptionContract { container: named.clone() }),
                contract: Some(PreemptionContract { resource, container: named }),
            }),
            ..AllocateResponse::default()
        };
        bench.extras.insert(rm, wire::without(&reply.encode_to_vec(), &[AllocateResponse::RESPONSE_ID]).unwrap());
    }
    bench.hung.insert(0);
    let call = bench
        .begin(Method::Allocate, AllocateRequest { response_id: bench.response_id, ..idle() }.encode_to_vec().into());
    bench.hung.clear();
    bench.feed(Input::Tick);
    let reply = AllocateResponse::decode(bench.replies[&call].clone().unwrap()).unwrap();

    let (limit, preempt) = (reply.limit.unwrap(), reply.preempt.unwrap());
    assert_eq!((limit.memory, limit.resource_value_map[0].value, reply.num_cluster_nodes), (3 * SLOT_MB, 5, 20));
    assert_eq!(reply.enhanced_headroom, Some(EnhancedHeadroom { total_pending_count: 10, total_active_cores: 14 }));
    assert_eq!((reply.application_priority.unwrap().priority, reply.collector_info), (3, Some("collector0".into())));
    assert_eq!(reply.updated_nodes.len(), 2);
    let held = [ids[0], ids[2]].map(|id| PreemptionContainer { id }).to_vec();
    assert_eq!(preempt.strict_contract.unwrap().container, held);
    assert_eq!(preempt.contract.map(|it| (it.container, it.resource.len())), Some((held, 2)));
}

#[test]
fn unknown_fields_pass_both_ways_at_the_top_and_inside_asks_and_containers() {
    let (mut bench, _) = spanning();
    let mark = |mut message: Vec<u8>, text: &str| {
        wire::put(&mut message, 900, text.into());
        message
    };
    let nest = |number, inner: Vec<u8>, text| {
        let mut outer = Vec::new();
        wire::put(&mut outer, number, Value::Bytes(&mark(inner, "inner")));
        mark(outer, text)
    };
    let marks = |message: &[u8], number| {
        let inner = wire::repeated(message, number).next().map(Result::unwrap).unwrap_or_default();
        [inner, message].map(|it| wire::find(it, 900).unwrap().and_then(Value::str).map(str::to_owned))
    };
    let url = AllocateRequest { tracking_url: Some("http://new".into()), ..idle() };
    bench.raw_heartbeat(url, &nest(AllocateRequest::ASK, ask(1).ask[0].encode_to_vec(), "request")).unwrap();
    assert_eq!(marks(&bench.told(0), AllocateRequest::ASK), [Some("inner".into()), Some("request".into())]);
    assert_eq!(marks(&bench.told(1), AllocateRequest::ASK), [Some("inner".into()), None]);
    assert_eq!((told(&bench, 0).tracking_url, told(&bench, 1).tracking_url), (Some("http://new".into()), None));

    let container = Container { id: APPLICATION.attempt(1).container(0, 50), resource: size(1), ..Default::default() };
    bench.extras.insert(0, nest(AllocateResponse::ALLOCATED_CONTAINERS, container.encode_to_vec(), "reply"));
    let reply = bench.raw_heartbeat(idle(), &[]).unwrap();
    assert_eq!(marks(&reply, AllocateResponse::ALLOCATED_CONTAINERS), [Some("inner".into()), Some("reply".into())]);
}

#[test]
fn scheduling_requests_go_home_and_what_is_left_of_them_is_sent_again_after_its_restart() {
    let (mut bench, _) = spanning();
    let request = |allocation_request_id, num_allocations| SchedulingRequest {
        allocation_request_id,
        resource_sizing: ResourceSizing { num_allocations, resources: size(1) },
        placement_constraint: Some("apart".into()),
        ..SchedulingRequest::default()
    };
    bench.heartbeat(AllocateRequest { scheduling_requests: vec![request(7, 3), request(8, 1)], ..idle() });
    assert_eq!((told(&bench, 0).scheduling_requests.len(), told(&bench, 1).scheduling_requests.len()), (2, 0));

    let granted =
        Container { id: APPLICATION.attempt(1).container(0, 50), allocation_request_id: 7, ..Default::default() };
    let rejected = RejectedSchedulingRequest { request: request(8, 1), ..Default::default() };
    let extras = [
        field(AllocateResponse::ALLOCATED_CONTAINERS, &granted),
        field(AllocateResponse::REJECTED_SCHEDULING_REQUESTS, &rejected),
    ];
    bench.extras.insert(0, extras.concat());
    let reply = AllocateResponse::decode(bench.raw_heartbeat(idle(), &[]).unwrap()).unwrap();
    assert_eq!((reply.allocated_containers, reply.rejected_scheduling_requests), (vec![granted], vec![rejected]));

    bench.rms[0].restart();
    bench.calls.clear();
    bench.run(idle(), 2);
    assert_eq!(told(&bench, 0).scheduling_requests, [request(7, 2)]);
}

#[test]
fn an_ask_that_every_rm_refuses_fails_the_call_with_the_homes_error_and_spares_the_other_asks() {
    let mut bench = Bench::new(&[4]).registered();
    let mut request = ask(2);
    request.ask.push(ResourceRequest {
        priority: Priority { priority: 5 },
        capability: size(3),
        ..request.ask[0].clone()
    });

    assert!(bench.raw_heartbeat(request, &[]).unwrap_err().is(class::INVALID_RESOURCE_REQUEST));
    assert_eq!(bench.run(idle(), 20).allocated_containers.len(), 2);

    let foreign = AllocateRequest { release: vec![APPLICATION.attempt(9).container(0, 2)], ..idle() };
    assert!(bench.raw_heartbeat(foreign, &[]).unwrap_err().is(class::INVALID_RELEASE));
    let everything = ResourceBlacklistRequest { blacklist_additions: vec!["*".into()], ..Default::default() };
    let blacklisting = AllocateRequest { blacklist_request: Some(everything), ..idle() };
    assert!(bench.raw_heartbeat(blacklisting, &[]).unwrap_err().is(class::INVALID_BLACKLIST));
    assert!(bench.raw_heartbeat(idle(), &[0xff]).unwrap_err().is(class::RPC_SERVER));
    assert_eq!(bench.run(ask(1), 3).allocated_containers.len(), 1);
}

#[test]
fn asks_stay_at_a_home_that_grants_more_than_its_headroom_shows() {
    let mut bench = Bench::new(&[6, 6]);
    bench.rms[0].false_headroom = Some(1);
    let mut bench = bench.registered();
    bench.run(ask(8), 5);
    assert_eq!(bench.spread(), [6, 2]);
}

#[test]
fn an_idle_heartbeat_writes_no_record_and_a_damaged_record_is_refused() {
    let (mut bench, _) = spanning();
    let record = std::mem::take(&mut bench.record);
    bench.run(idle(), 100);
    assert!(bench.record.is_empty());

    let restore = |record: &[u8]| Session::restore(record, Settings::default(), Time::ZERO).map(drop);
    assert!(restore(&record).is_ok());
    assert!(matches!(restore(&record[..record.len() - 1]), Err(BadRecord::Damaged)));
    assert!(matches!(restore(b"{}"), Err(BadRecord::Foreign)));
}
