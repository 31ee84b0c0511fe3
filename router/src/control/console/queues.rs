//! Queues over all sub-clusters, with their usage against their quota.

use std::collections::BTreeMap;

use axum::extract::Query;
use maud::{Markup, html};
use plait_policy::{Job, MEMORY, Policy, Quota, Resources, format_memory};
use plait_proto::aside;

use super::State;
use super::layout::Page;
use super::widgets::{badge, bar, link, some_memory, table, text};
use crate::Federation;
use crate::metrics::load;

const MAX_ROWS: usize = 200;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Search {
    search: String,
}

/// One queue, summed over the sub-clusters that are up.
#[derive(Default)]
struct Queue<'a> {
    is_parent: bool,
    used: Resources,
    pending: Resources,
    /// The memory that it uses in each sub-cluster that has it.
    parts: Vec<(&'a str, i64)>,
}

pub(super) async fn page(console: State, Query(Search { search }): Query<Search>) -> Page {
    let (federation, generated) = (console.router.federation(), console.router.generated().await);
    let total = super::widgets::memory(&console.router.status().total.unwrap_or_default().capacity);
    let content = aside(move || {
        let (mut queues, wanted) = (queues(&federation), search.trim().to_lowercase());
        queues.retain(|name, _| name.to_lowercase().contains(&wanted));
        let has_quota = federation.policy.quota_tables().next().is_some();
        html! {
            h1 { "Queues" }
            @if has_quota && generated.leader.is_none() {
                p.notice.warn {
                    "No generator is running, so guarantees are not enforced. Start " code { "plait gpg" } "."
                }
            }
            @if generated.rationing {
                p.notice.warn { "A queue with a guarantee is short, so every job is held to its queue's share." }
            }
            form.filters action="/queues" role="search" {
                label.wide { "Name" input type="search" name="search" value=(search); }
                button { "Search" }
            }
            (table(
                "Queues",
                &["Queue", "Memory", "Guarantee", "Limit", "#Cores", "#Backlog", "In use in", "Route, span"],
                html! {
                    @for (name, queue) in queues.iter().take(MAX_ROWS) { (row(name, queue, &federation.policy, total)) }
                },
            ))
            p.quiet {
                @if queues.is_empty() { "No queue matches. " }
                @if queues.len() > MAX_ROWS {
                    "These are the first " (MAX_ROWS) " of " (queues.len()) "; search for the others. "
                }
                "A bar ends at the queue's limit, or else at the federation's size. The tick is its guarantee."
            }
        }
    });
    Page::live("/queues", "Queues", content.await)
}

/// By the policy's names.
fn queues(federation: &Federation) -> BTreeMap<String, Queue<'_>> {
    let (renamings, mut queues) = (federation.policy.renamings(), BTreeMap::<_, Queue>::new());
    for upstream in &federation.upstreams {
        for (path, seen) in load(federation, upstream).into_iter().flat_map(|snapshot| &snapshot.queues) {
            let queue = queues.entry(renamings.undo(&upstream.id, path).unwrap_or_else(|| path.clone())).or_default();
            queue.is_parent |= seen.parent;
            queue.used += &seen.used;
            queue.pending += &seen.pending;
            queue.parts.push((upstream.id.as_str(), seen.used.memory_mb));
        }
    }
    for table in federation.policy.quota_tables().filter(|table| *table != "*") {
        queues.entry(table.to_owned()).or_default();
    }
    queues
}

fn row(name: &str, queue: &Queue, policy: &Policy, total: i64) -> Markup {
    let (guarantee, limit) = (policy.guarantee(name, !queue.is_parent), policy.limit(name, !queue.is_parent));
    let [least, most] = [guarantee, limit].map(|quota| quota.and_then(|quota| quota.get(MEMORY).copied()));
    let (used, whole, waits) = (queue.used.memory_mb, most.unwrap_or(total), queue.pending.memory_mb > 0);
    let is_at_limit = limit.is_some_and(|limit| limit.iter().any(|(kind, most)| queue.used.get(kind) >= *most));
    let is_short = waits && guarantee.is_some_and(|it| it.iter().all(|(kind, least)| queue.used.get(kind) < *least));
    let settings = policy.settings_in(name, &Job::default());
    let busy: Vec<_> = queue
        .parts
        .iter()
        .filter(|(_, used)| *used > 0)
        .map(|(id, used)| format!("{id} {}", format_memory(*used)))
        .collect();
    html! {
        tr {
            th scope="row" {
                a href=(link("/applications", [("queue", name), ("state", "active")])) { (text(name)) }
                @if is_at_limit { " " (badge("at its limit")) } @else if is_short { " " (badge("under its guarantee")) }
            }
            td { (bar(&format!("{} of {}", format_memory(used), format_memory(whole)), used, whole, least)) }
            td { (amounts(guarantee)) }
            td { (amounts(limit)) }
            td.number { (queue.used.vcores) }
            td.number { (some_memory(queue.pending.memory_mb)) }
            td.prose {
                @if queue.parts.is_empty() { "No sub-cluster has it" } @else if busy.is_empty() { "–" }
                @else { (busy.join(", ")) }
            }
            td { (settings.route) ", " (settings.span.kind) }
        }
    }
}

fn amounts(quota: Option<&Quota>) -> String {
    quota.map_or("–".to_owned(), plait_policy::format_quota)
}
