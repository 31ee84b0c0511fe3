//! Delegation tokens. Their keys and records are in the store and are read at each use, so all Routers agree at once.
//!
//! An RM rejects a job with a token that it cannot renew, and it can renew only its own. It leaves alone one that
//! names no renewer. So the identifier names none, and the record does. `job_tokens` then does the RM's
//! part.

use bytes::Bytes;
use plait_ipc::token::{self, DELEGATION_KIND};
use plait_ipc::{Caller, TokenGrant};
use plait_proto::yarn::{Token, YarnDelegationTokenIdentifier as Identifier};
use plait_store::{TokenRecord, now_ms};
use prost::Message;
use subtle::ConstantTimeEq;

use crate::{Error, Result, Router};

/// Each day has a key of its own, made by whichever Router needs it first.
const KEY_LIFE_MS: i64 = 24 * 3600 * 1000;
const MAX_RENEWER_BYTES: usize = 1024;

pub(crate) struct Issued {
    pub token: Token,
    pub identifier: Identifier,
    pub record: TokenRecord,
}

impl Router {
    pub(crate) async fn issue_token(&self, caller: &Caller, renewer: &str) -> Result<Issued> {
        require_kerberos(caller, "issued")?;
        let (terms, now) = (self.federation().terms.clone(), now_ms());
        let renewer = match renewer.len() {
            0 => String::new(),
            1..=MAX_RENEWER_BYTES => terms.user(renewer)?,
            _ => return Err(Error::Invalid(format!("a renewer's name may have {MAX_RENEWER_BYTES} bytes at most"))),
        };
        let identifier = Identifier {
            owner: caller.user.clone(),
            renewer: String::new(),
            real_user: caller.real_user.clone().unwrap_or_default(),
            issue_date: now,
            max_date: now.saturating_add(terms.token_lifetime_ms()),
            sequence_number: rand::random_range(1..i32::MAX),
            master_key_id: key_at(now),
        };
        let expires_ms = now.saturating_add(terms.token_renewal_ms()).min(identifier.max_date);
        let record = TokenRecord { renewer, expires_ms, ..TokenRecord::default() };

        self.store.sweep_tokens(now, key_at(now.saturating_sub(terms.token_lifetime_ms())) - 1).await?;
        let fresh = rand::random::<[u8; 32]>().to_vec().into();
        let key = self.store.ensure_token_key(identifier.master_key_id, fresh).await?;
        self.store.change_token(&identifier, |_| Some(record.clone())).await?;
        Ok(Issued { token: token::issue(&key, DELEGATION_KIND, &identifier), identifier, record })
    }

    /// Gives the time at which it now expires.
    pub(crate) async fn renew_token(&self, caller: &Caller, token: &Token) -> Result<i64> {
        require_kerberos(caller, "renewed")?;
        let (identifier, record) = self.held_token(token).await?;
        if record.renewer != caller.user {
            let TokenRecord { renewer, .. } = record;
            let user = &caller.user;
            return Err(Error::Denied(format!("{user} tries to renew a token with non-matching renewer {renewer:?}")));
        }
        let until = now_ms().saturating_add(self.federation().terms.token_renewal_ms()).min(identifier.max_date);
        let extend = |record: TokenRecord| TokenRecord { expires_ms: until.max(record.expires_ms), ..record };
        let renewed = self.store.change_token(&identifier, |stored| stored.map(extend)).await?;
        Ok(renewed.ok_or_else(unknown)?.expires_ms)
    }

    pub(crate) async fn cancel_token(&self, caller: &Caller, token: &Token) -> Result<()> {
        require_kerberos(caller, "cancelled")?;
        let (identifier, record) = self.held_token(token).await?;
        if caller.user != identifier.owner && caller.user != record.renewer {
            return Err(Error::Denied(format!("{} is not authorized to cancel the token", caller.user)));
        }
        self.store.change_token(&identifier, |_| None).await?;
        Ok(())
    }

    /// What a caller must prove to sign in with this identifier.
    pub(crate) async fn token_grant(&self, identifier: &[u8]) -> Result<TokenGrant> {
        let (identifier, _, password) = self.live_token(identifier).await?;
        Ok(TokenGrant { password, user: identifier.owner })
    }

    /// For a token that is shown whole.
    pub(crate) async fn held_token(&self, token: &Token) -> Result<(Identifier, TokenRecord)> {
        let (identifier, record, password) = self.live_token(&token.identifier).await?;
        match password.ct_eq(&token.password).into() {
            true => Ok((identifier, record)),
            false => Err(Error::Denied("the token's password is wrong".to_owned())),
        }
    }

    async fn live_token(&self, encoded: &[u8]) -> Result<(Identifier, TokenRecord, Bytes)> {
        let identifier = Identifier::decode(encoded).map_err(|_| unknown())?;
        let (record, key) =
            tokio::try_join!(self.store.token(&identifier), self.store.token_key(identifier.master_key_id))?;
        let (record, key) = record.zip(key).ok_or_else(unknown)?;
        match self.token_expiry(&record).await? {
            None => Err(Error::InvalidToken("the token was cancelled when the jobs that carried it ended")),
            Some(expiry) if expiry.min(identifier.max_date) < now_ms() => {
                Err(Error::InvalidToken("the token has expired"))
            }
            Some(_) => Ok((identifier, record, token::sign(&key, encoded))),
        }
    }
}

fn key_at(time_ms: i64) -> i32 {
    (time_ms.max(0) / KEY_LIFE_MS) as i32
}

fn unknown() -> Error {
    Error::InvalidToken("the token is unknown: it was cancelled, or no Router issued it")
}

/// Else a stolen token could be kept alive for ever.
fn require_kerberos(caller: &Caller, done: &str) -> Result<()> {
    let refusal = || Error::Denied(format!("Delegation Token can be {done} only with kerberos authentication"));
    caller.principal.as_ref().map(drop).ok_or_else(refusal)
}
