//! Mints application ids.
//!
//! An id's timestamp is the current minute plus a slot that this Router leases. So no two Routers mint the same id,
//! and schedulers, which order jobs by id, see them in about the order of their arrival.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use plait_proto::yarn::ApplicationId;
use plait_store::{Store, StoreError, now_ms};
use tokio::time::{Instant, sleep};

use crate::Router;

const MINUTE_MS: i64 = 60_000;
const SLOTS: i64 = 1000;
/// A slot is never given back early: its next holder counts from 1 again, so it must start in a later minute.
const LEASE: Duration = Duration::from_secs(180);
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
const MARK_SPACING: Duration = Duration::from_secs(1);
const MAX_MARKS: usize = 600;

pub(crate) struct Ids {
    holder: String,
    series: Mutex<Series>,
}

impl Ids {
    pub(crate) async fn lease(store: &Store) -> Result<Self, StoreError> {
        let holder = format!("{:032x}", rand::random::<u128>());
        let slot = take_slot(store, &holder, rand::random_range(0..SLOTS)).await?;
        Ok(Self { holder, series: Mutex::new(Series { slot, last: 0, marks: VecDeque::new() }) })
    }

    /// Renews the lease for ever. While the store is away, the slot stays in use.
    pub(crate) async fn keep_slot(&self, store: &Store) {
        loop {
            sleep(RENEWAL_PAUSE).await;
            let held = self.series.lock().slot;
            if let Ok(slot) = take_slot(store, &self.holder, held).await {
                self.series.lock().slot = slot;
            }
        }
    }

    /// For an id that this Router minted lately, a time that its age does not exceed.
    pub(crate) fn age(&self, id: ApplicationId) -> Option<Duration> {
        self.series.lock().minted_after(id).map(|minted| minted.elapsed())
    }
}

impl Router {
    pub fn new_application_id(&self) -> ApplicationId {
        self.ids.series.lock().mint(now_ms(), Instant::now())
    }
}

async fn take_slot(store: &Store, holder: &str, first: i64) -> Result<i64, StoreError> {
    for slot in (first..SLOTS).chain(0..first) {
        if store.lease(&format!("id-slot/{slot}"), holder, LEASE).await?.is_some() {
            return Ok(slot);
        }
    }
    Err(StoreError::Contended)
}

struct Series {
    slot: i64,
    /// It runs on from minute to minute, so a clock that is set back repeats no id.
    last: i32,
    /// Some of the ids minted, and when. The ids from one mark to the next share its timestamp.
    marks: VecDeque<(ApplicationId, Instant)>,
}

impl Series {
    fn mint(&mut self, wall_ms: i64, now: Instant) -> ApplicationId {
        self.last = self.last.checked_add(1).unwrap_or_else(|| {
            self.marks.clear();
            1
        });
        let id = ApplicationId::new(wall_ms - wall_ms % MINUTE_MS + self.slot, self.last);
        let covers = |(mark, at): &(ApplicationId, Instant)| {
            mark.cluster_timestamp == id.cluster_timestamp && now < *at + MARK_SPACING
        };
        if !self.marks.back().is_some_and(covers) {
            if self.marks.len() == MAX_MARKS {
                self.marks.pop_front();
            }
            self.marks.push_back((id, now));
        }
        id
    }

    fn minted_after(&self, id: ApplicationId) -> Option<Instant> {
        let (mark, at) = self.marks.iter().rev().find(|(mark, _)| mark.id <= id.id)?;
        (mark.cluster_timestamp == id.cluster_timestamp && id.id <= self.last).then_some(*at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(slot: i64) -> Series {
        Series { slot, last: 0, marks: VecDeque::new() }
    }

    #[test]
    fn a_later_minute_sorts_after_every_slot_of_an_earlier_one() {
        let now = Instant::now();
        let early = series(999).mint(5 * MINUTE_MS + 59_999, now);
        let late = series(0).mint(6 * MINUTE_MS, now);
        assert_eq!((early.cluster_timestamp, late.cluster_timestamp), (300_999, 360_000));
    }

    #[test]
    fn a_clock_that_is_set_back_repeats_no_id() {
        let (mut series, now) = (series(7), Instant::now());
        let ids = [5, 6, 5].map(|minute| series.mint(minute * MINUTE_MS, now));
        assert_ne!(ids[0], ids[2]);
    }

    #[test]
    fn an_id_is_never_taken_for_younger_than_it_is() {
        let (mut series, start) = (series(7), Instant::now());
        let at = |step: u32| start + Duration::from_millis(400) * step;
        let ids: Vec<_> = (0..200).map(|step| series.mint(i64::from(step) * 400, at(step))).collect();
        for (step, id) in (0..).zip(&ids) {
            let bound = series.minted_after(*id).unwrap();
            assert!(bound <= at(step) && at(step) < bound + MARK_SPACING);
        }
        assert_eq!(series.minted_after(ApplicationId::new(8, 1)), None, "another Router's id");
        assert_eq!(series.minted_after(ApplicationId::new(60_007, 201)), None, "an id not minted yet");
    }

    #[tokio::test]
    async fn routers_that_want_the_same_slot_get_different_ones() {
        let store = Store::in_memory();
        assert_eq!(take_slot(&store, "first", 999).await, Ok(999));
        assert_eq!(take_slot(&store, "second", 999).await, Ok(0));
        assert_eq!(take_slot(&store, "first", 999).await, Ok(999));
    }
}
