//! The small parts that several pages use.

use jiff::Timestamp;
use maud::{Markup, html};
use plait_policy::format_memory;
use plait_proto::control::operator::{Resources, Subcluster};
use plait_store::now_ms;

/// Users' text. What cannot be seen is spelt out, as the CLI does, and it cannot turn the text around it.
pub(super) fn text(text: &str) -> Markup {
    let shown = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') { c.escape_default().to_string() } else { c.to_string() }
    };
    html! { bdi { (text.chars().map(shown).collect::<String>()) } }
}

/// An error's message, with a capital letter and a full stop.
pub(super) fn sentence(message: &str) -> Markup {
    let (first, rest) = message.split_at_checked(1).unwrap_or(("", message));
    text(&format!("{}{rest}{}", first.to_uppercase(), if message.ends_with(['.', '?']) { "" } else { "." }))
}

/// A state or a verdict. The word tells, and the colour only helps.
pub(super) fn badge(word: &str) -> Markup {
    let tone = match word {
        "up" | "succeeded" | "home" | "in force" => "good",
        "running" | "active" | "secondary" => "busy",
        "waiting" | "cordoned" | "starting" | "at its limit" | "under its guarantee" => "warn",
        "down" | "failed" | "refused" | "ruled out" => "bad",
        _ => "plain",
    };
    html! { span.badge.(tone) { (word) } }
}

pub(super) fn health(subcluster: &Subcluster) -> Markup {
    html! { (badge(&subcluster.state)) @if subcluster.cordon.is_some() { " " (badge("cordoned")) } }
}

/// A part of a whole, under its caption. `mark` is drawn as a tick.
pub(super) fn bar(caption: &str, part: i64, whole: i64, mark: Option<i64>) -> Markup {
    let percent = |amount: i64| format!("{:.1}%", (amount as f64 / whole.max(1) as f64).clamp(0.0, 1.0) * 100.0);
    html! {
        div.bar {
            span { (caption) }
            svg aria-hidden="true" {
                rect.fill.full[whole > 0 && part as f64 >= 0.9 * whole as f64] width=(percent(part)) height="100%" {}
                @if let Some(mark) = mark { line x1=(percent(mark)) x2=(percent(mark)) y2="100%" {} }
            }
        }
    }
}

pub(super) fn memory(resources: &Option<Resources>) -> i64 {
    resources.as_ref().map_or(0, |it| it.memory_mb)
}

pub(super) fn memory_bar(used: &Option<Resources>, capacity: &Option<Resources>) -> Markup {
    let (used, capacity) = (memory(used), memory(capacity));
    bar(&format!("{} of {}", format_memory(used), format_memory(capacity)), used, capacity, None)
}

pub(super) fn vcores_bar(used: &Option<Resources>, capacity: &Option<Resources>) -> Markup {
    let [used, capacity] = [used, capacity].map(|it| it.as_ref().map_or(0, |it| it.vcores));
    bar(&format!("{used} of {capacity}"), used, capacity, None)
}

/// Nothing is a dash, so that what is not nothing stands out.
pub(super) fn some_memory(megabytes: i64) -> String {
    if megabytes > 0 { format_memory(megabytes) } else { "–".to_owned() }
}

/// A table that scrolls sideways in a narrow window, by keyboard too. A heading that starts with `#` is a number's.
pub(super) fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(name) tabindex="0" {
            table {
                thead {
                    tr {
                        @for heading in headings {
                            th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
                        }
                    }
                }
                tbody { (rows) }
            }
        }
    }
}

pub(super) fn fact(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// How long ago, with the exact time on hover.
pub(super) fn moment(ms: i64) -> Markup {
    let time = Timestamp::from_millisecond(ms).unwrap_or_default();
    html! { time datetime=(time) title=(time.strftime("%F %T UTC")) { (duration(now_ms() - ms)) " ago" } }
}

pub(super) fn duration(ms: i64) -> String {
    match ms.max(0) / 1000 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// A link to a page with these parameters, less the empty ones.
pub(super) fn link<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
