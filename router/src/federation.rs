//! The store's view of the federation, joined with this Router's upstreams and the parsed policy.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use plait_policy::{Policy, Release, Snapshot, SpanSettings, SpanVersions, SubclusterId};
use plait_store::{Report, View, Watch};

use crate::security::{Security, Terms};
use crate::{Error, Result, Upstream};

pub(crate) const LACKS_POLICY: &str = "this Router cannot read the policy; upgrade it, or roll the policy back";

/// The federation at one moment.
#[derive(Default)]
pub struct Federation {
    pub view: Arc<View>,
    /// In the order of their ids.
    pub upstreams: Vec<Arc<Upstream>>,
    pub policy: Arc<Policy>,
    /// The store has a policy, and this Router could read neither it nor an earlier one. The defaults must not route.
    pub(crate) lacks_policy: bool,
    pub(crate) terms: Arc<Terms>,
    /// What every proxy is told of each upstream, encoded.
    pub(crate) descriptions: OnceLock<Vec<Vec<u8>>>,
    releases: OnceLock<HashMap<SubclusterId, Release>>,
}

impl Federation {
    pub fn upstream(&self, id: &str) -> Result<&Arc<Upstream>> {
        self.find(id).ok_or_else(|| Error::UnknownSubcluster(id.to_owned()))
    }

    pub fn snapshot(&self, id: &SubclusterId) -> Option<&Snapshot> {
        self.view.reports.get(id)?.snapshot.as_ref()
    }

    pub(crate) fn release(&self, id: &SubclusterId) -> Option<Release> {
        let read =
            |(id, report): (&SubclusterId, &Arc<Report>)| Some((id.clone(), Release::of(&report.hadoop_version)?));
        self.releases.get_or_init(|| self.view.reports.iter().filter_map(read).collect()).get(id).copied()
    }

    /// Whether Hadoop's versions let a job at home in one sub-cluster take containers in another.
    pub(crate) fn versions_allow(&self, span: &SpanSettings, home: &SubclusterId, other: &SubclusterId) -> bool {
        span.versions == SpanVersions::Any || self.release(home) == self.release(other)
    }

    /// What to call a job's queue before one ResourceManager, if not what the job calls it.
    pub(crate) fn queue_in(&self, span: &SpanSettings, queue: &str, id: &SubclusterId) -> Option<String> {
        let renamed = span.queue_in(id);
        let short = self.snapshot(id).and_then(|snapshot| snapshot.short_name(renamed.unwrap_or(queue)));
        short.or(renamed).map(str::to_owned)
    }

    /// The weight of a sub-cluster in a mean: its memory, or the largest if its agent has not told.
    pub(crate) fn size(&self, id: &SubclusterId) -> f64 {
        let memory = |id| self.snapshot(id).map(|snapshot| snapshot.capacity.memory_mb);
        memory(id).or_else(|| self.view.members.keys().filter_map(memory).max()).unwrap_or(1) as f64
    }

    pub(crate) fn find(&self, id: &str) -> Option<&Arc<Upstream>> {
        let position = self.upstreams.binary_search_by(|upstream| upstream.id.as_str().cmp(id));
        position.ok().map(|position| &self.upstreams[position])
    }

    /// Keeps the upstreams and the policy that the new view leaves as they are.
    fn follow(&self, view: Arc<View>, calls_in_flight: usize, security: &Arc<Security>) -> Self {
        let terms = self.terms.follow(&view, &security.keyring);
        let upstreams = view.members.values().map(|member| match self.find(member.id.as_str()) {
            Some(known) if known.rms == member.rms => known.clone(),
            _ => Upstream::start(member.id.clone(), member.rms.clone(), calls_in_flight, security),
        });
        let changed = view.policy.as_ref().filter(|_| view.policy != self.view.policy);
        let parsed = changed.and_then(|stored| {
            let keep = |error: &_| tracing::error!(version = stored.version, %error, "keeping the earlier policy");
            Policy::parse(&stored.text).inspect_err(keep).ok()
        });
        Self {
            upstreams: upstreams.collect(),
            lacks_policy: parsed.is_none() && (self.lacks_policy || (changed.is_some() && self.view.policy.is_none())),
            policy: parsed.map_or_else(|| self.policy.clone(), Arc::new),
            terms,
            descriptions: OnceLock::new(),
            releases: OnceLock::new(),
            view,
        }
    }
}

/// Gives the federation as of the latest view, and takes a lock only when that has changed.
pub(crate) struct Follower {
    watch: Watch,
    current: ArcSwap<Federation>,
    following: Mutex<()>,
    calls_in_flight: usize,
    security: Arc<Security>,
}

impl Follower {
    pub(crate) fn new(watch: Watch, calls_in_flight: usize, security: Arc<Security>) -> Self {
        Self { watch, current: ArcSwap::default(), following: Mutex::default(), calls_in_flight, security }
    }

    pub(crate) fn current(&self) -> Arc<Federation> {
        let current = self.current.load_full();
        if Arc::ptr_eq(&current.view, &self.watch.current()) {
            return current;
        }
        let _following = self.following.lock();
        let next = Arc::new(self.current.load().follow(self.watch.current(), self.calls_in_flight, &self.security));
        self.current.store(next.clone());
        next
    }
}
