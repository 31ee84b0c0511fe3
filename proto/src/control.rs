//! Plait's own gRPC API, which Routers serve: [`node`] for proxies, [`operator`] for people.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{ClientTlsConfig, Endpoint},
};

use crate::tls::Trust;

pub mod node {
    tonic::include_proto!("plait.node");
}

pub mod operator {
    tonic::include_proto!("plait.operator");
}

pub const DEFAULT_PORT: u16 = 8051;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// A shared secret. It never prints, and compares in constant time.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("no Router's address is given")]
    NoRouter,
    #[error("{0:?} is not a Router's address, such as router1:8051")]
    BadAddress(String),
    #[error(
        "{0} is another machine, and a secure federation sends no secret in the clear: pass --tls-ca, or use https"
    )]
    NeedsTls(String),
}

/// A channel to one Router that signs each call. Pass it to a generated client's `new`.
pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

/// How a caller proves who it is.
pub trait Proof: fmt::Debug + Send + Sync + 'static {
    /// The `authorization` header of one call to that host, or why there is none.
    fn header(&self, host: &str) -> Result<String, String>;
}

impl Proof for Secret {
    fn header(&self, _: &str) -> Result<String, String> {
        Ok(format!("Bearer {}", self.expose()))
    }
}

#[derive(Clone)]
pub struct Bearer {
    proof: Arc<dyn Proof>,
    host: Arc<str>,
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let unfit = |_| Status::unauthenticated("the secret holds a character that is not printable ASCII");
        let mut header: AsciiMetadataValue =
            self.proof.header(&self.host).map_err(Status::unauthenticated)?.parse().map_err(unfit)?;
        header.set_sensitive(true);
        request.metadata_mut().insert("authorization", header);
        Ok(request)
    }
}

/// When a [`Link`] uses TLS.
#[derive(Debug, Clone, Default)]
pub struct Privacy {
    /// With named authorities, an address that has no scheme means `https`.
    pub trust: Trust,
    /// Refuses plain HTTP to another machine.
    pub required: bool,
}

/// The way to a fleet of Routers. It connects lazily, and keeps to one Router while that one answers.
#[derive(Clone)]
pub struct Link {
    routers: Arc<[(String, Channel)]>,
    current: Arc<AtomicUsize>,
}

impl Link {
    /// Takes `host`, `host:port` or a URL for each Router. It must be called inside a runtime.
    pub fn new(routers: &[String], secret: &Secret) -> Result<Self, LinkError> {
        Self::with(routers, Arc::new(secret.clone()), &Privacy::default())
    }

    pub fn with(routers: &[String], proof: Arc<dyn Proof>, privacy: &Privacy) -> Result<Self, LinkError> {
        let connect = |address: &String| {
            let endpoint = endpoint(address, &privacy.trust).ok_or_else(|| LinkError::BadAddress(address.clone()))?;
            let bearer = Bearer { proof: proof.clone(), host: endpoint.uri().host().unwrap_or_default().into() };
            if privacy.required && !is_tls(&endpoint) && !is_on_this_machine(&bearer.host) {
                return Err(LinkError::NeedsTls(address.clone()));
            }
            Ok((address.clone(), InterceptedService::new(endpoint.connect_lazy(), bearer)))
        };
        let routers = routers.iter().map(connect).collect::<Result<Arc<[_]>, _>>()?;
        if routers.is_empty() {
            return Err(LinkError::NoRouter);
        }
        // Thousands of nodes share one list, so each starts at another place in it.
        let current = Arc::new(AtomicUsize::new(rand::random_range(0..routers.len())));
        Ok(Self { routers, current })
    }

    /// Makes a call on each Router in turn until one is reached that is not too old for it. The call must be safe to repeat.
    pub async fn call<T, F>(&self, timeout: Duration, mut call: impl FnMut(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let first = self.current.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        for index in (0..self.routers.len()).map(|step| (first + step) % self.routers.len()) {
            let (address, channel) = &self.routers[index];
            match tokio::time::timeout(timeout, call(channel.clone())).await {
                Ok(Err(status)) if is_transport_failure(&status) || status.code() == Code::Unimplemented => {
                    failures.push(format!("{address}: {}", crate::root_cause(&status)))
                }
                Err(_) => failures.push(format!("{address}: no answer in {timeout:?}")),
                Ok(answer) => {
                    self.current.store(index, Ordering::Relaxed);
                    return answer.map(tonic::Response::into_inner);
                }
            }
        }
        Err(Status::new(Code::Unavailable, format!("no Router answered ({})", failures.join("; "))))
    }
}

fn is_tls(endpoint: &Endpoint) -> bool {
    endpoint.uri().scheme_str() == Some("https")
}

/// Only an address of this machine can be bound.
fn is_on_this_machine(host: &str) -> bool {
    std::net::UdpSocket::bind(format!("{host}:0")).is_ok()
}

fn endpoint(address: &str, trust: &Trust) -> Option<Endpoint> {
    let scheme = if trust.is_named() { "https" } else { "http" };
    let url = match (address.contains("://"), address.contains(':') && !address.ends_with(']')) {
        (true, _) => address.to_owned(),
        (false, true) => format!("{scheme}://{address}"),
        (false, false) => format!("{scheme}://{address}:{DEFAULT_PORT}"),
    };
    let mut endpoint = Endpoint::from_shared(url).ok()?;
    if is_tls(&endpoint) {
        let host = endpoint.uri().host()?.trim_matches(['[', ']']);
        let tls = ClientTlsConfig::new().domain_name(host).trust_anchors(trust.roots().roots.clone());
        endpoint = endpoint.tls_config(tls).ok()?;
    }
    Some(endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(KEEP_ALIVE).keep_alive_timeout(KEEP_ALIVE))
}

/// A status that a Router sent has no source. One made from a broken connection has.
fn is_transport_failure(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
}
