//! Backing the store up, and putting that back. A restore deletes nothing.

use plait_policy::Policy;
use plait_proto::aside;
use plait_proto::control::operator::{Authorship, BackupFile, RestoreRequest, Restored};
use plait_store::{Addition, Backup, Member};

use super::error::{Result, refused, required_remark};
use crate::Router;

impl Router {
    pub(crate) async fn backup(&self) -> Result<BackupFile> {
        let backup = self.store.backup().await?;
        let (subclusters, policy_versions) = (backup.members.len() as u64, backup.policies.len() as u64);
        let applications = backup.applications.len() as u64;
        Ok(BackupFile { text: aside(move || backup.to_text()).await, subclusters, policy_versions, applications })
    }

    pub(crate) async fn restore(&self, request: RestoreRequest) -> Result<Restored> {
        let author = required_remark("author", &request.author)?;
        let (backup, policy) = aside(move || read(&request.text)).await?;
        let view = self.federation().view.clone();
        let (left_out, kept): (Vec<_>, Vec<_>) =
            backup.members.iter().partition(|it| view.removed.contains_key(&it.id));
        let is_absent = |member: &Member| !view.members.contains_key(&member.id);
        for member in kept.iter().filter(|member| is_absent(member)) {
            self.check_newcomer(&member.id, &member.rms)?;
        }

        let left_out = left_out.iter().map(|member| member.id.to_string()).collect();
        let mut restored = Restored { left_out, ..Restored::default() };
        for member @ Member { id, rms, cordon, added } in kept {
            if is_absent(member) {
                let added = added.clone().unwrap_or(Addition { author: author.clone(), local_dirs: Vec::new() });
                self.store.add_member(id, rms, Some(added)).await?;
                restored.added.push(id.to_string());
            }
            if let Some(cordon) = cordon.as_ref().filter(|_| view.members.get(id).is_none_or(|it| it.cordon.is_none()))
            {
                self.store.cordon(id, &cordon.reason, &cordon.author).await?;
                restored.cordoned.push(id.to_string());
            }
        }

        let had_none = self.store.restore_policies(&backup.policies).await?;
        let by = Authorship { author, note: "restored from a backup".to_owned(), base: None };
        let applied = self.change_policy(&by, move |_| Ok(policy.clone())).await?;
        self.store.restore_secrets(&backup.secrets).await?;
        restored.applications = self.store.restore_apps(&backup.applications).await? as u64;
        Ok(Restored { policy_version: applied.version, policy_changed: had_none || applied.stored, ..restored })
    }
}

/// The backup, and the policy that was in force.
fn read(text: &str) -> Result<(Backup, Policy)> {
    let backup = Backup::parse(text).map_err(refused)?;
    let policy = backup.policies.last().map(|stored| Policy::parse(&stored.text)).transpose();
    Ok((backup, policy.map_err(|error| refused(format!("its policy, {error}")))?.unwrap_or_default()))
}
