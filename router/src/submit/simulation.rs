//! Runs several submissions of one id against each other, from a seed. Routers die, RMs refuse connections and
//! lose replies, and the store fails, applies writes late, and loses writes that it has acknowledged.

use std::collections::BTreeSet;

use plait_policy::SubclusterId;
use plait_proto::yarn::ApplicationId;
use plait_store::AppRecord;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::machine::{Event, Step, Submission};

const HOMES: [&str; 3] = ["a", "b", "c"];
/// The most ticks from a claim to the arrival of its send. The store settles for longer after a failover.
const FLIGHT: u32 = 12;
const STORMY_TICKS: u32 = 150;

fn record(home: &str) -> AppRecord {
    AppRecord::new(ApplicationId::new(1, 1), home.parse().unwrap())
}

struct Sender {
    machine: Submission,
    claimed_at: u32,
    demanded: Option<i64>,
    searched: Option<i64>,
}

struct World {
    random: Xoshiro256PlusPlus,
    now: u32,
    /// Every value that the record has had. A failover goes back to any of them.
    history: Vec<Option<AppRecord>>,
    epoch: i64,
    settled_at: u32,
    /// Writes whose callers gave up, each with the epoch and the value that it expects.
    late_writes: Vec<(i64, Option<AppRecord>, AppRecord)>,
    /// Sends whose callers gave up, and when they arrive.
    in_flight: Vec<(u32, SubclusterId)>,
    knowing: BTreeSet<SubclusterId>,
    senders: Vec<Sender>,
    moves: u32,
}

impl World {
    /// Whether a fault strikes. None does once the storm is over.
    fn strikes(&mut self, chance: f64) -> bool {
        self.now < STORMY_TICKS && self.random.random_bool(chance)
    }

    fn stored(&self) -> Option<AppRecord> {
        self.history.last().cloned().flatten()
    }

    fn write(&mut self, record: AppRecord) {
        self.moves += u32::from(self.stored().is_some_and(|stored| stored.home != record.home));
        self.history.push(Some(AppRecord { epoch_ms: self.epoch, ..record }));
    }

    fn tick(&mut self) {
        self.now += 1;
        let now = self.now;
        self.knowing.extend(self.in_flight.extract_if(.., |(at, _)| *at <= now).map(|(_, home)| home));
        if self.strikes(0.01) {
            self.history.truncate(self.random.random_range(0..=self.history.len()));
            self.epoch += 1;
            self.settled_at = now + FLIGHT + 1;
        }
        if self.strikes(0.1)
            && let Some((epoch, expected, record)) = self.late_writes.pop()
            && (epoch, expected) == (self.epoch, self.stored())
        {
            self.write(record);
        }
        if now == 1 || now == STORMY_TICKS || (self.senders.len() < 4 && self.strikes(0.15)) {
            let machine = Submission::new(self.random.random());
            self.senders.push(Sender { machine, claimed_at: 0, demanded: None, searched: None });
        }
        for mut sender in std::mem::take(&mut self.senders) {
            let due = matches!(sender.machine.step(), Step::Send(_)) && now == sender.claimed_at + FLIGHT;
            let waits = !due && self.random.random_bool(0.6);
            if !self.strikes(0.01) && (waits || self.advance(&mut sender)) {
                self.senders.push(sender);
            }
        }
    }

    /// Takes one step, and tells whether the submission goes on.
    fn advance(&mut self, sender: &mut Sender) -> bool {
        let stored;
        let event = match sender.machine.step().clone() {
            Step::Claim => {
                let failed = self.claim(sender);
                stored = self.stored();
                failed.unwrap_or(Event::Claimed(stored.as_ref()))
            }
            Step::Search => self.search(sender),
            Step::Send(_) if self.strikes(0.6) => Event::NotSent,
            Step::Send(home) if self.strikes(0.6) => {
                if self.random.random_bool(0.5) {
                    self.in_flight.push((self.random.random_range(0..=FLIGHT) + sender.claimed_at, home));
                }
                Event::Unanswered
            }
            Step::Send(home) => {
                self.knowing.insert(home);
                return false;
            }
            Step::Pause => Event::Paused,
        };
        sender.machine.handle(event);
        true
    }

    /// The store's side, as [`plait_store::Store::claim`] promises it.
    fn claim(&mut self, sender: &mut Sender) -> Option<Event<'static>> {
        let stored = self.stored();
        let trusted =
            stored.as_ref().map_or(self.epoch == 0, |record| record.accepted || record.epoch_ms == self.epoch);
        if !trusted && self.now < self.settled_at {
            return Some(Event::ClaimFailed);
        }
        if !trusted && sender.searched != Some(self.epoch) {
            sender.demanded = Some(self.epoch);
            return Some(Event::Doubted);
        }
        let open = HOMES.map(record).into_iter().filter(|record| !sender.machine.avoided().contains(&record.home));
        let open: Vec<_> = open.filter(|_| !self.strikes(0.2)).collect();
        let amended = sender.machine.amend(stored.clone(), open.choose(&mut self.random));
        if self.strikes(0.15) {
            self.late_writes.extend(amended.map(|record| (self.epoch, stored, record)));
            return Some(Event::ClaimFailed);
        }
        amended.into_iter().for_each(|record| self.write(record));
        sender.claimed_at = self.now;
        self.strikes(0.1).then_some(Event::ClaimFailed)
    }

    fn search(&mut self, sender: &mut Sender) -> Event<'static> {
        let demanded = sender.demanded.take();
        if self.strikes(0.2) {
            return Event::SearchFailed;
        }
        let Some(home) = self.knowing.first().cloned() else {
            sender.searched = demanded;
            return Event::FoundNowhere;
        };
        if !self.strikes(0.5) {
            self.write(AppRecord { accepted: true, ..record(home.as_str()) });
        }
        Event::Found(home)
    }
}

#[test]
fn an_id_reaches_exactly_one_home_whatever_fails() {
    let (mut moves, mut failovers) = (0, 0);
    for seed in 0..3000 {
        let mut world = World {
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            now: 0,
            history: Vec::new(),
            epoch: 0,
            settled_at: 0,
            late_writes: Vec::new(),
            in_flight: Vec::new(),
            knowing: BTreeSet::new(),
            senders: Vec::new(),
            moves: 0,
        };
        while world.now < STORMY_TICKS + FLIGHT || !world.senders.is_empty() {
            world.tick();
            assert!(world.now < 3 * STORMY_TICKS, "seed {seed}: a submission never ends");
        }
        assert_eq!(world.knowing.len(), 1, "seed {seed}: {:?}", world.knowing);
        moves += world.moves;
        failovers += world.epoch;
    }
    assert!(moves > 1000 && failovers > 1000, "the faults are too rare: {moves} moves, {failovers} failovers");
}

/// Claims `home` if that is open, and gives the record that then stands.
fn claim(submission: &mut Submission, stored: Option<AppRecord>, home: &str) -> Option<AppRecord> {
    let stands = submission.amend(stored.clone(), Some(&record(home))).or(stored);
    submission.handle(Event::Claimed(stands.as_ref()));
    stands
}

#[test]
fn of_two_refused_senders_only_the_last_moves() {
    let (mut first, mut second) = (Submission::new(100), Submission::new(200));
    let stored = claim(&mut first, None, "a");
    let stored = claim(&mut second, stored, "b");
    assert_eq!(second.step(), &Step::Send("a".parse().unwrap()));

    first.handle(Event::NotSent);
    let stored = claim(&mut first, stored, "b");
    assert_eq!(first.step(), &Step::Pause);
    second.handle(Event::NotSent);
    claim(&mut second, stored, "c");
    assert_eq!(second.step(), &Step::Send("c".parse().unwrap()));
}

#[test]
fn a_record_stays_small_however_often_its_id_is_submitted() {
    let stored = (0..100).fold(None, |stored, seed| claim(&mut Submission::new(seed * 100), stored, "a"));
    assert_eq!(stored.unwrap().senders.len(), 1);
}
