//! How the same element from several ResourceManagers becomes one.

use std::collections::HashMap;
use std::hash::Hash;

use crate::rest::document::Element;

/// A field without a rule keeps the value of the first RM that has it.
pub(in crate::rest) enum Rule {
    First,
    /// A Java `int` at its maximum means "no limit", and stays so.
    Sum,
    /// A sum where -1 means "not known". If the first value is not known, nor is the sum.
    Usage,
    Max,
    Min,
    /// A mean, weighted by the field of that name in the same record.
    MeanBy(&'static str),
    /// This value, if any RM has it.
    Prefer(&'static str),
    /// The distinct texts, parted by commas.
    Joined,
    /// Field names, parted by spaces, and their rule.
    Record(&'static [(&'static str, &'static Rule)]),
    /// Every item of every list.
    Concat,
    /// Every distinct value.
    Set,
    /// A list in which the items that agree at these paths, parted by spaces, merge by a rule.
    Keyed(&'static str, &'static Rule),
    /// The same, where JSON repeats the key `entry` for each item. From Hadoop 3.5 on it is an array.
    Entries(&'static Rule),
}

impl Rule {
    /// Merges one element from each RM. `None` if there is none.
    pub(in crate::rest) fn merge<'a>(&self, mut parts: Vec<Element<'a>>) -> Option<Element<'a>> {
        if parts.len() < 2 {
            return parts.pop();
        }
        let chosen = match self {
            Self::Record(fields) => return merge_records(parts, fields),
            Self::Sum | Self::Usage => return sum(parts, matches!(self, Self::Usage)),
            Self::Joined => return join(parts),
            Self::Max => place_of_greatest(&parts, |part| part.text().parse().ok()),
            Self::Min => place_of_greatest(&parts, |part| part.text().parse().ok().map(|number: f64| -number)),
            Self::Prefer(value) => parts.iter().position(|part| part.text() == *value),
            _ => None,
        };
        Some(parts.swap_remove(chosen.unwrap_or(0)))
    }

    pub(super) fn has_rule_for(&self, field: &str) -> bool {
        matches!(self, Self::Record(fields) if rule_for(field, fields).is_some())
    }

    /// Merges the elements of one name. Each comes with the number of the RM that sent it.
    fn merge_field<'a>(&self, found: Vec<(usize, Element<'a>)>) -> Vec<Element<'a>> {
        let first_sender = found[0].0;
        if matches!(self, Self::First) || found.iter().all(|(_, item)| item.is_empty_array()) {
            return found.into_iter().filter(|(sender, _)| *sender == first_sender).map(|(_, item)| item).collect();
        }
        let items = found.into_iter().map(|(_, item)| item).filter(|item| !item.is_empty_array());
        let mut list = match self {
            Self::Concat => items.collect(),
            Self::Set => Self::First.merge_equal(items, |item| item.text().into_owned()),
            Self::Keyed(paths, rule) => {
                rule.merge_equal(items, |item| paths.split(' ').map(|path| item.text_at(path)).collect::<Vec<_>>())
            }
            Self::Entries(rule) => {
                let mut entries = rule.merge_equal(items, |item| item.text_at("key"));
                let in_array = entries.first().is_some_and(|first| first.in_array);
                entries.iter_mut().for_each(|entry| entry.in_array = in_array);
                return entries;
            }
            _ => return self.merge(items.collect()).into_iter().collect(),
        };
        // Some paths write a list of one without brackets.
        if list.len() > 1 {
            list.iter_mut().for_each(|item| item.in_array = true);
        }
        list
    }

    fn merge_equal<'a, K: Hash + Eq>(
        &self,
        items: impl Iterator<Item = Element<'a>>,
        key: impl Fn(&Element) -> K,
    ) -> Vec<Element<'a>> {
        group_by(items, key).into_iter().filter_map(|equal| self.merge(equal)).collect()
    }
}

fn rule_for<'r>(field: &str, fields: &[(&str, &'r Rule)]) -> Option<&'r Rule> {
    fields.iter().find(|(names, _)| names.split(' ').any(|name| name == field)).map(|(_, rule)| *rule)
}

fn merge_records<'a>(mut parts: Vec<Element<'a>>, fields: &[(&str, &Rule)]) -> Option<Element<'a>> {
    for (name, rule) in fields {
        if let Rule::MeanBy(weight) = rule {
            set_to_mean(&mut parts, name, weight);
        }
    }
    let children = parts
        .iter_mut()
        .enumerate()
        .flat_map(|(sender, part)| std::mem::take(part.children_mut()).into_iter().map(move |child| (sender, child)));
    let mut merged = Vec::new();
    for found in group_by(children, |(_, child)| child.name.clone()) {
        merged.extend(rule_for(&found[0].1.name, fields).unwrap_or(&Rule::First).merge_field(found));
    }
    let mut record = parts.into_iter().next()?;
    *record.children_mut() = merged;
    Some(record)
}

fn set_to_mean(parts: &mut [Element], name: &str, weight: &str) {
    let known = parts.iter().filter_map(|part| Some((part.value_at::<f64>(name)?, part.value_at::<f64>(weight)?)));
    let (total, weights) =
        known.fold((0.0, 0.0), |(total, weights), (value, weight)| (total + value * weight, weights + weight));
    if weights > 0.0 {
        let fields = parts.iter_mut().filter_map(|part| part.child_mut(name));
        for field in fields {
            match field.text().parse::<i64>() {
                Ok(_) => field.set_literal((total / weights) as i64),
                Err(_) => set_float(field, total / weights),
            }
        }
    }
}

fn sum<'a>(parts: Vec<Element<'a>>, negative_is_unknown: bool) -> Option<Element<'a>> {
    const NO_LIMIT: i64 = i32::MAX as i64;
    let unknown = |part: &Element| negative_is_unknown && part.text().starts_with('-');
    let known = || parts.iter().filter(|part| !unknown(part)).map(Element::text);
    let mut total = parts.first()?.clone();
    if unknown(&total) {
        return Some(total);
    }
    match known().map(|text| text.parse()).collect::<Result<Vec<i64>, _>>() {
        Ok(whole) if whole.iter().max() == Some(&NO_LIMIT) => total.set_literal(NO_LIMIT),
        Ok(whole) => total.set_literal(whole.into_iter().fold(0, i64::saturating_add)),
        Err(_) => set_float(&mut total, known().filter_map(|text| text.parse::<f64>().ok()).sum()),
    }
    Some(total)
}

fn join(parts: Vec<Element>) -> Option<Element> {
    let distinct = Rule::First.merge_equal(parts.into_iter(), |part| part.text().into_owned());
    let joined = distinct.iter().map(Element::text).collect::<Vec<_>>().join(", ");
    let mut first = distinct.into_iter().next()?;
    first.set_text(&joined);
    Some(first)
}

/// Writes a Java `float`. One that JSON cannot carry leaves the element as it was.
pub(super) fn set_float(element: &mut Element, value: f64) {
    let value = value as f32;
    if value.is_finite() {
        element.set_literal(format_args!("{value:?}"));
    }
}

/// Multiplies the fields of these names, parted by spaces.
pub(super) fn scale(record: &mut Element, names: &str, factor: f64) {
    for name in names.split(' ') {
        if let Some(field) = record.child_mut(name)
            && let Ok(value) = field.text().parse::<f64>()
        {
            set_float(field, value * factor);
        }
    }
}

/// The first of equals wins.
fn place_of_greatest(parts: &[Element], measure: impl Fn(&Element) -> Option<f64>) -> Option<usize> {
    let measured = parts.iter().enumerate().filter_map(|(place, part)| Some((place, measure(part)?)));
    measured.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(place, _)| place)
}

/// Groups keep the order in which they were first seen.
fn group_by<T, K: Hash + Eq>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}
