use plait_policy::{Availability, Job, Member, Placed, Policy, QueueSnapshot, Scheduler};

use super::*;

const TUNED: &str = "[queue.etl]\nroute = 'random'\ntune = true\nweights = { a = 1, b = 1 }";

/// Sub-clusters `a`, `b` and `c` of 1000 MiB and 1000 cores each.
struct Bench {
    policy: Policy,
    sites: Vec<(SubclusterId, Snapshot, bool)>,
    tuner: Tuner,
    tuning: Tuning,
    now: Duration,
}

impl Bench {
    fn new(policy: &str) -> Self {
        let queues = ["root.etl", "root.other"].map(|name| (name.to_owned(), QueueSnapshot::default())).into();
        let capacity = Resources::new(1000, 1000);
        let snapshot = Snapshot { scheduler: Scheduler::Fair, capacity, queues, ..Snapshot::default() };
        let sites = ["a", "b", "c"].map(|id| (id.parse().unwrap(), snapshot.clone(), true)).into();
        let policy = Policy::parse(policy).unwrap();
        Self { policy, sites, tuner: Tuner::default(), tuning: Tuning::default(), now: Duration::ZERO }
    }

    fn load(&mut self, site: usize, memory_mb: i64) {
        let snapshot = &mut self.sites[site].1;
        (snapshot.used.memory_mb, snapshot.pending.memory_mb) = (memory_mb.min(1000), (memory_mb - 1000).max(0));
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            let sightings = self.sites.iter().map(|(id, it, fresh)| Sighting { id, snapshot: Some(it), fresh: *fresh });
            let subclusters = &sightings.collect::<Vec<_>>();
            let picture = Picture { policy: &self.policy, subclusters, jobs: &BTreeMap::new() };
            self.tuning = self.tuner.round(self.now, &picture);
        }
    }

    /// Of 1,000 jobs, how many go to each sub-cluster.
    fn homes(&self, queue: &str) -> [u32; 3] {
        let member =
            |id, it| Member { id, availability: Availability::Ready, snapshot: Some(it), placed: Placed::default() };
        let members: Vec<_> = self.sites.iter().map(|(id, snapshot, _)| member(id, snapshot)).collect();
        let job = Job { queue: queue.into(), ..Job::default() };
        let mut homes = [0; 3];
        for seed in 0..1000 {
            let home = &self.policy.route_tuned(&self.tuning, &job, &members, seed, |_| 0).candidates[0].id;
            homes[self.sites.iter().position(|(id, ..)| id == home).unwrap()] += 1;
        }
        homes
    }
}

#[test]
fn a_backlog_shifts_jobs_within_ten_seconds_and_never_to_a_subcluster_left_out() {
    let mut bench = Bench::new(TUNED);
    bench.load(0, 1250);
    bench.run(10);
    let [a, b, c] = bench.homes("etl");
    assert!(a > 0 && b > 850 && c == 0, "{a} {b} {c}");
    assert!(bench.homes("other")[0] < 400, "an untuned queue is routed as before");
    let reason = bench.tuning.strain("root.etl", &bench.sites[0].0).unwrap().to_string();
    assert!(
        reason.starts_with("backlog: demand is 1") && reason.ends_with("% of the sub-cluster's memory"),
        "{reason}"
    );

    bench.load(0, 300);
    bench.run(90);
    assert_eq!(bench.tuning, Tuning::default());
}

#[test]
fn any_resource_counts_unless_the_scheduler_ignores_it() {
    let mut bench = Bench::new(TUNED);
    (bench.sites[0].1.used.vcores, bench.sites[0].1.pending.vcores) = (1000, 500);
    bench.sites[1].1.used.vcores = 3000;
    bench.run(10);
    assert!(bench.homes("etl")[1] > 900);
}

#[test]
fn a_queue_at_its_own_maximum_moves_alone_under_its_name_in_the_policy() {
    let policy = "[queue.'*']\nroute = 'random'\ntune = true\n[queue.batch]\nrename = { a = 'root.etl' }";
    let mut bench = Bench::new(policy);
    let (used, max) = (Resources::new(100, 1), Some(Resources::new(100, 0)));
    let capped = QueueSnapshot { pending: used.clone(), used, max, ..QueueSnapshot::default() };
    bench.sites[0].1.queues.insert("root.etl".into(), capped);
    bench.run(10);
    assert_eq!(bench.tuning.queues.keys().collect::<Vec<_>>(), ["root.batch"]);
    assert!(bench.homes("other")[0] > 280);
}

#[test]
fn a_silent_subcluster_is_not_taken_for_an_idle_one() {
    let mut bench = Bench::new(TUNED);
    bench.load(0, 1500);
    bench.run(20);
    bench.load(0, 0);
    bench.sites[0].2 = false;
    bench.run(300);
    assert!(bench.homes("etl")[0] < 100, "its last load stands");

    let mut bench = Bench::new(TUNED);
    bench.sites[0].2 = false;
    (1..3).for_each(|site| bench.load(site, 1500));
    bench.run(60);
    assert!(bench.homes("etl")[0] < 560, "it gains nothing from the others' backlog");
}

#[test]
fn noise_in_the_load_publishes_almost_nothing() {
    let mut bench = Bench::new(TUNED);
    bench.load(0, 1000);
    bench.run(60);
    let mut changes = 0;
    for second in 0..200 {
        bench.load(0, [960, 1040][second % 2]);
        let before = bench.tuning.clone();
        bench.run(1);
        changes += u32::from(bench.tuning != before);
    }
    assert!(changes <= 1, "{changes}");
}

#[test]
fn weights_settle_when_the_jobs_that_they_steer_are_the_load() {
    // The operator sends `a` three quarters of the work, which is a third more than it can do. Jobs last a minute.
    let mut bench = Bench::new(&TUNED.replace("a = 1", "a = 3"));
    let (mut demand, mut shares) = ([0.0f64; 2], Vec::new());
    for _ in 0..900 {
        let factors = bench.tuning.factors("root.etl", bench.sites[..2].iter().map(|(id, ..)| id));
        let share = 3.0 * factors[0] / (3.0 * factors[0] + factors[1]);
        for (site, part) in [share, 1.0 - share].into_iter().enumerate() {
            demand[site] += (1750.0 * part - demand[site].min(1000.0)) / 60.0;
            bench.load(site, demand[site] as i64);
        }
        shares.push(share);
        bench.run(1);
    }
    let (least, most) = shares[300..].iter().fold((1.0f64, 0.0f64), |(a, b), it| (a.min(*it), b.max(*it)));
    assert!(most - least < 0.1, "{least} to {most}");
    assert!(demand[0] < 1050.0, "{demand:?}");
}
