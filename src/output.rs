//! What the commands print, and how they write files.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Prints a line or more. A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(escape_controls(&serde_json::to_string_pretty(value)?))
}

/// JSON escapes only the ASCII controls below the space, and a terminal obeys the others too.
pub(crate) fn escape_controls(json: &str) -> String {
    let escaped = |c: char| if c.is_control() && c > ' ' { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    json.chars().map(escaped).collect()
}

/// Text in which no character can drive a terminal. Line breaks stay.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// As [`plain`], for a log or a document, whose tabs stay too.
pub(crate) fn plain_with_tabs(text: &str) -> String {
    text.split('\t').map(plain).collect::<Vec<_>>().join("\t")
}

/// Aligned columns with no borders. Each row stays on one line, so that `grep` works.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell).replace('\n', "\\n"))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// An error and its causes on one line, less the causes that a message already quotes.
pub(crate) fn causes(error: &anyhow::Error) -> String {
    error
        .chain()
        .skip(1)
        .map(ToString::to_string)
        .fold(error.to_string(), |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}

/// Replaces a file in one step, so that a failure or a crash leaves the old one whole. Only its owner can read it.
pub(crate) fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    draft_beside(path, text)?.persist(path)?;
    Ok(())
}

/// A private file that is on disk, and ready to take the place of `path`.
pub(crate) fn draft_beside(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
