//! One run: the clock, and everything that happens as it moves.

mod loss;
mod masters;
mod routing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use plait_gpg::{Generator, Picture, Plan, Sighting};
use plait_policy::{Snapshot, Usage, full_queue_name};
use plait_proto::yarn::{ApplicationId, ContainerId, Token};
use plait_subcluster::builtin::NodeSpec;
use plait_subcluster::builtin::rm::Command;
use rand::SeedableRng;

use self::masters::Running;
use crate::outcome::{Record, Run, Sample};
use crate::sites::{Site, site_of};
use crate::{Millis, Random, Rules, Scenario, Workload};

const STEP_MS: Millis = 250;
pub(crate) const MASTER_START_MS: Millis = 3000;
const REPORT_MS: Millis = 1000;
const GENERATOR_MS: Millis = 500;
const HADOOP_HEARTBEAT_MS: Millis = 60_000;
/// Once no task has run for this long, beyond the wait for a lost sub-cluster, the jobs that are left never will.
const GIVE_UP_MS: Millis = 5 * 60_000;

struct World<'a> {
    scenario: &'a Scenario,
    workload: &'a Workload,
    rules: &'a Rules,
    now: Millis,
    sites: Vec<Site>,
    random: Random,
    /// Round-robin turns, by scope.
    turns: HashMap<String, u64>,
    /// For each job that was submitted, its id and where it went.
    ids: Vec<ApplicationId>,
    placements: Vec<Option<routing::Home>>,
    /// Masters that have a container, and the time at which each is up.
    starting: VecDeque<(Millis, ContainerId, Token)>,
    running: BTreeMap<usize, Running<'a>>,
    endings: BinaryHeap<Reverse<(Millis, ContainerId)>>,
    generator: Generator,
    plan: Plan,
    usage: BTreeMap<ApplicationId, Usage>,
    run: Run,
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}

pub(crate) fn run(scenario: &Scenario, workload: &Workload, rules: &Rules) -> Run {
    let mut world = World::new(scenario, workload, rules);
    let patience = GIVE_UP_MS + scenario.loss.as_ref().map_or(0, |loss| millis(loss.lost_after));
    let mut busy_at = 0;
    while world.now < busy_at + patience && world.run.finished < workload.jobs.len() {
        world.step();
        if !world.endings.is_empty() || world.placements.len() < workload.jobs.len() {
            busy_at = world.now;
        }
    }
    Run { ended_ms: world.now, ..world.run }
}

impl<'a> World<'a> {
    fn new(scenario: &'a Scenario, workload: &'a Workload, rules: &'a Rules) -> Self {
        let estate = &scenario.estate;
        let mut parts: Vec<_> = estate
            .subclusters
            .iter()
            .map(|(id, nodes)| (id.clone(), NodeSpec::many(id.as_str(), *nodes, estate.node)))
            .collect();
        if let Rules::Ideal = rules {
            parts = vec![(
                "all".parse().expect("it is a plain name"),
                parts.into_iter().flat_map(|(_, nodes)| nodes).collect(),
            )];
        }
        let queues: BTreeSet<_> = workload.jobs.iter().map(|job| full_queue_name(&job.description.queue)).collect();
        let sites = parts.into_iter().enumerate().map(|(index, (id, nodes))| {
            let mut queues = queues.clone();
            if let Rules::Plait(policy) = rules {
                let renamed =
                    |job: &crate::Job| policy.settings(&job.description).span.queue_in(&id).map(full_queue_name);
                queues.extend(workload.jobs.iter().filter_map(renamed));
            }
            Site::new(index, id, nodes, estate.scheduler, queues)
        });
        let plan = Plan::default();
        Self {
            scenario,
            workload,
            rules,
            now: 0,
            sites: sites.collect(),
            random: Random::seed_from_u64(workload.seed),
            turns: HashMap::new(),
            ids: Vec::new(),
            placements: Vec::new(),
            starting: VecDeque::new(),
            running: BTreeMap::new(),
            endings: BinaryHeap::new(),
            generator: Generator::new(&plan.guidance, BTreeMap::new()),
            plan,
            usage: BTreeMap::new(),
            run: Run { jobs: workload.jobs.iter().map(Record::of).collect(), ..Run::default() },
        }
    }

    fn step(&mut self) {
        self.now += STEP_MS;
        self.play_loss();
        while self.workload.jobs.get(self.placements.len()).is_some_and(|job| job.submitted_ms <= self.now) {
            let id = self.mint_id();
            self.ids.push(id);
            let home = self.submit(self.placements.len(), &[]);
            self.placements.push(home);
        }
        self.end_tasks();
        self.schedule();
        self.start_masters();
        self.heartbeats();
        if self.now % REPORT_MS == 0 {
            self.report();
        }
        if self.now % GENERATOR_MS == 0 {
            self.run_generator();
        }
    }

    fn end_tasks(&mut self) {
        while let Some(&Reverse((_, container))) = self.endings.peek().filter(|next| next.0.0 <= self.now) {
            self.endings.pop();
            let (job, site) = (container.application().id as usize, &mut self.sites[site_of(container)]);
            let Some(Running { master, .. }) = self.running.get_mut(&job).filter(|_| !site.is_lost) else { continue };
            if master.finish(container) {
                site.rm.complete_container(self.now, container, 0, "");
            }
            if master.is_done() {
                self.run.jobs[job].finished_ms = Some(self.now);
                self.run.finished += 1;
                self.end_job(job);
            }
        }
    }

    fn end_job(&mut self, job: usize) {
        self.running.remove(&job);
        self.usage.remove(&self.ids[job]);
        let kills = self.sites.iter_mut().map(|site| site.rm.kill(self.now, self.ids[job], ""));
        self.run.jobs[job].subclusters = kills.filter(Result::is_ok).count();
    }

    fn schedule(&mut self) {
        for site in self.sites.iter_mut().filter(|site| !site.is_lost) {
            site.rm.schedule(self.now, usize::MAX);
            while let Some(command) = site.rm.poll_command() {
                if let Command::Start(launch) = command {
                    site.rm.container_started(self.now, launch.container);
                    self.starting
                        .extend(launch.master_token.map(|token| (self.now + MASTER_START_MS, launch.container, token)));
                }
            }
        }
    }

    fn report(&mut self) {
        let (mut used, mut capacity) = (0, 0);
        for site in self.sites.iter_mut().filter(|site| !site.is_lost) {
            site.report();
            let Snapshot { used: in_use, capacity: all, .. } = &site.snapshot;
            if self.now % HADOOP_HEARTBEAT_MS == 0 {
                site.free_memory_mb = all.memory_mb - in_use.memory_mb;
            }
            (used, capacity) = (used + in_use.memory_mb, capacity + all.memory_mb);
        }
        let waiting_jobs = self.placements.len()
            - self.run.finished
            - self.running.values().filter(|it| it.master.waiting() == 0).count();
        self.run
            .samples
            .push(Sample { utilisation: used as f64 / capacity.max(1) as f64, waiting_jobs: waiting_jobs as f64 });
    }

    fn run_generator(&mut self) {
        let Rules::Plait(policy) = self.rules else { return };
        let sightings = self.sites.iter().map(|it| Sighting {
            id: &it.id,
            snapshot: Some(&it.snapshot).filter(|_| !it.is_lost),
            fresh: !it.is_lost,
        });
        let picture = Picture { policy, subclusters: &sightings.collect::<Vec<_>>(), jobs: &self.usage };
        let earlier =
            std::mem::replace(&mut self.plan, self.generator.round(Duration::from_millis(self.now as u64), &picture));
        if earlier.guidance.rationing != self.plan.guidance.rationing {
            self.show_views();
        }
    }
}
