//! A copy of what operators have told the store: the members, the policy and which secrets count.

use plait_policy::MAX_POLICY_BYTES;
use serde::{Deserialize, Serialize};

use crate::store::now_ms;
use crate::view::{WATCHED, Watched};
use crate::{Member, PolicyVersion, Result, Secrets, Store};

const FORMAT: u32 = 1;

/// It holds no secret and no token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backup {
    #[serde(rename = "plait_backup")]
    format: u32,
    pub taken_ms: i64,
    pub members: Vec<Member>,
    /// Oldest first, so the last was in force.
    pub policies: Vec<PolicyVersion>,
    /// The fingerprints of those that were added and retired.
    #[serde(default)]
    pub secrets: Secrets,
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a whole file of `plait backup`: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("it has format {0}, and this Plait reads format {FORMAT}; restore it with the Plait that wrote it")]
    Format(u32),
}

impl Backup {
    pub fn parse(text: &str) -> Result<Self, BackupError> {
        #[derive(Deserialize)]
        struct Head {
            plait_backup: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Head>(text)?.plait_backup {
            FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(BackupError::Format(other)),
        }
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("stored types have only text as map keys") + "\n"
    }
}

impl Store {
    /// It has the newest policy versions that together are no larger than one policy may be.
    pub async fn backup(&self) -> Result<Backup> {
        let watch = self.watch().await?;
        self.catch_up().await;
        let (mut policies, mut bytes) = (self.policy_history(usize::MAX).await?, 0);
        policies.retain(|policy| {
            bytes += policy.text.len();
            bytes <= MAX_POLICY_BYTES
        });
        policies.reverse();
        let view = watch.current();
        let (members, secrets) = (view.members.values().cloned().collect(), Secrets::clone(&view.secrets));
        Ok(Backup { format: FORMAT, taken_ms: now_ms(), members, policies, secrets })
    }

    /// Gives a store in which no secret was ever rotated this record, so that retired ones do not work again.
    pub async fn restore_secrets(&self, saved: &Secrets) -> Result<()> {
        let restore = |secrets: &mut Secrets| {
            if *secrets == Secrets::default() {
                secrets.clone_from(saved);
            }
        };
        self.change_secrets(restore).await
    }

    /// Gives a store that has no policy this history, oldest first, and tells whether it did.
    pub async fn restore_policies(&self, history: &[PolicyVersion]) -> Result<bool> {
        self.catch_up().await;
        let restore =
            self.tables.change(WATCHED, Watched::Policy.to_string(), |stored: Option<PolicyVersion>, batch| {
                if stored.is_none() {
                    history.iter().for_each(|policy| batch.put_policy(policy));
                }
                Ok(stored.is_none() && !history.is_empty())
            });
        let restored = restore.await?;
        self.catch_up().await;
        Ok(restored)
    }
}
