//! Lets work gather while many calls are open, as a network card holds its interrupts back.
//!
//! A thread that keeps up with its peers would wake, read and write once for every call. After a short pause, one
//! wake-up, and one read and write of each shared connection, serve many.

use std::{
    cell::RefCell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

const LONGEST_PAUSE: Duration = Duration::from_micros(250);
/// A call takes at least this many times as long as a pause.
const PAUSES_PER_CALL: u32 = 8;
/// The rate of calls is taken over this time.
const PERIOD: Duration = Duration::from_millis(10);

static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static PACE: RefCell<Pace> = RefCell::new(Pace::new(Instant::now()));
}

/// For a runtime to call when a thread has run out of work. Under a light load it returns at once.
pub fn gather_work() {
    let (ended, begun) = (ENDED.load(Relaxed), BEGUN.load(Relaxed));
    if let Some(pause) = PACE.with_borrow_mut(|pace| pace.pause(Instant::now(), begun, ended)) {
        std::thread::sleep(pause);
    }
}

/// Says that much of a reply has yet to arrive. A Hadoop server writes it in pieces of 8 KiB.
pub(crate) fn expect_more() {
    PACE.with_borrow_mut(|pace| pace.expects_more = true);
}

/// Counts a call to another server as open, for as long as it exists.
pub(crate) struct Counted(());

impl Counted {
    pub(crate) fn new() -> Self {
        BEGUN.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ENDED.fetch_add(1, Relaxed);
    }
}

struct Pace {
    since: Instant,
    ended_then: u64,
    /// The mean time from the end of one call to that of the next.
    gap: Duration,
    expects_more: bool,
}

impl Pace {
    fn new(now: Instant) -> Self {
        Self { since: now, ended_then: 0, gap: Duration::MAX, expects_more: false }
    }

    fn pause(&mut self, now: Instant, begun: u64, ended: u64) -> Option<Duration> {
        if now >= self.since + PERIOD {
            self.gap = (now - self.since) / (ended.saturating_sub(self.ended_then) as u32).max(1);
            (self.since, self.ended_then) = (now, ended);
        }
        if std::mem::take(&mut self.expects_more) {
            return Some(LONGEST_PAUSE);
        }
        let time_of_a_call = self.gap.saturating_mul(begun.saturating_sub(ended) as u32);
        // A pause in which no call would end gathers nothing.
        Some((time_of_a_call / PAUSES_PER_CALL).min(LONGEST_PAUSE)).filter(|pause| *pause >= self.gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause_micros(calls_a_second: u64, open: u64) -> Option<u128> {
        let start = Instant::now();
        let pause = Pace::new(start).pause(start + Duration::from_secs(1), calls_a_second + open, calls_a_second);
        pause.map(|pause| pause.as_micros())
    }

    #[test]
    fn neither_a_few_fast_callers_nor_many_slow_calls_are_held_back() {
        assert_eq!([pause_micros(50_000, 7), pause_micros(1_000, 500), pause_micros(0, 500)], [None; 3]);
    }

    #[test]
    fn a_pause_is_a_small_part_of_a_call_and_has_a_limit() {
        assert_eq!([pause_micros(50_000, 16), pause_micros(50_000, 5_000)], [Some(40), Some(250)]);
    }
}
