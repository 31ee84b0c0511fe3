//! The watched view: members, reports and the policy, kept in memory and swapped whole.

mod mirror;
mod tokens;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use plait_policy::SubclusterId;
use serde::Serialize;
use tokio::sync::{Mutex, broadcast, watch};
use tokio::time::{sleep, timeout};

use crate::backend::{Batch, Cell, Hint, Table};
use crate::store::{Tables, encode};
use crate::{Guidance, Member, PolicyVersion, Report, Result, Secrets, Store};
use mirror::Mirror;

pub(crate) const WATCHED: Table = Table("watched");
/// A hash of each watched value, so that a reader fetches only what changed.
const DIGESTS: Table = Table("digests");
const HINT: &str = "view";
/// Bounds the delay when a hint is missed.
const POLL: Duration = Duration::from_millis(500);
/// Lets a burst of hints share one read.
const PAUSE: Duration = Duration::from_millis(20);

/// The federation as last read from the store.
#[derive(Debug, Clone, Default)]
pub struct View {
    pub members: BTreeMap<SubclusterId, Member>,
    pub reports: BTreeMap<SubclusterId, Arc<Report>>,
    pub policy: Option<Arc<PolicyVersion>>,
    pub guidance: Arc<Guidance>,
    /// The members that an operator took out, each with the time.
    pub removed: BTreeMap<SubclusterId, i64>,
    pub secrets: Arc<Secrets>,
    /// Why the store cannot be read just now, if so. The rest is then the last that was read.
    pub outage: Option<String>,
}

/// Follows the store for as long as it, or a handle on the store, exists.
#[derive(Clone)]
pub struct Watch {
    shared: Arc<Shared>,
    swaps: watch::Receiver<()>,
}

impl Watch {
    /// Takes no lock and does no I/O.
    pub fn current(&self) -> Arc<View> {
        self.shared.view.load_full()
    }

    /// Waits for a view that this handle has not yet been woken for.
    pub async fn changed(&mut self) -> Arc<View> {
        self.swaps.changed().await.expect("this handle keeps the sender alive");
        self.current()
    }
}

struct Shared {
    tables: Tables,
    mirror: Mutex<Mirror>,
    view: ArcSwap<View>,
    swapped: watch::Sender<()>,
}

impl Store {
    /// The first call reads the view and starts following it. Later ones share that work.
    pub async fn watch(&self) -> Result<Watch> {
        let start = async || {
            let (swapped, swaps) = watch::channel(());
            let tables = self.tables.clone();
            let hints = tables.backend.hints();
            let shared = Arc::new(Shared { tables, mirror: Mutex::default(), view: ArcSwap::default(), swapped });
            shared.refresh().await?;
            if self.tables.epoch().await?.may_end() {
                tokio::spawn(tokens::keep(Arc::downgrade(&shared), self.tables.backend.hints()));
            }
            tokio::spawn(follow(Arc::downgrade(&shared), hints));
            Ok(Watch { shared, swaps })
        };
        self.watch.get_or_try_init(start).await.cloned()
    }

    /// Brings this process's view up to date, so that it shows the process's own writes.
    pub(crate) async fn catch_up(&self) {
        if let Some(watch) = self.watch.get() {
            // A failure shows as the view's `outage`.
            let _ = watch.shared.refresh().await;
        }
    }
}

async fn follow(shared: Weak<Shared>, mut hints: broadcast::Receiver<Hint>) {
    loop {
        sleep(PAUSE).await;
        let hinted = async { while matches!(hints.recv().await, Ok(Hint::Published(hint)) if *hint != *HINT) {} };
        let _ = timeout(POLL, hinted).await;
        hints = hints.resubscribe();
        let Some(shared) = shared.upgrade() else { return };
        let _ = shared.refresh().await;
    }
}

impl Shared {
    async fn refresh(&self) -> Result<()> {
        let mut mirror = self.mirror.lock().await;
        let read = mirror.refresh(&self.tables).await;
        let outage = read.as_ref().err().map(ToString::to_string);
        let was_out = self.view.load().outage.is_some();
        match &outage {
            Some(error) if !was_out => tracing::warn!(%error, "working from the last view of the store"),
            None if was_out => tracing::info!(store = self.tables.backend.name(), "the store is back"),
            _ => {}
        }
        if mirror.take_changed() || was_out != outage.is_some() {
            self.view.store(Arc::new(View { outage, ..mirror.view() }));
            self.swapped.send_replace(());
        }
        read
    }
}

/// A key of the watched table.
pub(crate) enum Watched {
    Member(SubclusterId),
    Report(SubclusterId),
    Policy,
    Secrets,
    Guidance,
}

impl Watched {
    /// `None` for a key that a later version of Plait wrote.
    fn parse(key: &str) -> Option<Self> {
        match key.split_once('/') {
            Some(("member", id)) => id.parse().ok().map(Self::Member),
            Some(("report", id)) => id.parse().ok().map(Self::Report),
            _ if key == "guidance" => Some(Self::Guidance),
            _ if key == "secrets" => Some(Self::Secrets),
            _ => (key == "policy").then_some(Self::Policy),
        }
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(id) => write!(f, "member/{id}"),
            Self::Report(id) => write!(f, "report/{id}"),
            Self::Secrets => f.write_str("secrets"),
            Self::Policy => f.write_str("policy"),
            Self::Guidance => f.write_str("guidance"),
        }
    }
}

impl Batch {
    pub(crate) fn put_watched(&mut self, key: &Watched, value: &impl Serialize) {
        let value = encode(value);
        self.put_digest(key.to_string(), &value);
        self.writes.push(Cell { table: WATCHED, key: key.to_string(), value: Some(value) });
        self.hints.push(HINT.into());
    }

    pub(crate) fn put_digest(&mut self, key: String, value: &[u8]) {
        self.writes.push(Cell { table: DIGESTS, key, value: Some(mirror::digest(value)) });
    }
}
