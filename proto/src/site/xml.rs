//! The XML of a site file.

use std::{
    fmt::Write,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use roxmltree::{Document, Node, ParsingOptions};

use super::SiteError;

const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 256;
const MAX_INCLUDE_DEPTH: usize = 16;
/// The parser recurses, so nesting is bounded before it runs. Site files nest three or four deep.
const MAX_NESTING: usize = 64;

#[derive(Clone, PartialEq, Eq, serde::Serialize)]
pub struct Property {
    pub name: String,
    pub value: String,
    /// No later file, and no job, may override a final setting.
    #[serde(rename = "final")]
    pub is_final: bool,
}

impl Property {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into(), is_final: false }
    }
}

/// Writes settings as a site file.
pub fn render(properties: &[Property]) -> String {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut xml = String::from("<configuration>\n");
    for Property { name, value, is_final } in properties {
        let (name, value) = (escape(name), escape(value));
        let last = if *is_final { "\n    <final>true</final>" } else { "" };
        let _ = writeln!(xml, "  <property>\n    <name>{name}</name>\n    <value>{value}</value>{last}\n  </property>");
    }
    xml + "</configuration>\n"
}

pub(super) fn read(path: &Path) -> Result<Vec<Property>, SiteError> {
    let mut reader = Reader { files_left: MAX_FILES, ..Reader::default() };
    reader.file(path)?;
    Ok(reader.properties)
}

pub(super) fn parse(text: &str) -> Result<Vec<Property>, SiteError> {
    let mut reader = Reader::default();
    reader.document(text, Path::new("the settings"))?;
    Ok(reader.properties)
}

#[derive(Default)]
struct Reader {
    properties: Vec<Property>,
    /// The chain of includes that led to the present file.
    open: Vec<PathBuf>,
    files_left: usize,
}

impl Reader {
    fn file(&mut self, path: &Path) -> Result<(), SiteError> {
        if self.open.len() >= MAX_INCLUDE_DEPTH || self.open.iter().any(|open| open == path) {
            return Err(syntax(path, "includes itself, or lies under more than 16 includes"));
        }
        self.files_left =
            self.files_left.checked_sub(1).ok_or_else(|| syntax(path, "is one included file too many"))?;
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .map_err(|cause| SiteError::Read { path: path.to_owned(), cause })?;
        self.open.push(path.to_owned());
        self.document(&text, path)?;
        self.open.pop();
        Ok(())
    }

    fn document(&mut self, text: &str, path: &Path) -> Result<(), SiteError> {
        if text.len() as u64 > MAX_BYTES {
            return Err(syntax(path, "is larger than 16 MiB"));
        }
        if nests_too_deep(text) {
            return Err(syntax(path, "nests more than 64 elements deep"));
        }
        // Editors leave a byte order mark or blank lines before the XML declaration.
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(text, options).map_err(|error| syntax(path, error.to_string()))?;
        let root = document.root_element();
        if !["configuration", "property"].contains(&root.tag_name().name()) {
            return Err(syntax(path, format!("starts with <{}>, not <configuration>", root.tag_name().name())));
        }
        self.element(root, path)
    }

    fn element(&mut self, node: Node, path: &Path) -> Result<(), SiteError> {
        match node.tag_name().name() {
            "property" => self.properties.extend(property(node)),
            "include" => self.include(node, path)?,
            "configuration" => self.children(node, path)?,
            _ => {}
        }
        Ok(())
    }

    fn children(&mut self, node: Node, path: &Path) -> Result<(), SiteError> {
        node.children().try_for_each(|child| self.element(child, path))
    }

    fn include(&mut self, node: Node, path: &Path) -> Result<(), SiteError> {
        let href = node.attribute("href").ok_or_else(|| syntax(path, "has an include with no href"))?;
        let target = path.parent().unwrap_or(path).join(super::local_path(href));
        match child(node, "fallback") {
            Some(fallback) if !target.exists() => self.children(fallback, path),
            _ => self.file(&target),
        }
    }
}

/// Hadoop takes a property's parts from child elements or from attributes, and skips one with no name.
fn property(node: Node) -> Option<Property> {
    let part = |name| match child(node, name) {
        Some(child) => Some(child.children().filter(Node::is_text).filter_map(|text| text.text()).collect::<String>()),
        None => node.attribute(name).map(str::to_owned),
    };
    let is_final = part("final").is_some_and(|text| text.trim().eq_ignore_ascii_case("true"));
    let value = part("value").filter(|value| is_final || !value.is_empty()).or(is_final.then(String::new))?;
    Some(Property { name: part("name")?.trim().to_owned(), value, is_final })
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

fn nests_too_deep(text: &str) -> bool {
    use quick_xml::events::Event;
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    while depth <= MAX_NESTING {
        match reader.read_event() {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
    true
}

fn syntax(path: &Path, problem: impl Into<String>) -> SiteError {
    SiteError::Syntax { path: path.to_owned(), problem: problem.into() }
}
