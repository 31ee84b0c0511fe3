//! What a client shows, and what a server demands.

use std::sync::Arc;

use plait_proto::control::Proof;
use plait_proto::site::{Protection, RmAddress};
use plait_proto::tls::Trust;

use crate::kerberos::{Login, Names};
use crate::{Endpoints, WebClient};

/// What a process has for reaching secure clusters. By default it has nothing.
#[derive(Debug, Clone, Default)]
pub struct Keyring {
    pub login: Option<Arc<Login>>,
    pub trust: Trust,
}

impl Keyring {
    /// One port of a cluster's ResourceManagers, signed in to as their settings demand.
    pub fn endpoints(&self, rms: &[RmAddress], port: impl Fn(&RmAddress) -> &String) -> Endpoints {
        let demanded = rms.first().map(|rm| rm.security.clone()).unwrap_or_default();
        let kerberos = self.login.clone().zip(demanded.kerberos);
        Endpoints::new(rms.iter().map(port)).with_security(Security {
            protection: demanded.protection,
            kerberos: kerberos.map(|(login, kerberos)| Initiator { login, server: kerberos.principal }),
        })
    }

    pub fn web(&self, rms: &[RmAddress]) -> WebClient {
        let spnego = rms.first().and_then(|rm| rm.security.kerberos.as_ref()?.spnego.clone());
        WebClient::secure(rms.iter().map(|rm| &rm.web), &self.trust, self.login.clone().zip(spnego))
    }
}

/// How a client signs in.
#[derive(Debug, Clone)]
pub struct Security {
    /// The levels that are acceptable, best liked first. They bind only connections that use SASL.
    pub protection: Vec<Protection>,
    /// With this, a client never merely says who it is.
    pub kerberos: Option<Initiator>,
}

impl Security {
    pub fn for_tokens(protection: Vec<Protection>) -> Self {
        Self { protection, kerberos: None }
    }
}

impl Default for Security {
    fn default() -> Self {
        Self::for_tokens(vec![Protection::Authentication])
    }
}

#[derive(Debug, Clone)]
pub struct Initiator {
    pub login: Arc<Login>,
    /// The principal that the server must prove. `_HOST` stands for the host that is dialled.
    pub server: String,
}

/// It may wait for a KDC, which suits a command but not a service.
impl Proof for Initiator {
    fn header(&self, host: &str) -> Result<String, String> {
        self.login.negotiate(&self.server, host).map_err(|error| error.to_string())
    }
}

/// The ways of signing in that a server offers.
#[derive(Debug, Clone)]
pub struct Admission {
    /// Whether a caller may simply say who it is.
    pub simple: bool,
    pub tokens: bool,
    pub kerberos: Option<Acceptor>,
    pub protection: Vec<Protection>,
}

#[derive(Debug, Clone)]
pub struct Acceptor {
    pub login: Arc<Login>,
    pub names: Arc<Names>,
}

impl Default for Admission {
    fn default() -> Self {
        Self { simple: true, tokens: true, kerberos: None, protection: vec![Protection::Authentication] }
    }
}
