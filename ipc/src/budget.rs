//! The memory that all of a port's connections may hold for large requests, together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Its clones draw on the same bytes.
#[derive(Debug, Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    /// A request up to this size is not charged, so that ordinary calls go on when the budget is spent.
    pub const FREE_BYTES: usize = 16 << 10;

    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Room for a few requests of the largest size, and for many more if that is small.
    pub fn for_requests_of(bytes: usize) -> Self {
        Self::new(bytes.saturating_mul(4).max(64 << 20))
    }

    pub fn open(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }
}

/// What one request holds of a budget. It is given back when this is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Charge {
    /// Raises the charge to `bytes`, or says false if the budget has too little left.
    pub fn raise_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let granted = self.budget.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more)).is_ok();
        self.bytes += if granted { more } else { 0 };
        granted
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Moves the charge into bytes that keep it until their last slice is dropped.
    pub fn attach(&mut self, request: bytes::Bytes) -> bytes::Bytes {
        let _charge = Self { budget: self.budget.clone(), bytes: std::mem::take(&mut self.bytes) };
        bytes::Bytes::from_owner(Charged { request, _charge })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}

struct Charged {
    request: bytes::Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_only_when_the_last_slice_of_their_request_is_dropped() {
        let budget = Budget::new(10);
        let mut first = budget.open();
        assert!(first.raise_to(4) && first.raise_to(8) && !budget.open().raise_to(3));
        let slice = first.attach("a request".into()).slice(2..);
        drop(first);
        assert!(!budget.open().raise_to(3));
        drop(slice);
        assert!(budget.open().raise_to(10));
    }
}
