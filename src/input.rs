//! Reading the files that users name.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

/// The text of a file, or of standard input for `-`.
pub(crate) fn read(file: &Path, max_bytes: usize) -> anyhow::Result<String> {
    let source: Box<dyn Read> =
        if file == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= max_bytes, "it may have {} MiB at most", max_bytes >> 20);
    String::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")
}
