//! Changing keys in a policy's text while keeping its comments and layout.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::value::same_word;
use super::{Policy, PolicyError};
use crate::queue::table_name;

/// A policy's text, being changed.
pub(super) struct Draft(DocumentMut);

impl Draft {
    pub(super) fn of(policy: &Policy) -> Self {
        Self(policy.text.parse().expect("a policy's text is valid TOML"))
    }

    /// Sets or removes keys of one queue's table. A table left with neither keys nor comments goes.
    pub(super) fn change(&mut self, queue: &str, keys: impl IntoIterator<Item = (&'static str, Option<Value>)>) {
        // In a document of comments alone, they would otherwise end up below the new table.
        let heading = self.0.is_empty().then(|| self.0.trailing().as_str().unwrap_or_default().to_owned());
        if heading.is_some() {
            self.0.set_trailing("");
        }
        let section = spelling(self.0.as_table(), |key| same_word(key, "queue")).unwrap_or("queue".to_owned());
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let Some(queues) = self.0.entry(&section).or_insert(implicit.into()).as_table_like_mut() else { return };

        let name = spelling(queues, |key| table_name(key) == table_name(queue)).unwrap_or_else(|| {
            let mut table = Table::new();
            table.decor_mut().set_prefix(heading.unwrap_or("\n".to_owned()));
            queues.insert(queue, table.into());
            queue.to_owned()
        });
        let Some(item) = queues.get_mut(&name) else { return };
        let commented = item.as_table().is_some_and(has_comment);
        let Some(table) = item.as_table_like_mut() else { return };
        for (key, value) in keys {
            set(table, key, value);
        }
        if table.is_empty() && !commented {
            queues.remove(&name);
        }
    }

    pub(super) fn finish(self) -> Result<Policy, PolicyError> {
        Policy::parse(&self.0.to_string())
    }
}

/// A key as the author wrote it.
fn spelling(table: &dyn TableLike, matches: impl Fn(&str) -> bool) -> Option<String> {
    table.iter().map(|(key, _)| key).find(|key| matches(key)).map(str::to_owned)
}

fn has_comment(table: &Table) -> bool {
    let around = [table.decor().prefix(), table.decor().suffix()];
    around.into_iter().flatten().any(|text| text.as_str().is_some_and(|text| text.contains('#')))
}

fn set(table: &mut dyn TableLike, key: &str, value: Option<Value>) {
    let key = spelling(table, |written| same_word(written, key)).unwrap_or(key.to_owned());
    match (table.get_mut(&key), value) {
        (Some(Item::Value(old)), Some(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (_, value) => {
            table.remove(&key);
            if let Some(value) = value {
                table.insert(&key, value.into());
            }
        }
    }
}
