//! Kerberos, through the system's GSSAPI library. It is loaded on first use, so Plait starts where there is none.
//!
//! Signing in may read files and wait for a KDC: call into this module from a blocking thread.

mod gss;
mod names;

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use gss::Credential;
pub(crate) use gss::{Context, Mechanism};
pub use names::{Names, Principal};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KerberosError {
    #[error("Kerberos needs MIT's GSSAPI library (libgssapi-krb5-2 or krb5-libs): {0}")]
    NoLibrary(String),
    #[error("cannot {action}: {cause}")]
    Gss { action: &'static str, cause: String },
    #[error("{0:?} is not a Kerberos principal, such as plait/_HOST@EXAMPLE.COM")]
    BadPrincipal(String),
    #[error("hadoop.security.auth_to_local has a bad rule at {0:?}")]
    BadRule(String),
    #[error("no rule of hadoop.security.auth_to_local gives {0:?} a plain user name")]
    NoRule(String),
    #[error("the sub-clusters' hadoop.security.auth_to_local rules give {0:?} different user names")]
    RulesDiffer(String),
}

/// Who this process is to Kerberos.
#[derive(Debug)]
pub struct Login {
    principal: Principal,
    /// Without one, tickets come from the user's own cache.
    keytab: Option<PathBuf>,
}

impl Login {
    /// Checks the keytab with the KDC. Later tickets are fetched from it as the old ones run out.
    /// `_HOST` in the principal stands for `host`.
    pub fn from_keytab(keytab: &Path, principal: &str, host: &str) -> Result<Self, KerberosError> {
        let principal = principal.parse::<Principal>()?.on_host(host);
        let login = Self { principal, keytab: Some(keytab.to_owned()) };
        Ok(Self { principal: login.initiator()?.principal()?.parse()?, ..login })
    }

    /// Whoever last ran `kinit`.
    pub fn from_ticket_cache() -> Result<Self, KerberosError> {
        Ok(Self { principal: Credential::initiator(None, &[])?.principal()?.parse()?, keytab: None })
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    fn initiator(&self) -> Result<Credential, KerberosError> {
        let Some(keytab) = &self.keytab else { return Credential::initiator(None, &[]) };
        // The library renews the cache's ticket from the keytab when a credential is taken past half its life.
        let (principal, keytab) = (self.principal.to_string(), keytab.display().to_string());
        let cache = format!("MEMORY:plait-{principal}-{keytab}");
        Credential::initiator(Some(&principal), &[(c"client_keytab", &keytab), (c"ccache", &cache)])
    }

    /// Starts signing in to a server, and gives the first token. A server that names no realm is in ours.
    pub(crate) fn initiate(
        &self,
        server: &str,
        host: &str,
        mechanism: Mechanism,
    ) -> Result<(Context, Vec<u8>), KerberosError> {
        let mut server = server.parse::<Principal>()?.on_host(host);
        server.realm = server.realm.or_else(|| self.principal.realm.clone());
        let mut context = Context::initiator(self.initiator()?, &server.to_string(), mechanism)?;
        let token = context.step(&[])?;
        Ok((context, token))
    }

    /// Starts checking a caller. It may have a ticket for any principal of the keytab.
    pub(crate) fn accept(&self) -> Result<Context, KerberosError> {
        let no_keytab = || KerberosError::Gss { action: "accept callers", cause: "no keytab is given".to_owned() };
        let keytab = self.keytab.as_ref().ok_or_else(no_keytab)?;
        Ok(Context::acceptor(Credential::acceptor(&keytab.display().to_string())?))
    }

    /// The `Authorization` header of one HTTP request.
    pub fn negotiate(&self, server: &str, host: &str) -> Result<String, KerberosError> {
        Ok(negotiate_header(&self.initiate(server, host, Mechanism::Spnego)?.1))
    }

    /// Checks the token in such a header. It gives the caller, and the `WWW-Authenticate` that proves who we are.
    pub fn accept_negotiation(&self, token: &str) -> Result<(Principal, String), KerberosError> {
        let refused = |cause: &str| KerberosError::Gss { action: "check the caller", cause: cause.to_owned() };
        let mut context = self.accept()?;
        let answer = context.step(&BASE64.decode(token.trim()).map_err(|_| refused("its token is not base64"))?)?;
        let caller = context.caller().ok_or_else(|| refused("it offered no Kerberos ticket"))?;
        Ok((caller.parse()?, negotiate_header(&answer)))
    }
}

fn negotiate_header(token: &[u8]) -> String {
    format!("Negotiate {}", BASE64.encode(token))
}

/// Calls into this module from a task.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, KerberosError> + Send + 'static,
) -> Result<T, KerberosError> {
    let stopped = |_| KerberosError::Gss { action: "use Kerberos", cause: "this process is stopping".to_owned() };
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}
