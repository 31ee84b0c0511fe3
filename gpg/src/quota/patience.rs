//! How long each queue has gone without, and whether it could use more if it got it.
//!
//! An RM may hold a queue back for reasons that it does not show: a user limit, a label, a host that is asked for by
//! name. Room that is kept for such a queue lies idle, and containers recalled for it are lost for nothing.

use std::collections::HashMap;
use std::time::Duration;

use super::amounts::Amounts;
use super::census::{Census, Queue};

/// How long a queue waits for containers to end by themselves before any is recalled.
const PATIENCE: Duration = Duration::from_secs(5);
/// A wait goes on through a break this short, such as the one between a job's AM and its tasks.
const BREAK: Duration = Duration::from_secs(15);
/// A queue that takes none of the room there is for this long cannot use it.
const STALL: Duration = Duration::from_secs(45);
/// Its demand is then ignored for this long, and for twice as long each further time.
const FIRST_REST: Duration = Duration::from_mins(5);
const LONGEST_REST: Duration = Duration::from_hours(1);

/// By leaf.
#[derive(Default)]
pub(super) struct Patience {
    waits: HashMap<String, Wait>,
    stalls: HashMap<String, Stall>,
}

struct Wait {
    since: Duration,
    last_seen: Duration,
}

struct Stall {
    since: Duration,
    /// The most that it has used in this stall.
    peak: Amounts,
    /// Containers were recalled for it.
    was_served: bool,
    /// Set while its demand is ignored.
    rests_until: Option<Duration>,
    next_rest: Duration,
}

impl Patience {
    /// For each queue, the most that it can use, if it has shown that there is a most.
    pub(super) fn ceilings(&mut self, now: Duration, census: &Census<'_>) -> Vec<Option<Amounts>> {
        self.waits.retain(|_, wait| now < wait.last_seen + BREAK);
        let mut earlier = std::mem::take(&mut self.stalls);
        let mut ceilings = vec![None; census.queues.len()];
        for (index, leaf) in census.leaves().filter(|(_, leaf)| leaf.waiting.is_some()) {
            let fresh =
                || Stall { since: now, peak: leaf.used, was_served: false, rests_until: None, next_rest: FIRST_REST };
            let (path, mut stall) = earlier.remove_entry(&leaf.path).unwrap_or_else(|| (leaf.path.clone(), fresh()));
            if leaf.used.exceeds(stall.peak) || leaf.backlogs.is_empty() {
                stall = fresh();
            } else if stall.rests_until.is_some_and(|until| now >= until) {
                stall = Stall { next_rest: stall.next_rest, ..fresh() };
            } else if stall.rests_until.is_none() && !stall.was_served && !has_room(census, leaf) {
                stall.since = now;
            } else if stall.rests_until.is_none() && now >= stall.since + STALL {
                stall.rests_until = Some(now + stall.next_rest);
                stall.next_rest = (stall.next_rest * 2).min(LONGEST_REST);
            }
            ceilings[index] = stall.rests_until.map(|_| stall.peak);
            self.stalls.insert(path, stall);
        }
        ceilings
    }

    /// Notes that a leaf has less than is its due, and tells whether it has waited long enough.
    pub(super) fn has_run_out(&mut self, now: Duration, leaf: &str) -> bool {
        let wait = match self.waits.get_mut(leaf) {
            Some(wait) => wait,
            None => self.waits.entry(leaf.to_owned()).or_insert(Wait { since: now, last_seen: now }),
        };
        wait.last_seen = now;
        now >= wait.since + PATIENCE
    }

    pub(super) fn note_served(&mut self, leaf: &str) {
        self.stalls.get_mut(leaf).into_iter().for_each(|stall| stall.was_served = true);
    }
}

/// Whether some sub-cluster has room for all that a leaf waits for, or for the largest container that it could want.
fn has_room(census: &Census<'_>, leaf: &Queue<'_>) -> bool {
    let fits = |free, largest| !leaf.waiting.min(largest).exceeds(free);
    census.sites.iter().any(|site| site.free.is_some_and(|free| fits(free, site.largest_container)))
}
