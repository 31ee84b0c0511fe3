//! Under `spill`, a large job lets the smaller jobs of its queue go first where a sub-cluster is full.
//!
//! Schedulers serve a queue's jobs by id. A large job that spans would otherwise stand at the head of the line in every
//! sub-cluster at once, and all later jobs would wait until its last container had started.

use std::time::Duration;

use plait_policy::SpanKind;

use super::Placement;
use super::outlook::Outlook;
use crate::session::ledger::{Group, Key};
use crate::session::{Session, SiteIndex, Time};

/// A job is large while it waits for more memory than this.
const LARGE_MB: i64 = 512 << 10;
/// After this long it takes its place in every line, so it cannot starve.
const LASTS: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Courtesy {
    large_since: Option<Time>,
}

impl Courtesy {
    /// Whether the job gives way now. One that was given a priority never does.
    pub(super) fn is_due(&mut self, session: &Session, wanted: &[(Key, &Group, u32)]) -> bool {
        let memory = wanted.iter().map(|(_, group, count)| group.size.memory_mb.saturating_mul((*count).into()));
        let is_large = memory.fold(0, i64::saturating_add) > LARGE_MB;
        self.large_since = self.large_since.or(Some(session.now)).filter(|_| is_large);
        self.large_since.is_some_and(|since| session.now < since + LASTS)
            && session.rules.as_ref().is_some_and(|rules| rules.kind == SpanKind::Spill)
            && session.may_span()
            && session.outbox.priority() <= 0
    }
}

/// The sites where other jobs of the queue wait too.
pub(super) fn crowded(sites: &[Outlook<'_>], placement: &Placement, wanted: &[(Key, &Group, u32)]) -> Vec<SiteIndex> {
    let others_wait = |&site: &SiteIndex| {
        let asked = |(key, group, _): &(Key, &Group, u32)| {
            group.size.memory_mb.saturating_mul(placement.asked(*key, site).into())
        };
        let own_mb = wanted.iter().map(asked).fold(0, i64::saturating_add);
        // A survey is seconds old, so it still counts some asks of ours that have been served.
        sites[site].line_mb > own_mb.saturating_add(own_mb / 8)
    };
    (0..sites.len()).filter(others_wait).collect()
}

/// Only asks that any node can serve give way.
pub(super) fn covers(group: &Group) -> bool {
    group.needs_common_room() && !group.is_strict()
}
