//! The agent that watches a ResourceManager, and the built-in sub-cluster.
//!
//! [`agent`] polls one ResourceManager, stock or built-in, and writes its load, queues, nodes and ended applications to
//! the store. [`builtin`] is a small ResourceManager with its nodes, for a first run, tests and simulation.
//!
//! It uses `plait-store`, `plait-policy`, `plait-ipc` and `plait-proto`, and no other service.

pub mod agent;
pub mod builtin;
