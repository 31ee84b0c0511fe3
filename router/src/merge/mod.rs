//! Merges encoded replies field by field, each by the rule that a table gives it.
//!
//! It walks bytes and decodes no message, so fields that Plait does not know survive.

pub(crate) mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use plait_policy::convert_units;
use plait_proto::wire::{self, Field, Malformed, Value};
use plait_proto::yarn::ResourceInformation;

/// The rules of one message, by field number. A field that is not listed follows [`Rule::Keep`].
pub(crate) struct Rules(&'static [(u32, Rule)]);

enum Rule {
    /// Every part's values, the first part's last: a singular field reads as the first part's, and a repeated one
    /// loses nothing. That is safe without knowing which kind the field is.
    Keep,
    /// A negative number means "unknown" and is left out, here and in the next five.
    Sum,
    /// A sum that stops at the largest `int32`, which stands for "no limit".
    SumOfLimits,
    Max,
    /// A resource type's amounts, joined in the first part's unit.
    InOneUnit(fn(i64, i64) -> i64),
    /// The mean of a fraction, weighted by the parts' sizes.
    Mean,
    /// The mean of a fraction of another fraction, which is in the given field.
    MeanOf(u32),
    /// The given value if any part has it.
    Prefer(u64),
    /// Left out unless all parts give the same value.
    Agreed,
    /// Left out unless every part has the field, because a total of some would pass for a total of all.
    IfAll(&'static Rule),
    Concat,
    Union,
    Message(&'static Rules),
    /// A repeated message, whose entries are merged where they have the same key.
    Keyed(Key, &'static Rules),
}

enum Key {
    Field(u32),
    /// What follows the field's last dot. Schedulers differ on whether a queue's name includes its parents'.
    LastSegment(u32),
}

/// One sub-cluster's message.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) message: &'a [u8],
    /// The size of the sub-cluster, in any unit.
    pub(crate) size: f64,
}

/// One occurrence of a field, and the part that it came from.
#[derive(Clone, Copy)]
struct Found<'a> {
    part: usize,
    field: Field<'a>,
}

pub(crate) fn merge(rules: &Rules, parts: &[Part]) -> Result<Vec<u8>, Malformed> {
    if let [only] = parts {
        return Ok(only.message.to_vec());
    }
    let mut by_number = BTreeMap::<u32, Vec<Found>>::new();
    for (part, Part { message, .. }) in parts.iter().enumerate() {
        for field in wire::fields(message) {
            let field = field?;
            by_number.entry(field.number).or_default().push(Found { part, field });
        }
    }
    let mut out = Vec::with_capacity(parts.iter().map(|part| part.message.len()).sum());
    for (number, found) in by_number {
        let rule = rules.0.iter().find(|(ruled, _)| *ruled == number).map_or(&Rule::Keep, |(_, rule)| rule);
        rule.apply(&found, parts, &mut out)?;
    }
    Ok(out)
}

impl Rule {
    /// `found` is not empty, and is in the order of the parts.
    fn apply(&self, found: &[Found], parts: &[Part], out: &mut Vec<u8>) -> Result<(), Malformed> {
        let first = found[0].field;
        let by_part = || found.chunk_by(|a, b| a.part == b.part);
        let numbers = || found.iter().filter_map(|found| found.field.value.int()).filter(|number| *number >= 0);
        let mut put = |value: Option<Value>| wire::put(out, first.number, value.unwrap_or(first.value));
        match self {
            Self::Sum => put(numbers().reduce(i64::saturating_add).map(Value::from)),
            Self::SumOfLimits => {
                put(numbers().reduce(|a, b| a.saturating_add(b).min(i32::MAX.into())).map(Value::from))
            }
            Self::Max => put(numbers().max().map(Value::from)),
            Self::InOneUnit(join) => {
                let unit = |part: usize| parts[part].unit().unwrap_or_default();
                let amount = |it: &Found| Some(convert_units(it.field.value.int()?, unit(it.part), unit(0)));
                put(found.iter().filter_map(amount).filter(|amount| *amount >= 0).reduce(join).map(Value::from));
            }
            Self::Mean => put(mean(found, |part| parts[part].size).map(Value::from)),
            Self::MeanOf(number) => put(mean(found, |part| parts[part].share(*number)).map(Value::from)),
            Self::Prefer(wanted) => {
                put(found.iter().map(|found| found.field.value).find(|value| *value == Value::Varint(*wanted)));
            }
            Self::Agreed if found.len() == parts.len() && found.iter().all(|found| found.field == first) => put(None),
            Self::IfAll(rule) if by_part().count() == parts.len() => rule.apply(found, parts, out)?,
            Self::Agreed | Self::IfAll(_) => {}
            Self::Concat => copy(found, out),
            Self::Union => {
                let mut seen = HashSet::with_capacity(found.len());
                copy(found.iter().filter(|found| seen.insert(found.field.raw)), out);
            }
            Self::Keep => {
                let mut seen = HashSet::new();
                let values =
                    |run: &[Found<'_>]| run.iter().flat_map(|found| found.field.raw).copied().collect::<Vec<_>>();
                let distinct: Vec<_> = by_part().filter(|run| seen.insert(values(run))).collect();
                copy(distinct.into_iter().rev().flatten(), out);
            }
            Self::Message(rules) => nest(rules, found, parts, out)?,
            Self::Keyed(key, rules) => {
                for entries in group(key, found)? {
                    nest(rules, &entries, parts, out)?;
                }
            }
        }
        Ok(())
    }
}

impl Part<'_> {
    fn unit(&self) -> Option<&str> {
        wire::find(self.message, ResourceInformation::UNITS).ok()??.str()
    }

    /// The size of the fraction that the given field holds.
    fn share(&self, number: u32) -> f64 {
        let fraction = wire::find(self.message, number).ok().flatten().and_then(Value::float);
        self.size * f64::from(fraction.unwrap_or(1.0))
    }
}

fn copy<'a>(found: impl IntoIterator<Item = &'a Found<'a>>, out: &mut Vec<u8>) {
    found.into_iter().for_each(|found| out.extend_from_slice(found.field.raw));
}

fn mean(found: &[Found], weight: impl Fn(usize) -> f64) -> Option<f32> {
    let (sum, weights) = found
        .iter()
        .filter_map(|found| Some((f64::from(found.field.value.float()?), weight(found.part))))
        .filter(|(value, weight)| *value >= 0.0 && *weight > 0.0)
        .fold((0.0, 0.0), |(sum, weights), (value, weight)| (sum + value * weight, weights + weight));
    (weights > 0.0).then(|| (sum / weights) as f32)
}

fn nest(rules: &Rules, found: &[Found], parts: &[Part], out: &mut Vec<u8>) -> Result<(), Malformed> {
    if let [only] = found {
        out.extend_from_slice(only.field.raw);
        return Ok(());
    }
    let inner = found
        .iter()
        .map(|found| Ok(Part { message: found.field.value.bytes().ok_or(Malformed)?, size: parts[found.part].size }));
    let merged = merge(rules, &inner.collect::<Result<Vec<_>, Malformed>>()?)?;
    wire::put(out, found[0].field.number, Value::Bytes(&merged));
    Ok(())
}

/// Entries with equal keys, in the order in which the keys first appear.
fn group<'a>(key: &Key, found: &[Found<'a>]) -> Result<Vec<Vec<Found<'a>>>, Malformed> {
    let mut groups: Vec<Vec<Found>> = Vec::new();
    let mut positions = HashMap::with_capacity(found.len());
    for entry in found {
        let message = entry.field.value.bytes().ok_or(Malformed)?;
        let position = *positions.entry(key.of(message)?).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(*entry),
            None => groups.push(vec![*entry]),
        }
    }
    Ok(groups)
}

impl Key {
    fn of<'a>(&self, message: &'a [u8]) -> Result<Option<Value<'a>>, Malformed> {
        match self {
            Self::Field(number) => wire::find(message, *number),
            Self::LastSegment(number) => {
                let name = wire::find(message, *number)?.and_then(Value::str);
                Ok(name.and_then(|name| name.rsplit('.').next()).map(Value::from))
            }
        }
    }
}
