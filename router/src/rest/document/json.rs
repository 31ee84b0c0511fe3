//! Reads and writes elements as JSON. Objects are opened at once; the items of arrays stay text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Content, Element, Format, Malformed};

pub(super) fn parse(text: &str) -> Result<Element<'_>, Malformed> {
    let mut read = Vec::new();
    let mut reader = serde_json::Deserializer::from_str(text);
    Member { name: Cow::Borrowed(""), siblings: &mut read }.deserialize(&mut reader)?;
    reader.end()?;
    read.pop().filter(|top| matches!(top.content, Content::Opened(_))).ok_or(Malformed::NoRoot)
}

pub(super) fn children(written: &str) -> Vec<Element<'_>> {
    parse(written).map(|mut object| std::mem::take(object.children_mut())).unwrap_or_default()
}

pub(super) fn find<'a>(written: &'a str, name: &str) -> Option<Element<'a>> {
    let mut found = None;
    // The reader complains of the members that were left unread.
    let _ = serde_json::Deserializer::from_str(written).deserialize_map(Search { name, found: &mut found });
    found.map(|value| written_as("", value.get()))
}

pub(super) fn text(written: &str) -> Cow<'_, str> {
    match serde_json::from_str(written) {
        Ok(Text(text)) if written.starts_with('"') => text,
        _ if written == "null" => Cow::Borrowed(""),
        _ => Cow::Borrowed(written),
    }
}

pub(super) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

pub(super) fn write_value(element: &Element, out: &mut String) {
    match &element.content {
        Content::Written(written) => out.push_str(written),
        Content::Opened(children) => write_object(children, out),
    }
}

pub(super) fn write_object(children: &[Element], out: &mut String) {
    out.push('{');
    let members = children.chunk_by(|one, next| one.in_array && next.in_array && one.name == next.name);
    for (place, items) in members.enumerate() {
        let (open, close) = if items[0].in_array { ("[", "]") } else { ("", "") };
        out.extend([separator(place), &quote(&items[0].name), ":", open]);
        for (place, item) in items.iter().enumerate() {
            out.push_str(separator(place));
            write_value(item, out);
        }
        out.push_str(close);
    }
    out.push('}');
}

fn separator(place: usize) -> &'static str {
    if place == 0 { "" } else { "," }
}

fn written_as<'a>(name: impl Into<Cow<'a, str>>, written: impl Into<Cow<'a, str>>) -> Element<'a> {
    Element::new(Format::Json, name, Content::Written(written.into()))
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads the value of one key, and adds what it holds to `siblings`.
struct Member<'a, 's> {
    name: Cow<'a, str>,
    siblings: &'s mut Vec<Element<'a>>,
}

impl Member<'_, '_> {
    fn plain<E>(self, value: impl Into<Value>) -> Result<(), E> {
        self.siblings.push(written_as(self.name, value.into().to_string()));
        Ok(())
    }
}

impl<'a> DeserializeSeed<'a> for Member<'a, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Member<'a, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        let mut children = Vec::new();
        while let Some(Text(name)) = members.next_key()? {
            members.next_value_seed(Member { name, siblings: &mut children })?;
        }
        self.siblings.push(Element::new(Format::Json, self.name, Content::Opened(children)));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        let before = self.siblings.len();
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.siblings.push(written_as(self.name.clone(), item.get()).listed());
        }
        if self.siblings.len() == before {
            self.siblings.push(written_as(self.name, "[]"));
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.plain(Value::Null)
    }
}

/// Reads an object up to the first member of that name.
struct Search<'a, 's> {
    name: &'s str,
    found: &'s mut Option<&'a RawValue>,
}

impl<'a> Visitor<'a> for Search<'a, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(Text(name)) = members.next_key()? {
            if name == self.name {
                *self.found = Some(members.next_value()?);
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
