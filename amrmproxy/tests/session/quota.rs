//! A job under global quota.

use plait_amrmproxy::session::{Input, Metering};
use plait_policy::{Allowance, MEMORY, Quota};
use plait_proto::yarn::*;
use prost::Message;

use crate::bench::{Bench, ask};
use crate::cases::{field, idle, told};
use crate::model::rm::{APPLICATION, SLOT_MB, size};

fn slots(count: i64) -> Quota {
    [(MEMORY.to_owned(), count * SLOT_MB)].into()
}

fn limited() -> Bench {
    let mut bench = Bench::new(&[20]);
    bench.router.rules.metering = Some(Metering { limit: slots(10), ..Metering::default() });
    bench.registered()
}

fn allow(bench: &mut Bench, count: i64) {
    bench.feed(Input::Metered(Some(Allowance { cap: slots(count), ..Allowance::default() })));
}

/// The counts of the scheduling requests that the home has heard since the last look.
fn instalments(bench: &mut Bench) -> Vec<i32> {
    let requests = told(bench, 0).scheduling_requests;
    bench.calls.clear();
    requests.iter().map(|request| request.resource_sizing.num_allocations).collect()
}

/// The home grants containers with these numbers. Returns how many of them the AM gets.
fn grant(bench: &mut Bench, numbers: std::ops::Range<i64>) -> usize {
    let container = |number| Container {
        id: APPLICATION.attempt(1).container(0, number),
        allocation_request_id: 0,
        resource: size(1),
        ..Container::default()
    };
    bench
        .extras
        .insert(0, numbers.flat_map(|it| field(AllocateResponse::ALLOCATED_CONTAINERS, &container(it))).collect());
    AllocateResponse::decode(bench.raw_heartbeat(idle(), &[]).unwrap()).unwrap().allocated_containers.len()
}

#[test]
fn a_scheduling_request_reaches_the_home_in_instalments_that_fit_the_cap() {
    let mut bench = limited();
    let resource_sizing = ResourceSizing { num_allocations: 8, resources: size(1) };
    let scheduling_requests = vec![SchedulingRequest { resource_sizing, ..SchedulingRequest::default() }];
    bench.run(AllocateRequest { scheduling_requests, ..idle() }, 2);
    assert_eq!(instalments(&mut bench), [0; 0], "it has no allowance yet");

    allow(&mut bench, 4);
    assert_eq!(instalments(&mut bench), [1], "the first shows the size");
    assert_eq!((grant(&mut bench, 50..51), instalments(&mut bench)), (1, vec![3]));

    allow(&mut bench, 3);
    assert_eq!(grant(&mut bench, 51..54), 2, "the cap has fallen");
    assert_eq!((told(&bench, 0).release.len(), instalments(&mut bench)), (1, vec![]));

    bench.restart_proxy();
    bench.heartbeat(idle());
    allow(&mut bench, 10);
    assert_eq!((grant(&mut bench, 54..55), grant(&mut bench, 55..59)), (1, 4));
    assert_eq!(instalments(&mut bench), [1, 4]);
}

#[test]
fn a_container_grows_only_into_room_under_the_cap_and_that_room_goes_to_no_ask() {
    let mut bench = limited();
    allow(&mut bench, 2);
    let granted = bench.run(ask(2), 4).allocated_containers;
    let change = |container: &Container, update_type: ContainerUpdateType, capability| UpdateContainerRequest {
        container_id: container.id,
        update_type: update_type.into(),
        capability,
        ..UpdateContainerRequest::default()
    };
    let increase = change(&granted[0], ContainerUpdateType::IncreaseResource, Some(size(3)));
    let demotion = change(&granted[1], ContainerUpdateType::DemoteExecutionType, None);
    bench.run(AllocateRequest { update_requests: vec![increase.clone(), demotion.clone()], ..ask(5) }, 2);
    assert_eq!(told(&bench, 0).update_requests, [demotion]);

    bench.calls.clear();
    allow(&mut bench, 5);
    assert_eq!(bench.run(idle(), 3).allocated_containers.len(), 1);
    assert_eq!(told(&bench, 0).update_requests, [increase]);
}

#[test]
fn a_job_does_not_take_back_the_room_that_was_recalled_from_it() {
    let mut bench = Bench::new(&[2]);
    bench.router.rules.metering = Some(Default::default());
    let mut bench = bench.registered();
    bench.run(ask(5), 3);
    assert_eq!(bench.spread(), [2]);
    let mut granted_under = |allowance: Allowance, seconds| {
        let heartbeat = |_| {
            bench.feed(Input::Metered(Some(allowance.clone())));
            bench.heartbeat(idle()).allocated_containers.len()
        };
        (0..seconds).map(heartbeat).sum::<usize>()
    };

    let recall = Allowance { keep: [("sc0".parse().unwrap(), 1)].into(), ..Allowance::default() };
    assert_eq!(granted_under(recall, 15), 0);
    assert_eq!(granted_under(Allowance::default(), 5), 0, "the owner gets time to take it");
    assert_eq!(granted_under(Allowance::default(), 10), 1);
}
