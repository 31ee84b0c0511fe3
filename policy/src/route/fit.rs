//! Whether a sub-cluster can run a job, by the rules of its scheduler.
//!
//! An RM shows its queues, but seldom the rules that map jobs to them, and a snapshot is seconds old. So most
//! answers are a degree of confidence, and only one is a plain no.

use crate::queue::{DEFAULT, ROOT, full_queue_name, is_rooted, lineage, or_default};
use crate::{AutoCreation, Job, Obstacle, QueueSnapshot, Resources, Scheduler, Snapshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Confidence {
    Sure,
    /// It runs under the scheduler's default rules, which may have been changed.
    Likely,
    /// It runs only by a rule or a change that the snapshot does not show.
    Doubtful,
    Never,
}

pub(super) struct Fit<'a> {
    pub confidence: Confidence,
    /// Present unless `Sure`.
    pub obstacle: Option<Obstacle>,
    /// The queue that the job would join, if it exists.
    pub queue: Option<&'a QueueSnapshot>,
}

impl<'a> Fit<'a> {
    fn sure(queue: Option<&'a QueueSnapshot>) -> Self {
        Self { confidence: Confidence::Sure, obstacle: None, queue }
    }

    fn unsure(confidence: Confidence, obstacle: Obstacle) -> Self {
        Self { confidence, obstacle: Some(obstacle), queue: None }
    }
}

/// How `job` would fare if it were submitted to `queue` there.
pub(super) fn assess<'a>(job: &Job, queue: &str, snapshot: Option<&'a Snapshot>) -> Fit<'a> {
    let queue = or_default(queue);
    let Some(snapshot) = snapshot else { return unknown_queues(queue) };
    let fit = match snapshot.scheduler {
        Scheduler::Fifo => Fit::sure(None),
        Scheduler::Capacity if !snapshot.queues.is_empty() => capacity(queue, snapshot),
        Scheduler::Fair => fair(queue, snapshot),
        _ => unknown_queues(queue),
    };
    if fit.confidence >= Confidence::Doubtful {
        return fit;
    }
    // An RM refuses a bad label or size within the call, in its own words, so it is safe to let it judge.
    let obstacle = missing_label(job, snapshot, fit.queue).or_else(|| too_small(job, snapshot, fit.queue));
    match obstacle.or_else(|| starves(job, snapshot, fit.queue)) {
        Some(obstacle) => Fit::unsure(Confidence::Doubtful, obstacle),
        None => fit,
    }
}

impl Snapshot {
    /// What its RM calls the queue at this path, if it would not know the path.
    pub fn short_name<'a>(&self, queue: &'a str) -> Option<&'a str> {
        let (_, last) = queue.trim().rsplit_once('.').filter(|_| self.short_names_only)?;
        (capacity_path(last, self).ok()? == capacity_path(queue.trim(), self).ok()?).then_some(last)
    }

    /// Why its Capacity scheduler fails a job that it puts in this queue, if it does.
    pub fn fault_of_queue(&self, queue: &str) -> Option<Obstacle> {
        let is_shown = self.scheduler == Scheduler::Capacity && !self.queues.is_empty();
        capacity_queue(queue, self).err().filter(|obstacle| is_shown && *obstacle != Obstacle::QueueUnmapped)
    }
}

fn unknown_queues(queue: &str) -> Fit<'static> {
    if queue == DEFAULT { Fit::sure(None) } else { Fit::unsure(Confidence::Likely, Obstacle::QueuesUnknown) }
}

fn capacity<'a>(name: &str, snapshot: &'a Snapshot) -> Fit<'a> {
    let obstacle = match capacity_queue(name, snapshot) {
        Ok(queue) => return Fit::sure(queue),
        Err(obstacle) => obstacle,
    };
    match snapshot.maps_queues {
        Some(false) => Fit::unsure(Confidence::Never, obstacle),
        // Unless told to override, mapping rules apply only to jobs that name no queue.
        Some(true) if name == DEFAULT => Fit::unsure(Confidence::Likely, Obstacle::QueueUnmapped),
        _ => Fit::unsure(Confidence::Doubtful, obstacle),
    }
}

/// The open leaf of that name, or `None` if the Capacity scheduler would create it.
fn capacity_queue<'a>(name: &str, snapshot: &'a Snapshot) -> Result<Option<&'a QueueSnapshot>, Obstacle> {
    let missing = || Obstacle::NoQueue(name.to_owned());
    let path = capacity_path(name, snapshot)?;
    let (known_path, known) =
        lineage(&path).find_map(|path| Some((path, snapshot.queues.get(path)?))).ok_or_else(missing)?;
    let depth = path[known_path.len()..].matches('.').count();
    // Only a full path names an existing queue. A partial one is good only for creating a leaf.
    let named = is_rooted(name) || !name.contains('.') || known.parent;
    let parent = lineage(&path).nth(1).and_then(|parent| snapshot.queues.get(parent));
    match (depth, known.creates) {
        (0, _) if known.parent => Err(Obstacle::QueueIsParent(path.clone())),
        _ if parent.is_some_and(|parent| parent.creates == AutoCreation::Legacy) => Err(Obstacle::QueueUnmapped),
        (0, _) | (1 | 2, AutoCreation::Flexible) if known.stopped => Err(Obstacle::QueueStopped(known_path.to_owned())),
        (0, _) if named => Ok(Some(known)),
        (1 | 2, AutoCreation::Flexible) => Ok(None),
        _ => Err(missing()),
    }
}

/// The Capacity scheduler knows a queue by its last part too, where that is unique.
pub(super) fn capacity_path(name: &str, snapshot: &Snapshot) -> Result<String, Obstacle> {
    if is_rooted(name) {
        return Ok(name.to_owned());
    }
    let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    let ends_so = |path: &&String| path.strip_suffix(first).is_some_and(|parent| parent.ends_with('.'));
    let mut matches = snapshot.queues.keys().filter(ends_so);
    match (matches.next(), matches.next()) {
        (Some(path), None) => Ok(format!("{path}{rest}")),
        (Some(_), Some(_)) => Err(Obstacle::QueueAmbiguous(first.to_owned())),
        (None, _) => Err(Obstacle::NoQueue(name.to_owned())),
    }
}

fn fair<'a>(name: &str, snapshot: &'a Snapshot) -> Fit<'a> {
    let path = full_queue_name(name);
    let known = lineage(&path).find_map(|path| Some((path, snapshot.queues.get(path)?)));
    match known {
        Some((known, queue)) if known == path && !queue.parent => Fit::sure(Some(queue)),
        // Placement rules find a queue for a job that names none: by default, one named after its user.
        _ if name == DEFAULT => Fit::sure(None),
        Some((known, _)) if known == path => Fit::unsure(Confidence::Doubtful, Obstacle::QueueIsParent(path.clone())),
        Some((known, queue)) if known != ROOT && !queue.parent => {
            Fit::unsure(Confidence::Doubtful, Obstacle::NoQueue(path.clone()))
        }
        _ if snapshot.creates_queues == Some(false) => Fit::unsure(Confidence::Doubtful, Obstacle::NoQueue(path)),
        _ => Fit::unsure(Confidence::Likely, Obstacle::QueueUndeclared(path)),
    }
}

fn labels(job: &Job) -> impl Iterator<Item = &str> {
    job.labels.iter().map(|label| label.trim()).filter(|label| !label.is_empty())
}

pub(super) fn is_labelled(job: &Job) -> bool {
    labels(job).next().is_some()
}

fn missing_label(job: &Job, snapshot: &Snapshot, queue: Option<&QueueSnapshot>) -> Option<Obstacle> {
    let allowed = queue.and_then(|queue| queue.labels.as_ref());
    labels(job).find_map(|label| {
        if snapshot.labels.as_ref().is_some_and(|known| !known.contains(label)) {
            Some(Obstacle::NoLabel(label.to_owned()))
        } else if allowed.is_some_and(|allowed| !allowed.contains(label) && !allowed.contains("*")) {
            Some(Obstacle::LabelForbidden(label.to_owned()))
        } else {
            None
        }
    })
}

fn too_small(job: &Job, snapshot: &Snapshot, queue: Option<&QueueSnapshot>) -> Option<Obstacle> {
    let largest = queue.and_then(|queue| queue.largest_container.as_ref()).or(snapshot.largest_container.as_ref());
    // The RM's total leaves out labelled nodes. With no nodes yet it says nothing of those to come.
    let total = (!is_labelled(job) && snapshot.capacity != Resources::default()).then_some(&snapshot.capacity);
    largest.into_iter().chain(total).find_map(|room| {
        let resource = job.am.lacking_in(room)?;
        Some(Obstacle::TooSmall {
            resource: resource.to_owned(),
            needed: job.am.get(resource),
            most: room.get(resource),
        })
    })
}

/// An RM takes such a job in, and then never starts it.
fn starves(job: &Job, snapshot: &Snapshot, queue: Option<&QueueSnapshot>) -> Option<Obstacle> {
    if is_labelled(job) {
        return None;
    }
    if snapshot.nodes == 0 && snapshot.capacity == Resources::default() {
        return Some(Obstacle::NoNodes);
    }
    let (resource, most) = queue?.max.as_ref()?.iter().find(|&(name, most)| most > 0 && job.am.get(name) > most)?;
    Some(Obstacle::TooSmall { resource: resource.to_owned(), needed: job.am.get(resource), most })
}
