//! The policy in force, and the versions before it. The store keeps the text; the caller has checked it.

use serde::{Deserialize, Serialize};

use crate::backend::{Batch, Table};
use crate::store::{END, decode, time_after};
use crate::view::{WATCHED, Watched};
use crate::{Result, Store, StoreError};

const HISTORY: Table = Table("policies");
const VERSIONS_KEPT: u64 = 100;
/// A version may have megabytes, and Redis serves nobody else while it builds a reply.
const READ_AT_ONCE: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyVersion {
    /// Counts from 1. Version 0 stands for no policy.
    pub version: u64,
    pub text: String,
    pub author: String,
    /// Why it was applied.
    #[serde(default)]
    pub note: String,
    pub applied_ms: i64,
}

impl Store {
    /// The policy in force, read from the store itself.
    pub async fn policy(&self) -> Result<Option<PolicyVersion>> {
        self.tables.get(WATCHED, Watched::Policy.to_string()).await
    }

    /// Stores the next version. With a `base`, it does so only while that version is in force.
    pub async fn apply_policy(&self, text: &str, author: &str, note: &str, base: Option<u64>) -> Result<PolicyVersion> {
        // A policy that the store has lost is written back first, so that the numbering goes on.
        self.catch_up().await;
        let apply = self.tables.change(WATCHED, Watched::Policy.to_string(), |stored: Option<PolicyVersion>, batch| {
            let (current, applied_ms) = stored.as_ref().map_or((0, 0), |policy| (policy.version, policy.applied_ms));
            if let Some(base) = base.filter(|&base| base != current) {
                let repeated = stored.filter(|p| p.version - 1 == base && p.text == text && p.author == author);
                return repeated.ok_or(StoreError::PolicyChanged { base, current });
            }
            let (version, applied_ms) = (current + 1, time_after(applied_ms));
            let policy =
                PolicyVersion { version, text: text.into(), author: author.into(), note: note.into(), applied_ms };
            batch.put_policy(&policy);
            Ok(policy)
        });
        let policy = apply.await?;
        self.catch_up().await;
        Ok(policy)
    }

    pub async fn policy_version(&self, version: u64) -> Result<Option<PolicyVersion>> {
        self.tables.get(HISTORY, key(version)).await
    }

    /// Newest first, starting with the version in force. The last 100 are kept.
    pub async fn policy_history(&self, limit: usize) -> Result<Vec<PolicyVersion>> {
        self.newest_policies(limit, usize::MAX).await
    }

    /// As many as stay within both limits.
    pub(crate) async fn newest_policies(&self, limit: usize, mut bytes: usize) -> Result<Vec<PolicyVersion>> {
        let mut history = Vec::<PolicyVersion>::new();
        while history.len() < limit {
            let before = history.last().map_or(END.into(), |last| key(last.version));
            let page =
                self.tables.scan(HISTORY, String::new(), before, READ_AT_ONCE.min(limit - history.len())).await?;
            for (key, value) in &page {
                let policy: PolicyVersion = decode(HISTORY, key, value)?;
                let Some(left) = bytes.checked_sub(policy.text.len()) else { return Ok(history) };
                bytes = left;
                history.push(policy);
            }
            if page.is_empty() {
                break;
            }
        }
        Ok(history)
    }
}

impl Batch {
    pub(crate) fn put_policy(&mut self, policy: &PolicyVersion) {
        self.put_watched(&Watched::Policy, policy);
        self.put(HISTORY, key(policy.version), policy);
        self.delete(HISTORY, key(policy.version.saturating_sub(VERSIONS_KEPT)));
    }
}

fn key(version: u64) -> String {
    format!("{version:020}")
}
