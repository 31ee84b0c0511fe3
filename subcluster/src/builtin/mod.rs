//! The built-in sub-cluster: a small ResourceManager and its nodes, on one machine.
//!
//! It speaks Hadoop's client, scheduler and container protocols and the REST paths that the agent reads, so the rest
//! of Plait cannot tell it from a stock cluster. It is for a first run, tests and simulation, and has no security.
//!
//! [`rm`] decides everything. `serve` puts it on the network, and `node` runs its containers.

mod cluster;
mod config;
mod handle;
mod node;
mod ports;
pub mod rm;
mod serve;

pub use cluster::Port;
pub use config::{Config, NodeKind};
pub use handle::{Handle, StartError, start};
pub use rm::{NodeSpec, QueueSpec, Recovery, Scheduler, Settings, Size, Usage};
