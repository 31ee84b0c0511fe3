//! AMRMProxies for the in-process federation.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use plait_amrmproxy::{Config, Handle, Home, Settings};
use plait_proto::control::Secret;
use tokio_util::sync::CancellationToken;

use super::{Federation, NODE_SECRET, id, unshared_ip};

pub(crate) struct Proxy {
    pub handle: Handle,
    pub config: Config,
    federation_stop: CancellationToken,
    stop: CancellationToken,
}

impl Federation {
    /// The settings of one more proxy, which serves the masters of every built-in sub-cluster.
    pub(crate) fn proxy_config(&self) -> Config {
        static PROXIES: AtomicU32 = AtomicU32::new(0);
        let homes = self.subclusters.iter().map(|(name, subcluster)| Home {
            id: id(name),
            rms: vec![subcluster.address()],
            local_dirs: subcluster.local_dirs(),
        });
        Config {
            bind: SocketAddr::new(unshared_ip().into(), 0),
            homes: homes.collect(),
            routers: self.routers.iter().map(|router| router.addresses.control.to_string()).collect(),
            node_secret: std::sync::Arc::new(Secret::new(NODE_SECRET)),
            trust: Default::default(),
            state_dir: self.dir.path().join(format!("proxy-{}", PROXIES.fetch_add(1, Ordering::Relaxed))),
            settings: Settings::default(),
        }
    }

    pub(crate) async fn start_proxy(&self, config: Config) -> Proxy {
        let stop = self.stop.child_token();
        let handle = plait_amrmproxy::start(config.clone(), stop.clone()).await.unwrap();
        Proxy { config: Config { bind: handle.address, ..config }, handle, federation_stop: self.stop.clone(), stop }
    }
}

impl Proxy {
    /// A proxy saves nothing on its way out, so this is as good as a crash.
    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        self.handle.stopped().await;
    }

    /// Starts it again on the same port and folder.
    pub(crate) async fn restart(&mut self) {
        self.stop().await;
        self.stop = self.federation_stop.child_token();
        self.handle = plait_amrmproxy::start(self.config.clone(), self.stop.clone()).await.unwrap();
    }
}
