//! What a job asks for when every sub-cluster is full. It is large above 512 slots.

use plait_proto::yarn::AllocateRequest;

use crate::bench::{Bench, ask};
use crate::cases::idle;
use crate::model::rm::{Rm, size};

fn full(subclusters: usize, others_wait: i64) -> Bench {
    let mut bench = Bench::new(&vec![0; subclusters]).registered();
    bench.router.others_wait = Some(others_wait);
    bench
}

fn asked_after(bench: &mut Bench, request: AllocateRequest, seconds: usize) -> Vec<i64> {
    bench.run(request, seconds);
    bench.rms.iter().map(Rm::asked_slots).collect()
}

#[test]
fn a_large_job_keeps_one_ask_at_home_for_ten_minutes_and_a_small_one_keeps_all() {
    let mut large = full(3, 2_000);
    assert_eq!(asked_after(&mut large, ask(600), 20), [1, 0, 0]);
    assert_eq!(asked_after(&mut large, idle(), 600)[0], 600);
    assert_eq!(asked_after(&mut full(3, 2_000), ask(500), 20)[0], 500);
}

#[test]
fn a_job_does_not_give_way_to_its_own_other_asks() {
    let (mut both, mut second) = (ask(400), ask(400).ask.remove(0));
    second.priority.priority += 1;
    both.ask.push(second);
    let mut bench = full(3, 0);
    bench.run(both, 1);
    for _ in 0..20 {
        assert_eq!(asked_after(&mut bench, idle(), 1)[0], 800);
    }
}

#[test]
fn a_large_job_whose_home_cannot_take_its_asks_keeps_one_elsewhere() {
    let (mut bench, mut request) = (full(3, 2_000), ask(300));
    (bench.rms[0].largest_slots, request.ask[0].capability) = (1, size(2));
    assert_eq!(asked_after(&mut bench, request, 20), [0, 2, 0]);
}

#[test]
fn a_stuck_job_opens_few_secondaries_however_the_lines_change() {
    let mut bench = full(10, 2_000);
    bench.run(ask(10), 1);
    for longer in 0..9 {
        bench.rms[longer].nodes[0].taken += 100;
        bench.run(idle(), 15);
    }
    assert_eq!(bench.rms.iter().filter(|rm| rm.attempt.is_some()).count(), 4);
}
