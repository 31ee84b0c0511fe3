//! Walks and edits encoded protobuf messages, so that fields unknown to our schema survive.
//!
//! Everything here borrows. To keep a part of a [`bytes::Bytes`] without a copy, use its `slice_ref`.

use bytes::BufMut;
use prost::encoding::{WireType, encode_key, encode_varint};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the bytes are not a protobuf message")]
pub struct Malformed;

impl From<prost::DecodeError> for Malformed {
    fn from(_: prost::DecodeError) -> Self {
        Self
    }
}

/// A field's value, as far as the encoding alone tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    /// An integer, enum or bool. A negative `int32` or `int64` is its two's complement.
    Varint(u64),
    Fixed64(u64),
    /// In Hadoop's messages, the bits of a float.
    Fixed32(u32),
    /// A string, bytes or a nested message.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn int(self) -> Option<i64> {
        if let Self::Varint(value) = self { Some(value as i64) } else { None }
    }

    pub fn float(self) -> Option<f32> {
        if let Self::Fixed32(bits) = self { Some(f32::from_bits(bits)) } else { None }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn str(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Decodes a nested message.
    pub fn message<M: prost::Message + Default>(self) -> Result<M, Malformed> {
        Ok(M::decode(self.bytes().ok_or(Malformed)?)?)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Varint(value as u64)
    }
}

impl From<f32> for Value<'_> {
    fn from(value: f32) -> Self {
        Self::Fixed32(value.to_bits())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field<'a> {
    pub number: u32,
    pub value: Value<'a>,
    /// The whole field with its key, ready to be copied into another message.
    pub raw: &'a [u8],
}

/// The top-level fields of a message, in order. It ends after the first error.
pub fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message }
}

#[derive(Debug, Clone)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let field = take_field(&mut self.rest);
        if field.is_err() {
            self.rest = &[];
        }
        Some(field)
    }
}

#[inline(always)]
fn take_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, Malformed> {
    let start = *rest;
    let key = u32::try_from(take_varint(rest)?).map_err(|_| Malformed)?;
    let value = match key & 7 {
        0 => Value::Varint(take_varint(rest)?),
        1 => Value::Fixed64(u64::from_le_bytes(take_array(rest)?)),
        2 => Value::Bytes(take_delimited(rest)?),
        5 => Value::Fixed32(u32::from_le_bytes(take_array(rest)?)),
        _ => return Err(Malformed),
    };
    match key >> 3 {
        0 => Err(Malformed),
        number => Ok(Field { number, value, raw: &start[..start.len() - rest.len()] }),
    }
}

/// Nearly all keys and lengths take one byte or two.
#[inline(always)]
fn take_varint(rest: &mut &[u8]) -> Result<u64, Malformed> {
    let (value, tail) = match **rest {
        [low @ ..0x80, ref tail @ ..] => (u64::from(low), tail),
        [low, high @ ..0x80, ref tail @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, tail),
        _ => return Ok(prost::encoding::decode_varint(rest)?),
    };
    *rest = tail;
    Ok(value)
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (array, tail) = rest.split_first_chunk().ok_or(Malformed)?;
    *rest = tail;
    Ok(*array)
}

/// Takes a varint length, and that many bytes, off the front.
#[inline(always)]
pub fn take_delimited<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(take_varint(rest)?).map_err(|_| Malformed)?;
    rest.split_off(..length).ok_or(Malformed)
}

/// The value of a singular field. As in protobuf, the last occurrence wins.
pub fn find(message: &[u8], number: u32) -> Result<Option<Value<'_>>, Malformed> {
    fields(message).try_fold(None, |found, field| {
        let field = field?;
        Ok(if field.number == number { Some(field.value) } else { found })
    })
}

/// Every occurrence of a repeated message or string.
pub fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message).filter_map(move |field| match field {
        Ok(field) if field.number == number => Some(field.value.bytes().ok_or(Malformed)),
        Ok(_) => None,
        Err(error) => Some(Err(error)),
    })
}

/// Appends one field. For a singular scalar or string, that overrides any earlier value.
pub fn put(out: &mut impl BufMut, number: u32, value: Value<'_>) {
    match value {
        Value::Varint(value) => {
            encode_key(number, WireType::Varint, out);
            encode_varint(value, out);
        }
        Value::Fixed64(value) => {
            encode_key(number, WireType::SixtyFourBit, out);
            out.put_u64_le(value);
        }
        Value::Fixed32(value) => {
            encode_key(number, WireType::ThirtyTwoBit, out);
            out.put_u32_le(value);
        }
        Value::Bytes(bytes) => {
            open(out, number, bytes.len());
            out.put_slice(bytes);
        }
    }
}

/// Starts a string or a nested message. The caller appends its `length` bytes.
pub fn open(out: &mut impl BufMut, number: u32, length: usize) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

/// Appends a nested message.
pub fn put_message(out: &mut impl BufMut, number: u32, message: &impl prost::Message) {
    prost::encoding::message::encode(number, message, out);
}

/// A copy of the message without the given fields.
pub fn without(message: &[u8], numbers: &[u32]) -> Result<Vec<u8>, Malformed> {
    let mut out = Vec::with_capacity(message.len());
    for field in fields(message) {
        let field = field?;
        if !numbers.contains(&field.number) {
            out.extend_from_slice(field.raw);
        }
    }
    Ok(out)
}

/// A copy of the message in which the field at `path`, outermost number first, has the given value.
/// Absent messages on the way are created.
pub fn replace(message: &[u8], path: &[u32], value: Value<'_>) -> Result<Vec<u8>, Malformed> {
    let (&number, inner_path) = path.split_first().ok_or(Malformed)?;
    let mut out = without(message, &[number])?;
    if inner_path.is_empty() {
        put(&mut out, number, value);
    } else {
        // Protobuf merges the occurrences of a singular message, which is what joining their bytes does.
        let inner = repeated(message, number).collect::<Result<Vec<_>, _>>()?.concat();
        put(&mut out, number, Value::Bytes(&replace(&inner, inner_path, value)?));
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::yarn::{ApplicationSubmissionContext as Context, SubmitApplicationRequest as Submit};

    #[test]
    fn a_nested_replacement_keeps_unknown_fields_at_every_level() {
        let mut context = Context { queue: "etl".into(), ..Default::default() }.encode_to_vec();
        put(&mut context, 900, "inner".into());
        let mut request = Vec::new();
        put(&mut request, Submit::APPLICATION_SUBMISSION_CONTEXT, Value::Bytes(&context));
        put(&mut request, 901, 1.5.into());

        let path = [Submit::APPLICATION_SUBMISSION_CONTEXT, Context::QUEUE];
        let edited = replace(&request, &path, "root.batch".into()).unwrap();

        assert_eq!(Submit::decode(&*edited).unwrap().application_submission_context.queue, "root.batch");
        assert_eq!(find(&edited, 901).unwrap().and_then(Value::float), Some(1.5));
        let context = find(&edited, path[0]).unwrap().unwrap().bytes().unwrap();
        assert_eq!(find(context, 900).unwrap().and_then(Value::str), Some("inner"));
    }

    #[test]
    fn the_last_value_wins_and_keeps_its_sign() {
        let mut message = Vec::new();
        put(&mut message, 1, 5.into());
        put(&mut message, 1, (-7).into());
        assert_eq!(find(&message, 1).unwrap().and_then(Value::int), Some(-7));
    }

    #[test]
    fn random_bytes_are_refused_or_copied_whole() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..random.random_range(1..8)).map(|_| random.random_range(0..140)).collect();
            if let Ok(copy) = without(&bytes, &[]) {
                assert_eq!(copy, bytes);
                accepted += 1;
            }
        }
        assert!((1..20_000).contains(&accepted));
    }
}
