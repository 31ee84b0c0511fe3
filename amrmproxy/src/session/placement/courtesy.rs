//! Under `spill`, a large job lets the smaller jobs of its queue go first where a sub-cluster is full.
//!
//! Schedulers serve a queue's jobs by id. A large job that spans would otherwise stand at the head of the line in every
//! sub-cluster at once, and all later jobs would wait until its last container had started.

use std::time::Duration;

use plait_policy::SpanKind;

use super::outlook::Outlook;
use crate::session::ledger::{Group, Key};
use crate::session::{HOME, Session, SiteIndex, Time};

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

/// The most that a job which gives way asks of a site, where it has been waiting for `own_mb`. The home always has an
/// ask, so that the job moves on.
pub(super) fn most_asked(site: SiteIndex, outlook: &Outlook<'_>, group: &Group, own_mb: i64) -> u32 {
    // A survey is seconds old, so it still counts some asks of ours that have been served.
    let others_wait = outlook.line_mb() > own_mb.saturating_add(own_mb / 8);
    if others_wait && group.needs_common_room() && !group.is_strict() { (site == HOME).into() } else { u32::MAX }
}
