//! Who may call. A Router is secure if it has a keytab, or once any member is: it then serves only proven callers.
//!
//! What it demands of them comes from the members' own settings, in `terms`. `proxy_users` checks callers who act for
//! others, `tokens` mints delegation tokens, `job_tokens` ties them to jobs, `spnego` signs callers in over HTTP, and
//! `audit` records changes.

mod audit;
mod job_tokens;
mod proxy_users;
mod spnego;
mod terms;
mod tokens;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use audit::Actor;
use moka::sync::Cache;
use plait_ipc::{Acceptor, Admission, Caller, Identity, Keyring};
use plait_policy::SubclusterId;
use plait_proto::login_name;
use plait_proto::yarn::CheckForDecommissioningNodesRequest;
pub(crate) use terms::Terms;

use crate::{Cost, Error, Gathered, Result, Router, Upstream, User};

/// How long the ResourceManagers' word on a user's groups, or on an operator, is taken to hold.
const ANSWERS_LAST: Duration = Duration::from_secs(30);
const ANSWERS_KEPT: u64 = 10_000;
const STRANGER: &str = "plait-acl-check";

pub(crate) const NO_KEYTAB: &str = "a sub-cluster needs Kerberos, and this Router has no --keytab and --principal";

pub(crate) struct Security {
    pub keyring: Keyring,
    /// It never turns off, so a member that is removed or registered carelessly opens nothing.
    on: AtomicBool,
    cookie_key: [u8; 32],
    groups: Cache<String, Arc<[String]>>,
    operators: Cache<String, ()>,
}

impl Security {
    pub(crate) fn new(keyring: Keyring) -> Self {
        Self {
            on: keyring.login.is_some().into(),
            keyring,
            cookie_key: rand::random(),
            groups: Cache::builder().max_capacity(ANSWERS_KEPT).time_to_live(ANSWERS_LAST).build(),
            operators: Cache::builder().max_capacity(ANSWERS_KEPT).time_to_live(ANSWERS_LAST).build(),
        }
    }

    pub(crate) fn note_secure_member(&self, id: &SubclusterId) {
        if !self.on.swap(true, Ordering::Relaxed) {
            tracing::error!(subcluster = %id, "refusing every caller: {NO_KEYTAB}");
        }
    }
}

impl Router {
    pub(crate) fn is_secure(&self) -> bool {
        self.security.on.load(Ordering::Relaxed)
    }

    pub(crate) fn has_keytab(&self) -> bool {
        self.security.keyring.login.is_some()
    }

    /// How callers may sign in to an IPC port. With security off, only the RM that issued a token could check it.
    pub(crate) fn admission(&self) -> Admission {
        let (terms, login) = (self.federation().terms.clone(), self.security.keyring.login.clone());
        Admission {
            simple: !self.is_secure(),
            tokens: self.has_keytab(),
            kerberos: login.map(|login| Acceptor { login, names: terms.names.clone() }),
            protection: terms.protection.clone(),
        }
    }

    /// As [`Self::admit`]. The caller's connection may be older than the first secure member.
    pub(crate) async fn admit_caller(&self, caller: &Caller, cost: Cost, request_bytes: usize) -> Result<User> {
        if self.is_secure() && !caller.is_proven() {
            return Err(Error::Denied(format!("SIMPLE authentication is not enabled: {NO_KEYTAB}")));
        }
        self.admit(&caller.identity(), cost, request_bytes).await
    }

    /// A change to the federation needs a caller whom every ResourceManager that is up takes for an admin.
    pub(crate) async fn require_admin(&self, user: &User) -> Result<()> {
        if self.is_secure() && !self.federation().terms.secure_members().any(|member| member.names_admins) {
            let advice = "no secure sub-cluster's yarn.admin.acl names its admins, so use the operator's secret";
            return Err(Error::Invalid(advice.to_owned()));
        }
        let Gathered { answers, missing } = self.ask_if_admin(user).await;
        let refusal = match missing.iter().find(|failure| !failure.is_silence()) {
            Some(failure) => format!("only an admin of every sub-cluster may do this: {failure}"),
            None if answers.is_empty() => format!("cannot tell who is an admin: {}", Error::NoneAnswered(missing)),
            None => return Ok(()),
        };
        Err(Error::Invalid(refusal))
    }

    /// By default `yarn.admin.acl` takes everyone for an admin, which must not open the federation to everyone. With
    /// security off the members' settings may be unknown, so they are asked about a user whom no list would name.
    pub(crate) async fn require_named_admins(&self, caller: &Actor) -> Result<()> {
        let is_own_user = caller.name == login_name() && caller.peer.ip().to_canonical().is_loopback();
        if self.is_secure() || is_own_user {
            return Ok(());
        }
        let asked = self.ask_if_admin(&self.user(&Identity::user(STRANGER))).await;
        if asked.missing.iter().any(|failure| !failure.is_silence()) {
            return Ok(());
        }
        let advice = "no sub-cluster's yarn.admin.acl names its admins; name them in one, or use `plait policy`";
        Err(Error::Invalid(advice.to_owned()))
    }

    /// Makes the one admin call that checks `yarn.admin.acl` and changes nothing.
    async fn ask_if_admin(&self, user: &User) -> Gathered<()> {
        let request = &CheckForDecommissioningNodesRequest::default();
        let check = |upstream: Arc<Upstream>| async move { user.call(&upstream, request).await.map(drop) };
        self.ask(&self.federation().upstreams, check).await
    }

    /// As [`Self::require_admin`], but a yes holds for a while, since operators' tools poll.
    pub(crate) async fn require_operator(&self, name: &str) -> Result<()> {
        if self.security.operators.get(name).is_none() {
            self.require_admin(&self.admit(&Identity::user(name), Cost::Heavy, 0).await?).await?;
            self.security.operators.insert(name.to_owned(), ());
        }
        Ok(())
    }
}
