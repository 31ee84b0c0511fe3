//! One tree for the JSON and the XML of a ResourceManager.
//!
//! An element stays the text that it came as until somebody looks inside, so a list is merged by
//! copying its items, and fields that Plait does not know pass through. A JSON array is read as
//! repeated elements, which is what the same list is in XML. Repeated JSON keys are kept.

mod json;
#[cfg(test)]
mod tests;
mod xml;

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Xml,
}

impl Format {
    pub(super) fn of_media_type(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim();
        [Self::Json, Self::Xml].into_iter().find(|format| essence.eq_ignore_ascii_case(format.media_type()))
    }

    /// The format that an `Accept` header rates highest. JSON unless XML is named.
    pub(super) fn accepted_by(accept: &str) -> Self {
        let rated = accept.split(',').filter_map(|range| {
            let quality = range.split(';').find_map(|parameter| parameter.trim().strip_prefix("q=")?.parse().ok());
            Some((Self::of_media_type(range)?, quality.unwrap_or(1.0_f32)))
        });
        rated.reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(Self::Json, |(format, _)| format)
    }

    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Xml => "application/xml",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error("the text is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("malformed JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("malformed XML: {0}")]
    Xml(#[from] quick_xml::Error),
    #[error("the text is not a JSON object or a whole XML element")]
    NoRoot,
}

/// A whole body.
#[derive(Clone)]
pub(super) struct Document<'a> {
    pub(super) root: Element<'a>,
    /// Whether JSON names its root, as in `{"apps":{…}}`. That varies by path and Hadoop version.
    pub(super) wrapped: bool,
}

impl<'a> Document<'a> {
    /// `root` is the name of the root element in XML.
    pub(super) fn parse(format: Format, body: &'a [u8], root: &str) -> Result<Self, Malformed> {
        let text = std::str::from_utf8(body)?;
        let mut top = match format {
            // How Hadoop 2 writes some empty answers.
            Format::Json if text == "null" => Element::record(format, "", Vec::new()),
            Format::Json => json::parse(text)?,
            Format::Xml => xml::parse(text)?,
        };
        let children = top.children_mut();
        let wrapped = format == Format::Json && matches!(&children[..], [only] if only.name == root);
        let root = if wrapped { children.remove(0) } else { top };
        Ok(Self { root, wrapped })
    }

    pub(super) fn new(root: Element<'a>) -> Self {
        Self { root, wrapped: true }
    }

    pub(super) fn write(&self) -> String {
        let mut out = String::with_capacity(self.root.size_hint());
        match self.root.format {
            Format::Json if self.wrapped => json::write_object(std::slice::from_ref(&self.root), &mut out),
            Format::Json => json::write_value(&self.root, &mut out),
            Format::Xml => xml::write_document(&self.root, &mut out),
        }
        out
    }
}

#[derive(Clone, Debug)]
pub(super) struct Element<'a> {
    pub(super) name: Cow<'a, str>,
    /// Whether JSON writes it as an item of an array, and not under a key of its own.
    pub(super) in_array: bool,
    format: Format,
    /// XML attributes, as written.
    attributes: &'a str,
    content: Content<'a>,
}

#[derive(Clone, Debug)]
enum Content<'a> {
    /// A JSON value, or what stands between two XML tags. Only plain values are ever owned.
    Written(Cow<'a, str>),
    Opened(Vec<Element<'a>>),
}

impl<'a> Element<'a> {
    fn new(format: Format, name: impl Into<Cow<'a, str>>, content: Content<'a>) -> Self {
        Self { name: name.into(), in_array: false, format, attributes: "", content }
    }

    pub(super) fn record(format: Format, name: &'a str, children: Vec<Self>) -> Self {
        Self::new(format, name, Content::Opened(children))
    }

    pub(super) fn string(format: Format, name: &'a str, text: &str) -> Self {
        let written = match format {
            Format::Json => json::quote(text),
            Format::Xml => xml::escape(text),
        };
        Self::new(format, name, Content::Written(written.into()))
    }

    /// A number or a boolean.
    pub(super) fn literal(format: Format, name: &'a str, value: impl ToString) -> Self {
        Self::new(format, name, Content::Written(value.to_string().into()))
    }

    pub(super) fn listed(self) -> Self {
        Self { in_array: true, ..self }
    }

    /// The element's own text, without quotes or escapes.
    pub(super) fn text(&self) -> Cow<'_, str> {
        match (&self.content, self.format) {
            (Content::Opened(_), _) => Cow::Borrowed(""),
            (Content::Written(written), Format::Json) => json::text(written),
            (Content::Written(written), Format::Xml) => xml::text(written),
        }
    }

    /// Writes a number or a boolean, in quotes if the RM had it in quotes.
    pub(super) fn set_literal(&mut self, value: impl ToString) {
        let quoted =
            self.format == Format::Json && matches!(&self.content, Content::Written(old) if old.starts_with('"'));
        let value = value.to_string();
        self.content = Content::Written(if quoted { json::quote(&value) } else { value }.into());
    }

    pub(super) fn set_text(&mut self, text: &str) {
        self.content = Self::string(self.format, "", text).content;
    }

    /// The text of the first element at a path such as `key/name`. It reads no further than that.
    pub(super) fn text_at(&self, path: &str) -> Option<String> {
        let (name, rest) = path.split_once('/').map_or((path, None), |(name, rest)| (name, Some(rest)));
        let read = |child: &Self| rest.map_or_else(|| Some(child.text().into_owned()), |rest| child.text_at(rest));
        match (&self.content, self.format) {
            (Content::Opened(children), _) => read(children.iter().find(|child| child.name == name)?),
            (Content::Written(Cow::Owned(_)), _) => None,
            (Content::Written(Cow::Borrowed(written)), Format::Json) => read(&json::find(written, name)?),
            (Content::Written(Cow::Borrowed(written)), Format::Xml) => read(&xml::find(written, name)?),
        }
    }

    pub(super) fn value_at<T: std::str::FromStr>(&self, path: &str) -> Option<T> {
        self.text_at(path)?.trim().parse().ok()
    }

    /// False only if `word` is nowhere in the element. Much quicker than looking inside.
    pub(super) fn may_contain(&self, word: &str) -> bool {
        match &self.content {
            Content::Written(written) => written.contains(word),
            Content::Opened(_) => true,
        }
    }

    /// The type that the RM names where a field can have several, such as `capacityScheduler`.
    pub(super) fn declared_type(&self) -> Option<String> {
        match self.format {
            Format::Json => self.text_at("type"),
            Format::Xml => xml::declared_type(self.attributes),
        }
    }

    /// JSON's `[]`, which stands where XML has nothing.
    pub(super) fn is_empty_array(&self) -> bool {
        self.format == Format::Json && matches!(&self.content, Content::Written(written) if written == "[]")
    }

    /// Opens the element. A plain value becomes an empty record.
    pub(super) fn children_mut(&mut self) -> &mut Vec<Self> {
        if let Content::Written(written) = &self.content {
            self.content = Content::Opened(match (written, self.format) {
                (Cow::Owned(_), _) => Vec::new(),
                (Cow::Borrowed(written), Format::Json) => json::children(written),
                (Cow::Borrowed(written), Format::Xml) => xml::children(written),
            });
        }
        match &mut self.content {
            Content::Opened(children) => children,
            Content::Written(_) => unreachable!("the element was opened just now"),
        }
    }

    pub(super) fn all_mut(&mut self, name: &str) -> impl Iterator<Item = &mut Self> {
        self.children_mut().iter_mut().filter(move |child| child.name == name && !child.is_empty_array())
    }

    pub(super) fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.all_mut(name).next()
    }

    /// Removes and returns the children of that name.
    pub(super) fn take_all(&mut self, name: &str) -> Vec<Self> {
        let taken = self.children_mut().extract_if(.., |child| child.name == name);
        taken.filter(|child| !child.is_empty_array()).collect()
    }

    /// Gives a field this text, and only once.
    pub(super) fn put(&mut self, name: &'a str, text: &str) {
        self.take_all(name);
        let field = Self::string(self.format, name, text);
        self.children_mut().push(field);
    }

    /// Reads a field and writes it back plainly, so that an RM cannot read another value in it than Plait did.
    pub(super) fn settle(&mut self, name: &'a str) -> Option<String> {
        let text = self.take_all(name).pop()?.text().into_owned();
        Some(text).filter(|text| !text.is_empty()).inspect(|text| self.put(name, text))
    }

    fn size_hint(&self) -> usize {
        const PUNCTUATION: usize = 8;
        let inside = match &self.content {
            Content::Written(written) => written.len(),
            Content::Opened(children) => children.iter().map(Self::size_hint).sum(),
        };
        inside + 2 * self.name.len() + self.attributes.len() + PUNCTUATION
    }
}
