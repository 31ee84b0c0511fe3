//! Signing in. Both sides are state machines with no I/O.

pub(crate) mod client;
mod digest;
mod digest_layer;
pub(crate) mod server;

use bytes::Bytes;
use plait_proto::{
    rpc::{
        RpcSasl,
        rpc_sasl::{SaslAuth, SaslState},
    },
    site::{Site, SiteError},
};

use crate::{class, frame::Fatal};

const TOKEN: &str = "TOKEN";
const SIMPLE: &str = "SIMPLE";

/// A level of `hadoop.rpc.protection`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    fn setting(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }

    fn qop(self) -> &'static str {
        ["auth", "auth-int", "auth-conf"][self as usize]
    }
}

/// What a cluster demands of a connection that uses SASL.
#[derive(Debug, Clone)]
pub struct Security {
    /// The levels that are acceptable, best liked first.
    pub protection: Vec<Protection>,
}

impl Default for Security {
    fn default() -> Self {
        Self { protection: vec![Protection::Authentication] }
    }
}

impl Security {
    pub fn from_site(site: &Site) -> Result<Self, SiteError> {
        let key = "hadoop.rpc.protection";
        let level = |name: &String| {
            let level = Protection::ALL.into_iter().find(|level| level.setting().eq_ignore_ascii_case(name));
            let problem = format!("names {name:?}, which is not authentication, integrity or privacy");
            level.ok_or(SiteError::Setting { key: key.to_owned(), problem })
        };
        let protection = site.list(key)?.iter().map(level).collect::<Result<Vec<_>, _>>()?;
        Ok(if protection.is_empty() { Self::default() } else { Self { protection } })
    }
}

/// Signs or encrypts a connection's bytes after sign-in.
pub(crate) trait Layer: Send {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Fatal>;
    fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Fatal>;
}

fn message(state: SaslState, token: Option<Bytes>, auths: Vec<SaslAuth>) -> RpcSasl {
    RpcSasl { state: state.into(), token, auths }
}

fn failure(message: impl Into<String>) -> Fatal {
    Fatal::unauthorized(class::SASL, message)
}
