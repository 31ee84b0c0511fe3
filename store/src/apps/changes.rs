//! A feed of the records whose line in a listing has changed, so that an index of them needs no polling.

use plait_proto::yarn::ApplicationId;
use tokio::sync::broadcast::{self, error::RecvError};

use super::AppRecord;
use crate::Store;
use crate::backend::{Batch, Hint};

const PREFIX: &str = "listed/";

pub struct ListingChanges(broadcast::Receiver<Hint>);

impl ListingChanges {
    /// The next record that was added, changed or deleted. `None` means that some may have been missed.
    pub async fn next(&mut self) -> Option<ApplicationId> {
        loop {
            match self.0.recv().await {
                Ok(Hint::Published(hint)) => match hint.strip_prefix(PREFIX).map(str::parse) {
                    Some(Ok(id)) => return Some(id),
                    _ => continue,
                },
                Ok(Hint::Gap) | Err(RecvError::Lagged(_)) => return None,
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}

impl Store {
    /// The changes that any process makes from now on.
    pub fn listing_changes(&self) -> ListingChanges {
        ListingChanges(self.tables.backend.hints())
    }
}

impl Batch {
    pub(super) fn announce_listing(&mut self, old: Option<&AppRecord>, new: Option<&AppRecord>) {
        let is_same = old.zip(new).is_some_and(|(old, new)| {
            old.has_footprint_of(new) && (old.ended, old.refused, &old.job) == (new.ended, new.refused, &new.job)
        });
        if let Some(record) = old.or(new).filter(|_| !is_same) {
            self.hints.push(format!("{PREFIX}{}", record.id));
        }
    }
}
