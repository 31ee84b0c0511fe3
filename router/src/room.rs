//! The memory that merged lists may take together. One list of a large federation has hundreds of megabytes.
//!
//! A reply's size is known only once it has come, so a call takes as much room as the same call did last time.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{Error, Result};

/// A call whose reply was no longer than this takes no room, and so never waits behind a large one.
const FREE_BYTES: usize = 256 << 10;
/// This many calls that were never seen before may run at once.
const UNKNOWN_AT_ONCE: usize = 16;
/// With the longest pacing, hold and call, this stays within the 120 s that a stock client waits.
const PATIENCE: Duration = Duration::from_secs(30);
const REMEMBERED_CALLS: usize = 4096;

pub(crate) struct Room {
    total: usize,
    left: Arc<Semaphore>,
    /// Only the first in line asks for room, so that it goes by what the calls before it have shown.
    line: tokio::sync::Mutex<()>,
    sizes: Mutex<Cache<u64, usize>>,
    hasher: RandomState,
}

/// One call's room.
pub(crate) struct Place<'a> {
    room: &'a Room,
    call: u64,
    taken: Option<OwnedSemaphorePermit>,
    is_guess: bool,
}

/// A reply, which keeps its room until it has been sent.
struct Housed {
    reply: Bytes,
    _room: OwnedSemaphorePermit,
}

impl Room {
    pub(crate) fn new(bytes: u32) -> Self {
        let (total, sizes) = (bytes as usize, Mutex::new(Cache::new(REMEMBERED_CALLS)));
        Self {
            total,
            left: Arc::new(Semaphore::new(total)),
            line: Default::default(),
            sizes,
            hasher: RandomState::new(),
        }
    }

    pub(crate) async fn take(&self, call: impl Hash) -> Result<Place<'_>> {
        let call = self.hasher.hash_one(call);
        let last_size = || self.sizes.lock().get(&call).copied();
        if last_size().is_some_and(|size| size <= FREE_BYTES) {
            return Ok(Place { room: self, call, taken: None, is_guess: false });
        }
        let wait = async {
            let _first = self.line.lock().await;
            let size = last_size();
            let wanted = size.unwrap_or(self.total / UNKNOWN_AT_ONCE).min(self.total);
            let taken = self.left.clone().acquire_many_owned(wanted as u32).await.ok();
            if size.is_none() {
                // Its copies are taken to be large until it has shown otherwise.
                self.sizes.lock().insert(call, self.total / 2);
            }
            Place { room: self, call, taken, is_guess: size.is_none() }
        };
        timeout(PATIENCE, wait).await.map_err(|_| Error::NoRoom)
    }
}

impl Place<'_> {
    pub(crate) fn fill(mut self, reply: Bytes) -> Bytes {
        self.is_guess = false;
        self.room.sizes.lock().insert(self.call, reply.len());
        let kept = self.taken.as_mut().and_then(|taken| taken.split(reply.len().min(taken.num_permits())));
        match kept {
            Some(room) if reply.len() > FREE_BYTES => Bytes::from_owner(Housed { reply, _room: room }),
            _ => reply,
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.is_guess {
            self.room.sizes.lock().remove(&self.call);
        }
    }
}

impl AsRef<[u8]> for Housed {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    async fn answer(room: &Room, call: &str, bytes: usize) -> Result<Bytes> {
        Ok(room.take(call).await?.fill(vec![0; bytes].into()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_list_waits_until_another_has_been_sent_and_a_small_one_does_not() {
        let room = Room::new(16 << 20);
        answer(&room, "all", 7 * MIB).await.unwrap();
        answer(&room, "running", 100).await.unwrap();
        let [first, _second] = [answer(&room, "all", 7 * MIB).await, answer(&room, "all", 7 * MIB).await];

        assert!(matches!(answer(&room, "all", 7 * MIB).await, Err(Error::NoRoom)));
        assert!(answer(&room, "running", 100).await.is_ok());
        drop(first);
        assert!(answer(&room, "all", 7 * MIB).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn only_two_copies_of_a_new_call_run_until_one_has_shown_its_size() {
        let room = Room::new(16 << 20);
        let take = async || room.take("all").await;
        let (first, _second) = (take().await.unwrap(), take().await.unwrap());
        assert!(take().await.is_err());

        first.fill(Bytes::new());
        assert!(futures::future::try_join_all((0..100).map(|_| take())).await.is_ok());
    }
}
