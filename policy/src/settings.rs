//! The settings that apply to one job, once inheritance and rules are worked out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::SubclusterId;

/// A setting whose value is one of a few words.
pub(crate) trait Keyword: Copy + 'static {
    const WORDS: &[(&str, Self)];
}

macro_rules! keyword {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl Keyword for $name {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word),+ })
            }
        }
    };
}

keyword! {
    /// How an application's home is chosen.
    RouteKind {
        Random = "random",
        RoundRobin = "round-robin",
        Hash = "hash",
        Priority = "priority",
        #[default]
        Load = "load",
        Locality = "locality",
        Reject = "reject",
    }
}

keyword! {
    /// How an AM's asks are spread over sub-clusters.
    SpanKind {
        Home = "home",
        #[default]
        Spill = "spill",
        Weighted = "weighted",
        Broadcast = "broadcast",
        Reject = "reject",
    }
}

impl SpanKind {
    /// Whether any ask may leave the home.
    pub(crate) fn spreads(self) -> bool {
        !matches!(self, Self::Home | Self::Reject)
    }
}

keyword! {
    /// The Hadoop versions to which an application may span.
    SpanVersions {
        /// Its home's [`Release`](crate::Release), because most jobs run on the jars that their nodes have.
        #[default]
        Same = "same",
        Any = "any",
    }
}

keyword! {
    /// What becomes of an unfinished application whose home is lost.
    OnLost {
        #[default]
        Wait = "wait",
        Resubmit = "resubmit",
    }
}

/// Relative shares of sub-clusters. With no entries all are equal; otherwise one left out gets nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights(Arc<BTreeMap<SubclusterId, f64>>);

impl Weights {
    pub fn of(&self, id: &SubclusterId) -> f64 {
        if self.is_empty() { 1.0 } else { id.find_in(&self.0).copied().unwrap_or(0.0) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SubclusterId, f64)> {
        self.0.iter().map(|(id, weight)| (id, *weight))
    }
}

impl FromIterator<(SubclusterId, f64)> for Weights {
    fn from_iter<I: IntoIterator<Item = (SubclusterId, f64)>>(entries: I) -> Self {
        Self(Arc::new(entries.into_iter().collect()))
    }
}

/// Amounts over all sub-clusters, by YARN's resource names. A resource left out is not bound.
pub type Quota = BTreeMap<String, i64>;

/// Everything that a policy says about one job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The most specific part of the policy that applies: `rule 2`, `queue root.etl`, `queue *` or `defaults`.
    pub scope: String,
    pub route: RouteKind,
    pub weights: Weights,
    pub tune: bool,
    pub on_lost: OnLost,
    pub span: SpanSettings,
}

/// What a proxy needs to spread one application's asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpanSettings {
    pub kind: SpanKind,
    /// `span_weights`, or else `weights`.
    pub weights: Weights,
    pub versions: SpanVersions,
    /// The most sub-clusters that the application may touch, its home included.
    pub max_subclusters: Option<usize>,
    /// How far a weighted split follows headroom (1) rather than weights (0).
    pub headroom_alpha: f64,
    /// The queue's full name, where a sub-cluster has another for it.
    pub rename: BTreeMap<SubclusterId, String>,
}

impl Default for SpanSettings {
    fn default() -> Self {
        Self {
            kind: SpanKind::default(),
            weights: Weights::default(),
            versions: SpanVersions::default(),
            max_subclusters: None,
            headroom_alpha: 0.5,
            rename: BTreeMap::new(),
        }
    }
}

impl SpanSettings {
    /// Zero where the application may not open a secondary.
    pub fn weight(&self, id: &SubclusterId) -> f64 {
        self.weights.of(id)
    }

    /// The queue's name in that sub-cluster, if it is renamed there.
    pub fn queue_in(&self, id: &SubclusterId) -> Option<&str> {
        id.find_in(&self.rename).map(String::as_str)
    }
}
