//! A secondary is no application of its own. Its usage is added to its home's, and it is left out of every count.

use std::collections::HashMap;

use plait_proto::{SECONDARY_TAG, STRAY_COPY};

use super::rule::scale;
use super::tables::{APP, USAGE_SHARES};
use super::{Merged, Part, Rule, by_rule};
use crate::rest::document::Element;

pub(in crate::rest) const ROW: &str = "app";

/// An application's entry, with the size of the sub-cluster that gave it.
type Entry<'a> = (Element<'a>, f64);

pub(in crate::rest) fn is_secondary(app: &Element) -> bool {
    app.may_contain(SECONDARY_TAG)
        && app.text_at("applicationTags").is_some_and(|tags| tags.split(',').any(|tag| tag == SECONDARY_TAG))
}

fn is_stray(app: &Element) -> bool {
    app.may_contain(STRAY_COPY) && app.text_at("diagnostics").is_some_and(|text| text.contains(STRAY_COPY))
}

/// One application, from its home's answer and then its secondaries'.
pub(in crate::rest) fn fold(parts: Vec<Part>) -> Option<Merged> {
    let mut entries = parts.into_iter().map(|part| (part.root, part.size));
    let home = entries.next().filter(|(app, _)| !is_secondary(app))?;
    with_usage_of(home, entries.filter(|(app, _)| is_secondary(app)).collect()).map(Merged::from)
}

fn with_usage_of<'a>(home: Entry<'a>, mut secondaries: Vec<Entry<'a>>) -> Option<Element<'a>> {
    if secondaries.is_empty() {
        return Some(home.0);
    }
    let total = home.1 + secondaries.iter().map(|(_, size)| size).sum::<f64>();
    for (app, _) in &mut secondaries {
        app.children_mut().retain(|field| APP.has_rule_for(&field.name));
    }
    let weighted = [home].into_iter().chain(secondaries).map(|(mut app, size)| {
        scale(&mut app, USAGE_SHARES, size / total);
        app
    });
    APP.merge(weighted.collect())
}

/// Several lists of applications, as one row for each application.
pub(in crate::rest) struct Rows<'a> {
    pub(in crate::rest) rows: Vec<Element<'a>>,
    /// The list without its rows.
    pub(in crate::rest) rest: Element<'a>,
    /// The most entries that one list had.
    pub(in crate::rest) longest: usize,
}

impl<'a> Rows<'a> {
    pub(in crate::rest) fn read(mut lists: Vec<Part<'a>>) -> Option<Self> {
        let (mut homes, mut longest) = (Vec::new(), 0);
        let mut secondaries: HashMap<_, Vec<Entry>> = HashMap::new();
        for list in &mut lists {
            let apps = list.root.take_all(ROW);
            longest = longest.max(apps.len());
            for app in apps {
                match is_secondary(&app) {
                    true => secondaries.entry(app.text_at("id")).or_default().push((app, list.size)),
                    false if is_stray(&app) => {}
                    false => homes.push((app, list.size)),
                }
            }
        }
        let rows = homes.into_iter().filter_map(|home| {
            let own = if secondaries.is_empty() { None } else { secondaries.remove(&home.0.text_at("id")) };
            with_usage_of(home, own.unwrap_or_default()).map(Element::listed)
        });
        Some(Self { rows: rows.collect(), rest: by_rule(&Rule::Record(&[]), lists)?.root, longest })
    }
}

/// The secondaries that one RM remembers.
#[derive(Default)]
pub(in crate::rest) struct Census(Vec<Counted>);

struct Counted {
    state: String,
    application_type: String,
    /// The one of an RM's metrics that it is in, beside `appsSubmitted`. Those start from zero with the RM.
    metric: Option<&'static str>,
}

impl Census {
    pub(in crate::rest) fn take(mut list: Element) -> Self {
        let count = |app: Element| {
            let (text, number) =
                (|name| app.text_at(name).unwrap_or_default(), |name| app.value_at(name).unwrap_or(0_i64));
            let state = text("state");
            let metric = match state.as_str() {
                // An RM's clusterId is the time at which it started.
                _ if (1..number("clusterId")).contains(&number("finishedTime")) => None,
                "FINISHED" => Some("appsCompleted"),
                "FAILED" => Some("appsFailed"),
                "KILLED" => Some("appsKilled"),
                // To a scheduler, an application runs from its first container on.
                "RUNNING" if number("runningContainers") > 0 || number("memorySeconds") > 0 => Some("appsRunning"),
                "RUNNING" | "ACCEPTED" => Some("appsPending"),
                _ => None,
            };
            Counted { state, application_type: text("applicationType").trim().to_lowercase(), metric }
        };
        Self(list.take_all(ROW).into_iter().filter(is_secondary).map(count).collect())
    }

    pub(in crate::rest) fn deduct_from_metrics(&self, metrics: &mut Element) {
        for field in metrics.children_mut().iter_mut().filter(|field| field.name.starts_with("apps")) {
            let counted = self.0.iter().filter_map(|counted| counted.metric);
            let secondaries = counted.filter(|metric| field.name == *metric || field.name == "appsSubmitted").count();
            deduct(field, secondaries);
        }
    }

    pub(in crate::rest) fn deduct_from_statistics(&self, statistics: &mut Element) {
        for item in statistics.all_mut("statItem") {
            let (state, kind) = (item.text_at("state").unwrap_or_default(), item.text_at("type").unwrap_or_default());
            let is_in_item =
                |counted: &&Counted| counted.state == state && (kind == "*" || kind == counted.application_type);
            let secondaries = self.0.iter().filter(is_in_item).count();
            item.all_mut("count").for_each(|count| deduct(count, secondaries));
        }
    }
}

/// The count and the census are two answers, so the one may be ahead of the other.
fn deduct(count: &mut Element, secondaries: usize) {
    if let Ok(applications) = count.text().parse::<usize>() {
        count.set_literal(applications.saturating_sub(secondaries));
    }
}
