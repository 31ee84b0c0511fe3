//! One AM attempt's dealings with every ResourceManager, as a state machine with no I/O and no clock.
//!
//! Give a [`Session`] one [`Input`] with the time, then carry out what [`Session::poll`] yields, in order. Give it
//! [`Input::Tick`] when [`Session::deadline`] comes. Every action that names an input as its answer must get one.
//!
//! | File | Holds |
//! |---|---|
//! | `master` | The AM's three calls, and the rules of its response ids |
//! | `ledger` | What the AM still wants |
//! | `allowance` | Global quota: usage, caps on asks and headroom, and recalled containers |
//! | `withheld` | Scheduling requests and container increases, until the cap lets them through |
//! | `placement` | Which sub-cluster is asked for how much, and when asks move |
//! | `link` | The protocol towards one RM, and what that RM has been told |
//! | `answers` | What follows from an RM's answer: grants, completions, refusals, losses |
//! | `containers`, `nodes` | Who granted which id, and on which nodes |
//! | `outbox` | The merged reply |
//! | `federation`, `places` | What the Routers say: policy, members, room, owners of hosts |
//! | `lifetime` | Finishing, and noticing that the AM is gone |
//! | `recovery` | The record that carries all this over a restart |

mod allowance;
mod answers;
mod containers;
mod events;
mod federation;
mod ledger;
mod lifetime;
mod link;
mod master;
mod messages;
mod nodes;
mod outbox;
mod placement;
mod places;
mod recovery;
mod withheld;

use std::collections::VecDeque;
use std::time::Duration;

use plait_policy::SubclusterId;
use plait_proto::yarn::{ApplicationAttemptId, ContainerId, Token};
use serde::{Deserialize, Serialize};

pub use allowance::Metering;
pub use events::{Action, CallId, Input, Method, Notice, Opened};
pub use federation::{Rules, Subcluster, Survey, View};
pub use recovery::BadRecord;

use allowance::Meter;
use containers::Containers;
use federation::Site;
use ledger::Ledger;
use lifetime::Lifetime;
use link::{Context, Link, Request};
use master::Master;
use nodes::Nodes;
use outbox::Outbox;
use placement::Placement;
use places::Places;
use withheld::Withheld;

/// Time since any fixed moment. It need not survive a restart.
pub type Time = Duration;

/// A sub-cluster's index in [`Session::sites`]. Sites are never taken out, so it is stable.
type SiteIndex = usize;
const HOME: SiteIndex = 0;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How long a secondary's RM may be silent before its containers are reported as lost.
    pub lost_after: Duration,
}

impl Default for Settings {
    /// As long as an RM waits for a silent node.
    fn default() -> Self {
        Self { lost_after: Duration::from_secs(600) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    attempt: ApplicationAttemptId,
    master: Master,
    ledger: Ledger,
    withheld: Withheld,
    containers: Containers,
    nodes: Nodes,
    outbox: Outbox,
    /// Absent until a Router has answered. The job then runs at home.
    rules: Option<Rules>,
    #[serde(serialize_with = "recovery::store_sites", deserialize_with = "recovery::restore_sites")]
    sites: Vec<Site>,
    /// No site from this index on has a link. Most jobs use few of many, and a heartbeat looks no further.
    #[serde(skip)]
    linked_end: SiteIndex,
    /// No site from this index on has a weight.
    #[serde(skip)]
    weighted_end: SiteIndex,
    places: Places,
    lifetime: Lifetime,
    #[serde(skip)]
    placement: Placement,
    #[serde(skip)]
    meter: Option<Box<Meter>>,
    #[serde(skip)]
    settings: Settings,
    #[serde(skip)]
    actions: VecDeque<Action>,
    /// Something has changed that a restart must not forget.
    #[serde(skip)]
    unsaved: bool,
    /// What is wanted may differ from what the RMs were told.
    #[serde(skip)]
    review_due: bool,
    #[serde(skip)]
    now: Time,
}

impl Session {
    /// Starts a session for the AM that runs in `container` and holds `token`.
    pub fn new(container: ContainerId, token: Token, home: SubclusterId, settings: Settings, now: Time) -> Self {
        Self {
            attempt: container.app_attempt_id,
            master: Master::new(token.clone(), now),
            ledger: Ledger::default(),
            withheld: Withheld::default(),
            containers: Containers::around_master(container),
            nodes: Nodes::default(),
            outbox: Outbox::default(),
            rules: None,
            sites: vec![Site::home(home, Link::with_token(token))],
            linked_end: HOME + 1,
            weighted_end: HOME + 1,
            places: Places::default(),
            lifetime: Lifetime::starting(now),
            placement: Placement::default(),
            meter: None,
            settings,
            actions: VecDeque::new(),
            unsaved: false,
            review_due: false,
            now,
        }
    }

    pub fn attempt(&self) -> ApplicationAttemptId {
        self.attempt
    }

    pub fn home(&self) -> &SubclusterId {
        &self.sites[HOME].info.id
    }

    /// The tokens that the home has issued to this attempt, oldest first.
    pub fn master_tokens(&self) -> &[Token] {
        &self.master.tokens
    }

    /// The token with which to call a sub-cluster, and for a secondary its RM's addresses.
    pub fn route(&self, subcluster: &SubclusterId) -> Option<(&Token, &[String])> {
        let site = &self.sites[self.index_of(subcluster)?];
        Some((site.link.as_ref()?.token.as_ref()?, &site.info.schedulers))
    }

    pub fn handle(&mut self, input: Input, now: Time) {
        self.now = now;
        match input {
            Input::Master { call, method, body } => self.on_master(call, method, body),
            Input::Answered { subcluster, result } => self.on_answer(&subcluster, result),
            Input::View(view) => self.on_view(view),
            Input::RoutersAway => self.master.stop_waiting_for_routers(),
            Input::Surveyed(survey) => self.on_survey(survey),
            Input::Opened { subcluster, outcome } => self.on_opened(&subcluster, outcome),
            Input::Published { subcluster, stored } => self.on_published(&subcluster, stored),
            Input::Verified(result) => self.on_verified(result),
            Input::Metered(allowance) => self.on_metered(allowance),
            Input::Tick => {}
        }
        self.advance();
    }

    pub fn poll(&mut self) -> Option<Action> {
        // Nothing is stored on a token that the home has not yet accepted.
        if std::mem::take(&mut self.unsaved) && self.master.is_confirmed() {
            return Some(Action::Save);
        }
        self.actions.pop_front()
    }

    pub fn deadline(&self) -> Time {
        let links = self.links().filter(|(site, _)| self.may_call(*site)).map(|(_, link)| link.deadline());
        let metering = self.meter.as_ref().and_then(|meter| meter.deadline());
        let timers = links.chain([self.master.deadline(), metering]).flatten().filter(|due| *due > self.now);
        timers.fold(self.lifetime.deadline(), Time::min)
    }

    fn advance(&mut self) {
        self.meter();
        if self.is_running() && self.master.is_present(self.now) {
            self.give_up_on_silent_secondaries();
            self.pass_on_withheld();
            self.place_asks();
            self.ask_routers();
        }
        self.answer_master();
        self.call_rms();
        self.end_if_over();
    }

    /// Secondaries are called only while the AM itself calls. So the proxy of a dead attempt falls silent in time for
    /// the next one, even if no Router can tell it to.
    fn may_call(&self, site: SiteIndex) -> bool {
        let wanted = site == HOME || self.lifetime.is_finished() || self.master.is_present(self.now);
        wanted && !self.lifetime.has_failed()
    }

    fn call_rms(&mut self) {
        if std::mem::take(&mut self.review_due) {
            self.links_mut().for_each(|link| link.told.review());
        }
        for index in 0..self.linked_end {
            if self.sites[index].link.is_none() || !self.may_call(index) {
                continue;
            }
            let Site { info, link: Some(link), .. } = &mut self.sites[index] else { continue };
            let context = Context {
                site: index,
                registration: self.master.registration.as_ref(),
                finish: self.lifetime.finish_for(index),
                progress: self.master.progress,
                ledger: &self.ledger,
                placement: &self.placement,
                places: &self.places,
            };
            if let Some(Request { method, body, has_news }) = link.next_request(&context, self.now) {
                self.unsaved |= has_news;
                self.actions.push_back(Action::Call { subcluster: info.id.clone(), method, body });
            }
        }
    }

    fn index_of(&self, subcluster: &SubclusterId) -> Option<SiteIndex> {
        self.sites.iter().position(|site| site.info.id == *subcluster)
    }

    fn links(&self) -> impl Iterator<Item = (SiteIndex, &Link)> {
        self.sites[..self.linked_end]
            .iter()
            .enumerate()
            .filter_map(|(index, site)| Some((index, site.link.as_deref()?)))
    }

    fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.sites[..self.linked_end].iter_mut().filter_map(|site| site.link.as_deref_mut())
    }

    fn add_link(&mut self, site: SiteIndex) {
        self.sites[site].link.get_or_insert_default();
        self.linked_end = self.linked_end.max(site + 1);
    }

    fn link(&mut self, site: SiteIndex) -> &mut Link {
        self.sites[site].link.as_mut().expect("the home has a link, and so has any site that has been called")
    }

    /// Has every link compare what its RM was told with what is wanted now.
    fn review_links(&mut self) {
        self.review_due = true;
    }

    fn report(&mut self, site: SiteIndex, notice: Notice) {
        self.actions.push_back(Action::Report { subcluster: self.sites[site].info.id.clone(), notice });
    }
}
