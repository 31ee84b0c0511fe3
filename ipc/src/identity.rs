//! Who makes a call.

use std::net::SocketAddr;

use plait_proto::yarn::Token;

/// Whom a client signs in as.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    /// With `real` set, that user acts for `effective`, which the server's proxy-user settings must allow.
    User {
        effective: String,
        real: Option<String>,
    },
    Token(Token),
}

impl Identity {
    pub fn user(name: impl Into<String>) -> Self {
        Self::User { effective: name.into(), real: None }
    }
}

/// Who signed in on a server's connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    pub user: String,
    /// Set when another user acts for `user`.
    pub real_user: Option<String>,
    /// The token that the caller proved it holds. Its kind and service are not on the wire, and so are empty.
    pub token: Option<Token>,
    pub peer: SocketAddr,
}

impl Caller {
    /// The caller's names, for passing them on as given.
    pub fn identity(&self) -> Identity {
        Identity::User { effective: self.user.clone(), real: self.real_user.clone() }
    }
}
