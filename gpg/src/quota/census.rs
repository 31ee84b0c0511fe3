//! The queue tree of one round, with what each queue holds and wants over all sub-clusters.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use plait_policy::{Policy, QueueSnapshot, Scheduler, SubclusterId, Usage};
use plait_proto::yarn::ApplicationId;

use super::amounts::{Amounts, Axes};
use crate::picture::Picture;

pub(super) const ROOT: usize = 0;
/// The FIFO scheduler shows every application here, whatever queue it named.
const FIFO_QUEUE: &str = "root.default";
/// The last part of the leaf that stands in for a queue that is a leaf in one sub-cluster and a parent in another.
const ITSELF: &str = "(itself)";
/// How far apart in time an RM's figures and a proxy's may be.
const SKEW: Duration = Duration::from_secs(3);

pub(super) struct Census<'a> {
    pub axes: Axes<'a>,
    pub sites: Vec<Site<'a>>,
    /// Unbound on a resource that some scheduler does not heed.
    pub capacity: Amounts,
    /// A parent comes before its children.
    pub queues: Vec<Queue<'a>>,
    /// The most important first: by priority, then by age.
    pub jobs: Vec<Job<'a>>,
    by_path: HashMap<Cow<'a, str>, usize>,
}

pub(super) struct Site<'a> {
    pub id: &'a SubclusterId,
    /// `None` unless its report is fresh.
    pub free: Option<Amounts>,
    pub largest_container: Amounts,
    is_fifo: bool,
}

#[derive(Default)]
pub(super) struct Queue<'a> {
    pub path: String,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub guarantee: Option<Amounts>,
    pub limit: Option<Amounts>,
    /// These four include the queues below it.
    pub used: Amounts,
    pub waiting: Amounts,
    /// The part of `used` that is the AMs of reporting jobs.
    pub masters: Amounts,
    /// The part of `used` that no proxy reports.
    pub unreported: Amounts,
    /// A leaf's jobs, in their order.
    pub jobs: Vec<usize>,
    /// The sites at which a leaf waits for containers.
    pub backlogs: Vec<(usize, &'a QueueSnapshot)>,
    /// What the RMs show, less what proxies report.
    residue: Residue,
}

pub(super) struct Job<'a> {
    pub id: ApplicationId,
    pub usage: &'a Usage,
    pub queue: usize,
    /// None of these includes its AM.
    pub held: Amounts,
    pub asked: Amounts,
    pub demand: Amounts,
    /// How many containers `demand` is, and their mean size.
    pub count: f64,
    pub unit: Amounts,
}

#[derive(Clone, Copy, Default)]
struct Residue {
    used: Amounts,
    pending: Amounts,
}

/// The latest residues of each queue with reporting jobs. Only what lasts is taken for real, because an RM and a proxy
/// tell of the same container at different moments.
#[derive(Default)]
pub(super) struct Residues(HashMap<String, VecDeque<(Duration, Residue)>>);

impl<'a> Census<'a> {
    pub(super) fn take(now: Duration, picture: &Picture<'a>, residues: &mut Residues) -> Self {
        let snapshots = picture.subclusters.iter().filter_map(|sighting| sighting.snapshot);
        let present = snapshots.flat_map(|snapshot| snapshot.capacity.other.keys().map(String::as_str));
        let mut census = Self {
            axes: Axes::new(picture.policy.quota_resources().into_iter().chain(present)),
            sites: Vec::new(),
            capacity: Amounts::NONE,
            queues: vec![Queue { path: "root".into(), ..Queue::default() }],
            jobs: Vec::new(),
            by_path: [("root".into(), ROOT)].into(),
        };
        for table in picture.policy.quota_tables().filter(|table| *table != "*") {
            census.queue(table.into());
        }
        census.count_sites(picture);
        census.count_jobs(picture);
        census.set_quotas(picture.policy);
        census.add_up(now, residues);
        census
    }

    /// A queue and then each of its parents.
    pub(super) fn lineage(&self, queue: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(queue), |&queue| self.queues[queue].parent)
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (usize, &Queue<'a>)> {
        self.queues.iter().enumerate().filter(|(_, queue)| queue.children.is_empty())
    }

    /// The queues whose limits bind this one.
    pub(super) fn limiting(&self, queue: usize) -> impl Iterator<Item = usize> + Clone {
        self.lineage(queue).filter(|&queue| self.queues[queue].limit.is_some())
    }

    fn queue(&mut self, path: Cow<'a, str>) -> usize {
        if let Some(&known) = self.by_path.get(&*path) {
            return known;
        }
        let parent = path.rsplit_once('.').map_or(ROOT, |(parent, _)| self.queue(parent.to_owned().into()));
        let index = self.queues.len();
        self.queues.push(Queue { path: path.to_string(), parent: Some(parent), ..Queue::default() });
        self.queues[parent].children.push(index);
        self.by_path.insert(path, index);
        index
    }

    fn count_sites(&mut self, picture: &Picture<'a>) {
        let renamings = picture.policy.renamings();
        // Sub-clusters mostly have the same queues, so the one last seen at a position spares a look-up.
        let mut last_at = Vec::<Option<(Cow<'a, str>, usize)>>::new();
        for sighting in picture.subclusters {
            let Some(snapshot) = sighting.snapshot else { continue };
            let heeded = |name: &str| if snapshot.heeds(name) { 0.0 } else { f64::INFINITY };
            let capacity = self.axes.of(&snapshot.capacity) + self.axes.by_name(heeded, f64::INFINITY);
            let used = self.axes.of(&snapshot.used);
            self.capacity += if sighting.fresh { capacity } else { used };
            self.sites.push(Site {
                id: sighting.id,
                free: sighting.fresh.then(|| capacity.beyond(used)),
                largest_container: snapshot.largest_container.as_ref().map_or(capacity, |it| self.axes.of(it)),
                is_fifo: snapshot.scheduler == Scheduler::Fifo,
            });
            for (position, (path, seen)) in sighting.leaves(&renamings).enumerate() {
                let waits = sighting.fresh && seen.pending.memory_mb > 0;
                if waits || seen.used.memory_mb > 0 {
                    last_at.resize(last_at.len().max(position + 1), None);
                    let index = match &last_at[position] {
                        Some((last, index)) if *last == path => *index,
                        _ => last_at[position].insert((path.clone(), self.queue(path))).1,
                    };
                    let queue = &mut self.queues[index];
                    queue.residue.used += self.axes.of(&seen.used);
                    if let Some(reserved) = &seen.reserved {
                        // The queue still waits for those containers.
                        queue.residue.used -= self.axes.of(reserved);
                    }
                    if waits {
                        queue.residue.pending += pending(&self.axes, seen);
                        queue.backlogs.push((self.sites.len() - 1, seen));
                    }
                }
            }
        }
    }

    fn count_jobs(&mut self, picture: &Picture<'a>) {
        let fifo_sites: Vec<_> = self.sites.iter().filter(|site| site.is_fifo).map(|site| site.id).collect();
        for (&id, usage) in picture.jobs {
            let queue = self.queue(usage.queue.as_str().into());
            let mut shown_in = |site| if fifo_sites.contains(&site) { self.queue(FIFO_QUEUE.into()) } else { queue };
            let at_home = shown_in(&usage.home);
            let places: Vec<_> = usage.held.iter().map(|(site, containers)| (shown_in(site), containers)).collect();

            let none = Amounts::NONE;
            let asked = self.axes.of(&usage.asked);
            let mut job = Job { id, usage, queue, held: none, asked, demand: none, count: 0.0, unit: none };
            self.queues[at_home].residue.used -= self.axes.of(&usage.master);
            self.queues[at_home].residue.pending -= asked;
            for (shown_in, containers) in places {
                let held = self.axes.of(&containers.resources);
                self.queues[shown_in].residue.used -= held;
                job.held += held;
                job.count += f64::from(containers.count);
            }
            job.demand = job.held + self.axes.of(&usage.wanted.resources);
            job.count += f64::from(usage.wanted.count);
            job.unit = job.demand * job.count.max(1.0).recip();
            self.jobs.push(job);
        }
        self.jobs.sort_by_key(|job| (Reverse(job.usage.priority), job.id));
    }

    /// Also gives each parent that has a load of its own a leaf for it.
    fn set_quotas(&mut self, policy: &Policy) {
        self.jobs.iter().enumerate().for_each(|(index, job)| self.queues[job.queue].jobs.push(index));
        for index in 0..self.queues.len() {
            let queue = &mut self.queues[index];
            let is_leaf = queue.children.is_empty();
            queue.guarantee = policy.guarantee(&queue.path, is_leaf).map(|quota| self.axes.bound(quota));
            queue.limit = policy.limit(&queue.path, is_leaf).map(|quota| self.axes.bound(quota));
            if !is_leaf && (queue.residue.used.is_some() || !queue.backlogs.is_empty() || !queue.jobs.is_empty()) {
                let (residue, jobs) = (std::mem::take(&mut queue.residue), std::mem::take(&mut queue.jobs));
                let (backlogs, path) = (std::mem::take(&mut queue.backlogs), format!("{}.{ITSELF}", queue.path));
                let leaf = self.queue(path.into());
                jobs.iter().for_each(|&job| self.jobs[job].queue = leaf);
                let leaf = &mut self.queues[leaf];
                (leaf.residue, leaf.jobs, leaf.backlogs) = (residue, jobs, backlogs);
            }
        }
    }

    fn add_up(&mut self, now: Duration, residues: &mut Residues) {
        let mut earlier = std::mem::take(&mut residues.0);
        for index in (0..self.queues.len()).rev() {
            let queue = &mut self.queues[index];
            let mut lasting = queue.residue;
            if !queue.jobs.is_empty() {
                let (path, mut recent) = earlier.remove_entry(&queue.path).unwrap_or((queue.path.clone(), [].into()));
                recent.retain(|(at, _)| *at + SKEW >= now);
                for (_, it) in &recent {
                    lasting = Residue { used: lasting.used.min(it.used), pending: lasting.pending.min(it.pending) };
                }
                recent.push_back((now, queue.residue));
                residues.0.insert(path, recent);
            }
            let unreported = lasting.used.max(Amounts::NONE);
            queue.unreported += unreported;
            queue.used += unreported;
            queue.waiting += lasting.pending.max(Amounts::NONE);
            for job in queue.jobs.iter().map(|&job| &self.jobs[job]) {
                let master = self.axes.of(&job.usage.master);
                queue.masters += master;
                queue.used += master + job.held;
                queue.waiting += job.demand - job.held;
            }
            let Queue { used, waiting, masters, unreported, parent: Some(parent), .. } = *queue else { continue };
            let parent = &mut self.queues[parent];
            (parent.used, parent.waiting) = (parent.used + used, parent.waiting + waiting);
            (parent.masters, parent.unreported) = (parent.masters + masters, parent.unreported + unreported);
        }
    }
}

/// What a queue waits for at one RM, as far as its own maximum there lets it have that.
pub(super) fn pending(axes: &Axes<'_>, queue: &QueueSnapshot) -> Amounts {
    let pending = axes.of(&queue.pending);
    // Memory is the one resource that every scheduler heeds.
    let Some(max) = queue.max.as_ref().filter(|max| max.memory_mb > 0) else { return pending };
    let held = queue.used.memory_mb - queue.reserved.as_ref().map_or(0, |reserved| reserved.memory_mb);
    pending * ((max.memory_mb - held) as f64 / pending[0]).clamp(0.0, 1.0)
}

impl Queue<'_> {
    /// What `bound` leaves for the tasks of reporting jobs. AMs count for half of it at most: they start unasked, and
    /// could otherwise leave no job a task with which to finish.
    pub(super) fn room_for_tasks(&self, bound: Amounts) -> Amounts {
        bound - self.unreported - self.masters.min(bound * 0.5)
    }
}
