//! Certificates: whom a client trusts, and what a server shows.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {problem}", path.display())]
pub struct TlsError {
    path: PathBuf,
    problem: String,
}

fn unusable(path: &Path, problem: impl ToString) -> TlsError {
    TlsError { path: path.to_owned(), problem: problem.to_string() }
}

/// The authorities that may vouch for a server: those of a file, or else the system's.
#[derive(Debug, Clone, Default)]
pub struct Trust(Option<Arc<RootCertStore>>);

impl Trust {
    pub fn from_file(path: &Path) -> Result<Self, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| unusable(path, error))?;
        }
        Ok(Self(Some(Arc::new(roots))))
    }

    /// For plain HTTP, which can do without the time and memory that the system's certificates take.
    pub fn nobody() -> Self {
        Self(Some(Arc::new(RootCertStore::empty())))
    }

    pub(crate) fn is_named(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn roots(&self) -> Arc<RootCertStore> {
        static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(roots)
        });
        self.0.clone().unwrap_or_else(|| SYSTEM.clone())
    }

    pub fn client(&self) -> ClientConfig {
        ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_root_certificates(self.roots())
            .with_no_client_auth()
    }
}

/// Reads a certificate chain and its key, both in PEM.
pub fn server(chain: &Path, key: &Path) -> Result<ServerConfig, TlsError> {
    let pem = std::fs::read(key).map_err(|error| unusable(key, error))?;
    // The parser's own message may quote the key.
    let secret = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| unusable(key, "it has no unencrypted key in PEM"))?;
    ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, secret)
        .map_err(|error| unusable(key, format!("it does not go with {}: {error}", chain.display())))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let pem = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable(path, "it has no certificate in PEM"))
}
