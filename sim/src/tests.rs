use std::time::Duration;

use plait_policy::Policy;
use plait_subcluster::builtin::Size;

use super::*;

/// Sub-clusters `a` and `b`, each with room for 16 containers of 1 GiB.
fn scenario() -> Scenario {
    let subclusters = ["a", "b"].map(|id| (id.parse().unwrap(), 2)).into();
    Scenario { estate: Estate { subclusters, node: Size::new(8192, 8), ..Estate::default() }, loss: None }
}

fn plait(policy: &str) -> Contender {
    Contender { name: policy.to_owned(), rules: Rules::Plait(Policy::parse(policy).unwrap()) }
}

fn run<const N: usize>(scenario: &Scenario, rows: &str, contenders: [Contender; N]) -> [Outcome; N] {
    let workload = Workload::read(&format!("submit_s,queue,tasks,task_s,data_in\n{rows}")).unwrap();
    compare(scenario, &[workload], &contenders).try_into().unwrap()
}

#[test]
fn a_job_too_big_for_its_home_waits_a_whole_task_unless_it_spans() {
    let contenders = [Contender::defaults(), plait("[queue.'*']\nspan = 'home'"), Contender::ideal()];
    let [spanning, at_home, ideal] = run(&scenario(), "0,etl,30,100,", contenders).map(|it| it.wait_p95_s);
    assert!(ideal < 5.0 && ideal < spanning && spanning < 10.0 && at_home > 100.0, "{ideal} {spanning} {at_home}");
}

#[test]
fn a_large_job_lets_small_ones_go_first_at_little_cost_to_itself() {
    let mut scenario = scenario();
    scenario.estate.node = Size::new(256 << 10, 64);
    // Each of the large job's waves fills the estate for 20 s.
    let waits = |contender| {
        let rows = "submit_s,tasks,task_s,memory\n0,480,20,16GiB\n30,24,5,16GiB";
        let [outcome] = compare(&scenario, &[Workload::read(rows).unwrap()], &[contender]).try_into().unwrap();
        (outcome.wait_p50_s, outcome.large_job_wait_s)
    };
    let ((small, large), (small_in_line, large_in_line)) = (waits(Contender::defaults()), waits(Contender::ideal()));
    assert!(small < 60.0 && small_in_line > 100.0, "{small} {small_in_line}");
    assert!(large < large_in_line * 1.5, "{large} {large_in_line}");
}

#[test]
fn tasks_run_beside_their_data_only_if_the_job_can_reach_it() {
    let policies = ["span_weights = { a = 1, b = 1 }", "span = 'home'"];
    let contenders = policies.map(|keys| plait(&format!("[queue.'*']\nweights = {{ a = 1 }}\n{keys}")));
    assert_eq!(run(&scenario(), "0,etl,5,10,b", contenders).map(|it| it.locality), [Some(1.0), Some(0.0)]);
}

#[test]
fn a_limit_stretches_a_job_and_a_guarantee_cuts_a_wait_short() {
    let [limited] = run(&scenario(), "0,etl,12,100,", [plait("[queue.etl]\nlimit = { memory = '5GiB' }")]);
    assert!((200.0..230.0).contains(&limited.wait_p95_s), "{limited:?}");

    let contenders = [Contender::defaults(), plait("[queue.etl]\nguarantee = { memory = '8GiB' }")];
    let [without, with] = run(&scenario(), "0,adhoc,31,1000,\n60,etl,7,10,", contenders);
    assert!(without.wait_p99_s > 900.0 && with.wait_p50_s < 60.0 && with.unfinished == 0, "{without:?} {with:?}");
}

#[test]
fn the_jobs_of_a_lost_subcluster_finish_only_if_they_are_resubmitted() {
    let loss =
        Loss { subcluster: "a".parse().unwrap(), at: Duration::from_secs(30), lost_after: Duration::from_secs(60) };
    let policy = |on_lost| {
        plait(&format!("[queue.'*']\nroute = 'priority'\nweights = {{ a = 2, b = 1 }}\non_lost = '{on_lost}'"))
    };
    let scenario = Scenario { loss: Some(loss), ..scenario() };
    let [waiting, resubmitting] = run(&scenario, "0,etl,4,100,\n40,etl,4,10,", ["wait", "resubmit"].map(policy));
    assert_eq!((waiting.unfinished, resubmitting.unfinished), (1, 0));
    assert!((90.0..100.0).contains(&resubmitting.wait_p95_s), "{resubmitting:?}");
}

#[test]
fn a_generated_workload_has_its_load_and_gives_the_same_outcome_every_time() {
    let mut scenario = scenario();
    scenario.estate.node = Size::new(256 << 10, 256);
    let shape =
        Shape { load: 0.5, duration: Duration::from_mins(15), queues: vec!["x".into(), "y.z".into()], local: 0.3 };
    let workload = Workload::generate(&scenario.estate, &shape, 1);
    let work: i64 = workload.jobs.iter().map(|job| job.task_size.memory_mb * job.tasks_ms.iter().sum::<i64>()).sum();
    assert!(work as f64 > 0.45 * (1 << 20) as f64 * 900_000.0);

    let contenders: Vec<_> = [Contender::defaults()].into_iter().chain(Contender::hadoop()).collect();
    let [first, second] = [(); 2].map(|()| compare(&scenario, std::slice::from_ref(&workload), &contenders));
    assert_eq!(first, second);
    assert!(first.iter().all(|outcome| outcome.unfinished == 0 && outcome.jobs == workload.jobs.len()), "{first:?}");
}
