//! A feed of changes to where applications run, so that a cache of that needs no polling.

use plait_proto::yarn::ApplicationId;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::Store;
use crate::backend::Hint;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FootprintChange {
    /// An existing record has a new home or other secondaries, or was deleted.
    Changed(ApplicationId),
    /// Changes may have been missed.
    Gap,
}

pub struct FootprintChanges(broadcast::Receiver<Hint>);

impl FootprintChanges {
    pub async fn next(&mut self) -> FootprintChange {
        loop {
            match self.0.recv().await {
                Ok(Hint::Published(hint)) => match hint.parse() {
                    Ok(id) => return FootprintChange::Changed(id),
                    Err(_) => continue,
                },
                Ok(Hint::Gap) | Err(RecvError::Lagged(_)) => return FootprintChange::Gap,
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}

impl Store {
    /// The changes that any process makes from now on.
    pub fn footprint_changes(&self) -> FootprintChanges {
        FootprintChanges(self.tables.backend.hints())
    }
}
