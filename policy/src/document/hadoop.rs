//! Translation between a policy's queue tables and the per-queue policies of Hadoop's own federation.

use toml_edit::{InlineTable, Value};

use super::edit::Draft;
use super::{Layer, Policy, PolicyError};
use crate::queue::table_name;
use crate::{RouteKind, SpanKind, SubclusterId, Weights};

const PACKAGE: &str = "org.apache.hadoop.yarn.server.federation.policies.manager";

/// Each of Hadoop's policy managers stands for one way to route and one way to span.
const MANAGERS: [(&str, RouteKind, SpanKind); 7] = [
    ("WeightedLocalityPolicyManager", RouteKind::Locality, SpanKind::Weighted),
    ("WeightedHomePolicyManager", RouteKind::Random, SpanKind::Home),
    ("HomePolicyManager", RouteKind::Random, SpanKind::Home),
    ("PriorityBroadcastPolicyManager", RouteKind::Priority, SpanKind::Broadcast),
    ("HashBroadcastPolicyManager", RouteKind::Hash, SpanKind::Broadcast),
    (DEFAULT_MANAGER, RouteKind::Random, SpanKind::Broadcast),
    ("RejectAllPolicyManager", RouteKind::Reject, SpanKind::Reject),
];

/// What `yarn routeradmin` sends when its user chose no manager.
const DEFAULT_MANAGER: &str = "UniformBroadcastPolicyManager";

/// The keys that a Hadoop policy stands for.
const KEYS: [&str; 5] = ["route", "span", "weights", "span_weights", "headroom_alpha"];

/// One queue's policy in Hadoop's terms. Any field but the queue may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HadoopQueuePolicy {
    pub queue: String,
    /// The policy manager's class, with or without its package.
    pub manager: String,
    /// As in `sc1:0.7,sc2:0.3`.
    pub router_weights: String,
    pub amrm_weights: String,
    pub headroom_alpha: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HadoopError {
    #[error("a policy needs a queue")]
    NoQueue,
    #[error("the policy manager {0:?} has no equivalent; use one of Hadoop's own")]
    UnknownManager(String),
    #[error("{0:?} is not a list of weights, such as sc1:0.7,sc2:0.3")]
    BadWeights(String),
    #[error("{0:?} is not a headroom alpha, which is a number from 0 to 1")]
    BadAlpha(String),
    #[error("queue {0} has no routing policy of its own")]
    NotSet(String),
    /// Its line is one of a text that nobody has seen.
    #[error("{}", .0.message)]
    Invalid(#[from] PolicyError),
}

impl Policy {
    /// This policy with those queues' routing and spanning replaced. Everything else in its text stays.
    pub fn with_hadoop_policies(&self, policies: &[HadoopQueuePolicy]) -> Result<Self, HadoopError> {
        let mut draft = Draft::of(self);
        for policy in policies {
            let queue = Some(policy.queue.trim()).filter(|queue| !queue.is_empty()).ok_or(HadoopError::NoQueue)?;
            let (route, span) = self.kinds_for(policy)?;
            let routes = route != RouteKind::Reject;
            let spans = span.unwrap_or(self.queue_settings(&table_name(queue)).span.kind).spreads();
            let keys = [
                ("route", Some(route.to_string().into())),
                ("weights", weights(&policy.router_weights)?.filter(|_| routes)),
                ("span_weights", weights(&policy.amrm_weights)?.filter(|_| spans)),
                ("headroom_alpha", alpha(&policy.headroom_alpha)?.filter(|_| spans)),
            ];
            draft.change(queue, keys.into_iter().chain(span.map(|span| ("span", Some(span.to_string().into())))));
        }
        Ok(draft.finish()?)
    }

    /// This policy with those queues' routing and spanning left to inheritance. Quota and renames stay.
    pub fn without_hadoop_policies(&self, queues: &[String]) -> Result<Self, HadoopError> {
        let mut draft = Draft::of(self);
        for queue in queues {
            if queue.trim().is_empty() {
                return Err(HadoopError::NoQueue);
            }
            let name = table_name(queue);
            if !self.queues.get(&name).is_some_and(Layer::routes) {
                return Err(HadoopError::NotSet(name));
            }
            draft.change(queue.trim(), KEYS.map(|key| (key, None)));
        }
        Ok(draft.finish()?)
    }

    /// The queue tables that say how to route or span, or only those of `queues`. Weights add up to 1.
    pub fn hadoop_policies(&self, queues: &[String], members: &[SubclusterId]) -> Vec<HadoopQueuePolicy> {
        let wanted: std::collections::BTreeSet<_> = queues.iter().map(|queue| table_name(queue)).collect();
        let listed =
            self.queues.iter().filter(|(name, layer)| layer.routes() && (wanted.is_empty() || wanted.contains(*name)));
        let translate = |(name, _): (&String, _)| {
            let settings = self.resolve(name, None);
            let manager =
                MANAGERS.iter().find(|(_, route, span)| (*route, *span) == (settings.route, settings.span.kind));
            HadoopQueuePolicy {
                queue: name.clone(),
                manager: manager.map(|(class, ..)| format!("{PACKAGE}.{class}")).unwrap_or_default(),
                router_weights: fractions(&settings.weights, members),
                amrm_weights: fractions(&settings.span.weights, members),
                headroom_alpha: format!("{:?}", settings.span.headroom_alpha),
            }
        };
        listed.map(translate).collect()
    }

    /// The route for a Hadoop policy, and its span unless the queue keeps the one that it has.
    fn kinds_for(&self, policy: &HadoopQueuePolicy) -> Result<(RouteKind, Option<SpanKind>), HadoopError> {
        let class = policy.manager.trim().rsplit('.').next().unwrap_or_default();
        // The default manager has no use for weights, so whoever sends both means only the weights.
        if class.is_empty() || (class == DEFAULT_MANAGER && !policy.router_weights.trim().is_empty()) {
            return Ok(match self.resolve(&table_name(&policy.queue), None).route {
                RouteKind::Load | RouteKind::Reject => (RouteKind::Random, None),
                route => (route, None),
            });
        }
        let known = MANAGERS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(class));
        known.map(|(_, route, span)| (*route, Some(*span))).ok_or_else(|| HadoopError::UnknownManager(class.to_owned()))
    }
}

impl Layer {
    fn routes(&self) -> bool {
        KEYS.iter().any(|key| self.offsets.contains_key(key))
    }
}

fn weights(list: &str) -> Result<Option<Value>, HadoopError> {
    let mut table = InlineTable::new();
    for entry in list.split(',').filter(|entry| !entry.trim().is_empty()) {
        let parsed =
            entry.split_once(':').and_then(|(id, weight)| Some((id.trim(), weight.trim().parse::<f64>().ok()?)));
        match parsed {
            Some((id, weight)) if !table.contains_key(id) => table.insert(id, weight.into()),
            _ => return Err(HadoopError::BadWeights(list.chars().take(200).collect())),
        };
    }
    Ok((!table.is_empty()).then(|| table.into()))
}

fn alpha(text: &str) -> Result<Option<Value>, HadoopError> {
    match text.trim() {
        "" => Ok(None),
        text => text.parse::<f64>().map(|alpha| Some(alpha.into())).map_err(|_| HadoopError::BadAlpha(text.to_owned())),
    }
}

fn fractions(weights: &Weights, members: &[SubclusterId]) -> String {
    let entries: Vec<_> =
        if weights.is_empty() { members.iter().map(|id| (id, 1.0)).collect() } else { weights.iter().collect() };
    let sum: f64 = entries.iter().map(|(_, weight)| weight).sum();
    // Hadoop wants a sum within 1e-6 of 1.
    let fraction = |(id, weight): &(&SubclusterId, f64)| format!("{id}:{:?}", (weight / sum * 1e9).round() / 1e9);
    entries.iter().map(fraction).collect::<Vec<_>>().join(",")
}
