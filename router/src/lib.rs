//! The Router: one ResourceManager interface in front of every sub-cluster. It keeps no state of its own.
//!
//! [`Router`] is the core, which all ports share: it reaches sub-clusters (`upstream`, `users`, `fan_out`), finds an
//! application's home (`homes`), and gives a new one its id and its home (`ids`, `placing`, `submit`). `client`
//! serves YARN's client protocol on it, `merge` holds the rule for each field of a merged reply, and `room` bounds their
//! memory. `admin` serves YARN's admin protocol, `rest` its REST API, and `control` Plait's own API and the console.
//! `security` says who may call.
//!
//! It uses `plait-chart`, `plait-store`, `plait-policy`, `plait-ipc` and `plait-proto`, and no other service.

mod admin;
mod client;
mod config;
mod control;
mod error;
mod fan_out;
mod federation;
mod homes;
mod http;
mod ids;
mod merge;
mod metrics;
mod owners;
mod placing;
mod reservations;
mod rest;
mod restart;
mod room;
mod router;
mod secondaries;
mod security;
mod stranded;
mod submit;
mod tracking;
mod upstream;
mod users;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

pub use config::{Addresses, Config, Limits};
pub use error::{Error, Failure, Result};
pub use fan_out::Gathered;
pub use federation::Federation;
pub use homes::{Footprint, Repeat};
pub use metrics::serve_metrics;
use plait_proto::control::Secret;
use plait_store::{Store, StoreError};
pub use router::{Cached, Router};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use upstream::{Health, Upstream};
pub use users::{Cost, User};

use crate::client::ClientService;

/// When a Router stops, all its clients dial another at once. The usual 128 would make most of them wait a second.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}, the Router's {port} port: {cause}")]
    Bind { port: &'static str, address: SocketAddr, cause: io::Error },
    #[error("with Kerberos on, a Router needs --tls-cert and --tls-key to listen on {0}, which is not loopback")]
    NeedsTls(SocketAddr),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A running Router.
#[derive(Clone)]
pub struct Handle {
    /// As bound, so with the ports that the system picked.
    pub addresses: Addresses,
    pub router: Arc<Router>,
    /// Opens the node service to a proxy in this process. No rotation touches it.
    pub own_node_secret: Secret,
    tasks: TaskTracker,
}

impl Handle {
    /// Waits until the Router has stopped and its ports are free.
    pub async fn stopped(&self) {
        self.tasks.wait().await;
    }
}

/// Binds the ports, reads the store, and serves until `stop`.
pub async fn start(config: Config, store: Store, stop: CancellationToken) -> Result<Handle, StartError> {
    let mut addresses = config.addresses;
    let exposed = [addresses.web, addresses.control].into_iter().find(|address| !address.ip().is_loopback());
    if let Some(address) = exposed.filter(|_| config.keyring.login.is_some() && config.tls.is_none()) {
        return Err(StartError::NeedsTls(address));
    }
    let client = bind("client", &mut addresses.client)?;
    let admin = bind("admin", &mut addresses.admin)?;
    let web = bind("web", &mut addresses.web)?;
    let control = bind("control", &mut addresses.control)?;

    let web_url = config.web_url.clone().unwrap_or_else(|| default_web_url(addresses.web, config.tls.is_some()));
    let (changes, listings) = (store.footprint_changes(), store.listing_changes());
    let router = Arc::new(Router::new(store, &config, &web_url).await?);

    let tasks = TaskTracker::new();
    tasks.spawn(stop.clone().run_until_cancelled_owned(router.clone().keep_up(changes, listings)));
    tasks.spawn(plait_ipc::serve(client, Arc::new(ClientService::new(router.clone())), stop.clone()));
    tasks.spawn(admin::serve(admin, router.clone(), stop.clone()));
    let own_node_secret = Secret::random();
    let access = control::Access::new(router.clone(), [&config.operator_secret, &config.node_secret, &own_node_secret]);
    tasks.spawn(control::serve(control, access, config.tls.clone(), stop.clone()));
    tasks.spawn(rest::serve(web, router.clone(), config.tls, stop.clone()));
    tasks.close();
    Ok(Handle { addresses, router, own_node_secret, tasks })
}

fn bind(port: &'static str, address: &mut SocketAddr) -> Result<TcpListener, StartError> {
    let wanted = *address;
    let refused = |cause| StartError::Bind { port, address: wanted, cause };
    let listener = listen(wanted).map_err(refused)?;
    *address = listener.local_addr().map_err(refused)?;
    Ok(listener)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn default_web_url(bound: SocketAddr, over_tls: bool) -> String {
    let scheme = if over_tls { "https" } else { "http" };
    if bound.ip().is_unspecified() {
        format!("{scheme}://{}:{}", rustix::system::uname().nodename().to_string_lossy(), bound.port())
    } else {
        format!("{scheme}://{bound}")
    }
}
