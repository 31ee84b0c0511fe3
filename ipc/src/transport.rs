//! A socket that carries frames, wrapped if SASL agreed on that. Frames queued together leave in one write.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use plait_proto::rpc::{RpcSasl, rpc_sasl::SaslState};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
};

use crate::{
    Budget, Charge, Exception,
    frame::{self, Fatal, ReplyTo, Side},
    sasl::Layer,
};

/// Until it has signed in, a peer gets room for a large Kerberos ticket and no more.
const SIGN_IN_FRAME_LIMIT: usize = 64 << 10;
/// Up to this much is read onto the stack, so that a quiet connection holds no buffer.
const SMALL_READ: usize = 32 << 10;
/// A longer reply is cheaper to send in a write of its own than to copy.
const LARGEST_COPY: usize = 128 << 10;
/// Stays under the 64 KiB that Java's SASL offers to receive.
const LARGEST_WRAP: usize = 60 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Broken {
    #[error("the connection was closed")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Fatal(#[from] Fatal),
}

pub(crate) struct Transport {
    stream: TcpStream,
    side: Side,
    pub frame_limit: usize,
    /// A server pays for the room that a large frame takes.
    pub charge: Option<Charge>,
    received: BytesMut,
    /// Frames to send. Append to it, then flush.
    pub outbox: Vec<u8>,
    /// What goes before the outbox: large replies, which are not copied into it, and what preceded each.
    queued: VecDeque<Bytes>,
    /// What is on its way out, and goes before both.
    sending: Bytes,
    wrapping: Option<Wrapping>,
}

struct Wrapping {
    layer: Box<dyn Layer>,
    unwrapped: BytesMut,
}

impl Transport {
    pub(crate) fn new(stream: TcpStream, side: Side) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            side,
            frame_limit: SIGN_IN_FRAME_LIMIT,
            charge: None,
            received: BytesMut::new(),
            outbox: Vec::new(),
            queued: VecDeque::new(),
            sending: Bytes::new(),
            wrapping: None,
        })
    }

    /// Wraps all that is flushed or read from now on.
    pub(crate) fn protect(&mut self, layer: Option<Box<dyn Layer>>) {
        self.wrapping = layer.map(|layer| Wrapping { layer, unwrapped: BytesMut::new() });
    }

    pub(crate) fn unsent(&self) -> usize {
        self.outbox.len() + self.queued.iter().map(Bytes::len).sum::<usize>() + self.sending.len()
    }

    pub(crate) fn reply(&mut self, to: ReplyTo, outcome: Result<Bytes, Exception>) {
        match outcome {
            Ok(body) if body.len() > LARGEST_COPY => {
                to.put_head(&mut self.outbox, body.len());
                self.queued.extend([std::mem::take(&mut self.outbox).into(), body]);
            }
            outcome => to.put_outcome(&mut self.outbox, outcome),
        }
    }

    pub(crate) async fn preamble<const N: usize>(&mut self) -> Result<[u8; N], Broken> {
        loop {
            if let Some(&preamble) = self.received.first_chunk() {
                bytes::Buf::advance(&mut self.received, N);
                return Ok(preamble);
            }
            poll_fn(|context| self.poll_receive(context)).await?;
        }
    }

    pub(crate) async fn frame(&mut self) -> Result<Bytes, Broken> {
        poll_fn(|context| self.poll_frame(context)).await
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Broken> {
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Flushes, and waits for the peer to hang up. Closing over unread bytes would reset the connection, and the
    /// peer might never see our last frame.
    pub(crate) async fn finish(&mut self) -> Result<(), Broken> {
        self.flush().await?;
        self.stream.shutdown().await?;
        tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
        Ok(())
    }

    pub(crate) fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<Result<Bytes, Broken>> {
        loop {
            if let Some(frame) = self.buffered_frame()? {
                return Poll::Ready(Ok(self.settle(frame)));
            }
            self.pay_for_partial_frame()?;
            ready!(self.poll_receive(context))?;
        }
    }

    fn pay_for_partial_frame(&mut self) -> Result<(), Broken> {
        let Some(charge) = &mut self.charge else { return Ok(()) };
        let buffers = || self.wrapping.iter().map(|wrapping| &wrapping.unwrapped).chain([&self.received]);
        if buffers().map(BytesMut::len).sum::<usize>() <= Budget::FREE_BYTES
            || charge.raise_to(buffers().map(BytesMut::capacity).sum())
        {
            return Ok(());
        }
        Err(Fatal::busy("Too many large requests are arriving at once; try again").into())
    }

    /// The room that was paid for leaves with its frame, so that a peer cannot keep it for nothing.
    fn settle(&mut self, frame: Bytes) -> Bytes {
        let Some(charge) = self.charge.as_mut().filter(|charge| !charge.is_empty()) else { return frame };
        for buffer in self.wrapping.iter_mut().map(|wrapping| &mut wrapping.unwrapped).chain([&mut self.received]) {
            *buffer = BytesMut::from(&buffer[..]);
        }
        charge.attach(frame)
    }

    /// Frees what was read, for a connection that is closing.
    pub(crate) fn forget_input(&mut self) {
        (self.received, self.charge) = (BytesMut::new(), None);
        self.wrapping.iter_mut().for_each(|wrapping| wrapping.unwrapped = BytesMut::new());
    }

    /// Frees what can no longer be sent.
    pub(crate) fn forget_output(&mut self) {
        (self.sending, self.queued, self.outbox) = Default::default();
    }

    fn buffered_frame(&mut self) -> Result<Option<Bytes>, Fatal> {
        let Some(Wrapping { layer, unwrapped }) = &mut self.wrapping else {
            return split_and_shrink(&mut self.received, self.frame_limit);
        };
        loop {
            if let Some(frame) = split_and_shrink(unwrapped, self.frame_limit)? {
                return Ok(Some(frame));
            }
            let Some(frame) = split_and_shrink(&mut self.received, self.frame_limit)? else { return Ok(None) };
            let message = self.side.take_sasl(frame)?;
            if message.state() != SaslState::Wrap {
                return Err(Fatal::broken("A frame is not wrapped, though SASL agreed that all would be"));
            }
            unwrapped.extend_from_slice(&layer.unwrap(message.token())?);
        }
    }

    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        let read = if self.received.len() < SMALL_READ {
            let mut stack = [MaybeUninit::uninit(); SMALL_READ];
            let mut buffer = ReadBuf::uninit(&mut stack);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
            self.received.extend_from_slice(buffer.filled());
            buffer.filled().len()
        } else {
            // A server grows its buffer only as bytes come, since any stranger can announce a large frame.
            let missing = frame::missing_bytes(&self.received);
            self.received.reserve(if self.side == Side::Client { missing } else { missing.min(SMALL_READ) });
            ready!(pin!(self.stream.read_buf(&mut self.received)).poll(context))?
        };
        Poll::Ready(if read == 0 { Err(Broken::Closed) } else { Ok(()) })
    }

    pub(crate) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        while self.unsent() > 0 {
            if self.sending.is_empty() {
                self.sending = self.next_to_send()?;
            }
            let sent = ready!(Pin::new(&mut self.stream).poll_write(context, &self.sending))?;
            self.sending = self.sending.slice(sent..);
        }
        Poll::Ready(Ok(()))
    }

    fn next_to_send(&mut self) -> Result<Bytes, Fatal> {
        let mut next = self.queued.pop_front().unwrap_or_else(|| std::mem::take(&mut self.outbox).into());
        let Some(Wrapping { layer, .. }) = &mut self.wrapping else { return Ok(next) };
        // A large reply is wrapped as it goes, so that it does not stand in memory twice.
        if next.len() > LARGEST_COPY {
            self.queued.push_front(next.split_off(LARGEST_WRAP));
        }
        let mut wrapped = Vec::new();
        for piece in next.chunks(LARGEST_WRAP) {
            let token = Some(layer.wrap(piece)?.into());
            self.side.put_sasl(&mut wrapped, &RpcSasl { state: SaslState::Wrap.into(), token, auths: Vec::new() });
        }
        Ok(wrapped.into())
    }
}

/// What is left of the buffer lets go of the frame's memory, unless that would copy much for a small frame.
fn split_and_shrink(buffer: &mut BytesMut, limit: usize) -> Result<Option<Bytes>, Fatal> {
    let frame = frame::split(buffer, limit)?;
    if frame.as_ref().is_some_and(|frame| frame.len() > SMALL_READ.max(buffer.len()) || buffer.is_empty()) {
        *buffer = BytesMut::from(&buffer[..]);
    }
    Ok(frame)
}
