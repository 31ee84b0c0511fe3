//! Signing in. Both sides are state machines with no I/O.

pub(crate) mod client;
mod digest;
pub(crate) mod digest_layer;
mod gssapi;
pub(crate) mod server;

use bytes::Bytes;
use plait_proto::rpc::{
    RpcSasl,
    rpc_sasl::{SaslAuth, SaslState},
};

use crate::{Protection, class, frame::Fatal};

const KERBEROS: &str = "KERBEROS";
const TOKEN: &str = "TOKEN";
const SIMPLE: &str = "SIMPLE";

/// Signs or encrypts a connection's bytes after sign-in.
pub(crate) trait Layer: Send {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Fatal>;
    fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Fatal>;
}

fn message(state: SaslState, token: Option<Bytes>, auths: Vec<SaslAuth>) -> RpcSasl {
    RpcSasl { state: state.into(), token, auths }
}

fn failure(message: impl Into<String>) -> Fatal {
    Fatal::unauthorized(class::SASL, message)
}

fn protection_differs(theirs: &[Protection], ours: &[Protection]) -> Fatal {
    let [theirs, ours] = [theirs, ours].map(|levels| levels.iter().map(|level| level.name()).collect::<Vec<_>>());
    failure(format!("hadoop.rpc.protection differs: the peer has {theirs:?}, and we have {ours:?}"))
}

/// Takes one step of a sign-in, on a blocking thread if that step may read a keytab or wait for a KDC.
pub(crate) async fn step<M: Send + 'static, S: Send + 'static>(
    mut machine: M,
    may_block: bool,
    step: impl FnOnce(&mut M) -> Result<S, Fatal> + Send + 'static,
) -> Result<(M, S), Fatal> {
    let step = move || step(&mut machine).map(|step| (machine, step));
    if !may_block {
        return step();
    }
    tokio::task::spawn_blocking(step).await.map_err(|_| failure("Signing in was cut short"))?
}
