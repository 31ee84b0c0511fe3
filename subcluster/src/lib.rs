//! The agent that watches a ResourceManager, and the built-in sub-cluster.

pub mod agent;

pub mod builtin;
