//! Making and checking tokens, and rolling the key of masters' tokens.

use bytes::Bytes;
use plait_ipc::token::{AM_RM_KIND, CONTAINER_KIND, NM_KIND, issue, sign};
use plait_proto::yarn::{AmrmTokenIdentifier, ApplicationAttemptId, Token};
use prost::Message;

use super::Millis;

/// Signs one kind of token. Each kind has its own key, so that none can pass for another.
pub(super) struct Signer {
    kind: &'static str,
    key: Bytes,
}

impl Signer {
    fn new(secret: &[u8], kind: &'static str) -> Self {
        Self { kind, key: sign(secret, kind.as_bytes()) }
    }

    pub(super) fn password(&self, identifier: &[u8]) -> Bytes {
        sign(&self.key, identifier)
    }

    pub(super) fn token(&self, identifier: &impl Message, service: String) -> Token {
        Token { service, ..issue(&self.key, self.kind, identifier) }
    }
}

pub(super) struct Keys {
    pub(super) masters: Signer,
    pub(super) nodes: Signer,
    pub(super) containers: Signer,
    /// The id is part of what is signed, so a new id is as good as a new key.
    newest: i32,
    pub(super) rolled_at: Millis,
    /// The key before the newest, for as long as both work.
    old: Option<i32>,
}

impl Keys {
    pub(super) fn new(secret: &[u8; 32], now: Millis) -> Self {
        Self {
            masters: Signer::new(secret, AM_RM_KIND),
            nodes: Signer::new(secret, NM_KIND),
            containers: Signer::new(secret, CONTAINER_KIND),
            newest: now as i32,
            rolled_at: now,
            old: None,
        }
    }

    pub(super) fn master_token(&self, attempt: ApplicationAttemptId) -> Token {
        self.masters.token(&AmrmTokenIdentifier { app_attempt_id: attempt, key_id: self.newest }, String::new())
    }

    pub(super) fn accepts(&self, key_id: i32) -> bool {
        key_id == self.newest || self.old == Some(key_id)
    }

    /// A new token for a master that signed in with an older key. It is offered only while the old key still works.
    pub(super) fn replacement(&self, caller: &AmrmTokenIdentifier) -> Option<Token> {
        (self.old.is_some() && caller.key_id != self.newest).then(|| self.master_token(caller.app_attempt_id))
    }

    pub(super) fn roll(&mut self, now: Millis) {
        self.old = Some(self.newest);
        self.newest = self.newest.wrapping_add(1);
        self.rolled_at = now;
    }

    pub(super) fn retire_old(&mut self) {
        self.old = None;
    }
}
