//! Who makes a call.

use std::net::SocketAddr;

use plait_proto::yarn::Token;

use crate::kerberos::Principal;

/// Whom a client signs in as.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    /// With `real` set, that user acts for `effective`, which the server's proxy-user settings must allow.
    /// Under Kerberos the real user is always the login.
    User {
        effective: String,
        real: Option<String>,
    },
    Token(Token),
    /// This process, acting for nobody else: its Kerberos login, or else the user that it runs as.
    Own,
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
    /// Set when the caller showed a Kerberos ticket. It is the real user's, if there is one.
    pub principal: Option<Principal>,
    pub peer: SocketAddr,
}

impl Caller {
    /// Whether it did more than say who it is.
    pub fn is_proven(&self) -> bool {
        self.token.is_some() || self.principal.is_some()
    }

    /// The caller's names, for passing them on as given.
    pub fn identity(&self) -> Identity {
        Identity::User { effective: self.user.clone(), real: self.real_user.clone() }
    }
}
