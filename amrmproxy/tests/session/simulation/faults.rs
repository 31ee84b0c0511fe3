//! What a seed decides: the shape of the federation, the fate of each message, and what breaks when.

use std::time::Duration;

use plait_amrmproxy::session::Rules;
use plait_policy::SpanKind;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::Random;
use super::world::{Event, World};
use crate::model::rm::Rm;
use crate::model::router::Router;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(1);
const KINDS: [SpanKind; 6] =
    [SpanKind::Spill, SpanKind::Spill, SpanKind::Spill, SpanKind::Weighted, SpanKind::Broadcast, SpanKind::Home];

pub(super) fn federation(random: &mut Random) -> (Vec<Rm>, Router) {
    let (equal_epochs, one_rack) = (random.random_bool(0.25), random.random_bool(0.5));
    let rm = |index: i64| {
        let rack = if one_rack { "/default-rack".to_owned() } else { format!("/rack{index}") };
        let slots = [random.random_range(1..5), random.random_range(2..7)];
        let mut rm = Rm::new(format!("sc{index}"), rack, slots, if equal_epochs { 0 } else { index * 1000 });
        rm.largest_slots = if index > 0 && random.random_bool(0.2) { 1 } else { 2 };
        rm.false_headroom = [-1, 0, 1000].choose(random).copied().filter(|_| random.random_bool(0.2));
        rm
    };
    let rms: Vec<_> = (0..if one_rack { 3 } else { 2 + i64::from(equal_epochs) * 2 }).map(rm).collect();
    let rules = Rules {
        kind: *KINDS.choose(random).unwrap(),
        headroom_alpha: 0.5,
        max_subclusters: random.random_bool(0.2).then_some(2),
        keep_containers: random.random_bool(0.5),
        ..Rules::default()
    };
    let weights = rms.iter().map(|_| random.random_range(1..4).into()).collect();
    (rms, Router::new(rules, weights))
}

impl World {
    /// How long a message takes, or `None` if it is lost. A slow one may arrive after its sender has given up.
    pub(super) fn transit(&mut self) -> Option<Duration> {
        let millis = match self.random.random_range(0..100) {
            0..3 if self.stormy => return None,
            3..7 if self.stormy => self.random.random_range(100..1500),
            _ => self.random.random_range(1..12),
        };
        Some(Duration::from_millis(millis))
    }

    /// When each copy of a request arrives.
    pub(super) fn copies(&mut self) -> impl Iterator<Item = Duration> + use<> {
        let repeated = self.stormy && self.random.random_bool(0.03);
        [self.transit(), repeated.then(|| self.pause(1500))].into_iter().flatten()
    }

    pub(super) fn pause(&mut self, most_millis: u64) -> Duration {
        Duration::from_millis(self.random.random_range(1..most_millis))
    }

    pub(super) fn break_something(&mut self) {
        let (index, choice) = (self.random.random_range(0..self.rms.len()), self.random.random_range(0..40));
        self.trace(format_args!("fault {choice}, with sc{index}"));
        let rm = &mut self.rms[index];
        match choice {
            0..12 => {
                let started = rm.live.iter().filter(|(_, live)| live.started).map(|(id, _)| *id);
                started.choose(&mut self.random).into_iter().for_each(|id| rm.complete(id));
            }
            // Preemption can take a container that no AM has seen yet.
            12..14 => rm.live.keys().copied().choose(&mut self.random).into_iter().for_each(|id| rm.complete(id)),
            14..19 => rm.nodes.iter_mut().for_each(|node| node.taken = self.random.random_range(0..=node.slots)),
            19..22 => rm.roll_key(),
            22..27 if rm.up => {
                // A restart, or else a stretch without network.
                rm.up = false;
                if choice < 25 {
                    rm.restart();
                }
                let outage = self.pause(8000);
                self.after(outage, Event::RmBack(index));
                self.push_views();
            }
            27..32 => self.crash_proxy(),
            32..34 => self.kill_master(),
            34 if index > 0 => rm.end_secondary(),
            35 | 36 => {
                self.router.up = !self.router.up;
                self.push_views();
            }
            37 => {
                self.router.weights[index] = self.random.random_range(0..2).into();
                self.push_views();
            }
            38 => {
                self.router.rules.kind = *KINDS.choose(&mut self.random).unwrap();
                self.push_views();
            }
            _ => {}
        }
    }

    pub(super) fn calm_down(&mut self) {
        self.stormy = false;
        self.router.up = true;
        self.rms.iter_mut().flat_map(|rm| &mut rm.nodes).for_each(|node| node.taken = 0);
        self.push_views();
    }
}
