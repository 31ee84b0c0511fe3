//! The sub-clusters as an operator sees them, and cordons.

use plait_policy::{Snapshot, SubclusterId};
use plait_proto::control::operator::{Cordon, LocateNodesReply, StatusReply, Subcluster, Usage};
use plait_store::{Report, now_ms};

use super::error::{OperatorError, Result, required_remark};
use crate::security::Actor;
use crate::{Federation, Health, Router, Upstream};

/// An agent that has written nothing for this long is taken to be down.
const AGENT_SILENCE_MS: i64 = 30_000;

impl Router {
    pub(crate) fn status(&self) -> StatusReply {
        let federation = self.federation();
        let (down, up): (Vec<_>, Vec<_>) = federation.upstreams.iter().partition(|upstream| upstream.is_down());
        StatusReply {
            subclusters: federation.upstreams.iter().map(|upstream| describe(&federation, upstream)).collect(),
            missing: down.iter().map(|upstream| upstream.id.to_string()).collect(),
            total: Some(usage(up.iter().filter_map(|upstream| federation.snapshot(&upstream.id)))),
            policy_version: federation.view.policy.as_ref().map_or(0, |policy| policy.version),
            store_outage: federation.view.outage.clone(),
        }
    }

    pub(crate) async fn cordon(&self, name: &str, reason: &str, by: &Actor) -> Result<Subcluster> {
        let (reason, author) = (required_remark("reason", reason)?, required_remark("author", &by.name)?);
        let id = self.member_named(name)?;
        self.store.cordon(&id, &reason, &author).await?;
        self.audit(by, "subcluster cordon", &format!("{id}: {reason}")).await;
        self.subcluster(&id)
    }

    pub(crate) async fn uncordon(&self, name: &str, by: &Actor) -> Result<Subcluster> {
        required_remark("author", &by.name)?;
        let id = self.member_named(name)?;
        self.store.uncordon(&id).await?;
        self.audit(by, "subcluster uncordon", id.as_str()).await;
        self.subcluster(&id)
    }

    pub(crate) async fn locate_nodes(&self, nodes: Vec<String>) -> LocateNodesReply {
        let members = self.nodes().await;
        let locate = |node: String| {
            let (owner, _) = members.iter().find(|(_, nodes)| nodes.ids.contains(&node))?;
            Some((node, owner.to_string()))
        };
        LocateNodesReply { subclusters: nodes.into_iter().filter_map(locate).collect() }
    }

    /// The member that a person means, in whatever letter case.
    pub(crate) fn member_named(&self, name: &str) -> Result<SubclusterId> {
        let (federation, name) = (self.federation(), name.trim());
        let alike = || federation.upstreams.iter().find(|upstream| upstream.id.as_str().eq_ignore_ascii_case(name));
        let found = federation.find(name).or_else(alike).map(|upstream| upstream.id.clone());
        found.ok_or_else(|| OperatorError::NoSuchSubcluster(format!("{name:.100}")))
    }

    pub(super) fn subcluster(&self, id: &SubclusterId) -> Result<Subcluster> {
        let federation = self.federation();
        let upstream = federation.find(id.as_str()).ok_or_else(|| OperatorError::NoSuchSubcluster(id.to_string()))?;
        Ok(describe(&federation, upstream))
    }
}

fn describe(federation: &Federation, upstream: &Upstream) -> Subcluster {
    let view = &federation.view;
    let report = view.reports.get(&upstream.id).map(AsRef::as_ref);
    let snapshot = federation.snapshot(&upstream.id);
    let cordon = view.members.get(&upstream.id).and_then(|member| member.cordon.clone());
    let (state, problem) = match upstream.health() {
        Health::Unprobed => ("starting", None),
        Health::Down(cause) => ("down", Some(cause)),
        // While the store is away, every report grows old.
        Health::Up => ("up", agent_problem(report).filter(|_| view.outage.is_none())),
    };
    Subcluster {
        id: upstream.id.to_string(),
        state: state.to_owned(),
        cordon: cordon.map(|cordon| Cordon { reason: cordon.reason, author: cordon.author, since_ms: cordon.since_ms }),
        problem,
        resource_managers: upstream.rms.iter().map(|rm| rm.client.clone()).collect(),
        scheduler: snapshot.map(|snapshot| format!("{:?}", snapshot.scheduler).to_lowercase()).unwrap_or_default(),
        hadoop_version: report.map(|report| report.hadoop_version.clone()).unwrap_or_default(),
        usage: snapshot.map(|snapshot| usage([snapshot])),
        reported_ms: snapshot.and(report).map(|report| report.snapshot_ms),
    }
}

pub(super) fn agent_problem(report: Option<&Report>) -> Option<String> {
    let Some(report) = report else { return Some("its agent has not reported yet".to_owned()) };
    match (&report.health, now_ms() - report.polled_ms) {
        (_, silence @ AGENT_SILENCE_MS..) => Some(format!("its agent has been silent for {} s", silence / 1000)),
        (plait_store::Health::Healthy, _) => None,
        (plait_store::Health::Unreachable(cause) | plait_store::Health::Refused(cause), _) => {
            Some(format!("its agent cannot read it: {cause}"))
        }
    }
}

fn usage<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Usage {
    let mut sum = Snapshot::default();
    for snapshot in snapshots {
        sum.nodes += snapshot.nodes;
        sum.capacity += &snapshot.capacity;
        sum.used += &snapshot.used;
        sum.pending += &snapshot.pending;
        sum.running_apps += snapshot.running_apps;
        sum.pending_apps += snapshot.pending_apps;
    }
    Usage {
        nodes: sum.nodes,
        capacity: Some(sum.capacity.into()),
        used: Some(sum.used.into()),
        pending: Some(sum.pending.into()),
        running_apps: sum.running_apps,
        pending_apps: sum.pending_apps,
    }
}
