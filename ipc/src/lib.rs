//! Hadoop IPC, version 9: a multiplexing [`Client`], a server ([`serve`]), SASL and tokens.
//! [`WebClient`] reaches the web port of the same servers, and a [`Keyring`] makes both clients for a secure cluster.
//!
//! Requests and replies are bytes, so a caller can pass them on unread. Framing and sign-in do no I/O; `transport`
//! is the one place that touches a socket. This crate knows nothing of federation, and uses only `plait-proto`.

mod budget;
mod client;
mod error;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod identity;
pub mod kerberos;
mod lobby;
mod sasl;
mod security;
mod send_by;
mod server;
#[cfg(test)]
mod tests;
pub mod token;
mod transport;
mod web;

pub use budget::{Budget, Charge};
pub use client::{Client, Endpoints};
pub use error::{CallError, Exception, class};
pub use identity::{Caller, Identity};
pub use lobby::Lobby;
pub use plait_proto::site::Protection;
pub use security::{Acceptor, Admission, Initiator, Keyring, Security};
pub use send_by::SendBy;
pub use server::{Request, Service, TokenGrant, serve};
pub use web::WebClient;
