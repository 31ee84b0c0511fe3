//! The federation at a glance.

use axum::extract::Query;
use maud::{Markup, html};
use plait_proto::control::operator::{StatusReply, Subcluster};

use super::State;
use super::history::RANGES;
use super::layout::Page;
use super::widgets::{fact, health, link, memory, memory_bar, some_memory, table, text, vcores_bar};

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    range: String,
}

pub(super) async fn page(console: State, Query(choice): Query<Choice>) -> Page {
    let status = console.router.status();
    let range = RANGES.iter().position(|range| range.key == choice.range).unwrap_or_default();
    let content = html! {
        h1 { "Overview" }
        (troubles(&status))
        (totals(&status))
        @if !status.subclusters.is_empty() {
            h2 { "Sub-clusters" }
            (table(
                "Sub-clusters",
                &["Sub-cluster", "State", "Memory", "Cores", "#Nodes", "#Running", "#Waiting", "#Backlog"],
                html! { @for subcluster in &status.subclusters { (row(subcluster)) } },
            ))
            div.heading {
                h2 { "Load over time" }
                nav.tabs aria-label="Time range" {
                    @for (index, it) in RANGES.iter().enumerate() {
                        a href=(link("/", [("range", it.key)])) aria-current=[(index == range).then_some("true")] {
                            (it.name)
                        }
                    }
                }
            }
            (console.history.charts(range))
        }
    };
    Page::live("/", "Overview", content)
}

/// What someone on call must see first.
fn troubles(status: &StatusReply) -> Markup {
    html! {
        @if status.subclusters.is_empty() {
            p.notice.warn { "No sub-cluster has joined. Start " code { "plait agent" } " for each." }
        }
        @if let Some(cause) = &status.store_outage {
            p.notice.bad { strong { "The store is away," } " so this is its last view: " (text(cause)) }
        }
        @for it in &status.subclusters {
            @match (it.state.as_str(), &it.problem) {
                ("down", Some(cause)) => p.notice.bad {
                    strong { (it.id) " is down," } " and left out of the totals: " (text(cause))
                },
                (_, Some(cause)) => p.notice.warn { strong { (it.id) ": " } (text(cause)) },
                _ => {}
            }
        }
    }
}

fn totals(status: &StatusReply) -> Markup {
    let total = status.total.clone().unwrap_or_default();
    let up = status.subclusters.iter().filter(|it| it.state == "up").count();
    let policy =
        if status.policy_version == 0 { "Defaults".to_owned() } else { format!("Version {}", status.policy_version) };
    html! {
        dl.tiles {
            (fact("Sub-clusters up", html! {
                a href="/subclusters" { (up) " of " (status.subclusters.len()) } small { (total.nodes) " nodes" }
            }))
            (fact("Memory", memory_bar(&total.used, &total.capacity)))
            (fact("Cores", vcores_bar(&total.used, &total.capacity)))
            (fact("Backlog", html! {
                a href="/applications?state=active" { (plait_policy::format_memory(memory(&total.pending))) }
                small { (total.pending_apps) " yet to start" }
            }))
            (fact("Policy", html! { a href="/policy" { (policy) } }))
        }
    }
}

fn row(it: &Subcluster) -> Markup {
    html! {
        tr {
            th scope="row" { a href={ "/subclusters#" (it.id) } { (it.id) } }
            td { (health(it)) }
            @if let Some(usage) = it.usage.as_ref().filter(|_| it.state != "down") {
                td { (memory_bar(&usage.used, &usage.capacity)) }
                td { (vcores_bar(&usage.used, &usage.capacity)) }
                td.number { (usage.nodes) }
                td.number {
                    a href=(link("/applications", [("subcluster", it.id.as_str()), ("state", "active")])) {
                        (usage.running_apps)
                    }
                }
                td.number { (usage.pending_apps) }
                td.number { (some_memory(memory(&usage.pending))) }
            } @else {
                td.quiet colspan="6" { "Its load is not known." }
            }
        }
    }
}
