//! Signing in over HTTP: by a Kerberos ticket, or by the cookie that an earlier ticket bought.

use std::net::SocketAddr;

use http::header::{self, HeaderMap};
use plait_ipc::kerberos::{self, Principal};
use plait_ipc::{Caller, token};
use plait_store::now_ms;
use subtle::ConstantTimeEq;

use super::NO_KEYTAB;
use crate::{Error, Result, Router};

/// Hadoop's own HTTP clients look for this name.
const COOKIE: &str = "hadoop.auth";
const COOKIE_LIFE_MS: i64 = 3600 * 1000;

impl Router {
    /// The caller whose ticket the headers hold, if they hold one, and the `WWW-Authenticate` to answer with.
    pub(crate) async fn negotiate(&self, headers: &HeaderMap, peer: SocketAddr) -> Result<Option<(Caller, String)>> {
        let offer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, ticket)) = offer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Negotiate")) else {
            return Ok(None);
        };
        let no_keytab = || Error::Denied("this Router has no keytab, so it takes no Kerberos tickets".to_owned());
        let (login, ticket) = (self.security.keyring.login.clone().ok_or_else(no_keytab)?, ticket.to_owned());
        let accepted = kerberos::aside(move || login.accept_negotiation(&ticket)).await;
        let (principal, answer) = accepted.map_err(|error| Error::Denied(error.to_string()))?;
        Ok(Some((self.kerberos_caller(principal, peer)?, answer)))
    }

    /// A `Set-Cookie` that only this process takes. Any other asks for a ticket again.
    pub(crate) fn cookie_for(&self, caller: &Caller, over_tls: bool) -> Option<String> {
        let principal = caller.principal.as_ref()?.to_string();
        let mut claim = form_urlencoded::Serializer::new(String::new());
        claim.extend_pairs([("u", &*caller.user), ("p", &principal), ("t", "kerberos")]);
        let claim = claim.append_pair("e", &(now_ms() + COOKIE_LIFE_MS).to_string()).finish();
        let secure = if over_tls { "; Secure" } else { "" };
        Some(format!("{COOKIE}=\"{claim}&s={}\"; Path=/; HttpOnly; SameSite=Lax{secure}", self.signature(&claim)))
    }

    pub(crate) fn caller_in_cookie(&self, headers: &HeaderMap, peer: SocketAddr) -> Result<Option<Caller>> {
        if !self.has_keytab() {
            return Err(Error::Denied(NO_KEYTAB.to_owned()));
        }
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let principal = lines.flat_map(|line| line.split(';')).find_map(|cookie| self.read_cookie(cookie));
        principal.map(|principal| self.kerberos_caller(principal, peer)).transpose()
    }

    fn read_cookie(&self, cookie: &str) -> Option<Principal> {
        let value = cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?.trim_matches('"');
        let (claim, signature) = value.rsplit_once("&s=")?;
        let field = |name| form_urlencoded::parse(claim.as_bytes()).find(|(key, _)| key == name).map(|(_, it)| it);
        let is_ours = bool::from(self.signature(claim).as_bytes().ct_eq(signature.as_bytes()));
        (is_ours && field("e")?.parse::<i64>().ok()? > now_ms()).then_some(field("p")?.parse().ok()?)
    }

    fn signature(&self, claim: &str) -> String {
        token::fingerprint(&token::sign(&self.security.cookie_key, claim.as_bytes()))
    }

    fn kerberos_caller(&self, principal: Principal, peer: SocketAddr) -> Result<Caller> {
        let user = self.federation().terms.user(&principal.to_string())?;
        Ok(Caller { user, real_user: None, token: None, principal: Some(principal), peer })
    }
}
