//! What an operator can set on a Router.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use plait_ipc::Keyring;
use plait_proto::control::Secret;
use tokio_rustls::rustls::ServerConfig;

#[derive(Clone, Debug)]
pub struct Config {
    pub addresses: Addresses,
    /// Where users reach the REST port, such as `http://yarn.example.com:8089`. Tracking URLs start with it.
    /// By default it is the bound address, with this host's name in place of a wildcard.
    pub web_url: Option<String>,
    pub operator_secret: Secret,
    pub node_secret: Secret,
    /// Encrypts the submissions that are kept for a restart. By default the operator's secret does.
    pub sealing_secret: Option<Secret>,
    pub limits: Limits,
    /// With a login, only callers who prove who they are get in.
    pub keyring: Keyring,
    /// For the web port and the control port.
    pub tls: Option<Arc<ServerConfig>>,
}

impl Config {
    pub fn new(addresses: Addresses, operator_secret: Secret, node_secret: Secret) -> Self {
        Self {
            addresses,
            web_url: None,
            operator_secret,
            node_secret,
            sealing_secret: None,
            limits: Limits::default(),
            keyring: Keyring::default(),
            tls: None,
        }
    }
}

/// The four ports of a Router.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub client: SocketAddr,
    pub admin: SocketAddr,
    pub web: SocketAddr,
    pub control: SocketAddr,
}

impl Addresses {
    /// Ports that the system picks.
    pub fn ephemeral(ip: IpAddr) -> Self {
        let any = SocketAddr::new(ip, 0);
        Self { client: any, admin: any, web: any, control: any }
    }
}

/// Each limit holds for one Router.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Calls in flight to one sub-cluster.
    pub calls_in_flight: usize,
    /// Calls a second for one user, weighed by [`Cost`](crate::Cost). A second's worth may come at once.
    pub user_rate: NonZeroU32,
    /// The size of one request, a submission included.
    pub request_bytes: usize,
    /// The size of all merged lists that are being gathered or sent.
    pub list_bytes: u32,
    /// How long a ResourceManager has to answer one call.
    pub call_timeout: Duration,
    /// How long a call is held for a sub-cluster or the store to come back, or for the user's rate to allow it.
    pub hold: Duration,
    /// Applications whose home is remembered.
    pub cached_homes: u64,
    /// Users whose connections are kept.
    pub cached_users: u64,
    /// How long a silent user's connections and rate are kept.
    pub user_idle: Duration,
    /// How often a secondary is called while its application has no master. It must be under every RM's AM expiry.
    pub keep_alive_pause: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            calls_in_flight: 512,
            user_rate: const { NonZeroU32::new(50_000).unwrap() },
            request_bytes: 4 << 20,
            list_bytes: 1 << 30,
            // A hold and the last call in it must end within the 120 s that a stock client waits.
            call_timeout: Duration::from_secs(30),
            hold: Duration::from_secs(45),
            cached_homes: 100_000,
            cached_users: 10_000,
            user_idle: Duration::from_secs(60),
            keep_alive_pause: Duration::from_secs(60),
        }
    }
}
