//! Rounds against a toy federation, whose proxies report and obey with delays.

use std::collections::VecDeque;

use plait_policy::{
    Containers, Policy, QueueSnapshot, RECALL_NOTICE, Resources, Scheduler, Snapshot, SubclusterId, Usage,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Sighting;

const GIB: i64 = 1024;
const STEP: Duration = Duration::from_millis(500);

/// A job that stays in its home, and wants `tasks` containers at all times.
struct Toy {
    queue: String,
    site: usize,
    priority: i32,
    master: Resources,
    size: Resources,
    tasks: u32,
    /// Its RM grants it no more than this, for reasons of its own.
    secret_limit: u32,
    started: bool,
    held: u32,
    allowance: Option<Allowance>,
    warned_at: Option<Duration>,
    released: u32,
}

struct World {
    policy: Policy,
    sites: Vec<(SubclusterId, Resources)>,
    jobs: Vec<Toy>,
    steward: Steward,
    /// The newest first.
    plans: VecDeque<Plan>,
    reports: BTreeMap<ApplicationId, Usage>,
    /// How often a report or an allowance is late, and how often a container ends in one step.
    delays: f64,
    churn: f64,
    reserves: bool,
    random: StdRng,
    now: Duration,
}

fn app(index: usize) -> ApplicationId {
    ApplicationId::new(1, index as i32)
}

impl Toy {
    fn used(&self) -> Resources {
        let mut used = self.size.times(self.held.into());
        used += &self.master.times(self.started.into());
        used
    }

    fn asked(&self) -> u32 {
        let cap = self.allowance.iter().flat_map(|allowance| &allowance.cap);
        let most = cap
            .filter(|(name, _)| self.size.get(name) > 0)
            .map(|(name, most)| (*most as u64).div_ceil(self.size.get(name) as u64) as u32);
        most.fold(self.tasks, u32::min).saturating_sub(self.held) * u32::from(self.started)
    }

    fn pending(&self) -> Resources {
        if self.started { self.size.times(self.asked().into()) } else { self.master.clone() }
    }
}

impl World {
    fn new(policy: &str, sites: &[i64]) -> Self {
        let site = |(n, gib): (usize, &i64)| (format!("sc{n}").parse().unwrap(), Resources::new(gib * GIB, 1000));
        Self {
            policy: Policy::parse(policy).unwrap(),
            sites: sites.iter().enumerate().map(site).collect(),
            jobs: Vec::new(),
            steward: Steward::default(),
            plans: [Plan::default()].into(),
            reports: BTreeMap::new(),
            delays: 0.0,
            churn: 0.0,
            reserves: false,
            random: StdRng::seed_from_u64(0),
            now: Duration::ZERO,
        }
    }

    fn submit(&mut self, queue: &str, site: usize, tasks: u32) -> &mut Toy {
        self.jobs.push(Toy {
            queue: format!("root.{queue}"),
            site,
            priority: 0,
            master: Resources::new(GIB, 1),
            size: Resources::new(GIB, 1),
            tasks,
            secret_limit: u32::MAX,
            started: false,
            held: 0,
            allowance: None,
            warned_at: None,
            released: 0,
        });
        self.jobs.last_mut().unwrap()
    }

    fn run(&mut self, seconds: u32) {
        (0..seconds * 2).for_each(|_| self.step());
    }

    fn step(&mut self) {
        self.now += STEP;
        for index in 0..self.jobs.len() {
            self.obey(index);
        }
        // Like an RM, it serves asks that were already waiting before those of a job that has just lost a container.
        for index in (0..self.jobs.len()).rev() {
            self.grant(index);
        }
        let snapshots: Vec<_> = (0..self.sites.len()).map(|site| self.snapshot(site)).collect();
        let sightings =
            self.sites.iter().zip(&snapshots).map(|((id, _), it)| Sighting { id, snapshot: Some(it), fresh: true });
        let picture =
            Picture { policy: &self.policy, subclusters: &sightings.collect::<Vec<_>>(), jobs: &self.reports };
        self.plans.push_front(self.steward.round(self.now, &picture));
        self.plans.truncate(6);
    }

    fn obey(&mut self, index: usize) {
        let is_late = self.random.random_bool(self.delays);
        let plan = &self.plans[if is_late { self.random.random_range(0..self.plans.len()) } else { 0 }];
        let job = &mut self.jobs[index];
        job.held -= u32::from(job.held > 0 && self.random.random_bool(self.churn));
        let limits: Vec<_> = self.policy.limits_on(&job.queue).flat_map(|(_, limit)| limit.keys()).collect();
        if !job.started || (limits.is_empty() && !self.plans[0].guidance.rationing) {
            job.allowance = None;
            self.reports.remove(&app(index));
            return;
        }
        let closed =
            || Allowance { cap: limits.iter().map(|name| (name.to_string(), 0)).collect(), ..Allowance::default() };
        let allowance = job.allowance.get_or_insert_with(closed);
        if let Some(next) = plan.allowances.get(&app(index)).filter(|next| next.serial >= allowance.serial) {
            *allowance = next.clone();
        }
        let (allowance, home) = (allowance.clone(), self.sites[job.site].0.clone());
        match allowance.keep.get(&home).filter(|keep| **keep < job.held) {
            Some(keep) if self.now >= *job.warned_at.get_or_insert(self.now) + RECALL_NOTICE => {
                job.released += job.held - std::mem::replace(&mut job.held, *keep).min(*keep);
            }
            Some(_) => {}
            None => job.warned_at = None,
        }
        if !self.random.random_bool(self.delays) {
            let containers = |count: u32| Containers { count, resources: job.size.times(count.into()) };
            let usage = Usage {
                queue: job.queue.clone(),
                held: [(home.clone(), containers(job.held))].into(),
                home,
                priority: job.priority,
                master: job.master.clone(),
                wanted: containers(job.tasks.saturating_sub(job.held)),
                asked: job.pending(),
                allowance,
            };
            self.reports.insert(app(index), usage);
        }
    }

    fn grant(&mut self, index: usize) {
        let site = self.jobs[index].site;
        let mut free = self.sites[site].1.clone();
        free -= &self.snapshot(site).used;
        let job = &mut self.jobs[index];
        if !job.started {
            job.started = job.master.fits_in(&free);
            return;
        }
        while job.asked() > 0 && job.held < job.secret_limit && job.size.fits_in(&free) {
            job.held += 1;
            free -= &job.size;
        }
    }

    fn snapshot(&self, site: usize) -> Snapshot {
        let (capacity, largest_container) = (self.sites[site].1.clone(), Some(Resources::new(GIB, 1)));
        let mut snapshot = Snapshot { scheduler: Scheduler::Fair, capacity, largest_container, ..Snapshot::default() };
        for job in self.jobs.iter().filter(|job| job.site == site) {
            let queue: &mut QueueSnapshot = snapshot.queues.entry(job.queue.clone()).or_default();
            queue.used += &job.used();
            queue.pending += &job.pending();
            // As a stock RM does for an ask that does not fit.
            if self.reserves && job.started && job.asked() > 0 {
                queue.used += &job.size;
                **queue.reserved.get_or_insert_default() += &job.size;
            }
            snapshot.used += &job.used();
        }
        snapshot
    }

    /// In GiB, AMs included.
    fn used(&self, queue: &str) -> i64 {
        let jobs = self.jobs.iter().filter(|job| job.queue.starts_with(&format!("root.{queue}")));
        jobs.map(|job| job.used().memory_mb).sum::<i64>() / GIB
    }

    fn released(&self) -> Vec<u32> {
        self.jobs.iter().map(|job| job.released).collect()
    }
}

#[test]
fn jobs_in_two_subclusters_fill_a_limit_and_come_to_share_it_evenly() {
    let mut world = World::new("[queue.etl]\nlimit = { memory = '10GiB' }", &[50, 50]);
    world.submit("etl", 0, 30);
    world.submit("other", 0, 20);
    world.run(5);
    assert_eq!((world.used("etl"), world.used("other")), (10, 21));
    assert_eq!(world.reports.len(), 1, "a job outside the quota reports nothing");

    world.submit("etl", 1, 30);
    world.run(60);
    assert_eq!((world.used("etl"), world.released()), (11, vec![0; 3]), "only the new AM passes the limit");
    world.churn = 0.3;
    world.run(30);
    world.churn = 0.0;
    world.run(5);
    assert_eq!((world.jobs[0].held, world.jobs[2].held), (4, 4));
}

#[test]
fn a_limit_holds_to_one_container_a_job_however_messages_are_delayed() {
    let policy = "[queue.a]\nlimit = { memory = '30GiB' }\n[queue.'a.x']\nlimit = { memory = '12500MiB', vcores = 9 }";
    for seed in 0..20 {
        let mut world = World::new(policy, &[200, 200, 200]);
        (world.random, world.delays, world.churn) = (StdRng::seed_from_u64(seed), 0.5, 0.2);
        for step in 0..200 {
            let [site, tasks, size, index] = [3, 30, 3000, 8].map(|most| world.random.random_range(0..most));
            if step % 12 == 0 && world.jobs.len() < 8 {
                world.submit(["a.x", "a.y"][index % 2], site, tasks as u32).size.memory_mb = 512 + size as i64;
            } else if let Some(job) = world.jobs.get_mut(index).filter(|_| site == 0) {
                job.tasks = tasks as u32;
                job.held = job.held.min(job.tasks);
            }
            world.step();
            for (queue, limit) in [("root.a", 30 * GIB), ("root.a.x", 12_500)] {
                let jobs = world.jobs.iter().filter(|job| job.queue.starts_with(queue));
                let beyond_one = jobs.map(|job| job.used().memory_mb - job.size.memory_mb.max(job.master.memory_mb));
                assert!(beyond_one.sum::<i64>() <= limit, "seed {seed}, step {step}, {queue}");
            }
        }
    }
}

#[test]
fn masters_that_fill_a_limit_do_not_starve_one_another() {
    let mut world = World::new("[queue.etl]\nlimit = { memory = '4GiB' }", &[50]);
    (0..6).for_each(|_| world.submit("etl", 0, 5).priority = 0);
    world.jobs[3].priority = 1;
    world.run(10);
    assert_eq!(world.jobs.iter().map(|job| job.held).collect::<Vec<_>>(), [1, 0, 0, 1, 0, 0]);
}

#[test]
fn a_limit_of_the_default_table_binds_each_queue_by_itself() {
    let mut world = World::new("[queue.'*']\nlimit = { vcores = 5 }\n[queue.big]\nlimit = { vcores = 9 }", &[50]);
    for queue in ["a", "c", "big.x"] {
        world.submit(queue, 0, 20);
    }
    world.run(5);
    assert_eq!(["a", "c", "big"].map(|queue| world.used(queue)), [5, 5, 9]);
}

#[test]
fn a_limit_on_gpus_holds_back_only_the_jobs_that_want_them() {
    let mut world = World::new("[queue.ml]\nlimit = { 'yarn.io/gpu' = 2, memory = '20GiB' }", &[50]);
    world.sites[0].1.other.insert("yarn.io/gpu".into(), 50);
    world.submit("ml.train", 0, 40).size.other.insert("yarn.io/gpu".into(), 1);
    world.submit("ml.prepare", 0, 12);
    world.run(5);
    assert_eq!((world.jobs[0].held, world.jobs[1].held), (2, 12));
}

#[test]
fn a_guarantee_is_lent_while_idle_and_is_back_within_40_seconds_from_the_least_important_borrower() {
    let mut world = World::new("[queue.etl]\nguarantee = { memory = '8GiB' }", &[20]);
    world.submit("adhoc", 0, 9).priority = 5;
    world.submit("adhoc", 0, 9);
    world.run(30);
    assert_eq!(world.used("adhoc"), 20);
    assert!(world.reports.is_empty());

    world.submit("etl", 0, 7);
    world.run(40);
    assert_eq!((world.used("etl"), world.released()), (8, vec![0, 8, 0]));
    world.run(300);
    assert_eq!((world.used("etl"), world.released()), (8, vec![0, 8, 0]), "nothing more is taken");
    assert!(!world.plans[0].guidance.rationing);
}

#[test]
fn neither_a_reservation_nor_room_for_half_a_container_counts_towards_a_guarantee() {
    for reserves in [false, true] {
        let mut world = World::new("[queue.etl]\nguarantee = { memory = '4GiB' }", &[10]);
        world.reserves = reserves;
        world.submit("adhoc", 0, 50);
        world.run(5);
        world.submit("etl", 0, 4).master.memory_mb = 256;
        world.run(50);
        assert_eq!((world.jobs[1].held, world.released()), (4, vec![5, 0]), "{reserves}");
    }
}

#[test]
fn containers_that_end_in_time_spare_the_rest() {
    let mut world = World::new("[queue.etl]\nguarantee = { memory = '8GiB' }", &[20]);
    world.submit("adhoc", 0, 50);
    world.run(5);
    world.submit("etl", 0, 7);
    world.churn = 0.9;
    world.run(30);
    assert_eq!(world.released(), [0, 0]);
    assert!(world.used("etl") >= 7);
}

#[test]
fn containers_are_recalled_where_the_claimant_waits() {
    let mut world = World::new("[queue.etl]\nguarantee = { memory = '4GiB' }", &[10, 10, 10]);
    world.submit("adhoc", 1, 9);
    world.submit("adhoc", 0, 9);
    world.run(5);
    world.submit("etl", 1, 3);
    world.run(45);
    assert_eq!((world.used("etl"), world.released()), (4, vec![4, 0, 0]));
}

#[test]
fn a_guarantee_is_back_from_a_sibling_under_their_parents_limit() {
    let policy = "[queue.org]\nlimit = { memory = '12GiB' }\n[queue.'org.etl']\nguarantee = { memory = '6GiB' }";
    let mut world = World::new(policy, &[50, 50]);
    world.submit("org.adhoc", 0, 30);
    world.submit("outside", 0, 30);
    world.run(5);
    world.submit("org.etl", 1, 5);
    world.run(25);
    assert_eq!((world.used("org.etl"), world.used("org"), world.released()), (6, 12, vec![6, 0, 0]));
}

#[test]
fn nothing_is_recalled_from_within_a_guarantee_or_for_more_than_one() {
    let policy = "[queue.a]\nguarantee = { memory = '10GiB' }\n[queue.b]\nguarantee = { memory = '4GiB' }";
    let mut world = World::new(policy, &[14]);
    world.submit("a.x", 0, 50);
    world.run(5);
    world.submit("b", 0, 50);
    world.run(60);
    world.submit("a.y", 0, 50);
    world.run(300);
    assert_eq!((world.used("a"), world.used("b"), world.released()), (10, 4, vec![4, 0, 0]));
}

#[test]
fn a_queue_that_cannot_use_its_guarantee_does_not_keep_it_idle() {
    let mut world = World::new("[queue.etl]\nguarantee = { memory = '10GiB' }", &[20]);
    world.submit("adhoc", 0, 50);
    world.run(5);
    world.submit("etl", 0, 50).secret_limit = 2;
    world.run(120);
    assert_eq!((world.used("etl"), world.used("adhoc")), (3, 17));
    let released = world.released();
    world.run(200);
    assert_eq!(world.released(), released);
}

#[test]
fn a_new_leader_goes_on_from_the_published_allowances() {
    let mut world = World::new("[queue.etl]\nlimit = { memory = '10GiB' }", &[50]);
    world.submit("etl", 0, 30);
    world.submit("etl", 0, 30);
    world.run(5);
    let published = world.plans[0].allowances.clone();
    world.steward = Steward::new(false, published.clone());
    world.run(5);
    assert_eq!(world.plans[0].allowances, published);
}
