//! Typed values out of TOML items, each with its place in the text.

use toml_edit::{Item, TableLike};

use super::error::{Fault, nearest};
use crate::resources::{MEMORY, VCORES};
use crate::settings::Keyword;
use crate::{Quota, parse_memory};

const MAX_NAME_LENGTH: usize = 512;

/// One key and its value.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub key: &'a str,
    pub offset: usize,
    pub item: &'a Item,
}

pub(super) fn entries(table: &dyn TableLike) -> impl Iterator<Item = Entry<'_>> {
    table.iter().map(|(key, item)| {
        let span = table.key(key).and_then(|key| key.span()).or_else(|| item.span());
        Entry { key: key.trim(), offset: span.map_or(0, |span| span.start), item }
    })
}

/// Whether two spellings are one word, whatever their case and their choice of `-`, `_` or a space.
pub(super) fn same_word(a: &str, b: &str) -> bool {
    let letters = |word| str::chars(word).filter(|c| !"-_ ".contains(*c)).map(|c| c.to_ascii_lowercase());
    letters(a).eq(letters(b))
}

pub(super) fn look_up<T: Copy>(
    offset: usize,
    what: &str,
    word: &str,
    known: &[(&'static str, T)],
) -> Result<(&'static str, T), Fault> {
    let words = || known.iter().map(|(word, _)| *word).collect::<Vec<_>>();
    let found = known.iter().find(|(known, _)| same_word(known, word));
    found.copied().ok_or_else(|| Fault::unknown(offset, what, word, &words()))
}

impl<'a> Entry<'a> {
    pub(super) fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::new(self.offset, format!("{:.64} {message}", self.key))
    }

    pub(super) fn table(&self, example: &str) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>, Fault> {
        let table = self.item.as_table_like();
        table.map(entries).ok_or_else(|| self.fault(format_args!("must be a table, such as {example}")))
    }

    pub(super) fn text(&self) -> Result<&'a str, Fault> {
        self.short_text(self.item.as_str())
    }

    /// One string, or a list of them.
    pub(super) fn texts(&self) -> Result<Vec<&'a str>, Fault> {
        match self.item.as_array() {
            Some(list) if list.is_empty() => Err(self.fault("is an empty list")),
            Some(list) => list.iter().map(|value| self.short_text(value.as_str())).collect(),
            None => Ok(vec![self.text()?]),
        }
    }

    fn short_text(&self, text: Option<&'a str>) -> Result<&'a str, Fault> {
        match text.map(str::trim) {
            None => Err(self.fault("must be text in quotes")),
            Some("") => Err(self.fault("is empty")),
            Some(text) if text.len() > MAX_NAME_LENGTH => {
                Err(self.fault(format_args!("is longer than {MAX_NAME_LENGTH} bytes")))
            }
            Some(text) => Ok(text),
        }
    }

    pub(super) fn queue_name(&self, name: &'a str) -> Result<&'a str, Fault> {
        let bad_part = |part: &str| part.is_empty() || part.trim() != part || part.contains(char::is_control);
        let problem = if name.len() > MAX_NAME_LENGTH {
            format!("it is longer than {MAX_NAME_LENGTH} bytes")
        } else if name.contains(['*', '?']) {
            "children inherit from their parent's table, and a [[rule]] can match a pattern".to_owned()
        } else if name.split('.').any(bad_part) {
            "write names joined by dots, such as \"root.etl.daily\"".to_owned()
        } else {
            return Ok(name);
        };
        Err(Fault::new(self.offset, format!("\"{name:.64}\" is not a queue name: {problem}")))
    }

    pub(super) fn keyword<T: Keyword>(&self) -> Result<T, Fault> {
        let what = self.key.to_lowercase();
        Ok(look_up(self.offset, &what, self.text()?, T::WORDS)?.1)
    }

    pub(super) fn flag(&self) -> Result<bool, Fault> {
        let quoted = || self.item.as_str()?.trim().to_lowercase().parse().ok();
        self.item.as_bool().or_else(quoted).ok_or_else(|| self.fault("must be true or false"))
    }

    pub(super) fn number(&self) -> Result<f64, Fault> {
        let quoted = || self.item.as_str()?.trim().parse().ok();
        let number = self.item.as_float().or(self.item.as_integer().map(|whole| whole as f64)).or_else(quoted);
        number.filter(|number| number.is_finite()).ok_or_else(|| self.fault("must be a number"))
    }

    pub(super) fn whole_number(&self, least: i64) -> Result<i64, Fault> {
        let number = self.number().ok().filter(|number| number.fract() == 0.0 && *number >= least as f64);
        number
            .map(|number| number as i64)
            .ok_or_else(|| self.fault(format_args!("must be a whole number, {least} or more")))
    }

    pub(super) fn quota(&self) -> Result<Quota, Fault> {
        const BUILT_IN: &[(&str, &str)] = &[("memory", MEMORY), ("vcores", VCORES), (MEMORY, MEMORY)];
        let mut quota = Quota::new();
        for entry in self.table("{ memory = \"40TiB\", vcores = 20000 }")? {
            let name = match look_up(entry.offset, "resource", entry.key, BUILT_IN) {
                Ok((_, name)) => name,
                Err(slip) if nearest(entry.key, ["memory", "vcores"]).is_some() => return Err(slip),
                Err(_) => entry.key,
            };
            let amount = match entry.item.as_str() {
                Some(text) if name == MEMORY => {
                    parse_memory(text).map_err(|error| Fault::new(entry.offset, error.to_string()))?
                }
                _ => entry.whole_number(0)?,
            };
            if quota.insert(name.to_owned(), amount).is_some() {
                return Err(entry.fault("is set twice"));
            }
        }
        Ok(quota)
    }
}
