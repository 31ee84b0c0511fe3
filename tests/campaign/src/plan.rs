//! Which faults strike when. No I/O and no clock.

use std::fmt;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// A process, numbered from 0. There are two of each of Plait's roles, and two RMs. The third Sentinel is spared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Router(usize),
    Generator(usize),
    Agent(usize),
    Proxy(usize),
    ResourceManager(usize),
    /// Whichever Redis server is the primary when the round begins.
    Primary,
    Replica,
    Sentinel(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Part),
    Pause(Part),
    CutOff(Part),
    /// The disk of this sub-cluster's proxy.
    FillDisk(usize),
    Flush,
    /// Everything but Hadoop is stopped and started, one after the other.
    Upgrade,
}

/// Faults that strike together and last for `hold`. Then all is mended, and left alone for `calm`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Round {
    pub faults: Vec<Fault>,
    pub hold: Duration,
    pub calm: Duration,
}

/// Rounds that last at least `length`. Every fault strikes once before any strikes again.
pub fn plan(seed: u64, length: Duration) -> Vec<Round> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut rounds, mut deck, mut planned) = (Vec::new(), Vec::new(), Duration::ZERO);
    while planned < length {
        if deck.is_empty() {
            deck = every_fault();
            deck.shuffle(&mut random);
        }
        let first = deck.pop().expect("the deck was just filled");
        let second = deck.pop_if(|second| random.random_bool(0.6) && first.goes_with(*second));
        // From a blip to longer than a Redis failover, a lease and the pause after lost writes.
        let hold = Duration::from_millis(random.random_range(200..15_000));
        let calm = Duration::from_millis(random.random_range(0..10_000));
        planned += hold + calm;
        rounds.push(Round { faults: [first].into_iter().chain(second).collect(), hold, calm });
    }
    rounds
}

fn every_fault() -> Vec<Fault> {
    let pairs = [Part::Router, Part::Generator, Part::Agent, Part::Proxy, Part::ResourceManager, Part::Sentinel];
    let parts = pairs.into_iter().flat_map(|part| [0, 1].map(part)).chain([Part::Primary, Part::Replica]);
    let others = [Fault::FillDisk(0), Fault::FillDisk(1), Fault::Flush, Fault::Flush, Fault::Upgrade];
    parts.flat_map(|part| [Fault::Kill(part), Fault::Pause(part), Fault::CutOff(part)]).chain(others).collect()
}

impl Fault {
    /// The process that it stops, or that it needs to be running.
    fn part(self) -> Option<Part> {
        match self {
            Self::Kill(part) | Self::Pause(part) | Self::CutOff(part) => Some(part),
            Self::Flush => Some(Part::Primary),
            Self::FillDisk(_) | Self::Upgrade => None,
        }
    }

    fn goes_with(self, other: Self) -> bool {
        ![self, other].contains(&Self::Upgrade) && self.part().is_none_or(|part| other.part() != Some(part))
    }

    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Kill(_) => "kill",
            Self::Pause(_) => "pause",
            Self::CutOff(_) => "cut off",
            Self::FillDisk(_) => "fill a disk",
            Self::Flush => "flush Redis",
            Self::Upgrade => "restart all in turn",
        }
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} for {:.1?}", self.faults, self.hold)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const HALF_HOUR: Duration = Duration::from_mins(30);

    #[test]
    fn a_seed_gives_one_plan_and_a_longer_plan_starts_the_same() {
        assert!(plan(1, HALF_HOUR).starts_with(&plan(1, HALF_HOUR / 2)));
        assert_ne!(plan(1, HALF_HOUR), plan(2, HALF_HOUR));
    }

    #[test]
    fn half_an_hour_has_every_fault_and_never_two_on_one_process() {
        for seed in 0..50 {
            let rounds = plan(seed, HALF_HOUR);
            let faults: Vec<_> = rounds.iter().flat_map(|round| round.faults.clone()).collect();
            assert!(faults.len() > 150, "seed {seed} has {} faults", faults.len());
            assert_eq!(BTreeSet::from_iter(faults), BTreeSet::from_iter(every_fault()));
            for Round { faults, .. } in rounds {
                let parts: Vec<_> = faults.iter().filter_map(|fault| fault.part()).collect();
                assert_eq!(BTreeSet::from_iter(&parts).len(), parts.len(), "{faults:?}");
            }
        }
    }
}
