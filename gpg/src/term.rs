//! What a leader's tasks share for as long as it holds the lease.

use std::sync::Arc;

use plait_policy::Policy;
use plait_store::{Lease, PolicyVersion, Store, StoreError, Watch};
use tokio::sync::Mutex;

use crate::Config;
use crate::rms::Rms;

/// One tenure of the lease, or a dry run. Nothing that it has learnt outlasts it.
pub(crate) struct Term {
    pub config: Config,
    pub store: Store,
    pub watch: Watch,
    pub rms: Rms,
    /// `None` in a dry run.
    pub lease: Option<Lease>,
    policy: Mutex<(Option<Arc<PolicyVersion>>, Arc<Policy>)>,
}

impl Term {
    pub(crate) fn new(config: Config, store: Store, watch: Watch, lease: Option<Lease>) -> Self {
        Self {
            rms: Rms::new(watch.clone(), config.keyring.clone()),
            config,
            store,
            watch,
            lease,
            policy: Mutex::default(),
        }
    }

    /// To be asked just before each change that the store itself cannot fence. False in a dry run.
    pub(crate) async fn may_act(&self) -> Result<bool, StoreError> {
        let Some(lease) = &self.lease else { return Ok(false) };
        self.store.check_tenure(lease).await.map(|()| true)
    }

    /// The policy in force, or the last that could be read.
    pub(crate) async fn policy(&self) -> Arc<Policy> {
        let mut known = self.policy.lock().await;
        let stored = self.watch.current().policy.clone();
        if let Some(stored) = stored.filter(|stored| known.0.as_ref().is_none_or(|known| !Arc::ptr_eq(known, stored))) {
            known.0 = Some(stored.clone());
            match plait_proto::aside(move || Policy::parse(&stored.text)).await {
                Ok(policy) => known.1 = Arc::new(policy),
                Err(error) => tracing::error!(%error, "keeping the earlier policy"),
            }
        }
        known.1.clone()
    }
}

/// Logs the first of a run of failures of something that is done again and again.
#[derive(Default)]
pub(crate) struct Trouble(bool);

impl Trouble {
    pub(crate) fn note(&mut self, purpose: &str, outcome: Result<(), StoreError>) {
        match outcome {
            Err(StoreError::Contended) => {}
            Err(error) if !std::mem::replace(&mut self.0, true) => tracing::warn!(%error, "cannot {purpose}"),
            Err(_) => {}
            Ok(()) => self.0 = false,
        }
    }
}
