//! What a search needs of every record, kept in memory and in step with the store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::{Mutex, RwLock};
use plait_policy::full_queue_name;
use plait_proto::yarn::ApplicationId;
use plait_store::{AppRecord, ListingChanges, Outcome, Store, StoreError};
use tokio::sync::Notify;
use tokio::time::sleep;

/// Past this many applications, the oldest are left out.
const MAX_ROWS: usize = 500_000;
/// How much of a name, a user or a list of tags can be searched.
const MAX_FIELD_CHARS: usize = 256;
/// Decoding this many records holds up other calls for about a millisecond.
const PAGE: usize = 250;
/// Lets a burst of changes share one read.
const PAUSE: Duration = Duration::from_millis(500);
const SEPARATOR: char = '\0';

/// How an application stands, by its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::control) enum State {
    Active,
    Succeeded,
    Failed,
    Killed,
    Ended,
    Refused,
}

impl State {
    pub(in crate::control) const ALL: [Self; 6] =
        [Self::Active, Self::Succeeded, Self::Failed, Self::Killed, Self::Ended, Self::Refused];

    pub(in crate::control) fn name(self) -> &'static str {
        ["active", "succeeded", "failed", "killed", "ended", "refused"][self as usize]
    }

    pub(super) fn of(record: &AppRecord) -> Self {
        match record.ended {
            Some(ended) => Self::after(ended.outcome),
            None if record.refused => Self::Refused,
            None => Self::Active,
        }
    }

    pub(super) fn after(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
            Outcome::Killed => Self::Killed,
            Outcome::Unknown => Self::Ended,
        }
    }
}

/// One application, in one allocation and in lower case.
pub(super) struct Row {
    pub state: State,
    /// Its sub-clusters, user, queue and other words, with a separator after each of the first three.
    text: Box<str>,
}

impl Row {
    pub(super) fn new(record: &AppRecord) -> Self {
        let places: Vec<_> =
            [&record.home].into_iter().chain(record.secondaries.keys()).map(|id| id.as_str()).collect();
        let (job, queue) = (&record.job, full_queue_name(record.queue()));
        let [user, queue, name, kind, tags] =
            [&job.user, &queue, &job.name, &job.application_type, &job.tags.join(" ")]
                .map(|field| format!("{field:.MAX_FIELD_CHARS$}").replace(SEPARATOR, " "));
        let words = format!("{} {name} {kind} {tags}", record.id);
        let text = format!("{}{SEPARATOR}{user}{SEPARATOR}{queue}{SEPARATOR}{words}", places.join(" "));
        Self { state: State::of(record), text: text.to_lowercase().into() }
    }

    /// Its sub-clusters, user and queue.
    pub(super) fn fields(&self) -> [&str; 3] {
        let mut fields = self.text.split(SEPARATOR);
        [(); 3].map(|()| fields.next().unwrap_or_default())
    }

    pub(super) fn words(&self) -> &str {
        self.text.split_once(SEPARATOR).map_or("", |(_, words)| words)
    }
}

/// The changes that the rows do not show yet.
#[derive(Default)]
struct Backlog {
    ids: BTreeSet<ApplicationId>,
    everything: bool,
}

pub(crate) struct Index {
    pub(super) rows: RwLock<BTreeMap<ApplicationId, Row>>,
    backlog: Mutex<Backlog>,
    changed: Notify,
    /// Held while reading, so that an older copy of a record never overwrites a newer one.
    reading: tokio::sync::Mutex<()>,
}

impl Default for Index {
    fn default() -> Self {
        let backlog = Mutex::new(Backlog { everything: true, ..Backlog::default() });
        Self { rows: RwLock::default(), backlog, changed: Notify::new(), reading: Default::default() }
    }
}

impl Index {
    /// Never ends.
    pub(crate) async fn follow(&self, store: &Store, mut changes: ListingChanges) {
        let listen = async {
            loop {
                let change = changes.next().await;
                self.note(change);
            }
        };
        let read = async {
            loop {
                // The view logs an outage of the store.
                if self.catch_up(store).boxed().await.is_ok() {
                    self.changed.notified().await;
                }
                sleep(PAUSE).await;
            }
        };
        tokio::join!(listen, read);
    }

    fn note(&self, change: Option<ApplicationId>) {
        let mut backlog = self.backlog.lock();
        match change {
            Some(id) if backlog.ids.len() < MAX_ROWS => _ = backlog.ids.insert(id),
            _ => *backlog = Backlog { everything: true, ..Backlog::default() },
        }
        self.changed.notify_one();
    }

    /// Reads what has changed. It must run to its end, or what it has taken from the backlog is lost.
    pub(super) async fn catch_up(&self, store: &Store) -> Result<(), StoreError> {
        let _reading = self.reading.lock().await;
        let Backlog { ids, everything } = std::mem::take(&mut *self.backlog.lock());
        let outcome = if everything { self.read_all(store).await } else { self.read(store, Vec::from_iter(ids)).await };
        outcome.inspect_err(|_| self.note(None))
    }

    async fn read_all(&self, store: &Store) -> Result<(), StoreError> {
        let mut rows = BTreeMap::new();
        while rows.len() < MAX_ROWS {
            let page = store.apps(rows.keys().next().copied(), PAGE).await?;
            if page.is_empty() {
                break;
            }
            rows.extend(page.iter().map(|record| (record.id, Row::new(record))));
        }
        // Built from a sorted list, a tree has full nodes.
        *self.rows.write() = rows.into_iter().collect();
        Ok(())
    }

    async fn read(&self, store: &Store, ids: Vec<ApplicationId>) -> Result<(), StoreError> {
        for ids in ids.chunks(PAGE) {
            let records = store.apps_by_id(ids).await?;
            let mut rows = self.rows.write();
            rows.extend(records.iter().map(|record| (record.id, Row::new(record))));
            for deleted in ids.iter().filter(|id| records.iter().all(|record| record.id != **id)) {
                rows.remove(deleted);
            }
            while rows.len() > MAX_ROWS {
                rows.pop_first();
            }
        }
        Ok(())
    }
}
