//! The addresses at which one service may answer.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::Security;

/// One server, an HA pair or a fleet. Its clones share what any of them learns about which address is active.
#[derive(Debug, Clone)]
pub struct Endpoints {
    addresses: Arc<[String]>,
    active: Arc<AtomicUsize>,
    pub(super) security: Arc<Security>,
}

impl Endpoints {
    /// Takes `host:port` addresses. Names are resolved at each connect.
    pub fn new(addresses: impl IntoIterator<Item = impl ToString>) -> Self {
        let addresses = addresses.into_iter().map(|address| address.to_string()).collect();
        Self { addresses, active: Arc::default(), security: Arc::default() }
    }

    pub fn with_security(self, security: Security) -> Self {
        Self { security: Arc::new(security), ..self }
    }

    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The index of the address that last took a connection.
    pub fn active(&self) -> usize {
        self.active.load(Ordering::Relaxed)
    }

    pub(crate) fn set_active(&self, index: usize) {
        self.active.store(index, Ordering::Relaxed);
    }
}
