//! Opens a connection and signs in.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use plait_proto::{
    login_name,
    rpc::{IpcConnectionContext, UserInformation},
};
use tokio::{net::TcpStream, time::timeout};

use super::{Target, connection::Connection};
use crate::{
    CallError, Identity, class,
    frame::{self, Side},
    sasl::{
        self,
        client::{SignIn, Step},
    },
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
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let sasl = SignIn::new(&target.identity, &target.endpoints.security, host, rand::random());
    let user_info = match &target.identity {
        Identity::User { effective, real } => {
            let real_user = real.clone().filter(|_| sasl.is_none());
            Some(UserInformation { effective_user: Some(effective.clone()), real_user })
        }
        Identity::Own => {
            let principal = target.endpoints.security.kerberos.as_ref().map(|it| it.login.principal().to_string());
            Some(UserInformation { effective_user: Some(principal.unwrap_or_else(login_name)), real_user: None })
        }
        Identity::Token(_) => None,
    };
    transport.outbox.extend([frame::VERSION, 0, if sasl.is_some() { frame::WITH_SASL } else { 0 }]);
    if let Some(sasl) = sasl {
        timeout(SIGN_IN_TIME, sign_in(&mut transport, sasl)).await.map_err(late)??;
    }
    let context = IpcConnectionContext { user_info, protocol: Some(target.protocol.to_owned()) };
    frame::put_request(&mut transport.outbox, frame::CONTEXT, client_id, &context);
    transport.frame_limit = MAX_REPLY_BYTES;
    Ok(transport)
}

async fn sign_in(transport: &mut Transport, mut sign_in: SignIn) -> Result<(), Broken> {
    let mut message = SignIn::opening();
    loop {
        Side::Client.put_sasl(&mut transport.outbox, &message);
        transport.flush().await?;
        let (received, may_block) = (Side::Client.take_sasl(transport.frame().await?)?, sign_in.may_block());
        let step;
        (sign_in, step) = sasl::step(sign_in, may_block, move |sign_in| sign_in.handle(&received)).await?;
        match step {
            Step::Send(next) => message = next,
            Step::SignedIn(layer) => {
                transport.protect(layer);
                return Ok(());
            }
        }
    }
}
