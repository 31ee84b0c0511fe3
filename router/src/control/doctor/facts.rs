//! What the checks are told.

use std::str::FromStr;
use std::sync::Arc;

use plait_policy::{Policy, Snapshot, SubclusterId};
use plait_proto::site::Site;
use plait_store::backend::ServerInfo;

pub(super) struct Facts {
    pub clusters: Vec<Cluster>,
    pub policy: Arc<Policy>,
    /// `None` for the embedded store.
    pub store: Result<Option<ServerInfo>, String>,
    pub store_ahead_ms: i64,
    /// The name by which ResourceManagers know this Router.
    pub own_name: String,
}

pub(super) struct Cluster {
    pub id: SubclusterId,
    /// Why its client port does not answer.
    pub down: Option<String>,
    pub agent_problem: Option<String>,
    pub closed_ports: Vec<ClosedPort>,
    pub snapshot: Option<Snapshot>,
    pub version: Option<String>,
    /// Its ResourceManager's settings, or why it does not show them.
    pub settings: Result<Site, String>,
    /// That of a container which its ResourceManager has granted since it last became active.
    pub seen_epoch: Option<i64>,
    /// How far its clock is at least ahead of this Router's.
    pub ahead_ms: i64,
    /// What it said when this Router acted for a user.
    pub proxy_refusal: Option<String>,
    pub web_ignores_proxies: bool,
}

pub(super) struct ClosedPort {
    pub role: &'static str,
    pub cause: String,
    /// Another ResourceManager of the cluster serves that role.
    pub has_stand_in: bool,
}

impl Cluster {
    /// One of which nothing is known yet.
    pub(super) fn new(id: SubclusterId) -> Self {
        Self {
            id,
            down: None,
            agent_problem: None,
            closed_ports: Vec::new(),
            snapshot: None,
            version: None,
            settings: Err("it was not asked".to_owned()),
            seen_epoch: None,
            ahead_ms: 0,
            proxy_refusal: None,
            web_ignores_proxies: false,
        }
    }

    pub(super) fn is_built_in(&self) -> bool {
        self.version.as_deref() == Some("built-in")
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.settings.as_ref().ok()?.get(key).ok()?
    }

    pub(super) fn setting<T: FromStr>(&self, key: &str) -> Option<T> {
        self.settings.as_ref().ok()?.parsed(key).ok()?
    }
}
