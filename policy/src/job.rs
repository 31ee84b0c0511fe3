//! What a policy knows of an application.

use serde::{Deserialize, Serialize};

use crate::{Resources, SubclusterId};

/// The parts of a submission that decide where it goes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The short user name.
    pub user: String,
    /// As submitted: `etl`, `root.etl`, or empty for the default.
    pub queue: String,
    pub name: String,
    pub application_type: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The size of the AM's container. Nothing, for an unmanaged AM.
    pub am: Resources,
    /// The node label expressions of the application and of its AM.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The owner of each host or rack that the AM's request names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub near: Vec<SubclusterId>,
    /// The AM's request does not relax locality, so it can start only in `near`.
    pub only_near: bool,
}
