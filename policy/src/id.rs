//! The name of a sub-cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 64;

/// A sub-cluster's name. It is safe in a path, a store key and an application tag, and cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SubclusterId(Arc<str>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a sub-cluster id: use up to {MAX_LENGTH} letters, digits, '-', '_' or '.', \
     starting with a letter or digit"
)]
pub struct InvalidSubclusterId(String);

impl SubclusterId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether people would take the two for one name. Policies are written by hand, in any letter case.
    pub(crate) fn reads_as(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }

    /// This sub-cluster's entry in a table of a policy.
    pub(crate) fn find_in<'a, T>(&self, table: &'a BTreeMap<Self, T>) -> Option<&'a T> {
        table.get(self).or_else(|| table.iter().find(|(id, _)| id.reads_as(self)).map(|(_, value)| value))
    }
}

impl FromStr for SubclusterId {
    type Err = InvalidSubclusterId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let valid = text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if valid {
            Ok(Self(text.into()))
        } else {
            Err(InvalidSubclusterId(text.chars().take(MAX_LENGTH + 1).collect()))
        }
    }
}

impl TryFrom<String> for SubclusterId {
    type Error = InvalidSubclusterId;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl std::borrow::Borrow<str> for SubclusterId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SubclusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for SubclusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
