//! Which sub-clusters belong to the federation.

use std::path::PathBuf;

use plait_policy::SubclusterId;
use plait_proto::site::RmAddress;
use serde::{Deserialize, Serialize};

use crate::store::{now_ms, time_after};
use crate::view::{WATCHED, Watched};
use crate::{Result, Store, StoreError};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: SubclusterId,
    /// One ResourceManager, or those of an HA set.
    pub rms: Vec<RmAddress>,
    /// A cordoned sub-cluster gets no new work.
    #[serde(default)]
    pub cordon: Option<Cordon>,
    /// Present if an operator added it, rather than its agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<Addition>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    pub author: String,
    /// Its nodes' folders on the machine of a `plait up`.
    pub local_dirs: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cordon {
    pub reason: String,
    pub author: String,
    pub since_ms: i64,
}

/// A member as stored. A removed one stays, marked, so that nobody takes it for lost and writes it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Membership {
    #[serde(flatten)]
    pub(crate) member: Member,
    #[serde(default)]
    pub(crate) removed: bool,
    /// Zero after a first registration, so that an agent that finds an emptied store undoes nothing.
    #[serde(default)]
    pub(crate) changed_ms: i64,
}

impl Membership {
    fn new(id: &SubclusterId) -> Self {
        let member = Member { id: id.clone(), rms: Vec::new(), cordon: None, added: None };
        Self { member, removed: false, changed_ms: 0 }
    }
}

impl Store {
    /// Adds a member, or updates its addresses. Its cordon stays. One that was removed stays out, and gives false.
    pub async fn register(&self, id: &SubclusterId, rms: &[RmAddress]) -> Result<bool> {
        let register = |stored: Option<Membership>| {
            let mut membership = stored.unwrap_or_else(|| Membership::new(id));
            if !membership.removed {
                membership.member.rms = rms.to_vec();
            }
            Ok(membership)
        };
        Ok(!self.change_member(id, register).await?.removed)
    }

    /// As [`Self::register`], but one that was removed comes back, without its cordon.
    pub async fn add_member(&self, id: &SubclusterId, rms: &[RmAddress], added: Option<Addition>) -> Result<()> {
        let add = |stored: Option<Membership>| {
            let mut membership = stored.filter(|stored| !stored.removed).unwrap_or_else(|| Membership::new(id));
            (membership.member.rms, membership.member.added) = (rms.to_vec(), added.clone());
            Ok(membership)
        };
        self.change_member(id, add).await.map(drop)
    }

    /// Adds a member of which the store has no trace. One that was removed stays out.
    pub async fn register_if_lost(&self, id: &SubclusterId, rms: &[RmAddress]) -> Result<()> {
        let stored = self.tables.cell(WATCHED, Watched::Member(id.clone()).to_string()).await?;
        if stored.value.is_none() { self.register(id, rms).await.map(drop) } else { Ok(()) }
    }

    pub async fn cordon(&self, id: &SubclusterId, reason: &str, author: &str) -> Result<()> {
        let cordon = Cordon { reason: reason.into(), author: author.into(), since_ms: now_ms() };
        self.change_present_member(id, |membership| membership.member.cordon = Some(cordon.clone())).await
    }

    pub async fn uncordon(&self, id: &SubclusterId) -> Result<()> {
        self.change_present_member(id, |membership| membership.member.cordon = None).await
    }

    /// Takes a member out. Only [`Self::add_member`] brings it back.
    pub async fn remove_member(&self, id: &SubclusterId) -> Result<()> {
        self.change_present_member(id, |membership| membership.removed = true).await
    }

    async fn change_present_member(&self, id: &SubclusterId, change: impl Fn(&mut Membership)) -> Result<()> {
        self.change_member(id, |stored| {
            let present = stored.filter(|membership| !membership.removed);
            let mut membership = present.ok_or_else(|| StoreError::UnknownMember(id.clone()))?;
            change(&mut membership);
            Ok(membership)
        })
        .await
        .map(drop)
    }

    async fn change_member(
        &self,
        id: &SubclusterId,
        change: impl Fn(Option<Membership>) -> Result<Membership>,
    ) -> Result<Membership> {
        let key = Watched::Member(id.clone());
        let written = self.tables.amend(WATCHED, key.to_string(), |stored: Option<Membership>, batch| {
            let mut membership = change(stored.clone())?;
            if stored.as_ref() != Some(&membership) {
                let is_registration = stored.is_none() && membership.member.added.is_none();
                let previous_ms = stored.map_or(0, |stored| stored.changed_ms);
                membership.changed_ms = if is_registration { 0 } else { time_after(previous_ms) };
                batch.put_watched(&key, &membership);
            }
            Ok(membership)
        });
        let membership = written.await?;
        self.catch_up().await;
        Ok(membership)
    }
}
