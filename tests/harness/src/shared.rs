use std::{
    ops::{Deref, DerefMut},
    thread,
};

use tokio::sync::{Mutex, MutexGuard};

/// A costly fixture, kept in a `static`, that tests take in turn.
///
/// Each test has a runtime of its own, so the fixture holds processes, not tasks or connections.
pub struct Shared<T>(Mutex<Option<T>>);

impl<T> Shared<T> {
    pub const fn empty() -> Self {
        Self(Mutex::const_new(None))
    }

    /// Waits for the fixture to be free, and starts it if there is none. Leave it as you found it.
    pub async fn lease(&self, start: impl AsyncFnOnce() -> T) -> Lease<'_, T> {
        let mut slot = self.0.lock().await;
        if slot.is_none() {
            *slot = Some(start().await);
        }
        Lease(slot)
    }
}

/// Sole use of a [`Shared`] fixture. A test that fails takes the fixture with it, so the next starts clean.
pub struct Lease<'a, T>(MutexGuard<'a, Option<T>>);

impl<T> Deref for Lease<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("started before the lease")
    }
}

impl<T> DerefMut for Lease<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("started before the lease")
    }
}

impl<T> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        if thread::panicking() {
            *self.0 = None;
        }
    }
}
