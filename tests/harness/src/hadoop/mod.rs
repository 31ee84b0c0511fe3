//! Stock Hadoop: its jars, its settings, its daemons and its clients.

mod archive;
mod client;
mod defaults;
mod jvm;
mod lab;
mod peer;
mod schema;
mod services;
mod settings;
mod subcluster;

pub use client::Client;
pub use lab::{Lab, LabBuilder};
pub use peer::JavaRouter;
pub use schema::hadoop_schema;
pub use services::Services;
pub use settings::Settings;
pub use subcluster::{Cluster, Node, ResourceManager, Scheduler, Subcluster};
