//! Times the generator's round on one core, for 5,000 queues that are busy in each of 50 sub-clusters.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use plait_gpg::{Generator, Picture, Sighting};
use plait_policy::{Containers, Policy, QueueSnapshot, Resources, Scheduler, Snapshot, SubclusterId, Usage};
use plait_proto::yarn::ApplicationId;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

const SUBCLUSTERS: usize = 50;
const PARENTS: usize = 100;
const QUEUES: usize = 5000;
const JOBS: usize = 10_000;
const ROUNDS: u32 = 60;
const CONTAINER: Resources = Resources::new(4096, 1);

fn queue(number: usize) -> String {
    format!("root.org{}.team{number}", number % PARENTS)
}

/// Every queue is tuned, and has a guarantee and a limit.
fn policy() -> Policy {
    let parents = (0..PARENTS).map(|number| format!("[queue.org{number}]\nlimit = {{ memory = '100TiB' }}\n"));
    let quota = "guarantee = { memory = '800GiB', vcores = 400 }\nlimit = { memory = '2TiB' }";
    let leaves = (0..QUEUES).map(|number| format!("[queue.'{}']\n{quota}\n", queue(number)));
    Policy::parse(&format!("[queue.'*']\ntune = true\n{}", String::from_iter(parents.chain(leaves))))
        .expect("it is valid")
}

/// Full, with a backlog in a third of the queues. Half of the queues hold less than their guarantee.
fn snapshot(random: &mut Random) -> Snapshot {
    let mut snapshot = Snapshot { scheduler: Scheduler::Capacity, ..Snapshot::default() };
    for number in 0..QUEUES {
        let used = CONTAINER.times(random.random_range(1..if number % 2 == 0 { 4 } else { 12 }));
        let pending = CONTAINER.times(random.random_range(-16..8).max(0));
        snapshot.used += &used;
        snapshot.pending += &pending;
        snapshot.queues.insert(
            queue(number),
            QueueSnapshot { used, pending, max: Some(CONTAINER.times(12)), ..Default::default() },
        );
    }
    Snapshot { capacity: snapshot.used.clone(), ..snapshot }
}

/// It spans three sub-clusters.
fn job(random: &mut Random, number: usize, ids: &[SubclusterId]) -> Usage {
    let containers = |count: u32| Containers { count, resources: CONTAINER.times(count.into()) };
    let home = random.random_range(0..ids.len());
    Usage {
        queue: queue(number % QUEUES),
        home: ids[home].clone(),
        priority: random.random_range(0..3),
        master: CONTAINER,
        held: (home..home + 3)
            .map(|site| (ids[site % ids.len()].clone(), containers(random.random_range(1..4))))
            .collect(),
        wanted: containers(random.random_range(0..20)),
        asked: Resources::default(),
        allowance: Default::default(),
    }
}

fn main() {
    let random = &mut Random::seed_from_u64(1);
    let policy = &policy();
    let ids: Vec<SubclusterId> =
        (0..SUBCLUSTERS).map(|number| format!("sc{number}").parse().expect("it is valid")).collect();
    let snapshots: Vec<_> = ids.iter().map(|_| snapshot(random)).collect();
    let subclusters =
        &Vec::from_iter(ids.iter().zip(&snapshots).map(|(id, it)| Sighting { id, snapshot: Some(it), fresh: true }));
    let mut jobs: BTreeMap<_, _> =
        (0..JOBS).map(|number| (ApplicationId::new(1, number as i32), job(random, number, &ids))).collect();

    let mut generator = Generator::new(&Default::default(), BTreeMap::new());
    let (mut times, mut recalled) = (Vec::new(), 0);
    for round in 1..=ROUNDS {
        let (began, cpu_before) = (Instant::now(), thread_cpu());
        let plan = generator.round(Duration::from_millis(500) * round, &Picture { policy, subclusters, jobs: &jobs });
        times.push((thread_cpu() - cpu_before, began.elapsed()));
        recalled = plan.allowances.values().filter(|allowance| !allowance.keep.is_empty()).count();
        jobs.values_mut().zip(plan.allowances.into_values()).for_each(|(job, allowance)| job.allowance = allowance);
    }
    times.sort();
    println!(
        "{QUEUES} queues, {SUBCLUSTERS} sub-clusters, {JOBS} jobs, {recalled} of them under recall; {ROUNDS} rounds"
    );
    for (name, (cpu, wall)) in [("median", times[times.len() / 2]), ("slowest", times[times.len() - 1])] {
        println!("{name}: {cpu:.0?} of CPU, {wall:.0?} by the clock");
    }
}

fn thread_cpu() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").expect("this is Linux");
    Duration::from_nanos(figures.split(' ').next().and_then(|it| it.parse().ok()).expect("it starts with a time"))
}
