//! Policy versions: showing, planning, applying and rolling back.

use std::collections::BTreeMap;
use std::sync::Arc;

use plait_policy::{Policy, SubclusterId};
use plait_proto::aside;
use plait_proto::control::operator::{
    Applied, Authorship, Change, Effect, Plan, PolicyHistoryReply, PolicyVersion, Revision,
};
use plait_store::StoreError;

use super::error::{OperatorError, Result, remark, required_remark};
use crate::Router;
use crate::security::Actor;

/// How many recent submissions a plan replays.
const REPLAYED: usize = 1000;
/// How often a change is tried again after others got in first.
const ATTEMPTS: usize = 10;

impl Router {
    /// Version 0 is the empty policy.
    pub(crate) async fn show_policy(&self, version: Option<u64>) -> Result<PolicyVersion> {
        let stored = match version {
            Some(0) => None,
            Some(version) => {
                Some(self.store.policy_version(version).await?.ok_or(OperatorError::NoSuchVersion(version))?)
            }
            None => self.policy_in_force().await,
        };
        let none = PolicyVersion { revision: Some(Revision::default()), ..PolicyVersion::default() };
        let generated = if version.is_none() { Some(self.generated().await) } else { None };
        Ok(PolicyVersion { generated, ..stored.map_or(none, shown) })
    }

    pub(crate) async fn policy_history(&self, limit: u32) -> Result<PolicyHistoryReply> {
        let versions = self.store.policy_history(limit.max(1) as usize).await?;
        Ok(PolicyHistoryReply { revisions: versions.into_iter().filter_map(|stored| shown(stored).revision).collect() })
    }

    pub(crate) async fn plan_policy(&self, text: String) -> Result<Plan> {
        let next = self.checked_policy(text).await?;
        let (base, current) = self.current_policy().await;
        let records = self.store.apps(None, REPLAYED).await?;
        let federation = self.federation();
        let warnings = self.warnings(&next).await;
        let plan = move || {
            let routed = records.iter().filter(|record| record.placement.is_some());
            let past: Vec<_> = routed.map(|record| (&record.job, &record.home)).collect();
            Plan {
                base,
                text_differs: current.text() != next.text(),
                changes: changes(&current, &next),
                replayed: past.len() as u32,
                effects: current.effect_of(&next, past, &federation.members()).into_iter().map(effect).collect(),
                warnings,
            }
        };
        Ok(aside(plan).await)
    }

    pub(crate) async fn apply_policy(&self, text: String, by: &Authorship, actor: &Actor) -> Result<Applied> {
        let applied = self.replace_policy(text, by).await?;
        self.audit_policy(actor, &applied, &by.note).await;
        Ok(applied)
    }

    /// Stores an earlier text as the next version, so that history only grows.
    pub(crate) async fn rollback_policy(&self, version: u64, mut by: Authorship, actor: &Actor) -> Result<Applied> {
        let back = format!("back to version {version}");
        if by.note.trim().is_empty() {
            by.note.clone_from(&back);
        }
        let applied = self.replace_policy(self.show_policy(Some(version)).await?.text, &by).await?;
        self.audit_policy(actor, &applied, &back).await;
        Ok(applied)
    }

    async fn replace_policy(&self, text: String, by: &Authorship) -> Result<Applied> {
        let next = self.checked_policy(text).await?;
        self.change_policy(by, move |_| Ok(next.clone())).await
    }

    /// Stores what `edit` makes of the policy in force, unless that leaves the text as it is.
    pub(crate) async fn change_policy(
        &self,
        by: &Authorship,
        edit: impl Fn(&Policy) -> Result<Policy> + Send + Sync + 'static,
    ) -> Result<Applied> {
        let (author, note) = (required_remark("author", &by.author)?, remark("note", &by.note)?);
        let edit = Arc::new(edit);
        for _ in 0..ATTEMPTS {
            let (version, current) = self.current_policy().await;
            let edit = edit.clone();
            let draft =
                move || edit(&current).map(|next| (next.text() != current.text(), changes(&current, &next), next));
            let (differs, changes, next) = aside(draft).await?;
            let warnings = self.warnings(&next).await;
            let applied = |version| Applied { version, stored: differs, changes, warnings };
            if !differs {
                return Ok(applied(version));
            }
            match self.store.apply_policy(next.text(), &author, &note, Some(by.base.unwrap_or(version))).await {
                Ok(stored) => return Ok(applied(stored.version)),
                Err(StoreError::PolicyChanged { .. }) if by.base.is_none() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(StoreError::Contended.into())
    }

    pub(crate) async fn audit_policy(&self, actor: &Actor, applied: &Applied, note: &str) {
        if applied.stored {
            self.audit(actor, "policy change", format!("version {} {note}", applied.version).trim_end()).await;
        }
    }

    pub(super) async fn checked_policy(&self, text: String) -> Result<Policy> {
        let policy = aside(move || Policy::parse(&text)).await?;
        policy.check_subclusters(self.federation().view.members.keys())?;
        Ok(policy)
    }

    /// The version in force, and its policy.
    pub(crate) async fn current_policy(&self) -> (u64, Arc<Policy>) {
        let followed = self.federation().policy.clone();
        match self.policy_in_force().await {
            None => (0, Arc::default()),
            Some(stored) if stored.text == followed.text() => (stored.version, followed),
            // A text that this version of Plait cannot read must not bar the way to one that it can.
            Some(stored) => {
                (stored.version, aside(move || Policy::parse(&stored.text)).await.map_or(followed, Arc::new))
            }
        }
    }

    /// The store knows of another Router's change first. While it is away, this Router's view is what counts.
    async fn policy_in_force(&self) -> Option<plait_store::PolicyVersion> {
        let stored = self.store.policy().await.ok().flatten();
        stored.or_else(|| self.federation().view.policy.as_deref().cloned())
    }
}

fn shown(stored: plait_store::PolicyVersion) -> PolicyVersion {
    let plait_store::PolicyVersion { version, text, author, note, applied_ms } = stored;
    PolicyVersion { revision: Some(Revision { version, author, note, applied_ms }), text, generated: None }
}

fn changes(current: &Policy, next: &Policy) -> Vec<Change> {
    let change = |it: plait_policy::Change| Change {
        place: it.place,
        key: it.key.to_owned(),
        before: it.before,
        after: it.after,
    };
    current.changes_to(next).into_iter().map(change).collect()
}

fn effect(effect: plait_policy::Effect) -> Effect {
    let plait_policy::Effect { queue, scope, jobs, before, after, refused, span_changes } = effect;
    let by_name =
        |homes: BTreeMap<SubclusterId, u32>| homes.into_iter().map(|(id, jobs)| (id.to_string(), jobs)).collect();
    Effect { queue, scope, jobs, before: by_name(before), after: by_name(after), refused, span_changes }
}
