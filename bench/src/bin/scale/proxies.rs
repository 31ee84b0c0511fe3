//! A process that hosts many real proxies. Each has its own port, folder and link to the Router, as on its own node.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use plait_amrmproxy::{Config, Home, Settings};
use plait_harness::Plait;
use plait_proto::control::Secret;
use plait_proto::site::RmAddress;
use tokio_util::sync::CancellationToken;

use crate::estate::{self, PROXIES};

/// A master takes three descriptors or more, so this many sub-clusters' proxies need about 8,000.
pub(crate) const SUBCLUSTERS_IN_A_HOST: usize = 10;
/// Below the ports that the system gives to connections.
const FIRST_PORT: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    bind: Ipv4Addr,
    router: String,
    first_subcluster: usize,
    rms: Vec<String>,
}

pub(crate) fn address(host: Ipv4Addr, subcluster: usize, proxy: usize) -> SocketAddr {
    (host, (FIRST_PORT + subcluster * PROXIES + proxy) as u16).into()
}

/// Serves for ever, with the sandbox as its working folder.
pub(crate) async fn serve(args: Args) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    for (subcluster, rm) in (args.first_subcluster..).zip(&args.rms) {
        let id = estate::name(subcluster);
        let local_dirs = vec![estate::local_dir(Path::new("."), subcluster)];
        let home = Home { id: id.parse()?, rms: vec![RmAddress::on_host(rm)], local_dirs };
        for proxy in 0..PROXIES {
            let config = Config {
                bind: address(args.bind, subcluster, proxy),
                homes: vec![home.clone()],
                routers: vec![args.router.clone()],
                node_secret: Arc::new(Secret::new(Plait::NODE_SECRET)),
                trust: Default::default(),
                state_dir: format!("proxies/{id}-{proxy}").into(),
                settings: Settings::default(),
            };
            plait_amrmproxy::start(config, CancellationToken::new()).await?;
        }
    }
    std::future::pending().await
}
