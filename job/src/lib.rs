//! A small YARN client, and an application master that runs copies of a command: the two halves of `plait run`.
//!
//! [`Client`] and [`Scheduler`] speak the client and scheduler protocols with the patience of Hadoop's own clients, to
//! Plait or to a stock ResourceManager alike. Tests and benchmarks use them too. This crate knows nothing of
//! federation, and uses only `plait-ipc` and `plait-proto`.

mod client;
mod follow;
mod job;
mod master;
mod retry;
mod scheduler;
mod shell;
mod status;

pub use client::Client;
pub use follow::Progress;
pub use job::{Job, JobError, MASTER_COMMAND};
pub use master::{MasterError, run_master};
pub use scheduler::Scheduler;
pub use status::{Ending, Run, Status};
