//! How each sub-cluster looks at the moment when asks are placed.

use plait_policy::Resources;

use super::PATIENCE;
use crate::session::federation::Subcluster;
use crate::session::ledger::Group;
use crate::session::messages::size;
use crate::session::{HOME, Session, SiteIndex, Time};

pub(super) struct Outlook<'a> {
    pub info: &'a Subcluster,
    /// The policy allows new asks there, and its RM is not known to be away.
    pub usable: bool,
    /// The policy allows them, and its secondary is still starting. Asks for its own hosts and racks wait for that.
    pub awaited: bool,
    /// The job is making room there for a queue with a guarantee.
    pub yielded: bool,
    /// Asking there opens no further secondary.
    pub touched: bool,
    /// What is free for this job, less the asks that are already there.
    pub room: Option<Resources>,
    /// What the Routers last saw free there. It is older than headroom, but headroom leaves out what a queue may borrow.
    surveyed: Option<&'a Resources>,
    /// How much memory the job's queue waits for there, beyond what is free.
    pub line_mb: i64,
    counts_cores: bool,
    pub heard_at: Time,
    pub seen_at: Time,
    pub ready_at: Time,
}

impl Session {
    pub(super) fn outlook(&self, index: SiteIndex) -> Outlook<'_> {
        let site = &self.sites[index];
        let link = site.link.as_deref();
        let timing = link.map(|link| &link.timing);
        let joined = link.filter(|link| !link.is_joining()).map(|link| &link.timing);
        // A Capacity scheduler reports no headroom before it has tried to serve an application.
        let knows_headroom = timing.is_some_and(|timing| {
            index == HOME || timing.has_granted || timing.asked_at.is_some_and(|at| timing.heard_at >= at + PATIENCE)
        });
        let surveyed = site.room.as_ref().filter(|_| self.places.room_is_fresh(self.now));
        let room = match link {
            Some(link) if knows_headroom => Some(size(&link.gauges.limit).unwrap_or_default()),
            _ => surveyed.cloned(),
        };
        let allowed = site.listed && site.info.weight > 0.0 && (index == HOME || self.may_span());
        let yielded = self.meter.as_ref().is_some_and(|meter| meter.stands_aside(&site.info.id, self.now));
        Outlook {
            yielded,
            info: &site.info,
            usable: allowed && !yielded && link.map_or(site.info.available, |link| link.is_answering(self.now)),
            awaited: allowed && !yielded && site.info.available && link.is_some_and(|link| link.is_starting(self.now)),
            touched: site.is_touched(),
            room,
            surveyed,
            line_mb: if surveyed.is_some() { site.line_mb } else { 0 },
            counts_cores: link.is_none_or(|link| link.is_joining() || link.counts_cores),
            heard_at: joined.map_or(Time::ZERO, |timing| timing.heard_at),
            seen_at: joined.map_or(Time::ZERO, |timing| timing.seen_at),
            ready_at: timing.map_or(Time::ZERO, |timing| timing.ready_at),
        }
    }
}

impl Outlook<'_> {
    /// Whether its RM would take the group's asks, as far as we know.
    pub(super) fn suits(&self, group: &Group) -> bool {
        let labelled = group.label.is_empty() || self.info.labels.as_ref().is_none_or(|it| it.contains(&group.label));
        labelled && self.info.largest_container.as_ref().is_none_or(|largest| group.size.fits_in(largest))
    }

    /// How many more of the group's containers fit.
    pub(super) fn room_for(&self, group: &Group) -> Option<u32> {
        self.fitting(group, self.room.as_ref()?)
    }

    pub(super) fn surveyed_room_for(&self, group: &Group) -> u32 {
        self.surveyed.and_then(|room| self.fitting(group, room)).unwrap_or(0)
    }

    fn fitting(&self, group: &Group, room: &Resources) -> Option<u32> {
        if !group.needs_common_room() {
            return None;
        }
        let counted = group.size.iter().take(if self.counts_cores { usize::MAX } else { 1 });
        let fitting = counted.filter(|(_, amount)| *amount > 0).map(|(name, amount)| room.get(name).max(0) / amount);
        Some(fitting.fold(i64::from(u32::MAX), i64::min) as u32)
    }

    pub(super) fn is_surveyed(&self) -> bool {
        self.surveyed.is_some()
    }

    pub(super) fn has_memory_for(&self, group: &Group) -> bool {
        self.room.as_ref().is_some_and(|room| room.memory_mb >= group.size.memory_mb)
    }

    pub(super) fn take_room(&mut self, group: &Group, count: u32) {
        let count = i64::from(self.room_for(group).map_or(0, |room| room.min(count)));
        let Some(room) = &mut self.room else { return };
        for (name, amount) in group.size.iter() {
            let left = room.get(name).saturating_sub(amount.max(0).saturating_mul(count));
            *room = std::mem::take(room).with(name, left);
        }
    }
}
