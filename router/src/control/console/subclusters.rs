//! Each sub-cluster, and its cordon.

use axum::extract::Path;
use axum::response::Redirect;
use axum::{Extension, Form};
use maud::{Markup, html};
use plait_proto::control::operator::Subcluster;

use super::layout::Page;
use super::widgets::{fact, health, link, memory, memory_bar, moment, some_memory, text, vcores_bar};
use super::{Answer, State};
use crate::security::Actor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Reason {
    pub reason: String,
}

pub(super) async fn page(console: State) -> Page {
    let content = html! {
        h1 { "Sub-clusters" }
        p.quiet {
            "A cordon keeps new work away, and lets running work finish. To take one out, use "
            code { "plait subcluster drain" } " and then " code { "remove" } ". To add one, start its agent."
        }
        div.cards { @for subcluster in &console.router.status().subclusters { (card(subcluster)) } }
    };
    Page::live("/subclusters", "Sub-clusters", content)
}

pub(super) async fn cordon(
    console: State,
    Path(id): Path<String>,
    by: Extension<Actor>,
    Form(form): Form<Reason>,
) -> Answer<Redirect> {
    console.router.cordon(&id, &form.reason, &by).await?;
    Ok(Redirect::to("/subclusters"))
}

pub(super) async fn uncordon(console: State, Path(id): Path<String>, by: Extension<Actor>) -> Answer<Redirect> {
    console.router.uncordon(&id, &by).await?;
    Ok(Redirect::to("/subclusters"))
}

fn card(it: &Subcluster) -> Markup {
    html! {
        section.card id=(it.id) {
            div.heading { h2 { (it.id) } span { (health(it)) } }
            @if let Some(problem) = &it.problem { p.notice.bad { (text(problem)) } }
            dl.facts {
                @if let Some(usage) = it.usage.as_ref().filter(|_| it.state != "down") {
                    (fact("Memory", memory_bar(&usage.used, &usage.capacity)))
                    (fact("Cores", vcores_bar(&usage.used, &usage.capacity)))
                    (fact("Applications", html! {
                        a href=(link("/applications", [("subcluster", it.id.as_str()), ("state", "active")])) {
                            (usage.running_apps) " running, " (usage.pending_apps) " waiting"
                        }
                    }))
                    (fact("Backlog", some_memory(memory(&usage.pending))))
                    (fact("Nodes", usage.nodes))
                }
                @if let Some(reported) = it.reported_ms {
                    (fact("Last report", moment(reported)))
                    (fact("Scheduler", &it.scheduler))
                    (fact("Version", text(&it.hadoop_version)))
                }
                div.wide {
                    dt { "ResourceManagers" }
                    @for address in &it.resource_managers { dd { code { (address) } } }
                }
            }
            @if let Some(cordon) = &it.cordon {
                p.notice.warn {
                    "Cordoned by " (text(&cordon.author)) ", " (moment(cordon.since_ms)) ": " (text(&cordon.reason))
                }
                form.actions method="post" action={ "/subclusters/" (it.id) "/uncordon" } {
                    button { "Uncordon " (it.id) }
                }
            } @else {
                form.actions method="post" action={ "/subclusters/" (it.id) "/cordon" } {
                    input name="reason" required maxlength="500" placeholder="Reason"
                        aria-label={ "Why " (it.id) " is cordoned" };
                    button { "Cordon " (it.id) }
                }
            }
        }
    }
}
