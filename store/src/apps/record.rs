//! What the store knows of one application. It is a hint: the home ResourceManager has the last word.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use plait_policy::{Job, Placement, SubclusterId};
use plait_proto::yarn::{ApplicationId, FinalApplicationStatus as Status, Token, YarnApplicationState as State};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::Restart;
use crate::store::now_ms;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: ApplicationId,
    pub home: SubclusterId,
    pub created_ms: i64,
    /// The home is known to have the application, so the home can no longer change.
    #[serde(default)]
    pub accepted: bool,
    /// Marks of the submissions that may reach `home`. The home may change only while there is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub senders: Vec<u64>,
    /// The last submission was turned down, so the application is not listed as unfinished.
    #[serde(default)]
    pub refused: bool,
    /// As submitted, before any renaming of its queue.
    #[serde(default)]
    pub job: Job,
    /// Why it went where it did. Absent if it was not submitted through a Router.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_understood")]
    pub placement: Option<Placement>,
    /// Whether its containers outlive an attempt.
    #[serde(default)]
    pub keep_containers: bool,
    /// The submission's encoded `LogAggregationContext`, which its secondaries need too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_context: Option<Bytes>,
    /// The newest attempt that has taken up the secondaries.
    #[serde(default)]
    pub attempt: i32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secondaries: BTreeMap<SubclusterId, Secondary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ended>,
    /// Present if its submission was kept, to start it again elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// The start of the store's epoch in which `home` was last confirmed. The store sets it.
    #[serde(default)]
    pub epoch_ms: i64,
}

impl AppRecord {
    pub fn new(id: ApplicationId, home: SubclusterId) -> Self {
        Self {
            id,
            home,
            created_ms: now_ms(),
            accepted: false,
            senders: Vec::new(),
            refused: false,
            job: Job::default(),
            placement: None,
            keep_containers: false,
            log_context: None,
            attempt: 0,
            secondaries: BTreeMap::new(),
            ended: None,
            restart: None,
            epoch_ms: 0,
        }
    }

    /// The queue whose settings apply to it.
    pub fn queue(&self) -> &str {
        self.placement.as_ref().map_or(&self.job.queue, |placement| &placement.queue)
    }

    pub(super) fn has_footprint_of(&self, other: &Self) -> bool {
        self.home == other.home && self.secondaries.keys().eq(other.secondaries.keys())
    }
}

/// A later version of Plait may give reasons that this one does not know. That must not hide the home.
fn if_understood<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Placement>, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(from)?.get()).ok())
}

/// An unmanaged AM that Plait runs for the application in another sub-cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Secondary {
    pub opened_ms: i64,
    /// Absent while it is being opened, and once it has ended.
    pub token: Option<SecondaryToken>,
    pub ended: bool,
}

impl Secondary {
    /// Stores its newest token, unless it has ended.
    pub fn keep(&mut self, token: &Token) {
        let Token { identifier, password, .. } = token.clone();
        self.token = (!self.ended).then_some(SecondaryToken { identifier, password });
    }

    pub fn end(&mut self) {
        (self.token, self.ended) = (None, true);
    }
}

/// A secondary's `YARN_AM_RM_TOKEN`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecondaryToken {
    pub identifier: Bytes,
    pub password: Bytes,
}

impl fmt::Debug for SecondaryToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecondaryToken(..)")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub outcome: Outcome,
    pub at_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Killed,
    /// It gave no final status, or its home no longer knows it.
    Unknown,
}

impl Outcome {
    /// Of an application that its ResourceManager reports as ended.
    pub fn of(state: State, status: Status) -> Self {
        match (state, status) {
            (State::Killed, _) | (State::Finished, Status::AppKilled) => Self::Killed,
            (State::Failed, _) | (_, Status::AppFailed) => Self::Failed,
            (_, Status::AppSucceeded) => Self::Succeeded,
            _ => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_from_a_later_version_still_names_its_home() {
        let later = r#"{"id":"application_7_0001","home":"sc1","created_ms":7,"new":1,"placement":{"route":"new"}}"#;
        let record: AppRecord = serde_json::from_str(later).unwrap();
        assert_eq!((record.home.as_str(), record.placement), ("sc1", None));
    }

    #[test]
    fn reasons_that_are_understood_are_kept() {
        let mut record = AppRecord::new(ApplicationId::new(7, 1), "sc1".parse().unwrap());
        record.placement = Some(Placement { queue: "root.etl".into(), ..Placement::default() });
        assert_eq!(serde_json::from_slice::<AppRecord>(&crate::store::encode(&record)).unwrap(), record);
    }
}
