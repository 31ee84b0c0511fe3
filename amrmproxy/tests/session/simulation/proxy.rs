//! The shell around each session: it carries out actions, and keeps the record over a crash.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use plait_amrmproxy::session::{Action, CallId, Input, Method, Notice, Session, Settings, Time};
use plait_ipc::CallError;
use plait_policy::SubclusterId;
use plait_proto::yarn::{ContainerId, Token};
use rand::RngExt;

use super::faults::CALL_TIMEOUT;
use super::world::{Event, World};
use crate::model::router::{self, Errand};

const SETTINGS: Settings = Settings { lost_after: Duration::from_secs(5) };

/// One life of the proxy on the node of one attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Process {
    pub node: usize,
    pub life: u32,
}

#[derive(Default)]
pub(super) struct Proxy {
    pub container: ContainerId,
    pub launch_token: Token,
    pub life: u32,
    pub up: bool,
    pub session: Option<Session>,
    pub record: Option<Vec<u8>>,
    pub watching: bool,
    pub open_calls: BTreeSet<CallId>,
    pub timer: Option<Time>,
    /// It has given up some sub-cluster's containers as lost.
    pub has_lost: bool,
    /// The secondaries that it has called. Routers end any others.
    pub joined: BTreeSet<usize>,
}

impl World {
    pub(super) fn current_process(&self) -> Process {
        let node = self.proxies.len() - 1;
        Process { node, life: self.proxies[node].life }
    }

    pub(super) fn proxy_hears(&mut self, process: Process, call: CallId, method: Method, body: Bytes) {
        let proxy = &mut self.proxies[process.node];
        if proxy.up && proxy.life == process.life {
            let (token, home) = (proxy.launch_token.clone(), router::id(&self.rms[0]));
            let session =
                proxy.session.get_or_insert_with(|| Session::new(proxy.container, token, home, SETTINGS, self.now));
            if let Some(master) = self.master.as_ref().filter(|master| master.attempt == session.attempt()) {
                assert!(session.master_tokens().contains(&master.token), "the proxy would not take the AM's token");
            }
            self.feed(process, Input::Master { call, method, body });
        }
    }

    pub(super) fn crash_proxy(&mut self) {
        let node = self.proxies.len() - 1;
        let proxy = &mut self.proxies[node];
        if std::mem::take(&mut proxy.up) {
            (proxy.session, proxy.watching, proxy.timer) = (None, false, None);
            proxy.open_calls.clear();
            let outage = self.pause(1500);
            self.after(outage, Event::ProxyBack(node));
        }
    }

    pub(super) fn restart_proxy(&mut self, node: usize) {
        let proxy = &mut self.proxies[node];
        (proxy.up, proxy.life) = (true, proxy.life + 1);
        proxy.session = proxy.record.as_ref().map(|record| Session::restore(record, SETTINGS, self.now).unwrap());
        let process = Process { node, life: proxy.life };
        self.feed(process, Input::Tick);
    }

    pub(super) fn push_views(&mut self) {
        for node in (0..self.proxies.len()).filter(|node| self.proxies[*node].watching).collect::<Vec<_>>() {
            let (process, delay) = (Process { node, life: self.proxies[node].life }, self.pause(200));
            self.after(delay, Event::ToRouter(process, Errand::View));
        }
    }

    pub(super) fn feed(&mut self, process: Process, input: Input) {
        let proxy = &mut self.proxies[process.node];
        let Some(mut session) = proxy.session.take_if(|_| proxy.life == process.life) else { return };
        session.handle(input, self.now);
        while let Some(action) = session.poll() {
            if !self.carry_out(process, &session, action) {
                return;
            }
        }
        let (proxy, deadline) = (&mut self.proxies[process.node], session.deadline());
        assert!(deadline > self.now, "the session spins");
        proxy.session = Some(session);
        if proxy.timer.is_none_or(|timer| deadline < timer) {
            proxy.timer = Some(deadline);
            self.after(deadline - self.now, Event::Timer(process, deadline));
        }
    }

    /// Returns whether the session goes on.
    fn carry_out(&mut self, process: Process, session: &Session, action: Action) -> bool {
        // The worst moment for a crash is between two actions.
        if self.stormy && process == self.current_process() && self.random.random_bool(0.002) {
            self.trace(format_args!("the proxy crashes between two actions"));
            self.crash_proxy();
            return false;
        }
        let proxy = &mut self.proxies[process.node];
        let index = |subcluster: &SubclusterId| self.rms.iter().position(|rm| rm.name == subcluster.as_str()).unwrap();
        let errand = match action {
            Action::End => {
                (proxy.record, proxy.watching, proxy.timer) = (None, false, None);
                proxy.life += 1;
                return false;
            }
            Action::Save => {
                // Nothing crashes after the storm, so its record would only cost time.
                if self.stormy || proxy.record.is_none() {
                    proxy.record = Some(session.record());
                }
                return true;
            }
            Action::Reply { call, result } => {
                self.send(Event::ToMaster(call, result));
                return true;
            }
            Action::Call { subcluster, method, body } => {
                let (rm, token) = (index(&subcluster), session.route(&subcluster).unwrap().0.clone());
                self.call_rm(process, rm, token, method, body);
                return true;
            }
            Action::Verify => {
                let result = self.rms[0].sign_in(session.route(session.home()).unwrap().0);
                self.after(
                    Duration::ZERO,
                    Event::ToSession(process, Box::new(Input::Verified(result.map(drop).map_err(Into::into)))),
                );
                return true;
            }
            Action::Report { subcluster, notice } => {
                proxy.has_lost |= matches!(notice, Notice::Lost { .. });
                self.trace(format_args!("proxy{} about {subcluster}: {notice}", process.node + 1));
                return true;
            }
            Action::Meter(_) => panic!("these jobs are under no quota"),
            Action::Watch => {
                proxy.watching = true;
                Errand::View
            }
            Action::Survey { places, .. } => Errand::Survey(places),
            Action::Open { subcluster, .. } => Errand::Open(index(&subcluster)),
            Action::Publish { subcluster, token } => Errand::Publish(index(&subcluster), token),
        };
        let delay = self.pause(30);
        self.after(delay, Event::ToRouter(process, errand));
        true
    }

    fn call_rm(&mut self, from: Process, rm: usize, token: Token, method: Method, body: Bytes) {
        self.serial += 1;
        let (call, life, registrations) = (self.serial, self.rms[rm].life, self.rms[rm].registrations);
        self.proxies[from.node].open_calls.insert(call);
        self.proxies[from.node].joined.extend(Some(rm).filter(|rm| *rm > 0));
        for delay in self.copies() {
            self.after(
                delay,
                Event::ToRm { rm, life, registrations, token: token.clone(), method, body: body.clone(), from, call },
            );
        }
        self.after(CALL_TIMEOUT, Event::FromRm(from, call, rm, Err(CallError::Unanswered("timed out".into()))));
    }
}
