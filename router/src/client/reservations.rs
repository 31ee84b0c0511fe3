//! The calls about reservations. A request that names none goes to any RM, which says what is wrong with it.

use bytes::Bytes;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{
    GetNewReservationResponse, ReservationDeleteRequest, ReservationListRequest, ReservationSubmissionRequest,
    ReservationUpdateRequest,
};
use prost::Message;

use super::Call;
use crate::Result;
use crate::merge::tables;

impl Call<'_> {
    /// An RM says whether reservations are on. The id is the Router's.
    pub(super) async fn new_reservation(&self) -> Result<Bytes> {
        let reply = self.router.at_any(|upstream| self.forward(upstream)).await?;
        let id = self.router.new_reservation_id().encode_to_vec();
        Ok(wire::replace(&reply, &[GetNewReservationResponse::RESERVATION_ID], Value::Bytes(&id))?.into())
    }

    pub(super) async fn submit_reservation(&self) -> Result<Bytes> {
        let request: ReservationSubmissionRequest = self.decode()?;
        let (Some(id), Some(queue)) = (request.reservation_id, request.queue) else {
            return self.router.at_any(|upstream| self.forward(upstream)).await;
        };
        let send = |upstream, queue| self.send_renamed(upstream, &[ReservationSubmissionRequest::QUEUE], queue);
        self.router.submit_reservation(&self.user, id, &queue, send).await
    }

    pub(super) async fn update_reservation(&self) -> Result<Bytes> {
        let id = self.decode::<ReservationUpdateRequest>()?.reservation_id.unwrap_or_default();
        self.router.at_reservation(id, |upstream| self.forward(upstream)).await
    }

    pub(super) async fn delete_reservation(&self) -> Result<Bytes> {
        let id = self.decode::<ReservationDeleteRequest>()?.reservation_id.unwrap_or_default();
        let reply = self.router.at_reservation(id, |upstream| self.forward(upstream)).await?;
        self.router.forget_reservation(id).await;
        Ok(reply)
    }

    pub(super) async fn list_reservations(&self) -> Result<Bytes> {
        let request: ReservationListRequest = self.decode()?;
        let gathered = self.router.gather(|upstream| {
            let renamed = self.router.queue_in(&self.user, request.queue(), &upstream.id);
            self.send_renamed(upstream, &[ReservationListRequest::QUEUE], renamed)
        });
        self.merge(&tables::RESERVATIONS, &gathered.await?.answers)
    }
}
