//! The built-in sub-cluster: a small ResourceManager and its nodes, on one machine.
//!
//! It speaks Hadoop's client, scheduler and container protocols and the REST paths that the agent reads, so the rest
//! of Plait cannot tell it from a stock cluster. It is for a first run, tests and simulation, and has no security.
//!
//! [`rm`] decides everything, with no I/O, and the simulator drives it directly. `cluster` gives it a lock and a clock,
//! `serve` puts it on the network, and `node` runs its containers. [`start`] takes a [`Config`], joins them, and gives
//! a [`Handle`].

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
