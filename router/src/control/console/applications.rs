//! The list of applications, and one application's footprint and reasons.

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::{Extension, Form};
use maud::{Markup, html};
use plait_policy::format_memory;
use plait_proto::control::operator::{
    Application, ApplicationDetail, Assessment, KillApplicationRequest, ListApplicationsReply, ListApplicationsRequest,
    Presence,
};
use plait_store::now_ms;

use super::layout::Page;
use super::subclusters::Reason;
use super::widgets::{badge, bar, duration, fact, link, moment, table, text};
use super::{Answer, State};
use crate::control::apps;
use crate::security::Actor;

const SECTION: &str = "/applications";
/// A longer name is cut in the list.
const NAME_CHARS: usize = 120;

pub(super) async fn list(console: State, Query(request): Query<ListApplicationsRequest>) -> Answer<Page> {
    let page = console.router.list_applications(&request).await?;
    let federation = console.router.federation();
    let content = html! {
        h1 { "Applications" }
        form.filters action=(SECTION) role="search" {
            label.wide { "Id, name, type or tag" input type="search" name="search" value=(request.search); }
            label { "User" input name="user" value=(request.user); }
            label { "Queue" input name="queue" value=(request.queue); }
            label {
                "Sub-cluster"
                (choice("subcluster", &request.subcluster, federation.view.members.keys().map(|id| id.as_str())))
            }
            label { "State" (choice("state", &request.state, apps::State::ALL.map(apps::State::name))) }
            button.primary { "Search" }
        }
        @if page.applications.is_empty() {
            p.empty { "No application matches." }
        } @else {
            (table(
                "Applications",
                &["Application", "State", "User", "Queue", "Home", "Also in", "Submitted", "#Time"],
                html! { @for application in &page.applications { (row(application)) } },
            ))
            (pager(&request, &page))
        }
    };
    Ok(Page::live(SECTION, "Applications", content))
}

fn choice<'a>(name: &str, chosen: &str, options: impl IntoIterator<Item = &'a str>) -> Markup {
    html! {
        select name=(name) {
            option value="" { "any" }
            @for option in options { option selected[option.eq_ignore_ascii_case(chosen)] { (option) } }
        }
    }
}

fn row(it: &Application) -> Markup {
    html! {
        tr {
            th.prose scope="row" {
                a href={ (SECTION) "/" (it.id) } { (text(&format!("{:.NAME_CHARS$}", name(it)))) }
                small { (it.id) }
            }
            td { (badge(&it.state)) }
            td { (text(&it.user)) }
            td { (text(&it.queue)) }
            td { (it.home) }
            td { @if it.secondaries.is_empty() { "–" } @else { (it.secondaries.join(", ")) } }
            td { (moment(it.started_ms)) }
            td.number { (elapsed(it)) }
        }
    }
}

fn name(it: &Application) -> &str {
    if it.name.trim().is_empty() { "(no name)" } else { &it.name }
}

fn elapsed(it: &Application) -> String {
    if it.state == "refused" { "–".to_owned() } else { duration(it.ended_ms.unwrap_or_else(now_ms) - it.started_ms) }
}

fn pager(request: &ListApplicationsRequest, page: &ListApplicationsReply) -> Markup {
    let ListApplicationsRequest { search, user, queue, subcluster, state, limit, .. } = request;
    let limit = if *limit == 0 { String::new() } else { limit.to_string() };
    let filters = [
        ("search", search),
        ("user", user),
        ("queue", queue),
        ("subcluster", subcluster),
        ("state", state),
        ("limit", &limit),
    ];
    let to = |before: &str| {
        link(SECTION, filters.map(|(key, value)| (key, value.as_str())).into_iter().chain([("before", before)]))
    };
    html! {
        nav.heading aria-label="Pages" {
            span.quiet { (page.newer + 1) " to " (page.newer + page.applications.len() as u64) " of " (page.matches) }
            span.actions {
                @if let Some(before) = &page.previous { a.button rel="prev" href=(to(before)) { "Newer" } }
                @if let Some(before) = &page.next { a.button rel="next" href=(to(before)) { "Older" } }
            }
        }
    }
}

pub(super) async fn one(console: State, Path(id): Path<String>) -> Answer<Page> {
    let detail = console.router.show_application(&id).await?;
    let it = detail.application.clone().unwrap_or_default();
    let is_open = it.ended_ms.is_none() && it.state != "refused";
    let content = html! {
        div.heading { h1 { (text(name(&it))) " " (badge(&it.state)) } }
        (facts(&it, &detail))
        h2 { "Footprint" }
        (table(
            "Footprint",
            &["Sub-cluster", "Role", "State", "#Containers", "#Memory", "#Cores", "#Waiting", "#GiB-seconds"],
            html! { @for presence in &detail.footprint { (footprint(presence)) } },
        ))
        h2 { "Why it waits" }
        @for sentence in &detail.waiting { p { (text(sentence)) } }
        (assessments("What stands in the way", "Role", &detail.obstacles))
        h2 { "Why this home" }
        p { (text(&detail.choice)) }
        (assessments("Routing", "Verdict", &detail.routing))
        @if !detail.diagnostics.is_empty() { h2 { "Diagnostics" } pre.card { (text(&detail.diagnostics)) } }
        @if is_open {
            h2 { "Kill it" }
            form.actions method="post" action={ (SECTION) "/" (it.id) "/kill" } {
                input name="reason" required maxlength="500" placeholder="Reason, for its owner"
                    aria-label="Why it is killed";
                button.danger { "Kill" }
            }
        }
    };
    Ok(Page { section: SECTION, title: it.id, is_live: is_open, content })
}

fn facts(it: &Application, detail: &ApplicationDetail) -> Markup {
    html! {
        div.card { dl.facts {
            div.wide { dt { "Application" } dd { code { (it.id) } } }
            (fact("User", html! { a href=(link(SECTION, [("user", it.user.as_str())])) { (text(&it.user)) } }))
            (fact("Queue", html! { a href=(link(SECTION, [("queue", it.queue.as_str())])) { (text(&it.queue)) } }))
            (fact("Type", text(&it.application_type)))
            @if !it.tags.is_empty() { (fact("Tags", text(&it.tags.join(", ")))) }
            (fact("Submitted", moment(it.started_ms)))
            (fact("Time", elapsed(it)))
            @if let Some(done) = it.progress.map(|done| (done * 100.0) as i64) {
                (fact("Progress", bar(&format!("{done}%"), done, 100, None)))
            }
            (fact("Its own pages", html! { a href=(detail.tracking_url) rel="noopener" { "Tracking page" } }))
            div.wide { dt { "Logs" } dd { code { "plait app logs " (it.id) } } }
        } }
    }
}

fn footprint(it: &Presence) -> Markup {
    html! {
        tr {
            th scope="row" { a href={ "/subclusters#" (it.subcluster) } { (it.subcluster) } }
            td { (badge(&it.role)) }
            @if let Some(problem) = &it.problem {
                td.prose colspan="6" { (text(problem)) }
            } @else {
                td { (badge(&it.state)) }
                td.number { (it.containers) }
                td.number { (format_memory(it.memory_mb)) }
                td.number { (it.vcores) }
                td.number { @if let Some(asks) = it.asks { (asks) } @else { "–" } }
                td.number { (it.memory_mb_seconds / 1024) }
            }
        }
    }
}

fn assessments(name: &str, verdict: &str, assessments: &[Assessment]) -> Markup {
    let rows = html! {
        @for it in assessments {
            tr { th scope="row" { (it.subcluster) } td { (badge(&it.verdict)) } td.prose.wide { (text(&it.reason)) } }
        }
    };
    html! { @if !assessments.is_empty() { (table(name, &["Sub-cluster", verdict, "Why"], rows)) } }
}

pub(super) async fn kill(
    console: State,
    Path(id): Path<String>,
    by: Extension<Actor>,
    Form(form): Form<Reason>,
) -> Answer<Redirect> {
    let request = KillApplicationRequest { id, reason: form.reason, author: by.name.clone() };
    Ok(Redirect::to(&format!("{SECTION}/{}", console.router.kill_application(&request, &by).await?.id)))
}
