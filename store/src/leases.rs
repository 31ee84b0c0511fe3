//! Named leases: one holder at a time, for a limited time. They go by the holders' clocks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::store::{now_ms, time_after};
use crate::{Result, Store};

pub(crate) const LEASES: Table = Table("leases");

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    /// Greater for each new tenure, even if the store has lost the last one. Renewing keeps it.
    pub fence: i64,
    pub expires_ms: i64,
}

impl Store {
    /// Takes or renews the lease for `ttl`. Returns `None` while another holds it.
    pub async fn lease(&self, name: &str, holder: &str, ttl: Duration) -> Result<Option<Lease>> {
        let take = self.tables.change(LEASES, name.into(), |stored: Option<Lease>, batch| {
            let now = now_ms();
            let fence = match stored {
                Some(held) if held.expires_ms > now && held.holder != holder => return Ok(None),
                Some(held) if held.expires_ms > now => held.fence,
                lapsed => time_after(lapsed.map_or(0, |lease| lease.fence)),
            };
            let lease = Lease { holder: holder.into(), fence, expires_ms: now + ttl.as_millis() as i64 };
            batch.put(LEASES, name.into(), &lease);
            Ok(Some(lease))
        });
        take.await
    }

    /// Ends the lease early, if `holder` has it.
    pub async fn release(&self, name: &str, holder: &str) -> Result<()> {
        let release = self.tables.change(LEASES, name.into(), |stored: Option<Lease>, batch| {
            if let Some(lease) = stored.filter(|lease| lease.holder == holder) {
                batch.put(LEASES, name.into(), &Lease { expires_ms: 0, ..lease });
            }
            Ok(())
        });
        release.await
    }
}
