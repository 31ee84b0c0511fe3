//! Frames: a 4-byte length, then messages that each carry a varint length. No I/O.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use plait_proto::{
    rpc::{Operation, RequestHeader, RpcErrorCode, RpcKind, RpcRequestHeader, RpcResponseHeader, RpcSasl, RpcStatus},
    wire::{self, Malformed},
};
use prost::Message;

use crate::{Exception, class};

pub(crate) const MAGIC: &[u8; 4] = b"hrpc";
pub(crate) const VERSION: u8 = 9;
/// The preamble's last byte, when the client wants SASL.
pub(crate) const WITH_SASL: u8 = SASL as u8;

/// Enough for the usual headers, so that a frame is written into one allocation.
const HEADER_ROOM: usize = 160;

// Call ids that mark something other than a call.
pub(crate) const INVALID: i32 = -2;
pub(crate) const CONTEXT: i32 = -3;
pub(crate) const PING: i32 = -4;
pub(crate) const SASL: i32 = -33;

/// A fault that ends a connection, and what the peer is told about it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{exception}")]
pub(crate) struct Fatal {
    pub code: RpcErrorCode,
    pub exception: Exception,
}

impl Fatal {
    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self { code: RpcErrorCode::FatalInvalidRpcHeader, exception: Exception::new(class::RPC_SERVER, message) }
    }

    /// A stock client takes this for a reason to try again, here or at another server.
    pub(crate) fn busy(message: &str) -> Self {
        Self { code: RpcErrorCode::FatalUnknown, exception: Exception::new(class::IO, message) }
    }

    pub(crate) fn unauthorized(class: &str, message: impl Into<String>) -> Self {
        Exception::new(class, message).into()
    }

    /// Whether the fault lies in who called, in which case none of the connection's calls ran.
    pub(crate) fn refuses_caller(&self) -> bool {
        self.code == RpcErrorCode::FatalUnauthorized
    }
}

impl From<Exception> for Fatal {
    fn from(exception: Exception) -> Self {
        Self { code: RpcErrorCode::FatalUnauthorized, exception }
    }
}

impl From<Malformed> for Fatal {
    fn from(_: Malformed) -> Self {
        Self::broken("A frame does not hold the protobuf messages that Hadoop IPC expects")
    }
}

fn announced_length(buffer: &[u8]) -> Option<usize> {
    buffer.first_chunk().map(|length| u32::from_be_bytes(*length) as usize)
}

/// How much has yet to come of the frame at the front of `buffer`.
pub(crate) fn missing_bytes(buffer: &[u8]) -> usize {
    announced_length(buffer).map_or(0, |length| (4 + length).saturating_sub(buffer.len()))
}

/// Takes the next whole frame off the front of `buffer`, without its length.
pub(crate) fn split(buffer: &mut BytesMut, limit: usize) -> Result<Option<Bytes>, Fatal> {
    let Some(length) = announced_length(buffer) else { return Ok(None) };
    if length > limit {
        return Err(Fatal::broken(format!("A frame of {length} bytes is over the limit of {limit}")));
    }
    Ok((buffer.len() >= 4 + length).then(|| {
        buffer.advance(4);
        buffer.split_to(length).freeze()
    }))
}

/// Takes the next message's bytes off the front of a frame.
pub(crate) fn take_bytes(frame: &mut Bytes) -> Result<Bytes, Malformed> {
    let mut rest = &frame[..];
    let length = wire::take_delimited(&mut rest)?.len();
    frame.advance(frame.len() - rest.len() - length);
    Ok(frame.split_to(length))
}

pub(crate) fn take<M: Message + Default>(frame: &mut Bytes) -> Result<M, Malformed> {
    Ok(M::decode_length_delimited(frame)?)
}

/// Appends a frame whose content `fill` writes.
fn put(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_u32(0);
    fill(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn put_message(out: &mut Vec<u8>, message: &impl Message) {
    prost::encoding::encode_varint(message.encoded_len() as u64, out);
    message.encode_raw(out);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    prost::encoding::encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

pub(crate) fn request_header(call_id: i32, client_id: Bytes) -> RpcRequestHeader {
    RpcRequestHeader {
        rpc_kind: Some(RpcKind::RpcProtocolBuffer.into()),
        rpc_op: Some(Operation::RpcFinalPacket.into()),
        call_id,
        client_id,
        retry_count: if call_id < 0 { -1 } else { 0 },
        caller_context: None,
    }
}

pub(crate) fn put_call(out: &mut Vec<u8>, header: &RpcRequestHeader, protocol: &str, method: &str, body: &[u8]) {
    // Written field by field, because a `RequestHeader` would own copies of both names.
    let text_length = |text: &str| 1 + prost::length_delimiter_len(text.len()) + text.len();
    out.reserve(HEADER_ROOM + body.len());
    put(out, |out| {
        put_message(out, header);
        prost::encoding::encode_varint((text_length(method) + text_length(protocol) + 2) as u64, out);
        wire::put(out, RequestHeader::METHOD_NAME, method.into());
        wire::put(out, RequestHeader::DECLARING_CLASS_PROTOCOL_NAME, protocol.into());
        wire::put(out, RequestHeader::CLIENT_PROTOCOL_VERSION, 1.into());
        put_bytes(out, body);
    });
}

/// Appends a client's frame that is not a call: its context, or a step of SASL.
pub(crate) fn put_request(out: &mut Vec<u8>, call_id: i32, client_id: Bytes, message: &impl Message) {
    put(out, |out| {
        put_message(out, &request_header(call_id, client_id));
        put_message(out, message);
    });
}

/// What a reply echoes of its request.
#[derive(Debug, Clone)]
pub(crate) struct ReplyTo {
    call_id: i32,
    client_id: Bytes,
    retry_count: i32,
}

impl ReplyTo {
    pub(crate) fn special(call_id: i32) -> Self {
        Self { call_id, client_id: Bytes::new(), retry_count: -1 }
    }

    pub(crate) fn call(header: &RpcRequestHeader) -> Self {
        Self { call_id: header.call_id, client_id: header.client_id.clone(), retry_count: header.retry_count }
    }

    fn header(self, status: RpcStatus) -> RpcResponseHeader {
        RpcResponseHeader {
            call_id: self.call_id as u32,
            status: status.into(),
            server_ipc_version_num: Some(VERSION.into()),
            client_id: self.client_id,
            retry_count: self.retry_count,
            ..Default::default()
        }
    }

    /// Appends all of a successful reply but its body, which must follow.
    pub(crate) fn put_head(self, out: &mut Vec<u8>, body_bytes: usize) {
        let header = self.header(RpcStatus::Success);
        let delimited = |length| prost::length_delimiter_len(length) + length;
        out.put_u32((delimited(header.encoded_len()) + delimited(body_bytes)) as u32);
        put_message(out, &header);
        prost::encoding::encode_varint(body_bytes as u64, out);
    }

    pub(crate) fn put_outcome(self, out: &mut Vec<u8>, outcome: Result<Bytes, Exception>) {
        match outcome {
            Ok(body) => {
                out.reserve(HEADER_ROOM + body.len());
                self.put_head(out, body.len());
                out.extend_from_slice(&body);
            }
            Err(exception) => {
                let code = match exception.class.as_str() {
                    class::NO_SUCH_METHOD => RpcErrorCode::ErrorNoSuchMethod,
                    class::NO_SUCH_PROTOCOL => RpcErrorCode::ErrorNoSuchProtocol,
                    class::RPC_SERVER => RpcErrorCode::ErrorRpcServer,
                    _ => RpcErrorCode::ErrorApplication,
                };
                self.put_failure(out, RpcStatus::Error, code, exception);
            }
        }
    }

    fn put_failure(self, out: &mut Vec<u8>, status: RpcStatus, code: RpcErrorCode, exception: Exception) {
        let header = RpcResponseHeader {
            exception_class_name: Some(exception.class),
            error_msg: Some(exception.message),
            error_detail: Some(code.into()),
            ..self.header(status)
        };
        put(out, |out| put_message(out, &header));
    }
}

pub(crate) fn put_fatal(out: &mut Vec<u8>, fatal: Fatal) {
    ReplyTo::special(INVALID).put_failure(out, RpcStatus::Fatal, fatal.code, fatal.exception);
}

/// Which end of a connection this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Side {
    pub(crate) fn put_sasl(self, out: &mut Vec<u8>, message: &RpcSasl) {
        match self {
            Self::Client => put_request(out, SASL, Bytes::new(), message),
            Self::Server => ReplyTo::special(SASL).put_outcome(out, Ok(message.encode_to_vec().into())),
        }
    }

    /// Reads a frame from the other end that must be a step of SASL.
    pub(crate) fn take_sasl(self, mut frame: Bytes) -> Result<RpcSasl, Fatal> {
        let (call_id, body) = match self {
            Self::Client => {
                let (call_id, outcome) = parse_reply(frame)?;
                (call_id, outcome?)
            }
            Self::Server => (take::<RpcRequestHeader>(&mut frame)?.call_id, take_bytes(&mut frame)?),
        };
        if call_id != SASL {
            return Err(Fatal::broken(format!("Expected a SASL frame, but got call {call_id}")));
        }
        Ok(RpcSasl::decode(body).map_err(Malformed::from)?)
    }
}

/// Reads a server's frame as a call id and its outcome.
pub(crate) fn parse_reply(mut frame: Bytes) -> Result<(i32, Result<Bytes, Exception>), Fatal> {
    let header: RpcResponseHeader = take(&mut frame)?;
    let exception = || Exception::new(header.exception_class_name(), header.error_msg());
    match RpcStatus::try_from(header.status) {
        Ok(RpcStatus::Success) => Ok((header.call_id as i32, Ok(take_bytes(&mut frame)?))),
        Ok(RpcStatus::Error) => Ok((header.call_id as i32, Err(exception()))),
        Ok(RpcStatus::Fatal) | Err(_) => Err(Fatal { code: header.error_detail(), exception: exception() }),
    }
}
