//! SASL's GSSAPI mechanism (RFC 4752): a Kerberos exchange, and then a wrapped word on the level of protection.

use bytes::Bytes;

use super::{Layer, Protection, failure, protection_differs};
use crate::{
    frame::Fatal,
    kerberos::{Context, KerberosError},
};

pub(super) const MECHANISM: &str = "GSSAPI";

impl From<KerberosError> for Fatal {
    fn from(error: KerberosError) -> Self {
        failure(error.to_string())
    }
}

/// One side of the exchange.
pub(super) struct Exchange {
    pub context: Context,
    /// Set once the client has chosen it.
    level: Option<Protection>,
    offered: bool,
}

impl Exchange {
    pub(super) fn new(context: Context) -> Self {
        Self { context, level: None, offered: false }
    }

    /// The client's answer to the server's token.
    pub(super) fn respond(&mut self, token: &[u8], ours: &[Protection]) -> Result<Bytes, Fatal> {
        if !self.context.is_established() {
            return Ok(self.context.step(token)?.into());
        }
        let level = self.choose(token, ours)?;
        self.say_levels(&[level])
    }

    /// The server's answer to the client's token, or none when the client has signed in.
    pub(super) fn challenge(&mut self, token: &[u8], ours: &[Protection]) -> Result<Option<Bytes>, Fatal> {
        if self.offered {
            return self.choose(token, ours).map(|_| None);
        }
        if !self.context.is_established() {
            let answer = self.context.step(token)?;
            if !answer.is_empty() || !self.context.is_established() {
                return Ok(Some(answer.into()));
            }
        }
        self.offered = true;
        self.say_levels(ours).map(Some)
    }

    /// A byte with a bit for each level, and the largest token that we take: 64 KiB, as Java does.
    fn say_levels(&mut self, levels: &[Protection]) -> Result<Bytes, Fatal> {
        let bits = levels.iter().fold(0, |bits, level| bits | bit(*level));
        Ok(self.context.wrap(&[bits, 1, 0, 0], false)?.into())
    }

    fn choose(&mut self, token: &[u8], ours: &[Protection]) -> Result<Protection, Fatal> {
        let bits = self.context.unwrap(token, false)?.first().copied().unwrap_or_default();
        let theirs: Vec<_> = Protection::ALL.into_iter().filter(|level| bits & bit(*level) != 0).collect();
        self.level = ours.iter().copied().find(|level| theirs.contains(level));
        self.level.ok_or_else(|| protection_differs(&theirs, ours))
    }

    pub(super) fn into_layer(self) -> Result<Option<Box<dyn Layer>>, Fatal> {
        Ok(match self.level.ok_or_else(|| failure("The peer ended the Kerberos exchange early"))? {
            Protection::Authentication => None,
            level => Some(Box::new(GssLayer { context: self.context, encrypts: level == Protection::Privacy })),
        })
    }
}

fn bit(level: Protection) -> u8 {
    1 << level as u8
}

struct GssLayer {
    context: Context,
    encrypts: bool,
}

impl Layer for GssLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Fatal> {
        self.context.wrap(message, self.encrypts).map_err(|error| Fatal::broken(error.to_string()))
    }

    fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Fatal> {
        self.context.unwrap(token, self.encrypts).map_err(|error| Fatal::broken(error.to_string()))
    }
}
