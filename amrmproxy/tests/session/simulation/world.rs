//! Virtual time, the order of a run, and the life of each attempt's AM.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use plait_amrmproxy::session::{CallId, Input, Method, Time};
use plait_ipc::{CallError, Exception, class};
use plait_proto::yarn::Token;
use rand::{RngExt, SeedableRng};

use super::Random;
use super::faults::{CALL_TIMEOUT, federation};
use super::master::Master;
use super::proxy::{Process, Proxy};
use crate::model::rm::{APPLICATION, Rm};
use crate::model::router::{self, Errand, Router};

const STORM: Duration = Duration::from_secs(14);
const CALM_LIMIT: Duration = Duration::from_secs(150);

pub(super) enum Event {
    Fault,
    NodesReport,
    RmBack(usize),
    ProxyBack(usize),
    NextAttempt,
    /// Only the AM's latest wake-up or call counts, so each carries its number.
    MasterWakes(CallId),
    ToMaster(CallId, Result<Bytes, Exception>),
    FromMaster(Process, CallId, Method, Bytes),
    ToRm {
        rm: usize,
        life: u32,
        registrations: u32,
        token: Token,
        method: Method,
        body: Bytes,
        from: Process,
        call: CallId,
    },
    /// An answer or a time-out, whichever comes first.
    FromRm(Process, CallId, usize, Result<Bytes, CallError>),
    ToRouter(Process, Errand),
    ToSession(Process, Box<Input>),
    Timer(Process, Time),
}

pub(super) struct World {
    pub random: Random,
    pub stormy: bool,
    pub rms: Vec<Rm>,
    pub router: Router,
    pub now: Time,
    events: BTreeMap<(Time, u64), Event>,
    pub serial: u64,
    /// One for each attempt.
    pub proxies: Vec<Proxy>,
    pub master: Option<Master>,
    master_call: CallId,
    from_secondaries: u64,
    pub tracing: bool,
}

impl World {
    pub(super) fn new(seed: u64, tracing: bool) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let (rms, router) = federation(&mut random);
        let (now, events, proxies) = (Time::ZERO, BTreeMap::new(), Vec::new());
        let (serial, master, master_call, from_secondaries) = (0, None, 0, 0);
        Self {
            random,
            stormy: true,
            rms,
            router,
            now,
            events,
            serial,
            proxies,
            master,
            master_call,
            from_secondaries,
            tracing,
        }
    }

    /// Returns how many containers came from secondaries.
    pub(super) fn run(mut self) -> u64 {
        self.trace(format_args!("{:?}", self.router.rules));
        [Event::NextAttempt, Event::NodesReport, Event::Fault].into_iter().for_each(|it| self.after(Time::ZERO, it));
        self.run_until(|world| if world.now >= STORM { Ok(()) } else { Err(String::new()) });
        self.calm_down();
        self.run_until(Self::is_settled);

        self.master.as_mut().unwrap().finishing = true;
        self.run_until(Self::is_finished);
        self.kill_master_for_good();
        self.run_until(Self::is_forgotten);
        self.from_secondaries
    }

    /// The condition is checked whenever the nodes report.
    fn run_until(&mut self, condition: impl Fn(&Self) -> Result<(), String>) {
        let limit = self.now + CALM_LIMIT;
        loop {
            let ((time, _), event) = self.events.pop_first().unwrap();
            let check = matches!(event, Event::NodesReport);
            self.now = time;
            self.happen(event);
            match check.then(|| condition(self)) {
                Some(Ok(())) => return,
                Some(Err(complaint)) => assert!(self.now < limit, "{complaint}"),
                None => {}
            }
        }
    }

    pub(super) fn after(&mut self, delay: Duration, event: Event) {
        self.serial += 1;
        self.events.insert((self.now + delay, self.serial), event);
    }

    pub(super) fn send(&mut self, event: Event) {
        self.transit().into_iter().zip([event]).for_each(|(delay, event)| self.after(delay, event));
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Fault if self.stormy => {
                self.break_something();
                let pause = self.pause(900);
                self.after(pause, Event::Fault);
            }
            Event::Fault => {}
            Event::NodesReport => {
                for rm in self.rms.iter_mut().filter(|rm| rm.up) {
                    let node = self.random.random_range(0..rm.nodes.len());
                    while rm.schedule(node) && self.random.random_bool(0.7) {}
                }
                let pause = if self.master.is_some() { self.pause(300) } else { self.pause(2000) };
                self.after(pause, Event::NodesReport);
            }
            Event::RmBack(rm) => {
                self.rms[rm].up = true;
                self.push_views();
            }
            Event::ProxyBack(node) => self.restart_proxy(node),
            Event::NextAttempt => self.start_attempt(),
            Event::MasterWakes(call) if call == self.master_call => self.master_calls(),
            Event::ToMaster(call, result) if call == self.master_call => self.master_hears(result),
            Event::MasterWakes(_) | Event::ToMaster(..) => {}
            Event::FromMaster(process, call, method, body) => self.proxy_hears(process, call, method, body),
            Event::ToRm { rm, life, registrations, token, method, body, from, call } => {
                let overtaken = method == Method::Allocate && self.rms[rm].registrations != registrations;
                if self.rms[rm].up && self.rms[rm].life == life && !overtaken {
                    let result = self.rms[rm].call(&token, method, body.clone());
                    self.trace_call(format_args!("proxy{} to sc{rm}", from.node + 1), method, &body, &result);
                    self.check_releases(rm);
                    self.send(Event::FromRm(from, call, rm, result.map_err(CallError::Remote)));
                }
            }
            Event::FromRm(process, call, rm, result) => {
                if self.proxies[process.node].open_calls.remove(&call) {
                    self.feed(process, Input::Answered { subcluster: router::id(&self.rms[rm]), result });
                }
            }
            Event::ToRouter(process, errand) => {
                let attempt = self.proxies[process.node].container.app_attempt_id;
                let answer = self.router.serve(attempt, &errand, &mut self.rms);
                self.trace(format_args!("proxy{} to the Router, up {}: {errand:?}", process.node + 1, self.router.up));
                // Views come in order, on a stream.
                let (delay, answer) = match self.transit() {
                    _ if matches!(errand, Errand::View) => (Duration::ZERO, answer),
                    Some(delay) => (delay, answer),
                    None => (CALL_TIMEOUT, router::failure(&errand, &self.rms)),
                };
                self.after(delay, Event::ToSession(process, Box::new(answer)));
            }
            Event::ToSession(process, input) => self.feed(process, *input),
            Event::Timer(process, time) => {
                let proxy = &mut self.proxies[process.node];
                if proxy.life == process.life && proxy.timer.take_if(|timer| *timer == time).is_some() {
                    self.feed(process, Input::Tick);
                }
            }
        }
    }

    fn start_attempt(&mut self) {
        let attempt = APPLICATION.attempt(self.proxies.len() as i32 + 1);
        let container = self.rms[0].start_attempt(attempt, self.router.rules.keep_containers);
        let launch_token = self.rms[0].newest_token().unwrap();
        self.trace(format_args!("{attempt} starts"));
        self.master = Some(Master::new(attempt, launch_token.clone()));
        self.proxies.push(Proxy { container, launch_token, up: true, ..Proxy::default() });
        self.master_calls();
    }

    fn kill_master_for_good(&mut self) {
        self.from_secondaries += self.master.take().map_or(0, |master| master.from_secondaries);
        self.master_call = 0;
    }

    pub(super) fn kill_master(&mut self) {
        if self.master.is_some() {
            self.kill_master_for_good();
            let pause = self.pause(3000);
            self.after(pause, Event::NextAttempt);
        }
    }

    fn master_calls(&mut self) {
        let Some(master) = self.master.as_mut().filter(|master| !master.unregistered) else { return };
        if self.stormy && master.registered && master.calling.is_none() {
            (0..2).for_each(|_| master.change_its_mind(&self.rms, &mut self.random));
        }
        let (method, body) = master.next_call();
        let process = self.current_process();
        self.serial += 1;
        self.master_call = self.serial;
        for delay in self.copies() {
            self.after(delay, Event::FromMaster(process, self.master_call, method, body.clone()));
        }
        self.after(CALL_TIMEOUT, Event::MasterWakes(self.master_call));
    }

    fn master_hears(&mut self, result: Result<Bytes, Exception>) {
        let (method, body) = self.master.as_ref().unwrap().calling.clone().unwrap();
        self.trace_call(format_args!("AM"), method, &body, &result);
        match result {
            Ok(reply) => self.master.as_mut().unwrap().answered(reply, &mut self.rms, &mut self.random),
            Err(exception) if exception.is(class::RETRIABLE) => return,
            // An RM answers a registration once, so a direct AM would fail here too.
            Err(exception) if method == Method::Register && exception.message.contains("already registered") => {
                return self.kill_master();
            }
            Err(exception) => panic!("the AM gets {exception}"),
        }
        self.serial += 1;
        self.master_call = self.serial;
        let pause = self.pause(1000);
        self.after(pause, Event::MasterWakes(self.master_call));
    }
}
