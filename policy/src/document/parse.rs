//! Reading the TOML text into queue tables and rules.

use std::collections::BTreeMap;

use toml_edit::{Document, Item, TableLike};

use super::error::{Fault, nearest};
use super::rule::{Attribute, Rule};
use super::value::{Entry, entries, look_up};
use super::{Layer, MAX_POLICY_BYTES, Policy, PolicyError};
use crate::queue::{ANY, full_queue_name, table_name};
use crate::{SubclusterId, Weights};

const MAX_QUEUES: usize = 20_000;
/// Every submission is held against the rules in turn.
const MAX_RULES: usize = 1_000;
const MAX_SUBCLUSTERS: usize = 1_000;
const WEIGHT_RANGE: std::ops::RangeInclusive<f64> = 1e-9..=1e9;

#[derive(Clone, Copy)]
enum Section {
    Queue,
    Rule,
}

const SECTIONS: &[(&str, Section)] = &[("queue", Section::Queue), ("rule", Section::Rule)];

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Route,
    Span,
    Weights,
    SpanWeights,
    SpanVersions,
    HeadroomAlpha,
    MaxSubclusters,
    Rename,
    OnLost,
    Tune,
    Guarantee,
    Limit,
    Match,
}

const KEYS: &[(&str, Key)] = &[
    ("route", Key::Route),
    ("span", Key::Span),
    ("weights", Key::Weights),
    ("span_weights", Key::SpanWeights),
    ("span_versions", Key::SpanVersions),
    ("headroom_alpha", Key::HeadroomAlpha),
    ("max_subclusters", Key::MaxSubclusters),
    ("rename", Key::Rename),
    ("on_lost", Key::OnLost),
    ("tune", Key::Tune),
    ("guarantee", Key::Guarantee),
    ("limit", Key::Limit),
    ("match", Key::Match),
];

type Conditions = Vec<(Attribute, Vec<String>)>;

impl Policy {
    /// Reads and checks a document. [`Policy::check_subclusters`] is the one check that needs more than the text.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        if text.len() > MAX_POLICY_BYTES {
            let message = format!("a policy may have {} MiB at most", MAX_POLICY_BYTES >> 20);
            return Err(Fault::new(MAX_POLICY_BYTES, message).located_in(text));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut policy = Self { text: text.as_str().into(), ..Self::default() };
        policy.read(&text).and_then(|()| policy.check()).map_err(|fault| fault.located_in(&text))?;
        Ok(policy)
    }

    fn read(&mut self, text: &str) -> Result<(), Fault> {
        let document = Document::parse(text).map_err(|error| {
            Fault::new(error.span().map_or(0, |span| span.start), format!("not valid TOML: {}", error.message().trim()))
        })?;
        for entry in entries(document.as_table()) {
            if look_up(entry.offset, "key", entry.key, KEYS).is_ok() {
                return Err(entry.fault("belongs in a table, such as [queue.\"*\"]"));
            }
            match look_up(entry.offset, "section", entry.key, SECTIONS)?.1 {
                Section::Queue => entry.table("[queue.etl]")?.try_for_each(|queue| self.read_queue(queue))?,
                Section::Rule => rule_tables(entry)?.into_iter().try_for_each(|(at, rule)| self.read_rule(at, rule))?,
            }
        }
        Ok(())
    }

    fn read_queue(&mut self, queue: Entry<'_>) -> Result<(), Fault> {
        let name = table_name(if queue.key == ANY { ANY } else { queue.queue_name(queue.key)? });
        if self.queues.len() == MAX_QUEUES {
            return Err(Fault::new(queue.offset, format!("a policy may have {MAX_QUEUES} queue tables at most")));
        }
        let mut layer = Layer::default();
        for entry in queue.table("[queue.etl]")? {
            if entry.item.is_table() && nearest(entry.key, KEYS.iter().map(|(word, _)| *word)).is_none() {
                let advice =
                    format!("a queue name with dots needs quotes: [queue.\"{}.{:.64}\"]", queue.key, entry.key);
                return Err(Fault::new(entry.offset, advice));
            }
            if self.read_key(entry, &mut layer)? == Key::Match {
                return Err(entry.fault("belongs in a [[rule]]"));
            }
        }
        match self.queues.insert(name.clone(), layer) {
            Some(_) => Err(Fault::new(queue.offset, format!("queue {name} has two tables; merge them"))),
            None => Ok(()),
        }
    }

    fn read_rule(&mut self, offset: usize, table: &dyn TableLike) -> Result<(), Fault> {
        if self.rules.len() == MAX_RULES {
            return Err(Fault::new(offset, format!("a policy may have {MAX_RULES} rules at most")));
        }
        let mut rule = Rule { conditions: Vec::new(), layer: Layer::default() };
        for entry in entries(table) {
            match self.read_key(entry, &mut rule.layer)? {
                Key::Match => rule.conditions = conditions(entry)?,
                Key::Tune | Key::Guarantee | Key::Limit => return Err(entry.fault("belongs to a queue, not a rule")),
                _ => {}
            }
        }
        if rule.conditions.is_empty() {
            return Err(Fault::new(offset, "a rule needs a condition, such as match = { user = \"ml-*\" }"));
        }
        self.rules.push(rule);
        Ok(())
    }

    fn read_key(&mut self, entry: Entry<'_>, layer: &mut Layer) -> Result<Key, Fault> {
        let (word, key) = look_up(entry.offset, "key", entry.key, KEYS)?;
        if layer.offsets.insert(word, entry.offset).is_some() {
            return Err(entry.fault("is set twice"));
        }
        match key {
            Key::Route => layer.route = Some(entry.keyword()?),
            Key::Span => layer.span = Some(entry.keyword()?),
            Key::SpanVersions => layer.span_versions = Some(entry.keyword()?),
            Key::OnLost => layer.on_lost = Some(entry.keyword()?),
            Key::Weights => layer.weights = Some(self.weights(entry)?),
            Key::SpanWeights => layer.span_weights = Some(self.weights(entry)?),
            Key::HeadroomAlpha => match entry.number()? {
                alpha @ 0.0..=1.0 => layer.headroom_alpha = Some(alpha),
                _ => return Err(entry.fault("must be between 0 and 1")),
            },
            Key::MaxSubclusters => layer.max_subclusters = Some(entry.whole_number(1)? as usize),
            Key::Rename => {
                let name = |entry: Entry<'_>| Ok(entry.queue_name(entry.text()?)?.to_owned());
                layer.rename = self.by_subcluster(entry, "{ sc2 = \"root.batch.etl\" }", name)?;
            }
            Key::Tune => layer.tune = Some(entry.flag()?),
            Key::Guarantee => layer.guarantee = entry.quota()?,
            Key::Limit => layer.limit = entry.quota()?,
            Key::Match => {}
        }
        Ok(key)
    }

    fn weights(&mut self, table: Entry<'_>) -> Result<Weights, Fault> {
        let weights = self.by_subcluster(table, "{ sc1 = 70, sc2 = 30 }", |entry| match entry.number()? {
            weight if weight < 0.0 => Err(entry.fault("has a negative weight; use 0 to give it nothing")),
            weight if weight == 0.0 || WEIGHT_RANGE.contains(&weight) => Ok(weight),
            _ => Err(entry.fault("must have a weight of 0, or between 1e-9 and 1e9")),
        })?;
        if !weights.is_empty() && weights.values().all(|weight| *weight == 0.0) {
            return Err(table.fault("are all zero; to turn jobs away, use route = \"reject\""));
        }
        Ok(weights.into_iter().collect())
    }

    fn by_subcluster<T>(
        &mut self,
        table: Entry<'_>,
        example: &str,
        read: impl Fn(Entry<'_>) -> Result<T, Fault>,
    ) -> Result<BTreeMap<SubclusterId, T>, Fault> {
        let mut values = BTreeMap::new();
        for entry in table.table(example)? {
            let id = self.subcluster(entry)?;
            if entry.item.is_table_like() {
                return Err(entry.fault("needs a plain value; an id with dots needs quotes"));
            }
            if values.insert(id, read(entry)?).is_some() {
                return Err(entry.fault("is set twice"));
            }
        }
        Ok(values)
    }

    /// The sub-cluster that a key names, in the spelling that the document used first.
    fn subcluster(&mut self, entry: Entry<'_>) -> Result<SubclusterId, Fault> {
        let id = entry.key.parse::<SubclusterId>().map_err(|error| Fault::new(entry.offset, error.to_string()))?;
        let exact = self.mentions.get_key_value(&id).map(|(known, _)| known);
        if let Some(known) = exact.or_else(|| self.mentions.keys().find(|known| known.reads_as(&id))) {
            return Ok(known.clone());
        }
        if self.mentions.len() == MAX_SUBCLUSTERS {
            return Err(Fault::new(entry.offset, format!("a policy may name {MAX_SUBCLUSTERS} sub-clusters at most")));
        }
        self.mentions.insert(id.clone(), entry.offset);
        Ok(id)
    }
}

fn rule_tables(section: Entry<'_>) -> Result<Vec<(usize, &dyn TableLike)>, Fault> {
    let start = |span: Option<std::ops::Range<usize>>| span.map_or(section.offset, |span| span.start);
    let tables = match section.item {
        Item::ArrayOfTables(tables) => Some(tables.iter().map(|table| (start(table.span()), table as _)).collect()),
        item => item.as_array().and_then(|list| {
            list.iter().map(|value| Some((start(value.span()), value.as_inline_table()? as _))).collect()
        }),
    };
    tables.ok_or_else(|| section.fault("needs double brackets: [[rule]]"))
}

fn conditions(table: Entry<'_>) -> Result<Conditions, Fault> {
    let condition = |entry: Entry<'_>| {
        let (_, attribute) = look_up(entry.offset, "condition", entry.key, Attribute::WORDS)?;
        let pattern = |text: &str| match attribute {
            Attribute::Queue if !text.starts_with('*') => full_queue_name(text),
            _ => text.to_owned(),
        };
        Ok((attribute, entry.texts()?.into_iter().map(pattern).collect()))
    };
    let mut conditions = table.table("{ user = \"ml-*\" }")?.map(condition).collect::<Result<Conditions, _>>()?;
    conditions.sort();
    Ok(conditions)
}
