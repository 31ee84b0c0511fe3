//! What differs between two policies, key by key. Comments and layout do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::rule::Rule;
use super::{Layer, Policy};
use crate::resources::MEMORY;
use crate::{Quota, Weights, format_memory};

/// One key that was added, changed or removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// `queue root.etl`, or `rule` and its conditions.
    pub place: String,
    pub key: &'static str,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Policy {
    pub fn changes_to(&self, next: &Self) -> Vec<Change> {
        let (before, after) = (self.values(next), next.values(self));
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let change = |at: &(String, &'static str)| {
            let (before, after) = (before.get(at), after.get(at));
            (before != after).then(|| Change {
                place: at.0.clone(),
                key: at.1,
                before: before.map(|value| value.shown.clone()),
                after: after.map(|value| value.shown.clone()),
            })
        };
        keys.into_iter().filter_map(change).collect()
    }

    fn values(&self, other: &Self) -> BTreeMap<(String, &'static str), Value> {
        let mut values = BTreeMap::new();
        let mut add = |place: &str, key, value| values.insert((place.to_owned(), key), value);
        for (name, layer) in &self.queues {
            for (key, value) in layer.values() {
                add(&format!("queue {name}"), key, value);
            }
        }
        // A rule has moved only if its order among the rules of both policies has changed.
        let shared: BTreeSet<_> = other.rules.iter().map(Rule::to_string).collect();
        let mut rank = 0;
        for (index, rule) in self.rules.iter().enumerate() {
            let place = rule.to_string();
            rank += usize::from(shared.contains(&place));
            add(&place, "position", Value { shown: (index + 1).to_string(), rank: Some(rank) });
            for (key, value) in rule.layer.values() {
                add(&place, key, value);
            }
        }
        values
    }
}

/// A value as it is shown. A rule's position is compared by its rank instead.
struct Value {
    shown: String,
    rank: Option<usize>,
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        if self.rank.is_some() { self.rank == other.rank } else { self.shown == other.shown }
    }
}

impl Layer {
    fn values(&self) -> impl Iterator<Item = (&'static str, Value)> {
        fn plain(value: Option<impl Display>) -> Option<Value> {
            value.map(|value| Value { shown: value.to_string(), rank: None })
        }
        let weights = |weights: &Option<Weights>| plain(weights.as_ref().map(|weights| table(weights.iter())));
        let values = [
            ("route", plain(self.route)),
            ("span", plain(self.span)),
            ("weights", weights(&self.weights)),
            ("span_weights", weights(&self.span_weights)),
            ("span_versions", plain(self.span_versions)),
            ("headroom_alpha", plain(self.headroom_alpha)),
            ("max_subclusters", plain(self.max_subclusters)),
            ("rename", plain((!self.rename.is_empty()).then(|| table(&self.rename)))),
            ("tune", plain(self.tune)),
            ("on_lost", plain(self.on_lost)),
            ("guarantee", plain(quota(&self.guarantee))),
            ("limit", plain(quota(&self.limit))),
        ];
        values.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

fn quota(quota: &Quota) -> Option<String> {
    let amount = |(name, amount): (&String, &i64)| match name.as_str() {
        MEMORY if crate::parse_memory(&format_memory(*amount)) == Ok(*amount) => {
            ("memory".to_owned(), format_memory(*amount))
        }
        MEMORY => ("memory".to_owned(), format!("{amount} MiB")),
        _ => (name.clone(), amount.to_string()),
    };
    (!quota.is_empty()).then(|| table(quota.iter().map(amount)))
}

pub(super) fn table(entries: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let entries: Vec<_> = entries.into_iter().map(|(key, value)| format!("{key} = {value}")).collect();
    if entries.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", entries.join(", ")) }
}
