//! The AMRMProxy: it serves an RM's scheduler port on a node, and gets each AM containers from many sub-clusters.
//!
//! All decisions are in [`session`], a state machine with no I/O and no clock. The rest is its shell: `service` lets
//! AMs in by the tokens in `token_files`, `driver` runs one session against the RMs and the `routers`, and `records`
//! keeps sessions over a restart.
//!
//! It uses `plait-policy`, `plait-ipc` and `plait-proto`. It uses no other service, and never the store.

mod driver;
mod metrics;
mod records;
mod routers;
mod service;
pub mod session;
mod token_files;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use plait_policy::SubclusterId;
use plait_proto::control::{Link, LinkError, Privacy, Proof};
use plait_proto::site::RmAddress;
use plait_proto::tls::Trust;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::records::Records;
use crate::routers::Routers;
use crate::service::{Proxy, Scheduler};
pub use crate::session::Settings;

pub const DEFAULT_PORT: u16 = 8049;

#[derive(Debug, Clone)]
pub struct Config {
    pub bind: SocketAddr,
    pub homes: Vec<Home>,
    /// The Routers' control ports.
    pub routers: Vec<String>,
    /// It is asked at each call, so it may follow a rotation.
    pub node_secret: Arc<dyn Proof>,
    /// Who vouches for the Routers.
    pub trust: Trust,
    /// It holds tokens, and is made readable by this user alone.
    pub state_dir: PathBuf,
    pub settings: Settings,
}

/// A sub-cluster whose AMs this proxy serves.
#[derive(Debug, Clone)]
pub struct Home {
    pub id: SubclusterId,
    pub rms: Vec<RmAddress>,
    /// The `yarn.nodemanager.local-dirs` of its nodes on this machine.
    pub local_dirs: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}, the AMRMProxy's port: {cause}")]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot keep the AMRMProxy's state in {}: {cause}", dir.display())]
    State { dir: PathBuf, cause: io::Error },
    #[error("{1} is this proxy, so it cannot be the ResourceManager of {0}; give the address that the RM itself binds")]
    OwnAddress(SubclusterId, SocketAddr),
    #[error(transparent)]
    Routers(#[from] LinkError),
}

/// A running proxy.
#[derive(Clone)]
pub struct Handle {
    /// As bound, so with the port that the system picked.
    pub address: SocketAddr,
    /// The files of the sessions that could not be recovered at start.
    pub unrecovered: Vec<PathBuf>,
    proxy: Arc<Proxy>,
    serving: TaskTracker,
}

impl Handle {
    /// How many AM attempts it holds state for.
    pub fn sessions(&self) -> usize {
        self.proxy.sessions.len()
    }

    /// Serves the AMs of one more sub-cluster, or takes new addresses and folders for one that it serves.
    pub fn serve_home(&self, home: Home) {
        self.proxy.serve_home(home);
    }

    /// Waits until the proxy has stopped, and its port and folder are free.
    pub async fn stopped(&self) {
        self.serving.wait().await;
    }
}

/// Binds the port, takes up the sessions that were running, and serves until `stop`.
pub async fn start(config: Config, stop: CancellationToken) -> Result<Handle, StartError> {
    let refused = |cause| StartError::Bind { address: config.bind, cause };
    let listener = TcpListener::bind(config.bind).await.map_err(refused)?;
    let address = listener.local_addr().map_err(refused)?;
    let is_own = |rm: &RmAddress| rm.scheduler.parse() == Ok(address);
    if let Some(home) = config.homes.iter().find(|home| home.rms.iter().any(is_own)) {
        return Err(StartError::OwnAddress(home.id.clone(), address));
    }

    let required = config.homes.iter().flat_map(|home| &home.rms).any(|rm| rm.security.kerberos.is_some());
    let privacy = Privacy { trust: config.trust, required };
    let routers = Routers::new(Link::with(&config.routers, config.node_secret, &privacy)?);
    let unusable = |cause| StartError::State { dir: config.state_dir.clone(), cause };
    let (records, lock) = Records::open(&config.state_dir).await.map_err(unusable)?;
    let proxy = Arc::new(Proxy::new(config.homes, routers, records, config.settings, stop.clone()));
    let unrecovered = proxy.recover().await.map_err(unusable)?;

    // An idle proxy shows its metrics too.
    LazyLock::force(&metrics::METRICS);
    let serving = TaskTracker::new();
    let scheduler = Arc::new(Scheduler(proxy.clone()));
    serving.spawn(async move {
        plait_ipc::serve(listener, scheduler.clone(), stop).await;
        scheduler.0.drivers.close();
        scheduler.0.drivers.wait().await;
        // A child process that is just starting holds a copy of the file, so closing ours would not free the folder.
        let _ = lock.unlock();
    });
    serving.close();
    Ok(Handle { address, unrecovered, proxy, serving })
}
