//! The Global Policy Generator. It is never on a request's path: it reads the store and writes beside the policy.
//!
//! [`Generator`] is the part with no I/O and no clock. Each round turns a [`Picture`] into a [`Plan`]: `tune` smooths
//! the loads that shift weights, and `quota` shares out guarantees and limits as one allowance for each job.
//!
//! [`start`] runs it as a service. `lead` holds the lease. For each `term` of it, `rounds` feeds the generator, `cleanup`
//! deletes and kills on proof, and `lost` orders the restart of jobs whose sub-cluster is gone.
//!
//! Of Plait's crates it uses `store`, `policy`, `ipc` and `proto`, and no other service.

mod cleanup;
mod generator;
mod lead;
mod lost;
mod metrics;
mod picture;
mod quota;
mod rms;
mod rounds;
mod term;
mod tune;

pub use generator::{Generator, Plan};
pub use lead::{Config, Handle, start};
pub use picture::{Picture, Sighting};
