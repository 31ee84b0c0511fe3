//! The members' security settings, made into one set that is no laxer than any of them.

use std::sync::Arc;

use plait_ipc::kerberos::{Names, Principal};
use plait_ipc::{Keyring, Protection};
use plait_proto::site::{Kerberos, Security};
use plait_store::View;

use crate::{Error, Result};

/// Hadoop's defaults, for a Router that has a keytab and no secure member.
const TOKEN_RENEWAL_MS: i64 = 24 * 3600 * 1000;
const TOKEN_LIFETIME_MS: i64 = 7 * TOKEN_RENEWAL_MS;

pub(crate) struct Terms {
    members: Vec<Security>,
    pub protection: Vec<Protection>,
    pub names: Arc<Names>,
}

impl Default for Terms {
    fn default() -> Self {
        Self::new(Vec::new(), "")
    }
}

impl Terms {
    /// The terms of a view: these, if they still hold.
    pub(crate) fn follow(self: &Arc<Self>, view: &View, keyring: &Keyring) -> Arc<Self> {
        let demanded = || view.members.values().filter_map(|member| Some(&member.rms.first()?.security));
        if !self.members.is_empty() && self.members.iter().eq(demanded()) {
            return self.clone();
        }
        let own_realm = keyring.login.as_ref().and_then(|login| login.principal().realm.as_deref());
        let terms = Self::new(demanded().cloned().collect(), own_realm.unwrap_or_default());
        if let Err(error) = terms.names.check() {
            tracing::error!(%error, "no caller can sign in with Kerberos");
        }
        Arc::new(terms)
    }

    fn new(members: Vec<Security>, own_realm: &str) -> Self {
        let secure = members.iter().filter_map(|member| member.kerberos.as_ref());
        let realms = secure.map(|it| (&*it.auth_to_local, it.principal.split_once('@').map_or(own_realm, |it| it.1)));
        let mut rules: Vec<_> = realms.collect();
        rules.dedup();
        if rules.is_empty() {
            rules.push(("DEFAULT", own_realm));
        }
        Self { protection: Protection::for_all(&members), names: Arc::new(Names::new(rules)), members }
    }

    pub(super) fn secure_members(&self) -> impl Iterator<Item = &Kerberos> {
        self.members.iter().filter_map(|member| member.kerberos.as_ref())
    }

    /// The user that a name or a principal stands for.
    pub(crate) fn user(&self, name: &str) -> Result<String> {
        let user = name.parse::<Principal>().and_then(|principal| self.names.user(&principal));
        user.map_err(|error| Error::Denied(error.to_string()))
    }

    pub(super) fn is_resource_manager(&self, user: &str) -> bool {
        self.secure_members().any(|member| self.user(&member.principal).is_ok_and(|name| name == user))
    }

    pub(super) fn token_renewal_ms(&self) -> i64 {
        self.secure_members().map(|member| member.token_renewal_ms).min().unwrap_or(TOKEN_RENEWAL_MS)
    }

    pub(super) fn token_lifetime_ms(&self) -> i64 {
        self.secure_members().map(|member| member.token_lifetime_ms).min().unwrap_or(TOKEN_LIFETIME_MS)
    }
}
