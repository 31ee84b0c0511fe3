//! Real outside parts on loopback, for tests and benchmarks.
//!
//! A [`Sandbox`] owns a folder, a range of loopback addresses and every process started in it.
//! A [`Lab`] runs stock Hadoop in one, and its [`Client`] runs Hadoop's own commands and jobs.
//! [`Plait`] runs the `plait` binary in front of it.
//! [`Redis`] is a real server, Sentinel or Cluster, and [`Kdc`] a real Kerberos realm.
//! [`Browser`] is real Chromium. [`Master`] is an application master that a test steers.
//! A failure here is a test's failure, so functions panic, and say where the logs are.
//!
//! It uses `plait-job`, `plait-ipc` and `plait-proto`. Only tests and benchmarks use it.

mod browser;
mod certificates;
mod hadoop;
pub mod http;
mod kerberos;
mod master;
mod plait;
mod process;
mod redis;
mod sandbox;
mod shared;
mod wait;

pub use browser::Browser;
pub use certificates::Certificates;
pub use hadoop::{
    Client, Cluster, JavaRouter, Lab, LabBuilder, Node, ResourceManager, Scheduler, Services, Settings, Subcluster,
    hadoop_schema,
};
pub use kerberos::{Curl, Fetched, Kdc};
pub use master::{Master, asking};
pub use plait::{Plait, Router};
pub use process::{Daemon, Output, Run};
pub use redis::{Redis, RedisServer};
pub use sandbox::Sandbox;
pub use shared::{Lease, Shared};
pub use wait::{PATIENCE, eventually, within};
