//! Opens a connection and signs in.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use plait_proto::{
    rpc::{IpcConnectionContext, UserInformation},
    yarn::Token,
};
use tokio::{net::TcpStream, time::timeout};

use super::{Target, connection::Connection};
use crate::{
    CallError, Identity, Security, class,
    frame::{self, Side},
    sasl::client::{SignIn, Step},
    transport::{Broken, Transport},
};

/// Leaves time for one lost SYN, and then for the other server of a pair.
const CONNECT_TIME: Duration = Duration::from_millis(2500);
const SIGN_IN_TIME: Duration = Duration::from_secs(15);
/// A list of 100,000 applications with long diagnostics stays well under this.
const MAX_REPLY_BYTES: usize = 512 << 20;

/// Tries each address once, starting at the given index.
pub(super) async fn any(target: Arc<Target>, first: usize) -> Result<Arc<Connection>, CallError> {
    let addresses = target.endpoints.addresses();
    let mut failures = Vec::new();
    for index in (0..addresses.len()).map(|step| (first + step) % addresses.len()) {
        let client_id = Bytes::from(rand::random::<[u8; 16]>().to_vec());
        match open(&target, &addresses[index], client_id.clone()).await {
            Ok(transport) => {
                target.endpoints.set_active(index);
                return Ok(Connection::spawn(transport, target.protocol, client_id, &addresses[index], index));
            }
            Err(Broken::Fatal(fatal)) if fatal.refuses_caller() && !fatal.exception.is(class::STANDBY) => {
                return Err(fatal.exception.into());
            }
            Err(cause) => failures.push(format!("cannot connect to {}: {cause}", addresses[index])),
        }
    }
    Err(CallError::NotSent(if failures.is_empty() { "no address is known".to_owned() } else { failures.join("; ") }))
}

async fn open(target: &Target, address: &str, client_id: Bytes) -> Result<Transport, Broken> {
    let late = |_| std::io::Error::from(std::io::ErrorKind::TimedOut);
    let stream = timeout(CONNECT_TIME, TcpStream::connect(address)).await.map_err(late)??;
    let mut transport = Transport::new(stream, Side::Client)?;
    transport.outbox.extend(frame::MAGIC);
    let user_info = match &target.identity {
        Identity::User { effective, real } => {
            transport.outbox.extend([frame::VERSION, 0, 0]);
            Some(UserInformation { effective_user: Some(effective.clone()), real_user: real.clone() })
        }
        Identity::Token(token) => {
            transport.outbox.extend([frame::VERSION, 0, frame::WITH_SASL]);
            timeout(SIGN_IN_TIME, sign_in(&mut transport, token, &target.endpoints.security)).await.map_err(late)??;
            None
        }
    };
    let context = IpcConnectionContext { user_info, protocol: Some(target.protocol.to_owned()) };
    frame::put_request(&mut transport.outbox, frame::CONTEXT, client_id, &context);
    transport.frame_limit = MAX_REPLY_BYTES;
    Ok(transport)
}

async fn sign_in(transport: &mut Transport, token: &Token, security: &Security) -> Result<(), Broken> {
    let mut sign_in = SignIn::new(token, security, rand::random());
    let mut message = SignIn::opening();
    loop {
        Side::Client.put_sasl(&mut transport.outbox, &message);
        transport.flush().await?;
        match sign_in.handle(Side::Client.take_sasl(transport.frame().await?)?)? {
            Step::Send(next) => message = next,
            Step::SignedIn(layer) => {
                transport.protect(layer);
                return Ok(());
            }
        }
    }
}
