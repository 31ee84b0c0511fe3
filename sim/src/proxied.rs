//! An AM behind the proxy's real session. This plays the Routers and the network, on which calls take next to no time.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use plait_amrmproxy::session::{Action, Input, Method, Opened, Session, Settings, Survey, View};
use plait_gpg::Plan;
use plait_policy::{SubclusterId, Usage, full_queue_name};
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, ApplicationId, ContainerId, RegisterApplicationMasterRequest, Token,
};
use prost::Message;

use crate::Millis;
use crate::sites::Site;

/// How long a Router and an RM take to start a secondary.
const OPENING_MS: Millis = 1000;
/// An answer must come after its question, or a session would not know that the RM has heard it.
const CALL: Duration = Duration::from_nanos(1);
/// Far more than the calls of one step add up to, so that they do not push a timer into the next step.
const SLACK: Duration = Duration::from_millis(1);

/// What a session can reach.
pub(crate) struct Network<'a> {
    pub now: Millis,
    pub sites: &'a mut [Site],
    pub plan: &'a Plan,
    pub usage: &'a mut BTreeMap<ApplicationId, Usage>,
}

pub(crate) struct Proxied {
    session: Session,
    clock: Duration,
    view: View,
    /// The secondaries being opened, each with the time at which it is ready.
    opening: Vec<(Millis, SubclusterId)>,
    reply: Option<Bytes>,
    /// The AM waits for an answer.
    is_calling: bool,
}

impl Network<'_> {
    fn site(&mut self, id: &SubclusterId) -> &mut Site {
        self.sites.iter_mut().find(|site| site.id == *id).expect("a session knows only the sites of its view")
    }

    fn time(&self) -> Duration {
        Duration::from_millis(self.now as u64)
    }
}

impl Proxied {
    pub(crate) fn register(
        network: &mut Network<'_>,
        (container, token): (ContainerId, Token),
        home: SubclusterId,
        view: View,
        settings: Settings,
    ) -> Self {
        let session = Session::new(container, token, home, settings, network.time());
        let mut proxied =
            Self { session, clock: network.time(), view, opening: Vec::new(), reply: None, is_calling: false };
        let body = RegisterApplicationMasterRequest::default().encode_to_vec().into();
        proxied.feed(network, Input::Master { call: 0, method: Method::Register, body });
        proxied.reply = None;
        proxied
    }

    pub(crate) fn is_metered(&self) -> bool {
        self.view.rules.metering.is_some()
    }

    pub(crate) fn is_calling(&self) -> bool {
        self.is_calling
    }

    pub(crate) fn show(&mut self, network: &mut Network<'_>, view: View) {
        self.view = view.clone();
        self.feed(network, Input::View(view));
    }

    pub(crate) fn allocate(&mut self, network: &mut Network<'_>, request: AllocateRequest) {
        self.is_calling = true;
        self.feed(network, Input::Master { call: 0, method: Method::Allocate, body: request.encode_to_vec().into() });
    }

    /// Lets time pass, and gives the reply to the AM's heartbeat if that has come.
    pub(crate) fn advance(&mut self, network: &mut Network<'_>) -> Option<AllocateResponse> {
        let (now, application) = (network.now, self.session.attempt().application_id);
        while let Some(at) = self.opening.iter().position(|(ready_at, _)| now >= *ready_at) {
            let (_, subcluster) = self.opening.remove(at);
            let queue = self.view.subclusters.iter().find(|it| it.id == subcluster).map_or("", |it| &it.queue);
            let outcome = match network.site(&subcluster).open_secondary(now, application, queue) {
                Some(token) => Opened::Secondary { token, places: Vec::new() },
                None => Opened::Refused("its ResourceManager does not take it".into()),
            };
            self.feed(network, Input::Opened { subcluster, outcome });
        }
        let deadline = self.session.deadline();
        if network.time() + SLACK >= deadline {
            self.clock = self.clock.max(deadline);
            self.feed(network, Input::Tick);
        }
        self.reply.take().map(|reply| AllocateResponse::decode(reply).expect("a session encodes its replies"))
    }

    fn feed(&mut self, network: &mut Network<'_>, input: Input) {
        self.clock = self.clock.max(network.time());
        self.session.handle(input, self.clock);
        while let Some(action) = self.session.poll() {
            if let Some(answer) = self.carry_out(network, action) {
                self.clock += CALL;
                self.session.handle(answer, self.clock);
            }
        }
    }

    fn carry_out(&mut self, network: &mut Network<'_>, action: Action) -> Option<Input> {
        let (now, application) = (network.now, self.session.attempt().application_id);
        match action {
            Action::Call { subcluster, method, body } => {
                let result = network.site(&subcluster).serve(now, self.session.route(&subcluster)?.0, method, body);
                return Some(Input::Answered { subcluster, result });
            }
            Action::Watch => return Some(Input::View(self.view.clone())),
            Action::Survey { queues, places } => return Some(Input::Surveyed(Some(survey(network, queues, places)))),
            Action::Publish { subcluster, .. } => return Some(Input::Published { subcluster, stored: true }),
            Action::Verify => return Some(Input::Verified(Ok(()))),
            Action::Meter(usage) => {
                network.usage.remove(&application);
                network.usage.extend(usage.map(|usage| (application, *usage)));
                return Some(Input::Metered(network.plan.allowances.get(&application).cloned()));
            }
            Action::Open { subcluster, .. } => self.opening.push((now + OPENING_MS, subcluster)),
            Action::Reply { result, .. } => (self.reply, self.is_calling) = (result.ok(), false),
            Action::Save | Action::Report { .. } | Action::End => {}
        }
        None
    }
}

fn survey(network: &mut Network<'_>, queues: Vec<(SubclusterId, String)>, places: Vec<String>) -> Survey {
    let room =
        queues.into_iter().map(|(id, queue)| (id.clone(), network.site(&id).snapshot.room(&full_queue_name(&queue))));
    let room = room.collect();
    let owners = places.into_iter().filter_map(|place| {
        let name = place.strip_prefix('/').or(place.split_once('.').map(|(_, name)| name))?;
        let owner = network.sites.iter().find(|site| site.id.as_str() == name)?;
        Some((place.clone(), vec![owner.id.clone()]))
    });
    Survey { room, owners: owners.collect() }
}
