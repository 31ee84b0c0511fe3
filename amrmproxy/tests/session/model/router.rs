//! The Routers and their store, as one application's proxies see them.

use std::collections::BTreeMap;

use plait_amrmproxy::session::{Input, Opened, Rules, Subcluster, Survey, View};
use plait_policy::{Resources, SpanKind, SubclusterId};
use plait_proto::yarn::{ApplicationAttemptId, Token};

use super::rm::{Rm, SLOT_MB};

pub(crate) struct Router {
    pub up: bool,
    pub rules: Rules,
    pub weights: Vec<f64>,
    /// If set, surveys count what the queue waits for: the job's own asks, and so many slots for others.
    pub others_wait: Option<i64>,
    tokens: BTreeMap<usize, Token>,
    newest_attempt: i32,
}

/// What a proxy asks, with the indexes of RMs for sub-clusters.
#[derive(Debug, Clone)]
pub(crate) enum Errand {
    View,
    Survey(Vec<String>),
    Open(usize),
    Publish(usize, Option<Token>),
}

pub(crate) fn id(rm: &Rm) -> SubclusterId {
    rm.name.parse().unwrap()
}

impl Router {
    pub(crate) fn new(rules: Rules, weights: Vec<f64>) -> Self {
        Self { up: true, rules, weights, others_wait: None, tokens: BTreeMap::new(), newest_attempt: 0 }
    }

    /// Whether the job may have asks there, now or by opening a secondary.
    pub(crate) fn allows(&self, index: usize, rms: &[Rm]) -> bool {
        let touched = rms.iter().filter(|rm| rm.attempt.is_some()).count();
        let may_open = self.rules.max_subclusters.is_none_or(|most| touched < most) && !rms[index].spent;
        let spans = self.rules.kind != SpanKind::Home;
        self.weights[index] > 0.0 && (index == 0 || (spans && (rms[index].attempt.is_some() || may_open)))
    }

    pub(crate) fn serve(&mut self, attempt: ApplicationAttemptId, errand: &Errand, rms: &mut [Rm]) -> Input {
        let vouched = rms[0].up && rms[0].attempt.as_ref().is_some_and(|current| current.id == attempt);
        match errand {
            _ if !self.up => failure(errand, rms),
            Errand::View => Input::View(self.view(attempt, rms)),
            Errand::Survey(places) => Input::Surveyed(Some(survey(places, rms, self.others_wait))),
            Errand::Open(index) | Errand::Publish(index, _) if !vouched || !rms[*index].up => failure(errand, rms),
            Errand::Open(index) => {
                self.newest_attempt = attempt.attempt_id;
                Input::Opened { subcluster: id(&rms[*index]), outcome: self.open(*index, attempt, rms) }
            }
            Errand::Publish(index, token) => {
                match token.clone().filter(|_| !rms[*index].spent) {
                    Some(token) => drop(self.tokens.insert(*index, token)),
                    None => self.end(*index, rms),
                }
                Input::Published { subcluster: id(&rms[*index]), stored: true }
            }
        }
    }

    fn view(&self, attempt: ApplicationAttemptId, rms: &[Rm]) -> View {
        let subclusters = rms.iter().enumerate().map(|(index, rm)| Subcluster {
            weight: self.weights[index],
            available: rm.up,
            has_secondary: self.tokens.contains_key(&index),
            ..Subcluster::new(id(rm))
        });
        let superseded = self.newest_attempt > attempt.attempt_id;
        View { rules: self.rules.clone(), subclusters: subclusters.map(Into::into).collect(), superseded }
    }

    fn open(&mut self, index: usize, attempt: ApplicationAttemptId, rms: &mut [Rm]) -> Opened {
        if rms[index].spent {
            self.end(index, rms);
            return Opened::Refused("its secondary has ended".into());
        }
        if rms[index].attempt.is_none() {
            if !self.allows(index, rms) {
                return Opened::NotNow("the policy forbids it".into());
            }
            rms[index].start_secondary();
        }
        self.tokens.extend(rms[index].reported_token().map(|token| (index, token)));
        let hosts = rms[index].nodes.iter().map(|node| node.host.clone());
        let places = hosts.filter(|_| attempt.attempt_id > 1).collect();
        Opened::Secondary { token: self.tokens[&index].clone(), places }
    }

    fn end(&mut self, index: usize, rms: &mut [Rm]) {
        self.tokens.remove(&index);
        rms[index].end_secondary();
    }
}

/// What a proxy learns when an errand gets no answer.
pub(crate) fn failure(errand: &Errand, rms: &[Rm]) -> Input {
    match errand {
        Errand::View => Input::RoutersAway,
        Errand::Survey(_) => Input::Surveyed(None),
        Errand::Open(index) => Input::Opened { subcluster: id(&rms[*index]), outcome: Opened::NotNow("away".into()) },
        Errand::Publish(index, _) => Input::Published { subcluster: id(&rms[*index]), stored: false },
    }
}

fn survey(places: &[String], rms: &[Rm], others_wait: Option<i64>) -> Survey {
    let room = |rm: &Rm| rm.free() - others_wait.map_or(0, |others| others + rm.asked_slots());
    let owners = |place: &String| {
        let owning = rms.iter().filter(|rm| rm.rack == *place || rm.nodes.iter().any(|node| node.host == *place));
        (place.clone(), owning.map(id).collect())
    };
    Survey {
        room: rms.iter().map(|rm| (id(rm), Resources::new(room(rm) * SLOT_MB, room(rm)))).collect(),
        owners: places.iter().map(owners).collect(),
    }
}
