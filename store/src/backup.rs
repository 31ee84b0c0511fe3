//! A copy of what operators have told the store, and of what it knows of applications.

use std::collections::BTreeMap;

use plait_policy::MAX_POLICY_BYTES;
use plait_proto::yarn::ApplicationId;
use serde::{Deserialize, Serialize, Serializer};

use crate::apps::{APPS, key};
use crate::backend::{Batch, Cell};
use crate::store::{ATTEMPTS, encode, now_ms};
use crate::view::{WATCHED, Watched};
use crate::{AppRecord, Member, PolicyVersion, Result, Secrets, Store, StoreError, View};

const FORMAT: u32 = 1;
/// About 40,000 records.
const MAX_RECORD_BYTES: usize = 32 << 20;
const RECORDS_AT_ONCE: usize = 200;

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
    #[serde(default, serialize_with = "one_a_line")]
    pub applications: Vec<AppRecord>,
}

fn one_a_line<S: Serializer>(records: &[AppRecord], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(records.iter().map(|record| serde_json::value::to_raw_value(record).expect("a record is JSON")))
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a whole file of `plait backup`: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("it has format {0}, and this Plait reads format {FORMAT}; restore it with the Plait that wrote it")]
    Format(u32),
}

impl Backup {
    /// Quoting may double the size of the policies.
    pub const MAX_BYTES: usize = 2 * MAX_POLICY_BYTES + MAX_RECORD_BYTES;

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
        let mut policies = self.newest_policies(usize::MAX, MAX_POLICY_BYTES).await?;
        policies.reverse();
        let view = watch.current();
        let (members, secrets) = (view.members.values().cloned().collect(), Secrets::clone(&view.secrets));
        let applications = self.records_to_save(&view).await?.into_values().collect();
        Ok(Backup { format: FORMAT, taken_ms: now_ms(), members, policies, secrets, applications })
    }

    /// As many as fit: first the unfinished of each member, then the newest.
    async fn records_to_save(&self, view: &View) -> Result<BTreeMap<ApplicationId, AppRecord>> {
        let (mut saved, mut bytes) = (BTreeMap::new(), 0);
        for home in view.members.keys().map(Some).chain([None]) {
            let mut before = None;
            loop {
                let page = match home {
                    Some(home) => self.unfinished_apps(home, before, RECORDS_AT_ONCE).await?,
                    None => self.apps(before, RECORDS_AT_ONCE).await?,
                };
                let Some(last) = page.last() else { break };
                before = Some(last.id);
                for record in page.into_iter().filter(|it| view.members.contains_key(&it.home)).map(without_secrets) {
                    bytes += if saved.contains_key(&record.id) { 0 } else { encode(&record).len() };
                    if bytes > MAX_RECORD_BYTES {
                        return Ok(saved);
                    }
                    saved.insert(record.id, record);
                }
            }
        }
        Ok(saved)
    }

    /// Adds the records of which the store has none, and tells how many those were.
    pub async fn restore_apps(&self, saved: &[AppRecord]) -> Result<usize> {
        let mut restored = 0;
        for saved in saved.chunks(RECORDS_AT_ONCE) {
            restored += self.add_missing(saved).await?;
        }
        Ok(restored)
    }

    async fn add_missing(&self, records: &[AppRecord]) -> Result<usize> {
        let keys: Vec<_> = records.iter().map(|record| key(record.id)).collect();
        for _ in 0..ATTEMPTS {
            let mut batch = Batch { needs_room: true, ..Batch::default() };
            let stored = self.tables.backend.get(APPS, &keys).await?;
            for (record, _) in records.iter().zip(stored).filter(|(_, stored)| stored.is_none()) {
                batch.expected.push(Cell { table: APPS, key: key(record.id), value: None });
                // No epoch has confirmed it, so a home that is not certain is searched for before it is used.
                batch.replace_app(None, Some(&AppRecord { epoch_ms: 0, ..record.clone() }));
            }
            let missing = batch.expected.len();
            if missing == 0 || self.tables.backend.commit(batch).await? {
                return Ok(missing);
            }
        }
        Err(StoreError::Contended)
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

fn without_secrets(mut record: AppRecord) -> AppRecord {
    record.secondaries.values_mut().for_each(|secondary| secondary.token = None);
    // Its submission stays behind, and it may be restarted elsewhere before the backup is restored.
    if record.restart_stage().is_some() {
        (record.restart, record.accepted) = (None, false);
    }
    record
}
