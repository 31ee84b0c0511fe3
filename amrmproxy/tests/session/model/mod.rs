//! Models of the parties around a proxy.

pub(crate) mod rm;
pub(crate) mod router;
