//! Which sub-cluster holds each reservation.

use plait_policy::SubclusterId;
use plait_proto::yarn::ReservationId;

use crate::backend::{Batch, Table};
use crate::{Result, Store};

const RESERVATIONS: Table = Table("reservations");

impl Store {
    /// Records `home` unless the reservation has one, and returns the home that stands.
    pub async fn claim_reservation(&self, id: ReservationId, home: &SubclusterId) -> Result<SubclusterId> {
        let claim = self.tables.change(RESERVATIONS, id.to_string(), |stored, batch| {
            Ok(stored.unwrap_or_else(|| {
                batch.put(RESERVATIONS, id.to_string(), home);
                home.clone()
            }))
        });
        claim.await
    }

    pub async fn reservation_home(&self, id: ReservationId) -> Result<Option<SubclusterId>> {
        self.tables.get(RESERVATIONS, id.to_string()).await
    }

    pub async fn remove_reservation(&self, id: ReservationId) -> Result<()> {
        let mut batch = Batch::default();
        batch.delete(RESERVATIONS, id.to_string());
        self.tables.backend.commit(batch).await.map(drop)
    }
}
