//! The edge: an RM's answer on its way to the caller, and Plait's own errors in the shape of an RM's.

use std::convert::Infallible;

use axum::body::Body;
use bytes::Bytes;
use futures::stream;
use http::header::{self, HeaderMap, HeaderValue, IntoHeaderName};
use http::{Response, StatusCode};

use super::call::header_text;
use super::document::{Document, Element, Format, Malformed};
use super::links;
use crate::Error;

pub(super) type Reply = Response<Bytes>;
pub(super) type Outcome = Result<Reply, Fault>;

const ERROR_ROOT: &str = "RemoteException";
const UNCLASSIFIED: &str = "javax.ws.rs.WebApplicationException";
/// As much of a refusal as an error repeats.
const MAX_QUOTED_CHARS: usize = 1000;
/// A longer body is edited as it is sent, so that it neither holds up other callers nor stands in memory twice.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(super) enum Fault {
    Core(Error),
    Own { status: StatusCode, class: &'static str, message: String },
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}

impl Fault {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let class = match status {
            StatusCode::BAD_REQUEST => "org.apache.hadoop.yarn.webapp.BadRequestException",
            StatusCode::NOT_FOUND => "org.apache.hadoop.yarn.webapp.NotFoundException",
            _ => UNCLASSIFIED,
        };
        Self::Own { status, class, message: message.into() }
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn unreadable(cause: Malformed) -> Self {
        Self::Own {
            status: StatusCode::BAD_REQUEST,
            class: UNCLASSIFIED,
            message: format!("the body is unreadable: {cause}"),
        }
    }

    pub(super) fn into_response(self, format: Format) -> Response<Body> {
        let (status, class, message) = match self {
            Self::Own { status, class, message } => (status, class, message),
            Self::Core(error) => return Self::new(status_of(&error), error.to_string()).into_response(format),
        };
        let short_class = class.rsplit('.').next().unwrap_or(class);
        let fields = [("exception", short_class), ("message", &message), ("javaClassName", class)];
        let fields = fields.map(|(name, text)| Element::string(format, name, text));
        let body = Document::new(Element::record(format, ERROR_ROOT, fields.into())).write();
        let mut response = own(status, format.media_type(), body).map(Body::from);
        if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::TooFast { .. } => StatusCode::TOO_MANY_REQUESTS,
        Error::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        _ if error.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
        Error::ApplicationNotFound(_) => StatusCode::NOT_FOUND,
        Error::Denied(_) => StatusCode::FORBIDDEN,
        Error::Invalid(_) | Error::InvalidToken(_) | Error::Refused(_) | Error::UnknownSubcluster(_) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::BAD_GATEWAY,
    }
}

/// An answer that no RM gave.
pub(super) fn own(status: StatusCode, media_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static(media_type)),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    reply
}

pub(super) fn format_of(reply: &Reply) -> Option<Format> {
    Format::of_media_type(header_text(reply.headers(), header::CONTENT_TYPE))
}

/// The text of a field of the root element, such as `message` in a `RemoteException`.
pub(super) fn field_of(reply: &Reply, root: &str, field: &str) -> Option<String> {
    Document::parse(format_of(reply)?, reply.body(), root).ok()?.root.text_at(field)
}

/// What a refusal says. Some are plain text, whatever their type.
pub(super) fn message_of(refusal: &Reply) -> String {
    let is_page = refusal.body().trim_ascii().first().is_none_or(|first| *first == b'<');
    let plain = || if is_page { refusal.status().to_string() } else { String::from_utf8_lossy(refusal.body()).into() };
    field_of(refusal, ERROR_ROOT, "message").unwrap_or_else(plain).chars().take(MAX_QUOTED_CHARS).collect()
}

/// Replaces a header. A text that no header can carry is left out.
pub(super) fn set_header(headers: &mut HeaderMap, name: impl IntoHeaderName, text: String) {
    if let Ok(value) = HeaderValue::try_from(text) {
        headers.insert(name, value);
    }
}

/// Drops the headers that speak of one connection, or of how one body is framed.
pub(super) fn drop_connection_headers(headers: &mut HeaderMap) {
    use header::{CONNECTION, CONTENT_LENGTH, EXPECT, PROXY_AUTHORIZATION, TE, TRAILER, TRANSFER_ENCODING, UPGRADE};
    for name in [CONNECTION, CONTENT_LENGTH, EXPECT, PROXY_AUTHORIZATION, TE, TRAILER, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
    headers.remove("keep-alive");
}

/// Readies the headers of another server's answer for the caller.
pub(super) fn pass_on(headers: &mut HeaderMap, origin: &str) {
    drop_connection_headers(headers);
    if let Some(moved) = links::moved(header_text(headers, header::LOCATION), origin) {
        set_header(headers, header::LOCATION, moved);
    }
}

pub(super) fn finish(mut reply: Reply, origin: &str) -> Response<Body> {
    pass_on(reply.headers_mut(), origin);
    let marker = match format_of(&reply) {
        Some(Format::Json) => links::IN_JSON,
        Some(Format::Xml) => links::IN_XML,
        None if header_text(reply.headers(), header::CONTENT_TYPE).starts_with("text/html") => links::IN_HTML,
        None => return reply.map(Body::from),
    };
    reply.map(|body| {
        if body.len() <= PIECE_BYTES {
            return links::move_in(body, marker, origin).into();
        }
        let pieces = links::move_in_pieces(body, marker, origin.to_owned(), PIECE_BYTES);
        Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)))
    })
}
