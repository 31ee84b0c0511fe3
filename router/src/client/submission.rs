//! The two calls that start an application.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use plait_proto::protocol;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{GetNewApplicationResponse, SubmitApplicationRequest};
use prost::Message;
use tokio::time::{Instant, timeout};

use super::Call;
use crate::merge::tables;
use crate::restart::Original;
use crate::submit::Edits;
use crate::{Result, Upstream};

const CAPABILITIES_LAST: Duration = Duration::from_secs(2);
/// After this long, an older answer serves better than waiting on for a slow sub-cluster.
const REFRESH_TIME: Duration = Duration::from_secs(1);

/// The RMs' latest merged reply to `getNewApplication`. Apart from the id, it is the same for every caller.
#[derive(Default)]
pub(super) struct Capabilities(Mutex<Option<(Instant, Bytes)>>);

impl Capabilities {
    /// The latest reply, and whether this caller is the one to refresh it.
    fn take_turn(&self) -> Option<(Bytes, bool)> {
        let mut latest = self.0.lock();
        let (asked, reply) = latest.as_mut()?;
        let is_due = asked.elapsed() >= CAPABILITIES_LAST;
        if is_due {
            *asked = Instant::now();
        }
        Some((reply.clone(), is_due))
    }
}

impl Call<'_> {
    pub(super) async fn new_application(&self, capabilities: &Capabilities) -> Result<Bytes> {
        let refresh = async {
            let reply = self.merged(&tables::NEW_APPLICATION).await?;
            *capabilities.0.lock() = Some((Instant::now(), reply.clone()));
            Result::<_>::Ok(reply)
        };
        let reply = match capabilities.take_turn() {
            None => refresh.await?,
            Some((old, true)) => timeout(REFRESH_TIME, refresh).await.unwrap_or(Ok(old))?,
            Some((reply, false)) => reply,
        };
        let id = self.router.new_application_id().encode_to_vec();
        Ok(wire::replace(&reply, &[GetNewApplicationResponse::APPLICATION_ID], Value::Bytes(&id))?.into())
    }

    pub(super) async fn submit(&self) -> Result<Bytes> {
        let context = self.decode::<SubmitApplicationRequest>()?.application_submission_context;
        let original = || Original { body: self.body.clone(), ..Original::default() };
        let send = |home: Arc<Upstream>, edits: Edits, send_by| async move {
            let user = self.user.sending_by(send_by);
            user.forward(&home, protocol::CLIENT, self.method, edits.apply(&self.body)?).await
        };
        self.router.submit(&self.user, &context, original, send).await
    }
}
