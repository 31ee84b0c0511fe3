//! What a Router keeps for each caller: a rate, and one shared connection to each ResourceManager.
//!
//! Every identity that a Router shows to a ResourceManager is made here.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use plait_ipc::{CallError, Client, Identity, SendBy};
use plait_proto::Call;
use prost::Message;
use tokio::time::sleep;

use crate::{Error, Limits, Result, Upstream};

/// A caller that is slowed for longer than this is told to come back later.
const MAX_PACING: Duration = Duration::from_secs(5);

/// How much of a user's rate a call takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// A call about one application.
    Light = 1,
    /// A submission, or a call that goes to every sub-cluster.
    Heavy = 20,
}

/// A caller, on whose behalf the Router calls ResourceManagers.
#[derive(Clone)]
pub struct User {
    account: Arc<Account>,
    caller_context: Option<Bytes>,
    send_by: Option<SendBy>,
}

struct Account {
    identity: Identity,
    rate: DefaultDirectRateLimiter,
    call_timeout: Duration,
    /// By upstream serial and protocol.
    clients: Mutex<Vec<(u64, &'static str, Client)>>,
}

impl User {
    pub fn name(&self) -> &str {
        match &self.account.identity {
            Identity::User { effective, .. } => effective,
            Identity::Token(_) | Identity::Own => "",
        }
    }

    /// Who acts for this user, if anybody does.
    pub(crate) fn real_name(&self) -> Option<&str> {
        if let Identity::User { real, .. } = &self.account.identity { real.as_deref() } else { None }
    }

    /// The same user, with what the client wants the ResourceManager's audit log to say of its call.
    pub(crate) fn with_caller_context(self, caller_context: Option<Bytes>) -> Self {
        Self { caller_context, ..self }
    }

    /// The same user, with calls that leave by then or not at all.
    pub(crate) fn sending_by(&self, send_by: SendBy) -> Self {
        Self { send_by: Some(send_by), ..self.clone() }
    }

    /// Sends an encoded request of the client or the admin protocol, within the upstream's bound.
    pub async fn forward(
        &self,
        upstream: &Upstream,
        protocol: &'static str,
        method: &str,
        request: Bytes,
    ) -> Result<Bytes, CallError> {
        let turn = upstream.turn().await?;
        turn.end(self.client(upstream, protocol).forward(method, request, self.account.call_timeout).await)
    }

    pub async fn call<C: Call>(&self, upstream: &Upstream, request: &C) -> Result<C::Reply, CallError> {
        let reply = self.forward(upstream, C::PROTOCOL, C::METHOD, request.encode_to_vec().into()).await?;
        C::Reply::decode(reply).map_err(|_| CallError::BadReply)
    }

    fn client(&self, upstream: &Upstream, protocol: &'static str) -> Client {
        let mut clients = self.account.clients.lock();
        let known = clients.iter().position(|client| (client.0, client.1) == (upstream.serial, protocol));
        let position = known.unwrap_or_else(|| {
            // With security off, a caller's identity is passed on as given, so no RM needs a proxy-user setting.
            // With Kerberos, the Router signs in as itself and acts for the caller.
            let client = Client::new(upstream.endpoints(protocol), protocol, self.account.identity.clone());
            clients.push((upstream.serial, protocol, client));
            clients.len() - 1
        });
        clients[position].2.with_caller_context(self.caller_context.clone()).sending_by(self.send_by)
    }
}

pub(crate) struct Users {
    accounts: Cache<Identity, Arc<Account>>,
    limits: Limits,
}

impl Users {
    pub(crate) fn new(limits: Limits) -> Self {
        let accounts = Cache::builder()
            .max_capacity(limits.cached_users)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(limits.user_idle);
        Self { accounts: accounts.build(), limits }
    }

    pub(crate) fn get(&self, identity: &Identity) -> User {
        let account = self.accounts.get_with_by_ref(identity, || {
            Arc::new(Account {
                identity: identity.clone(),
                rate: RateLimiter::direct(Quota::per_second(self.limits.user_rate)),
                call_timeout: self.limits.call_timeout,
                clients: Mutex::default(),
            })
        });
        User { account, caller_context: None, send_by: None }
    }

    /// Slows a user who is over the rate, because a stock client takes a wait better than any error.
    pub(crate) async fn pace(&self, user: &User, cost: Cost) -> Result<()> {
        let limit = self.limits.user_rate;
        let cost = NonZeroU32::new(cost as u32).unwrap_or(NonZeroU32::MIN).min(limit);
        let rate = &user.account.rate;
        let mut patience = MAX_PACING.min(self.limits.hold);
        while let Ok(Err(not_until)) = rate.check_n(cost) {
            // The floor keeps many waiting calls from waking for each free place.
            let pause = not_until.wait_time_from(rate.clock().now()).max(Duration::from_millis(20));
            let too_fast = || Error::TooFast { user: user.name().to_owned(), limit: limit.get() };
            patience = patience.checked_sub(pause).ok_or_else(too_fast)?;
            sleep(pause).await;
        }
        Ok(())
    }

    /// Drops idle users, and tells how many are left.
    pub(crate) fn sweep(&self) -> u64 {
        self.accounts.run_pending_tasks();
        self.accounts.entry_count()
    }
}
