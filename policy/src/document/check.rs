//! Checks that span several keys: settings that would silently do nothing, or contradict one another.

use std::collections::BTreeSet;

use super::error::Fault;
use super::{Layer, MAX_QUOTA_RESOURCES, Policy, PolicyError};
use crate::{OnLost, RouteKind, SpanKind, SubclusterId};

impl Policy {
    /// Refuses a policy that names a sub-cluster that the federation does not have.
    pub fn check_subclusters<'a>(&self, known: impl IntoIterator<Item = &'a SubclusterId>) -> Result<(), PolicyError> {
        let known: Vec<_> = known.into_iter().collect();
        let strangers = self.mentions.iter().filter(|(id, _)| !known.iter().any(|known| known.reads_as(id)));
        let Some((id, offset)) = strangers.min_by_key(|(_, offset)| **offset) else { return Ok(()) };
        let names: Vec<_> = known.iter().map(|id| id.as_str()).collect();
        Err(Fault::unknown(*offset, "sub-cluster", id.as_str(), &names).located_in(&self.text))
    }

    /// The keys in use that need a generator to do all that they say.
    pub fn generator_keys(&self) -> BTreeSet<&'static str> {
        let layers = self.queues.values().chain(self.rules.iter().map(|rule| &rule.layer));
        let used = |layer: &Layer| {
            [
                ("tune", layer.tune == Some(true)),
                ("guarantee", !layer.guarantee.is_empty()),
                ("limit", !layer.limit.is_empty()),
                ("on_lost", layer.on_lost == Some(OnLost::Resubmit)),
            ]
        };
        layers.flat_map(used).filter_map(|(key, set)| set.then_some(key)).collect()
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let mut resources = BTreeSet::new();
        for (name, layer) in &self.queues {
            resources.extend(layer.quota_resources());
            if resources.len() + 2 > MAX_QUOTA_RESOURCES {
                let key = if layer.limit.is_empty() { "guarantee" } else { "limit" };
                let most = MAX_QUOTA_RESOURCES - 2;
                return Err(layer.fault(key, format!("quotas may name {most} resources besides memory and vcores")));
            }
            let settings = self.resolve(name, None);
            layer.check_weights_matter(Some(settings.route), Some(settings.span.kind))?;
            layer.check_quota()?;
            if layer.route == Some(RouteKind::Priority) && settings.weights.is_empty() {
                return Err(layer.fault("route", "route = \"priority\" needs weights, to say which comes first"));
            }
        }
        let mut seen = BTreeSet::new();
        for rule in &self.rules {
            rule.layer.check_weights_matter(rule.layer.route, rule.layer.span)?;
            if !seen.insert(&rule.conditions) {
                return Err(rule.layer.fault("match", "an earlier rule has the same match, so this one never applies"));
            }
        }
        Ok(())
    }
}

impl Layer {
    fn fault(&self, key: &str, message: impl Into<String>) -> Fault {
        Fault::new(self.offsets.get(key).copied().unwrap_or_default(), message)
    }

    fn check_weights_matter(&self, route: Option<RouteKind>, span: Option<SpanKind>) -> Result<(), Fault> {
        if self.weights.is_some() && route == Some(RouteKind::Reject) {
            return Err(self.fault("weights", "route = \"reject\" ignores weights; remove them, or set another route"));
        }
        match span {
            Some(span) if !span.spreads() && self.span_weights.is_some() => {
                let message = format!("span = \"{span}\" ignores span_weights; remove them, or set another span");
                Err(self.fault("span_weights", message))
            }
            _ => Ok(()),
        }
    }

    fn check_quota(&self) -> Result<(), Fault> {
        match self.limit.iter().find(|(name, limit)| self.guarantee.get(*name).is_some_and(|least| least > limit)) {
            Some((name, _)) => Err(self.fault("guarantee", format!("the guarantee of {name} is above its limit"))),
            None => Ok(()),
        }
    }
}
