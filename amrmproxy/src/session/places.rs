//! Which sub-clusters own the hosts and racks that the AM names, and when to ask a Router again.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::{ANY, Group, Ledger, is_rack};
use super::{HOME, SiteIndex, Time};

/// How long new asks wait to learn where their hosts are, before they go home.
const LOOK_UP_WAIT: Duration = Duration::from_secs(1);
const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// A slow Router is asked less often, or thousands of jobs would keep it slow.
const REST_TO_WAIT: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(10);
const ROOM_GOES_STALE: Duration = Duration::from_secs(5);
const OWNERS_GO_STALE: Duration = Duration::from_secs(30);
/// Keeps a survey well under gRPC's message limit.
const PLACES_PER_SURVEY: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Places {
    /// No owners means that no sub-cluster has it.
    owners: HashMap<String, Vec<SiteIndex>>,
    #[serde(skip)]
    to_look_up: HashSet<String>,
    #[serde(skip)]
    refresh_at: Time,
    /// The survey under way: when it left, and the places in it.
    #[serde(skip)]
    asking: Option<(Time, Vec<String>)>,
    /// When the last survey ended, and whether it was answered.
    #[serde(skip)]
    last: Option<(Time, bool)>,
    #[serde(skip)]
    last_took: Duration,
}

impl Places {
    pub(super) fn owners(&self, place: &str) -> &[SiteIndex] {
        self.owners.get(place).map_or(&[], Vec::as_slice)
    }

    /// Whether a site hears of asks for this place. An RM grants a host only along with its rack, so a rack without
    /// a known owner goes everywhere.
    pub(super) fn concerns(&self, place: &str, site: SiteIndex) -> bool {
        match self.owners(place) {
            [] => site == HOME || is_rack(place),
            owners => owners.contains(&site),
        }
    }

    /// A record leaves the last sites out, so their places must be looked up again.
    pub(super) fn forget_sites_from(&mut self, first: SiteIndex) {
        self.owners.retain(|_, owners| owners.iter().all(|site| *site < first));
    }

    pub(super) fn note(&mut self, place: &str) {
        if place != ANY && !self.owners.contains_key(place) && !self.to_look_up.contains(place) {
            self.to_look_up.insert(place.to_owned());
        }
    }

    /// Whether a Router is about to say where some of the group's places are.
    pub(super) fn is_looking_up(&self, group: &Group, now: Time) -> bool {
        let hopeful = match &self.asking {
            Some((since, _)) => now < *since + LOOK_UP_WAIT,
            None => !self.to_look_up.is_empty(),
        };
        hopeful && !self.last_failed() && group.located().any(|(place, _)| !self.owners.contains_key(place))
    }

    pub(super) fn room_is_fresh(&self, now: Time) -> bool {
        self.last.is_some_and(|(at, answered)| answered && now < at + ROOM_GOES_STALE)
    }

    fn last_failed(&self) -> bool {
        self.last.is_some_and(|(_, answered)| !answered)
    }

    /// Drops the places that are no longer asked for, and looks the others up again: nodes come and go.
    pub(super) fn refresh(&mut self, ledger: &Ledger, now: Time) {
        if now >= self.refresh_at && !(self.owners.is_empty() && self.to_look_up.is_empty())
            || self.refresh_at.is_zero()
        {
            self.refresh_at = now + OWNERS_GO_STALE;
            self.to_look_up = ledger.places().map(str::to_owned).collect();
            self.owners.retain(|place, _| self.to_look_up.contains(place));
        }
    }

    pub(super) fn is_survey_due(&self, needs_room: bool, now: Time) -> bool {
        let rest = (self.last_took * REST_TO_WAIT).clamp(SURVEY_INTERVAL, LONGEST_REST);
        let rested = self.last.is_none_or(|(at, _)| now >= at + rest);
        let due = if self.to_look_up.is_empty() { needs_room && rested } else { rested || !self.last_failed() };
        due && self.asking.is_none()
    }

    /// Returns the places to ask about.
    pub(super) fn start_survey(&mut self, now: Time) -> Vec<String> {
        let places: Vec<_> = self.to_look_up.extract_if(|_| true).take(PLACES_PER_SURVEY).collect();
        self.asking = Some((now, places.clone()));
        places
    }

    /// Returns whether any place has other owners now.
    pub(super) fn end_survey(&mut self, owners_of: Option<impl Fn(&str) -> Vec<SiteIndex>>, now: Time) -> bool {
        let (since, places) = self.asking.take().unwrap_or((now, Vec::new()));
        (self.last, self.last_took) = (Some((now, owners_of.is_some())), now - since);
        let Some(owners_of) = owners_of else {
            self.to_look_up.extend(places);
            return false;
        };
        let mut changed = false;
        for place in places {
            let owners = owners_of(&place);
            changed |= self.owners(&place) != owners;
            self.owners.insert(place, owners);
        }
        changed
    }
}
