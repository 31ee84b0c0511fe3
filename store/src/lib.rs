//! The shared state of a federation, in Redis or in one embedded file.
//!
//! A [`backend::Backend`] keeps ordered tables of bytes and commits conditional batches. Everything typed is
//! written once on top of it, as methods of [`Store`]: members and their agents' reports, policy versions, one
//! record per application, reservations, leases, tokens, audit records and what the generator computes. A [`Watch`]
//! keeps what requests need in memory, so that they do not read the store.
//!
//! It uses `plait-policy` and `plait-proto`.

mod amend;
mod apps;
mod audit;
pub mod backend;
mod backup;
mod epoch;
mod error;
mod generator;
mod leases;
mod members;
mod policy;
mod reports;
mod reservations;
mod secrets;
mod store;
mod tokens;
mod view;

pub use apps::{
    AppRecord, Claim, Ended, Evidence, FootprintChange, FootprintChanges, ListingChanges, Outcome, Restart,
    RestartStage, Searched, Secondary, SecondaryToken,
};
pub use audit::AuditRecord;
pub use backup::{Backup, BackupError};
pub use epoch::SEND_WITHIN;
pub use error::{Result, StoreError};
pub use generator::{Allowances, GENERATOR_LEASE, Guidance, Heard, Publication, Standing, Standings, UsageSheet};
pub use leases::Lease;
pub use members::{Addition, Cordon, Member};
pub use policy::PolicyVersion;
pub use reports::{Health, Nodes, Report};
pub use secrets::{Rotation, Secrets};
pub use store::{Store, now_ms};
pub use tokens::TokenRecord;
pub use view::{View, Watch};
