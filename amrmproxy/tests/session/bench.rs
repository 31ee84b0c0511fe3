//! One session with model RMs that answer within a millisecond, unless a test makes them hang.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use plait_amrmproxy::session::{Action, CallId, Input, Method, Notice, Rules, Session, Settings, Time};
use plait_ipc::Exception;
use plait_policy::SubclusterId;
use plait_proto::yarn::*;
use prost::Message;

use crate::model::rm::{APPLICATION, Rm, size};
use crate::model::router::{self, Errand, Router};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) struct Bench {
    pub session: Session,
    pub now: Time,
    /// The first is the home.
    pub rms: Vec<Rm>,
    pub router: Router,
    pub hung: BTreeSet<usize>,
    /// Fields to append to an RM's next allocate reply.
    pub extras: BTreeMap<usize, Vec<u8>>,
    /// Each call that an RM has run.
    pub calls: Vec<(usize, Method, Bytes)>,
    pub notices: Vec<Notice>,
    pub surveys: usize,
    pub response_id: i32,
    pub record: Vec<u8>,
    pub replies: BTreeMap<CallId, Result<Bytes, Exception>>,
    unanswered: Vec<(usize, Method, Bytes)>,
    last_call: CallId,
}

pub(crate) fn ask(count: i32) -> AllocateRequest {
    let ask =
        ResourceRequest { resource_name: "*".into(), capability: size(1), num_containers: count, ..Default::default() };
    AllocateRequest { ask: vec![ask], ..AllocateRequest::default() }
}

impl Bench {
    /// RMs with so many free slots each, and an AM that has not called yet.
    pub(crate) fn new(slots: &[i64]) -> Self {
        let rm = |(index, slots): (usize, &i64)| {
            Rm::new(format!("sc{index}"), "/rack".into(), [*slots, 0], index as i64 * 1000)
        };
        let mut rms: Vec<_> = slots.iter().enumerate().map(rm).collect();
        let container = rms[0].start_attempt(APPLICATION.attempt(1), false);
        let (token, home) = (rms[0].newest_token().unwrap(), router::id(&rms[0]));
        Self {
            session: Session::new(container, token, home, Settings::default(), Time::ZERO),
            now: Time::ZERO,
            router: Router::new(Rules::default(), vec![1.0; rms.len()]),
            rms,
            hung: BTreeSet::new(),
            extras: BTreeMap::new(),
            calls: Vec::new(),
            notices: Vec::new(),
            surveys: 0,
            response_id: 0,
            record: Vec::new(),
            replies: BTreeMap::new(),
            unanswered: Vec::new(),
            last_call: 0,
        }
    }

    pub(crate) fn registered(mut self) -> Self {
        self.call(Method::Register, Bytes::new()).unwrap();
        self
    }

    pub(crate) fn restart_proxy(&mut self) {
        self.session = Session::restore(&self.record, Settings::default(), self.now).unwrap();
        self.feed(Input::Tick);
    }

    pub(crate) fn begin(&mut self, method: Method, body: Bytes) -> CallId {
        self.last_call += 1;
        self.feed(Input::Master { call: self.last_call, method, body });
        self.last_call
    }

    /// Lets time pass until the AM has its answer.
    pub(crate) fn call(&mut self, method: Method, body: Bytes) -> Result<Bytes, Exception> {
        let call = self.begin(method, body);
        while !self.replies.contains_key(&call) {
            self.now = self.session.deadline();
            self.feed(Input::Tick);
        }
        self.replies.remove(&call).unwrap()
    }

    /// A second passes, in which the RMs grant what they can. `extra` fields are appended to the request.
    pub(crate) fn raw_heartbeat(&mut self, request: AllocateRequest, extra: &[u8]) -> Result<Bytes, Exception> {
        self.now += SECOND;
        self.rms.iter_mut().for_each(|rm| while rm.schedule(0) {});
        let request = AllocateRequest { response_id: self.response_id, ..request }.encode_to_vec();
        let reply = self.call(Method::Allocate, [&request, extra].concat().into())?;
        self.response_id = AllocateResponse::decode(reply.clone()).unwrap().response_id;
        Ok(reply)
    }

    pub(crate) fn heartbeat(&mut self, request: AllocateRequest) -> AllocateResponse {
        let reply = AllocateResponse::decode(self.raw_heartbeat(request, &[]).unwrap()).unwrap();
        for container in &reply.allocated_containers {
            let mut lives = self.rms.iter_mut().filter_map(|rm| rm.live.get_mut(&container.id));
            lives.find(|live| live.container == *container).unwrap().started = true;
        }
        reply
    }

    /// Sends the request and then empty heartbeats, and joins the replies' lists.
    pub(crate) fn run(&mut self, request: AllocateRequest, seconds: usize) -> AllocateResponse {
        let requests = [request].into_iter().chain(std::iter::repeat(AllocateRequest::default())).take(seconds);
        let replies: Vec<_> = requests.flat_map(|request| self.heartbeat(request).encode_to_vec()).collect();
        AllocateResponse::decode(&*replies).unwrap()
    }

    pub(crate) fn spread(&self) -> Vec<usize> {
        self.rms.iter().map(|rm| rm.live.len()).collect()
    }

    /// All that one RM has been told since the log was last cleared, joined into one request.
    pub(crate) fn told(&self, rm: usize) -> Vec<u8> {
        let allocates = self.calls.iter().filter(|(index, method, _)| (*index, *method) == (rm, Method::Allocate));
        allocates.flat_map(|(.., body)| body.to_vec()).collect()
    }

    pub(crate) fn feed(&mut self, input: Input) {
        let mut inputs = vec![input];
        while let Some(input) = inputs.pop().or_else(|| self.next_answer()) {
            self.session.handle(input, self.now);
            while let Some(action) = self.session.poll() {
                inputs.extend(self.carry_out(action));
            }
        }
    }

    fn next_answer(&mut self) -> Option<Input> {
        let next = self.unanswered.iter().position(|(rm, ..)| !self.hung.contains(rm))?;
        let (rm, method, body) = self.unanswered.remove(next);
        let subcluster = router::id(&self.rms[rm]);
        self.now += Duration::from_millis(1);
        self.calls.push((rm, method, body.clone()));
        let mut result = self.rms[rm].call(self.session.route(&subcluster)?.0, method, body);
        if let (Method::Allocate, Ok(reply)) = (method, &mut result) {
            *reply = [reply.to_vec(), self.extras.remove(&rm).unwrap_or_default()].concat().into();
        }
        Some(Input::Answered { subcluster, result: result.map_err(Into::into) })
    }

    fn carry_out(&mut self, action: Action) -> Option<Input> {
        let index = |id: SubclusterId| self.rms.iter().position(|rm| rm.name == id.as_str()).unwrap();
        let mut errand = None;
        match action {
            Action::Save => self.record = self.session.record(),
            Action::Reply { call, result } => drop(self.replies.insert(call, result)),
            Action::Call { subcluster, method, body } => self.unanswered.push((index(subcluster), method, body)),
            Action::Report { notice, .. } => self.notices.push(notice),
            Action::Watch => errand = Some(Errand::View),
            Action::Survey { places, .. } => (errand, self.surveys) = (Some(Errand::Survey(places)), self.surveys + 1),
            Action::Open { subcluster, .. } => errand = Some(Errand::Open(index(subcluster))),
            Action::Publish { subcluster, token } => errand = Some(Errand::Publish(index(subcluster), token)),
            Action::Verify | Action::Meter(_) | Action::End => {}
        }
        Some(self.router.serve(self.session.attempt(), &errand?, &mut self.rms))
    }
}
