//! Which sub-cluster holds each reservation.

use std::time::Duration;

use plait_policy::SubclusterId;
use plait_proto::yarn::ReservationId;
use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Table};
use crate::store::{END, MAX_PAGE, decode, now_ms};
use crate::{Result, Store, StoreError};

const RESERVATIONS: Table = Table("reservations");
/// No record expires this young.
const KEPT_AT_LEAST_MS: i64 = 24 * 3600 * 1000;

#[derive(Serialize, Deserialize)]
struct Claims {
    home: SubclusterId,
    /// The submissions that have reached `home` or still may, less those that it turned down.
    senders: u64,
    first_ms: i64,
}

impl Store {
    /// Records `home` unless the reservation has one, and returns the home that stands. It stays until each claim
    /// has been withdrawn.
    pub async fn claim_reservation(&self, id: ReservationId, home: &SubclusterId) -> Result<SubclusterId> {
        let claim = self.tables.change(RESERVATIONS, id.to_string(), |stored: Option<Claims>, batch| {
            let mut claims = stored.unwrap_or_else(|| Claims { home: home.clone(), senders: 0, first_ms: now_ms() });
            claims.senders += 1;
            batch.put(RESERVATIONS, id.to_string(), &claims);
            Ok(claims.home)
        });
        claim.await
    }

    /// Whether a reservation that has no record may have had one. It was minted no longer than `age` ago.
    pub async fn doubts_reservation(&self, id: ReservationId, age: Option<Duration>) -> Result<bool> {
        let (epoch, now) = (self.tables.refresh_epoch().await?, now_ms());
        if epoch.is_settling(now) {
            return Err(StoreError::Settling);
        }
        Ok(epoch.doubts(id.cluster_timestamp, age, now) || id.cluster_timestamp < now - KEPT_AT_LEAST_MS)
    }

    /// Takes back one claim on `home`, and tells whether the reservation is now free to go elsewhere.
    pub async fn withdraw_reservation(&self, id: ReservationId, home: &SubclusterId) -> Result<bool> {
        let withdraw = self.tables.change(RESERVATIONS, id.to_string(), |stored: Option<Claims>, batch| {
            let Some(mut claims) = stored.filter(|claims| claims.home == *home) else { return Ok(false) };
            claims.senders = claims.senders.saturating_sub(1);
            match claims.senders {
                0 => batch.delete(RESERVATIONS, id.to_string()),
                _ => batch.put(RESERVATIONS, id.to_string(), &claims),
            }
            Ok(claims.senders == 0)
        });
        withdraw.await
    }

    pub async fn reservation_home(&self, id: ReservationId) -> Result<Option<SubclusterId>> {
        Ok(self.tables.get(RESERVATIONS, id.to_string()).await?.map(|claims: Claims| claims.home))
    }

    /// Removes the records made before that time. One that is still needed is made up for by asking every member.
    pub async fn expire_reservations(&self, before_ms: i64) -> Result<()> {
        let mut before = END.to_owned();
        loop {
            let page = self.tables.scan(RESERVATIONS, String::new(), before, MAX_PAGE).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            before = last.clone();
            let mut batch = Batch::default();
            for (key, value) in page {
                if decode(RESERVATIONS, &key, &value).is_ok_and(|claims: Claims| claims.first_ms < before_ms) {
                    batch.delete(RESERVATIONS, key);
                }
            }
            if !batch.writes.is_empty() {
                self.tables.backend.commit(batch).await?;
            }
        }
    }

    pub async fn remove_reservation(&self, id: ReservationId) -> Result<()> {
        let mut batch = Batch::default();
        batch.delete(RESERVATIONS, id.to_string());
        self.tables.backend.commit(batch).await.map(drop)
    }
}
