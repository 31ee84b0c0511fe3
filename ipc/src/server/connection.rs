//! One connection of a server. Its calls run inside its own task, so a call costs no spawn.

use std::{
    future::poll_fn,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use plait_proto::{
    rpc::{RequestHeader, RpcKind, RpcRequestHeader},
    wire::{self, Malformed, Value},
};
use tokio::{
    net::TcpStream,
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Request, Service, running::Running};
use crate::{
    Budget, Caller, Exception, class,
    frame::{self, Fatal, ReplyTo, Side},
    sasl::{
        self,
        server::{SignIn, Step},
    },
    transport::{Broken, Transport},
};

const SIGN_IN_TIME: Duration = Duration::from_secs(20);
/// Stock clients hang up after 10 s without a call.
const IDLE_TIME: Duration = Duration::from_secs(120);
const CLOSING_TIME: Duration = Duration::from_secs(1);
// At either bound the connection is not read, which slows its sender down.
const MAX_RUNNING_CALLS: usize = 1024;
const MAX_UNSENT_BYTES: usize = 4 << 20;

/// What a port hands to each new connection.
pub(super) struct Doorway {
    pub peer: SocketAddr,
    pub displaced: oneshot::Receiver<()>,
    /// For signing in, and for calls.
    pub budgets: [Budget; 2],
}

pub(super) async fn run<S: Service>(stream: TcpStream, doorway: Doorway, service: Arc<S>, stop: CancellationToken) {
    let Doorway { peer, displaced, budgets: [sign_in_budget, call_budget] } = doorway;
    let Ok(mut transport) = Transport::new(stream, Side::Server) else { return };
    transport.charge = Some(sign_in_budget.open());
    let signed_in = tokio::select! {
        biased;
        signed_in = Box::pin(sign_in(&mut transport, peer, &*service)) => signed_in,
        _ = displaced => return,
        () = sleep(SIGN_IN_TIME) => Err(Fatal::broken("Signing in took too long").into()),
    };
    let caller = match signed_in {
        Ok(caller) => Arc::new(caller),
        Err(broken) => return close(transport, peer, broken).await,
    };
    transport.frame_limit = service.max_request_bytes();
    transport.charge = Some(call_budget.open());

    let start = |frame| start_call(&*service, &caller, frame);
    let mut calls = Calls { running: Running::default(), was_active: false };
    let broken = loop {
        tokio::select! {
            biased;
            broken = poll_fn(|context| calls.poll(context, &mut transport, start)) => break broken,
            () = stop.cancelled() => break Broken::Closed,
            () = sleep(IDLE_TIME) => {}
        }
        if !std::mem::take(&mut calls.was_active) && calls.running.len() == 0 {
            break Broken::Closed;
        }
    };

    // A call that has started may have changed something, so it is not cut short for its caller's sake.
    let finish = poll_fn(|context| {
        while let Poll::Ready(Some((reply_to, outcome))) = calls.running.poll_next(context) {
            transport.reply(reply_to, outcome);
        }
        if let Poll::Ready(Err(_)) = transport.poll_flush(context) {
            transport.forget_output();
        }
        if calls.running.len() == 0 { Poll::Ready(()) } else { Poll::Pending }
    });
    tokio::select! {
        () = finish => {}
        () = async { stop.cancelled().await; sleep(CLOSING_TIME).await } => {}
    }
    close(transport, peer, broken).await;
}

async fn sign_in<S: Service>(transport: &mut Transport, peer: SocketAddr, service: &S) -> Result<Caller, Broken> {
    let preamble = transport.preamble().await?;
    let mut sign_in = SignIn::new(preamble, service.admission(), peer, rand::random())?;
    let mut step = Step::Read;
    loop {
        step = match step {
            Step::Read => {
                let (frame, may_block) = (transport.frame().await?, sign_in.may_block());
                (sign_in, step) = sasl::step(sign_in, may_block, |sign_in| sign_in.handle(frame)).await?;
                step
            }
            Step::LookUp(identifier) => {
                sign_in.token_found(service.check_token(identifier).await.map_err(Fatal::from)?)?
            }
            Step::Send(message, layer) => {
                Side::Server.put_sasl(&mut transport.outbox, &message);
                transport.flush().await?;
                transport.protect(layer);
                Step::Read
            }
            Step::SignedIn(caller) => {
                if caller.principal.is_some() && caller.real_user.is_some() {
                    service.check_proxy_user(&caller).await.map_err(Fatal::from)?;
                }
                return Ok(caller);
            }
        };
    }
}

async fn close(mut transport: Transport, peer: SocketAddr, broken: Broken) {
    transport.forget_input();
    let Broken::Fatal(fatal) = broken else {
        let _ = timeout(CLOSING_TIME, transport.flush()).await;
        return;
    };
    tracing::info!(%peer, cause = ?fatal.to_string(), "closing a connection");
    frame::put_fatal(&mut transport.outbox, fatal);
    let _ = timeout(CLOSING_TIME, transport.finish()).await;
}

pub(crate) type Outcome = (ReplyTo, Result<Bytes, Exception>);

struct Calls<F> {
    running: Running<F>,
    was_active: bool,
}

impl<F: Future<Output = Outcome>> Calls<F> {
    /// Starts the calls that have arrived, and sends the replies that are ready in one write.
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        transport: &mut Transport,
        start: impl Fn(Bytes) -> Result<Option<Pin<Box<F>>>, Fatal>,
    ) -> Poll<Broken> {
        let has_room = |running: usize, transport: &Transport| {
            running < MAX_RUNNING_CALLS && transport.unsent() < MAX_UNSENT_BYTES
        };
        loop {
            let mut awaits_frame = false;
            while !awaits_frame && has_room(self.running.len(), transport) {
                match transport.poll_frame(context).map(|frame| Ok(start(frame?)?)) {
                    Poll::Ready(Ok(Some(call))) => self.running.push(call),
                    Poll::Ready(Ok(None)) => {}
                    Poll::Ready(Err(broken)) => return Poll::Ready(broken),
                    Poll::Pending => awaits_frame = true,
                }
            }
            while let Poll::Ready(Some((reply_to, outcome))) = self.running.poll_next(context) {
                transport.reply(reply_to, outcome);
                self.was_active = true;
            }
            if let Poll::Ready(Err(broken)) = transport.poll_flush(context) {
                return Poll::Ready(broken);
            }
            if awaits_frame || !has_room(self.running.len(), transport) {
                return Poll::Pending;
            }
        }
    }
}

/// The call that a frame holds, unless it is a ping.
pub(crate) fn start_call<'a, S: Service>(
    service: &'a S,
    caller: &Arc<Caller>,
    mut frame: Bytes,
) -> Result<Option<Pin<Box<impl Future<Output = Outcome> + use<'a, S>>>>, Fatal> {
    let header: RpcRequestHeader = frame::take(&mut frame)?;
    match header.call_id {
        frame::PING => return Ok(None),
        id @ ..0 => return Err(Fatal::broken(format!("Unknown out of band call #{id}"))),
        _ if header.rpc_kind() != RpcKind::RpcProtocolBuffer => {
            return Err(Fatal::broken("Only protobuf calls are served"));
        }
        _ => {}
    }
    let target = frame::take_bytes(&mut frame)?;
    let name = |number| wire::find(&target, number)?.and_then(Value::str).ok_or(Malformed);
    let (method, protocol) = (name(RequestHeader::METHOD_NAME)?, name(RequestHeader::DECLARING_CLASS_PROTOCOL_NAME)?);
    let reply_to = ReplyTo::call(&header);
    let request = if service.serves(protocol) {
        let body = frame::take_bytes(&mut frame)?;
        Ok(Request { caller: caller.clone(), method: method.to_owned(), body, caller_context: header.caller_context })
    } else {
        let message = format!("Unknown protocol: {protocol:?}. This port serves {}", service.protocol());
        Err(Exception::new(class::NO_SUCH_PROTOCOL, message))
    };
    Ok(Some(Box::pin(async move {
        match request {
            Ok(request) => (reply_to, service.call(request).await),
            Err(exception) => (reply_to, Err(exception)),
        }
    })))
}
