//! How to set up a built-in sub-cluster.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use super::{NodeSpec, Settings, Size};

const DEFAULT_NODES: usize = 2;
const DEFAULT_NODE_SIZE: Size = Size::new(4096, 4);

#[derive(Debug, Clone)]
pub struct Config {
    pub id: String,
    /// Its own folder, for settings, containers' files and logs.
    pub data_dir: PathBuf,
    /// Every port is a free one on this address.
    pub bind: IpAddr,
    /// The high bits of its container ids. A restart adds 1, so keep those of sub-clusters well apart.
    pub epoch: i64,
    pub kind: NodeKind,
    /// Masters must be able to dial a real node, so its host and port are replaced by the address that it binds.
    pub nodes: Vec<NodeSpec>,
    pub settings: Settings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    /// Containers are processes.
    Real,
    /// Containers run nothing, and last until they are released or completed. A master still gets its token file.
    Simulated,
}

impl Config {
    /// Two nodes of 4 GiB and 4 cores on loopback, with the queues `default`, `etl` and `adhoc`.
    pub fn real(id: impl ToString, data_dir: impl Into<PathBuf>) -> Self {
        let id = id.to_string();
        Self {
            nodes: NodeSpec::many(&id, DEFAULT_NODES, DEFAULT_NODE_SIZE),
            id,
            data_dir: data_dir.into(),
            bind: Ipv4Addr::LOCALHOST.into(),
            epoch: 0,
            kind: NodeKind::Real,
            settings: Settings::default(),
        }
    }

    /// The same with simulated nodes, all of which masters may fill.
    pub fn simulated(id: impl ToString, data_dir: impl Into<PathBuf>) -> Self {
        let settings = Settings { start_expiry: None, masters_share: 1.0, ..Settings::default() };
        Self { kind: NodeKind::Simulated, settings, ..Self::real(id, data_dir) }
    }

    /// Replaces the nodes by `count` equal ones.
    pub fn with_nodes(self, count: usize, size: Size) -> Self {
        Self { nodes: NodeSpec::many(&self.id, count, size), ..self }
    }
}
