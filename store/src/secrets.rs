//! Which secrets have been added to those in the Routers' settings, and which retired. Only fingerprints are kept.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::store::time_after;
use crate::view::{WATCHED, Watched};
use crate::{Result, Store};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Secrets {
    pub operator: Rotation,
    pub node: Rotation,
    pub(crate) changed_ms: i64,
}

/// The history of one secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rotation {
    /// Oldest first.
    added: Vec<String>,
    retired: BTreeSet<String>,
    /// Whether older secrets still work beside the newest.
    under_way: bool,
}

impl Rotation {
    /// A Router's own setting works until it is retired, so a new one is the way back in after a secret is lost.
    pub fn accepts(&self, configured: &str, offered: &str) -> bool {
        (offered == configured || self.added.iter().any(|added| added == offered)) && !self.retired.contains(offered)
    }

    /// The secret that will be left, if a rotation is under way.
    pub fn successor(&self) -> Option<&str> {
        self.added.last().filter(|_| self.under_way).map(String::as_str)
    }

    pub fn add(&mut self, fingerprint: &str) {
        if !self.retired.contains(fingerprint) && !self.added.iter().any(|added| added == fingerprint) {
            self.added.push(fingerprint.to_owned());
            self.under_way = true;
        }
    }

    /// Ends a rotation that is under way.
    pub fn retire_older(&mut self, configured: &str) {
        let Some(newest) = self.successor().map(str::to_owned) else { return };
        let all = std::mem::replace(&mut self.added, vec![newest.clone()]).into_iter().chain([configured.to_owned()]);
        self.retired.extend(all.filter(|older| *older != newest));
        self.under_way = false;
    }
}

impl Store {
    /// Changes the record in one step. `change` may run more than once.
    pub async fn change_secrets<T>(&self, change: impl Fn(&mut Secrets) -> T) -> Result<T> {
        // A record that the store has lost is written back first.
        self.catch_up().await;
        let changed = self.tables.amend(WATCHED, Watched::Secrets.to_string(), |stored: Option<Secrets>, batch| {
            let stored = stored.unwrap_or_default();
            let mut secrets = stored.clone();
            let outcome = change(&mut secrets);
            if secrets != stored {
                batch.put_watched(&Watched::Secrets, &Secrets { changed_ms: time_after(stored.changed_ms), ..secrets });
            }
            Ok(outcome)
        });
        let outcome = changed.await?;
        self.catch_up().await;
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_secrets_work_until_they_are_retired_and_a_new_setting_always_does() {
        let working = |rotation: &Rotation, set| ["first", "second", "third"].map(|it| rotation.accepts(set, it));
        let mut rotation = Rotation::default();
        rotation.add("second");
        assert_eq!(working(&rotation, "first"), [true, true, false]);
        rotation.retire_older("first");
        assert_eq!(working(&rotation, "first"), [false, true, false]);
        rotation.retire_older("third");
        assert_eq!(working(&rotation, "third"), [false, true, true]);
    }
}
