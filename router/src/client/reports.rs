//! Reads the little that a Router needs of an encoded report, and writes the report out again with one copy.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use plait_proto::wire::{self, Field, Malformed, Value};
use plait_proto::yarn::{ApplicationId, ApplicationReport};
use plait_proto::{SECONDARY_TAG, STRAY_COPY};
use prost::encoding::{encoded_len_varint, key_len};

use crate::merge::{Part, merge, tables};
use crate::tracking::served_path;

/// A message that may hold a tracking URL.
pub(super) struct Tracked<'a> {
    message: &'a [u8],
    url: Option<ProxiedUrl<'a>>,
}

struct ProxiedUrl<'a> {
    number: u32,
    /// Where the whole field lies in the message.
    span: Range<usize>,
    path: &'a str,
}

impl<'a> Tracked<'a> {
    /// Finds the URL in field `number`, and shows every other field to `visit`.
    pub(super) fn scan(message: &'a [u8], number: u32, mut visit: impl FnMut(Field<'a>)) -> Result<Self, Malformed> {
        let (mut url, mut offset) = (None, 0);
        for field in wire::fields(message) {
            let field = field?;
            let span = offset..offset + field.raw.len();
            offset = span.end;
            if field.number == number {
                url = field.value.str().and_then(served_path).map(|path| ProxiedUrl { number, span, path });
            } else {
                visit(field);
            }
        }
        Ok(Self { message, url })
    }

    /// Appends the message as field `number`, with its URL leading through `web_url`.
    pub(super) fn write(&self, out: &mut Vec<u8>, number: u32, web_url: &str) {
        let Some(url) = &self.url else { return wire::put(out, number, Value::Bytes(self.message)) };
        let url_len = web_url.len() + url.path.len();
        let field_len = key_len(url.number) + encoded_len_varint(url_len as u64) + url_len;
        wire::open(out, number, self.message.len() - url.span.len() + field_len);
        out.extend_from_slice(&self.message[..url.span.start]);
        wire::open(out, url.number, url_len);
        out.extend_from_slice(web_url.as_bytes());
        out.extend_from_slice(url.path.as_bytes());
        out.extend_from_slice(&self.message[url.span.end..]);
    }
}

/// An encoded `ApplicationReport`.
pub(super) struct Report<'a> {
    pub(super) tracked: Tracked<'a>,
    pub(super) is_secondary: bool,
    diagnostics: &'a [u8],
    pub(super) usage: Option<&'a [u8]>,
    id: Value<'a>,
}

impl<'a> Report<'a> {
    pub(super) fn read(report: &'a [u8]) -> Result<Self, Malformed> {
        let (mut id, mut usage, mut is_secondary, mut diagnostics) = (Value::Bytes(&[]), None, false, &[][..]);
        let tracked = Tracked::scan(report, ApplicationReport::TRACKING_URL, |field| match field.number {
            ApplicationReport::APPLICATION_ID => id = field.value,
            ApplicationReport::APP_RESOURCE_USAGE => usage = field.value.bytes(),
            ApplicationReport::DIAGNOSTICS => diagnostics = field.value.bytes().unwrap_or_default(),
            ApplicationReport::APPLICATION_TAGS => is_secondary |= field.value == SECONDARY_TAG.into(),
            _ => {}
        })?;
        Ok(Self { tracked, is_secondary, diagnostics, usage, id })
    }

    pub(super) fn is_stray(&self) -> bool {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(STRAY_COPY));
        FINDER.find(self.diagnostics).is_some()
    }

    pub(super) fn id(&self) -> Result<ApplicationId, Malformed> {
        self.id.message()
    }

    /// The report, with the usage of its secondaries added to its own. `size` is that of its home.
    pub(super) fn with_usage_of(&self, size: f64, secondaries: &[Part]) -> Result<Vec<u8>, Malformed> {
        let Some(message) = self.usage else { return Ok(self.tracked.message.to_vec()) };
        let usage = merge(&tables::USAGE, &[&[Part { message, size }], secondaries].concat())?;
        wire::replace(self.tracked.message, &[ApplicationReport::APP_RESOURCE_USAGE], Value::Bytes(&usage))
    }
}
