//! The policy document: queue tables that inherit, and rules that override them.

mod check;
mod diff;
mod edit;
mod error;
mod hadoop;
mod parse;
mod quota;
mod renamings;
mod rule;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;

use plait_proto::RUN_TYPE;

pub use self::diff::Change;
pub use self::error::PolicyError;
pub use self::hadoop::{HadoopError, HadoopQueuePolicy};
pub use self::quota::MAX_QUOTA_RESOURCES;
pub use self::renamings::Renamings;
use self::rule::Rule;
use crate::queue::{ANY, full_queue_name, lineage};
use crate::{Job, OnLost, Quota, RouteKind, Settings, SpanKind, SpanVersions, SubclusterId, Weights};

/// The defaults, written out for an operator to start from.
pub const DEFAULT_POLICY: &str = "[queue.\"*\"]\nroute = \"load\"\nspan = \"spill\"\n";

/// Room for 5,000 queues that each weigh 50 sub-clusters.
pub const MAX_POLICY_BYTES: usize = 8 << 20;

/// A policy that has passed its checks. The default is the empty document.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    text: Arc<str>,
    /// By full queue name, or `*`.
    queues: BTreeMap<String, Layer>,
    rules: Vec<Rule>,
    /// Where the text first names each sub-cluster.
    mentions: BTreeMap<SubclusterId, usize>,
}

/// The keys that one queue table or rule sets.
#[derive(Debug, Clone, Default, PartialEq)]
struct Layer {
    route: Option<RouteKind>,
    span: Option<SpanKind>,
    weights: Option<Weights>,
    span_weights: Option<Weights>,
    span_versions: Option<SpanVersions>,
    headroom_alpha: Option<f64>,
    max_subclusters: Option<usize>,
    rename: BTreeMap<SubclusterId, String>,
    tune: Option<bool>,
    on_lost: Option<OnLost>,
    guarantee: Quota,
    limit: Quota,
    /// Where each key stands in the text.
    offsets: BTreeMap<&'static str, usize>,
}

impl Policy {
    /// The document as its author wrote it, but for a byte order mark and carriage returns.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn settings(&self, job: &Job) -> Settings {
        self.settings_in(&job.queue, job)
    }

    /// The settings for a job in the given queue, such as the one in its [`Placement`](crate::Placement).
    pub fn settings_in(&self, queue: &str, job: &Job) -> Settings {
        let queue = full_queue_name(queue);
        let rule = self.rules.iter().enumerate().find(|(_, rule)| rule.matches(&queue, job));
        // Its tasks are plain commands, and its master uses none of Hadoop's jars.
        let versions = if job.application_type == RUN_TYPE { SpanVersions::Any } else { SpanVersions::default() };
        self.resolve_over(versions, &queue, rule)
    }

    /// Whether a weight or a rename names this sub-cluster.
    pub fn names(&self, id: &SubclusterId) -> bool {
        id.find_in(&self.mentions).is_some()
    }

    /// Whether the generator may shift any queue's weights.
    pub fn tunes_any(&self) -> bool {
        self.queues.values().any(|layer| layer.tune == Some(true))
    }

    /// The tables that set or inherit `tune = true`.
    pub fn tuned_tables(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str).filter(|table| self.tunes(table))
    }

    pub fn tunes(&self, queue: &str) -> bool {
        self.resolve(queue, None).tune
    }

    /// The settings of a queue, by its full name, for a job that no rule matches.
    pub(crate) fn queue_settings(&self, queue: &str) -> Settings {
        self.resolve(queue, None)
    }

    /// The settings of each queue table, and of each rule in a queue that has no table.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Settings> {
        let rules = self.rules.iter().enumerate().map(|rule| self.resolve(ANY, Some(rule)));
        self.tables().map(|queue| self.queue_settings(queue)).chain(rules)
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    pub(crate) fn has_table(&self, queue: &str) -> bool {
        self.queues.contains_key(queue)
    }

    fn resolve(&self, queue: &str, rule: Option<(usize, &Rule)>) -> Settings {
        self.resolve_over(SpanVersions::default(), queue, rule)
    }

    /// Takes each key from the first to set it of: the rule, the queue, its parents in turn, and `*`.
    /// `versions` holds where none of them sets `span_versions`.
    fn resolve_over(&self, versions: SpanVersions, queue: &str, rule: Option<(usize, &Rule)>) -> Settings {
        let tables: Vec<_> = lineage(queue).chain([ANY]).filter_map(|name| self.queues.get_key_value(name)).collect();
        let layers = || rule.iter().map(|(_, rule)| &rule.layer).chain(tables.iter().map(|(_, layer)| *layer));

        let mut settings = Settings {
            scope: match (rule, tables.first()) {
                (Some((index, _)), _) => format!("rule {}", index + 1),
                (None, Some((name, _))) => format!("queue {name}"),
                (None, None) => "defaults".to_owned(),
            },
            route: layers().find_map(|layer| layer.route).unwrap_or_default(),
            weights: layers().find_map(|layer| layer.weights.clone()).unwrap_or_default(),
            tune: layers().find_map(|layer| layer.tune).unwrap_or_default(),
            on_lost: layers().find_map(|layer| layer.on_lost).unwrap_or_default(),
            span: Default::default(),
        };
        let span = &mut settings.span;
        span.kind = layers().find_map(|layer| layer.span).unwrap_or_default();
        span.weights = layers().find_map(|layer| layer.span_weights.clone()).unwrap_or(settings.weights.clone());
        span.versions = layers().find_map(|layer| layer.span_versions).unwrap_or(versions);
        span.max_subclusters = layers().find_map(|layer| layer.max_subclusters);
        span.headroom_alpha = layers().find_map(|layer| layer.headroom_alpha).unwrap_or(span.headroom_alpha);

        // Renaming a parent carries its children along.
        let below = |table: &str| queue.strip_prefix(table).unwrap_or_default();
        let renames = rule.iter().map(|(_, rule)| ("", &rule.layer));
        for (suffix, layer) in renames.chain(tables.iter().map(|(name, layer)| (below(name), *layer))) {
            for (id, name) in &layer.rename {
                span.rename.entry(id.clone()).or_insert_with(|| format!("{name}{suffix}"));
            }
        }
        settings
    }
}
