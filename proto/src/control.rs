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
    transport::Endpoint,
};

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
    #[error("the secret holds a character that is not printable ASCII")]
    BadSecret,
}

/// A channel to one Router that signs each call. Pass it to a generated client's `new`.
pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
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
        let mut header: AsciiMetadataValue =
            format!("Bearer {}", secret.expose()).parse().map_err(|_| LinkError::BadSecret)?;
        header.set_sensitive(true);
        let connect = |address: &String| {
            let channel = endpoint(address).ok_or_else(|| LinkError::BadAddress(address.clone()))?.connect_lazy();
            Ok((address.clone(), InterceptedService::new(channel, Bearer(header.clone()))))
        };
        let routers = routers.iter().map(connect).collect::<Result<Arc<[_]>, _>>()?;
        if routers.is_empty() {
            return Err(LinkError::NoRouter);
        }
        // Thousands of nodes share one list, so each starts at another place in it.
        let current = Arc::new(AtomicUsize::new(rand::random_range(0..routers.len())));
        Ok(Self { routers, current })
    }

    /// Makes a call on each Router in turn until one is reached. The call must be safe to repeat.
    pub async fn call<T, F>(&self, timeout: Duration, mut call: impl FnMut(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let first = self.current.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        for index in (0..self.routers.len()).map(|step| (first + step) % self.routers.len()) {
            let (address, channel) = &self.routers[index];
            match tokio::time::timeout(timeout, call(channel.clone())).await {
                Ok(Err(status)) if is_transport_failure(&status) => {
                    failures.push(format!("{address}: {}", root_cause(&status)))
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

fn endpoint(address: &str) -> Option<Endpoint> {
    let url = match (address.contains("://"), address.contains(':') && !address.ends_with(']')) {
        (true, _) => address.to_owned(),
        (false, true) => format!("http://{address}"),
        (false, false) => format!("http://{address}:{DEFAULT_PORT}"),
    };
    let endpoint = Endpoint::from_shared(url).ok()?;
    Some(endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(KEEP_ALIVE).keep_alive_timeout(KEEP_ALIVE))
}

/// A status that a Router sent has no source. One made from a broken connection has.
fn is_transport_failure(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
