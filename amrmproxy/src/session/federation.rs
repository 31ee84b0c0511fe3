//! What the Routers say of the federation, and what a session asks of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use plait_policy::{Resources, SpanKind, SubclusterId};
use plait_proto::yarn::RegisterApplicationMasterResponse;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::master::PRESENCE;
use super::{Action, HOME, Metering, Notice, Opened, Session, SiteIndex, Time};

/// A later attempt leaves the secondaries alone for this long, by when the earlier one's proxy has fallen silent.
const TAKE_OVER_AFTER: Duration = PRESENCE.saturating_add(Duration::from_millis(500));
const PUBLISH_RETRY: Duration = Duration::from_secs(2);

/// The federation as one attempt may use it.
#[derive(Debug, Clone, Default)]
pub struct View {
    pub rules: Rules,
    /// Most jobs of a node are told the same of a sub-cluster, and share it.
    pub subclusters: Vec<Arc<Subcluster>>,
    /// A later attempt has taken the secondaries, or the application has ended.
    pub superseded: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub kind: SpanKind,
    pub headroom_alpha: f64,
    /// The home counts.
    pub max_subclusters: Option<usize>,
    pub keep_containers: bool,
    /// Present while the job is under quota.
    pub metering: Option<Metering>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subcluster {
    pub id: SubclusterId,
    pub schedulers: Vec<String>,
    /// At zero it gets no new asks, unless it is the home and nothing else will do.
    pub weight: f64,
    /// Whether the Routers reach it.
    pub available: bool,
    pub has_secondary: bool,
    pub queue: String,
    pub largest_container: Option<Resources>,
    pub labels: Option<BTreeSet<String>>,
}

impl Subcluster {
    /// One that is open to anything, and of which nothing more is known.
    pub fn new(id: SubclusterId) -> Self {
        Self {
            id,
            schedulers: Vec::new(),
            weight: 1.0,
            available: true,
            has_secondary: false,
            queue: String::new(),
            largest_container: None,
            labels: None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Survey {
    pub room: BTreeMap<SubclusterId, Resources>,
    /// A place that no sub-cluster has is left out.
    pub owners: BTreeMap<String, Vec<SubclusterId>>,
}

/// A sub-cluster, and our link to it once there is one.
#[derive(Serialize, Deserialize)]
pub(super) struct Site {
    pub info: Arc<Subcluster>,
    /// It was in the latest view.
    pub listed: bool,
    pub link: Option<Box<Link>>,
    pub publication: Publication,
    /// From the latest survey.
    #[serde(skip)]
    pub room: Option<Resources>,
    /// The memory that the queue waited for in that survey, less what this job has been granted since.
    #[serde(skip)]
    pub line_mb: i64,
}

/// Whether the Routers' record of a secondary needs bringing up to date.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Publication {
    pub due: bool,
    in_flight: bool,
    #[serde(skip)]
    not_before: Time,
}

impl Site {
    pub(super) fn new(info: Arc<Subcluster>) -> Self {
        Self { info, listed: true, link: None, publication: Publication::default(), room: None, line_mb: 0 }
    }

    pub(super) fn home(id: SubclusterId, link: Link) -> Self {
        Self { link: Some(Box::new(link)), ..Self::new(Arc::new(Subcluster::new(id))) }
    }

    pub(super) fn resume(&mut self) {
        self.publication.due |= std::mem::take(&mut self.publication.in_flight);
        self.link.iter_mut().for_each(|link| link.resume());
    }

    /// Whether it counts towards `max_subclusters`.
    pub(super) fn is_touched(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_closed() && !link.failed_to_open())
    }
}

impl Session {
    pub(super) fn on_view(&mut self, mut view: View) {
        if view.superseded {
            return self.on_superseded();
        }
        self.rules = Some(view.rules);
        self.sites[HOME + 1..].iter_mut().for_each(|site| site.listed = false);
        self.sites.reserve_exact(view.subclusters.len().saturating_sub(self.sites.len()));
        let mut index = HOME;
        self.weighted_end = HOME + 1;
        // New sites with a weight get the lowest indexes, which keeps both ends low.
        view.subclusters.sort_by_key(|info| info.weight <= 0.0);
        for info in view.subclusters {
            // Each view lists them in the same order, so the search starts at the last one found.
            let known = (index..self.sites.len()).chain(0..index).find(|site| self.sites[*site].info.id == info.id);
            index = known.unwrap_or_else(|| {
                self.sites.push(Site::new(info.clone()));
                self.sites.len() - 1
            });
            match &self.sites[index].link {
                _ if index == HOME => {}
                None if info.has_secondary => self.add_link(index),
                // The store has lost it, and nobody else could end it.
                Some(link) if link.token.is_some() && !info.has_secondary => self.sites[index].publication.due = true,
                _ => {}
            }
            if info.weight > 0.0 {
                self.weighted_end = self.weighted_end.max(index + 1);
            }
            let site = &mut self.sites[index];
            (site.info, site.listed) = (info, true);
        }
        // Only a job that spans needs its view when no Router is up.
        self.unsaved |= self.links().count() > 1;
    }

    /// Whether a secondary of an earlier attempt is about to list its containers.
    pub(super) fn is_taking_over(&self) -> bool {
        self.links().any(|(site, link)| site != HOME && link.is_joining() && !link.is_lagging(self.now))
    }

    /// The queue that the home has put the application in.
    pub fn queue(&self) -> String {
        self.welcome().queue
    }

    fn welcome(&self) -> RegisterApplicationMasterResponse {
        RegisterApplicationMasterResponse::decode(self.master.confirmation.clone().unwrap_or_default())
            .unwrap_or_default()
    }

    pub(super) fn may_span(&self) -> bool {
        let spans = self.rules.as_ref().is_some_and(|rules| rules.kind != SpanKind::Home);
        spans && self.sites[HOME + 1..self.weighted_end].iter().any(|site| site.listed && site.info.weight > 0.0)
    }

    pub(super) fn ask_routers(&mut self) {
        self.places.refresh(&self.ledger, self.now);
        let has_asks = self.placement.has_asks();
        if has_asks && self.places.is_survey_due(self.placement.needs_room(), self.now) && self.may_span() {
            let places = self.places.start_survey(self.now);
            let listed = self.sites.iter().filter(|site| site.listed && site.info.weight > 0.0);
            let queues = listed.map(|site| (site.info.id.clone(), site.info.queue.clone())).collect();
            self.actions.push_back(Action::Survey { queues, places });
        }
        for site in HOME + 1..self.linked_end {
            self.open_if_due(site, has_asks);
            self.publish_if_due(site);
        }
    }

    fn open_if_due(&mut self, index: SiteIndex, has_asks: bool) {
        let site = &self.sites[index];
        let Some(link) = &site.link else { return };
        let usable = || has_asks && site.info.weight > 0.0 && site.info.available && self.spare_subclusters() > 0;
        let wanted = !link.failed_to_open() || site.info.has_secondary || usable();
        let now = self.now;
        if wanted && self.link(index).start_opening(now) {
            let acls = self.welcome().application_acls;
            self.actions.push_back(Action::Open { subcluster: self.sites[index].info.id.clone(), acls });
        }
    }

    /// How many more sub-clusters the job may touch.
    pub(super) fn spare_subclusters(&self) -> usize {
        let most = self.rules.as_ref().and_then(|rules| rules.max_subclusters).unwrap_or(usize::MAX);
        most.saturating_sub(self.sites[..self.linked_end].iter().filter(|site| site.is_touched()).count())
    }

    pub(super) fn on_opened(&mut self, subcluster: &SubclusterId, outcome: Opened) {
        let Some(site) = self.index_of(subcluster) else { return };
        match outcome {
            Opened::Secondary { token, places } => {
                let is_later = self.attempt.attempt_id > 1;
                let not_before = if is_later { self.lifetime.started_at + TAKE_OVER_AFTER } else { self.now };
                self.link(site).opened(token, not_before);
                self.link(site).told.doubt_blacklist(places);
                self.report(site, Notice::Joined);
                self.unsaved = true;
            }
            Opened::Refused(cause) => self.close_secondary(site, cause),
            Opened::NotNow(cause) => {
                let now = self.now;
                if self.link(site).failed(now) {
                    self.report(site, Notice::Unreachable(cause));
                }
            }
        }
    }

    fn publish_if_due(&mut self, index: SiteIndex) {
        let Site { info, link: Some(link), publication, .. } = &mut self.sites[index] else { return };
        if publication.due && !publication.in_flight && self.now >= publication.not_before {
            (publication.due, publication.in_flight) = (false, true);
            self.actions.push_back(Action::Publish { subcluster: info.id.clone(), token: link.token.clone() });
        }
    }

    pub(super) fn on_published(&mut self, subcluster: &SubclusterId, stored: bool) {
        let Some(site) = self.index_of(subcluster) else { return };
        let publication = &mut self.sites[site].publication;
        publication.in_flight = false;
        if !stored {
            (publication.due, publication.not_before) = (true, self.now + PUBLISH_RETRY);
        }
    }

    pub(super) fn on_survey(&mut self, survey: Option<Survey>) {
        let sites = &self.sites;
        let owners_of = survey.as_ref().map(|survey| {
            |place: &str| {
                let owners = survey.owners.get(place).map_or(&[][..], Vec::as_slice);
                (0..sites.len()).filter(|site| owners.contains(&sites[*site].info.id)).collect()
            }
        });
        if self.places.end_survey(owners_of, self.now) {
            self.review_links();
        }
        if let Some(mut survey) = survey {
            for site in &mut self.sites {
                site.room = survey.room.remove(&site.info.id);
                site.line_mb = site.room.as_ref().map_or(0, |room| room.memory_mb.saturating_neg());
            }
        }
    }
}
