//! Reads and writes elements as XML, one level at a time.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesStart, Event};

use super::{Content, Element, Format, Malformed};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;

/// The root element with its children, which stay text.
pub(super) fn parse(text: &str) -> Result<Element<'_>, Malformed> {
    let mut level = Level::new(text);
    loop {
        match level.reader.read_event()? {
            Event::Empty(tag) => return Ok(level.empty_element(&tag, "/>")),
            Event::Start(tag) => {
                let mut root = level.empty_element(&tag, ">");
                while let Some(child) = level.next()? {
                    root.children_mut().push(child);
                }
                return if level.closed { Ok(root) } else { Err(Malformed::NoRoot) };
            }
            Event::Eof => return Err(Malformed::NoRoot),
            _ => {}
        }
    }
}

pub(super) fn children(written: &str) -> Vec<Element<'_>> {
    elements(written).collect()
}

pub(super) fn find<'a>(written: &'a str, name: &str) -> Option<Element<'a>> {
    elements(written).find(|child| child.name == name)
}

/// `written` was read once already, so it is well formed.
fn elements(written: &str) -> impl Iterator<Item = Element<'_>> {
    let mut level = Level::new(written);
    std::iter::from_fn(move || level.next().ok()?)
}

pub(super) fn text(written: &str) -> Cow<'_, str> {
    match written.trim().strip_prefix("<![CDATA[").and_then(|data| data.strip_suffix("]]>")) {
        Some(data) => Cow::Borrowed(data),
        None => quick_xml::escape::unescape(written).unwrap_or(Cow::Borrowed(written)),
    }
}

/// Also replaces the control characters that XML cannot carry.
pub(super) fn escape(text: &str) -> String {
    let forbidden = |c: char| c < ' ' && !matches!(c, '\t' | '\n' | '\r');
    quick_xml::escape::partial_escape(text).replace(forbidden, "\u{fffd}")
}

pub(super) fn declared_type(attributes: &str) -> Option<String> {
    let declared = Attributes::new(attributes, 0).flatten().find(|attribute| attribute.key.0 == "xsi:type")?;
    Some(declared.value.into_owned())
}

pub(super) fn write_document(root: &Element, out: &mut String) {
    out.push_str(DECLARATION);
    write(root, out);
}

fn write(element: &Element, out: &mut String) {
    out.extend(["<", &element.name, element.attributes]);
    match &element.content {
        Content::Opened(children) if children.is_empty() => return out.push_str("/>"),
        Content::Opened(children) => {
            out.push('>');
            children.iter().for_each(|child| write(child, out));
        }
        Content::Written(written) => out.extend([">", written]),
    }
    out.extend(["</", &element.name, ">"]);
}

/// The elements that stand side by side in a text.
struct Level<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    /// Whether the end tag of the enclosing element was read.
    closed: bool,
}

impl<'a> Level<'a> {
    fn new(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        Self { text, reader: Reader::from_str(text), closed: false }
    }

    fn next(&mut self) -> Result<Option<Element<'a>>, quick_xml::Error> {
        loop {
            match self.reader.read_event()? {
                Event::Empty(tag) => return Ok(Some(self.empty_element(&tag, "/>"))),
                Event::Start(tag) => {
                    let element = self.empty_element(&tag, ">");
                    let inside = self.reader.read_to_end(tag.name())?;
                    let written = &self.text[inside.start as usize..inside.end as usize];
                    return Ok(Some(Element { content: Content::Written(written.into()), ..element }));
                }
                Event::End(_) => {
                    self.closed = true;
                    return Ok(None);
                }
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// An element for the tag just read. It borrows from the text, which outlives the event.
    fn empty_element(&self, tag: &BytesStart, tag_end: &str) -> Element<'a> {
        let end = self.reader.buffer_position() as usize - tag_end.len();
        let (name, attributes) = self.text[end - tag.len()..end].split_at(tag.name().0.len());
        Element { attributes, ..Element::record(Format::Xml, name, Vec::new()) }
    }
}
