//! The policy editor: a draft is reviewed and then applied, and any earlier version can be restored.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::Path;
use axum::response::Redirect;
use axum::{Extension, Form};
use maud::{Markup, html};
use plait_policy::{DEFAULT_POLICY, PolicyError};
use plait_proto::aside;
use plait_proto::control::operator::{Authorship, Plan, Revision};
use similar::{ChangeTag, TextDiff};

use super::layout::Page;
use super::widgets::{badge, moment, table, text};
use super::{Answer, Console, State};
use crate::control::error::OperatorError;
use crate::security::Actor;

const SECTION: &str = "/policy";
const VERSIONS: u32 = 100;
/// The most lines of a diff, and the most rows of a plan's tables.
const MAX_SHOWN: usize = 2000;
/// After this, a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    text: String,
    /// The version that was in force when the draft was begun, or reviewed.
    base: u64,
    note: String,
}

impl Draft {
    fn authorship(&self, by: &Actor) -> Authorship {
        Authorship { author: by.name.clone(), note: self.note.clone(), base: Some(self.base) }
    }
}

pub(super) async fn page(console: State) -> Answer<Page> {
    let (base, policy) = console.router.current_policy().await;
    let text = if policy.text().is_empty() { DEFAULT_POLICY } else { policy.text() };
    editor(&console, &Draft { text: text.to_owned(), base, ..Draft::default() }, html! {}).await
}

pub(super) async fn review(console: State, Form(draft): Form<Draft>) -> Answer<Page> {
    let verdict = match console.router.plan_policy(draft.text.clone()).await {
        Ok(plan) if !plan.text_differs => {
            html! { p.notice.good { "This is the policy in force, so there is nothing to apply." } }
        }
        Ok(plan) => {
            let in_force = console.router.show_policy(Some(plan.base)).await?.text;
            reviewed(&draft, &plan, diff(in_force, draft.text.replace("\r\n", "\n")).await)
        }
        Err(OperatorError::Policy(error)) => refusal(&draft, &error),
        Err(error) => return Err(error.into()),
    };
    editor(&console, &draft, html! { section #review tabindex="-1" data-focus { (verdict) } }).await
}

pub(super) async fn apply(console: State, by: Extension<Actor>, Form(draft): Form<Draft>) -> Answer<Redirect> {
    console.router.apply_policy(draft.text.clone(), &draft.authorship(&by), &by).await?;
    Ok(Redirect::to(SECTION))
}

pub(super) async fn restore(
    console: State,
    Path(version): Path<u64>,
    by: Extension<Actor>,
    Form(draft): Form<Draft>,
) -> Answer<Redirect> {
    console.router.rollback_policy(version, draft.authorship(&by), &by).await?;
    Ok(Redirect::to(SECTION))
}

pub(super) async fn version(console: State, Path(version): Path<u64>) -> Answer<Page> {
    let (shown, (base, in_force)) =
        (console.router.show_policy(Some(version)).await?, console.router.current_policy().await);
    let title = format!("Policy version {version}");
    let content = html! {
        h1 { (title) @if version == base { " " (badge("in force")) } }
        (provenance(shown.revision.as_ref().filter(|_| version > 0)))
        @if shown.text != in_force.text() {
            h2 { "What rolling back would change" }
            (diff(in_force.text().to_owned(), shown.text.clone()).await)
            form.actions method="post" action={ "/policy/versions/" (version) "/restore" } {
                input type="hidden" name="base" value=(base);
                button.primary #restore { "Roll back to version " (version) }
            }
        }
        @if !shown.text.is_empty() { h2 { "Its text" } pre.card { (text(&shown.text)) } }
    };
    Ok(Page::still(SECTION, &title, content))
}

async fn editor(console: &Console, draft: &Draft, review: Markup) -> Answer<Page> {
    let revisions = console.router.policy_history(VERSIONS).await?.revisions;
    let content = html! {
        h1 {
            "Policy" @if let Some(newest) = revisions.first() {
                " " span #in-force { (badge(&format!("version {}", newest.version))) }
            }
        }
        (provenance(revisions.first()))
        form method="post" action="/policy/review" {
            input type="hidden" name="base" value=(draft.base);
            div.editor {
                pre #lines aria-hidden="true" {}
                // A browser drops a line break that comes first.
                textarea #draft name="text" aria-label="The policy" wrap="off" spellcheck="false" autocapitalize="off" {
                    "\n" (draft.text)
                }
            }
            div.actions {
                button.primary #check { "Review changes" }
                span.quiet { "Nothing changes until you have seen the effect." }
            }
        }
        (review)
        @if !revisions.is_empty() { h2 { "History" } (history(&revisions)) }
    };
    Ok(Page::still(SECTION, "Policy", content))
}

fn provenance(revision: Option<&Revision>) -> Markup {
    html! {
        p.quiet {
            @if let Some(it) = revision {
                "Applied by " (text(&it.author)) ", " (moment(it.applied_ms)) @if !it.note.is_empty() {
                    ": " (text(&it.note))
                }
            } @else {
                "No policy, so the defaults apply."
            }
        }
    }
}

fn history(revisions: &[Revision]) -> Markup {
    let version = |number: u64| html! { a href={ "/policy/versions/" (number) } { "Version " (number) } };
    let rows = html! {
        @for (index, it) in revisions.iter().enumerate() {
            tr {
                th scope="row" { (version(it.version)) @if index == 0 { " " (badge("in force")) } }
                td { (moment(it.applied_ms)) }
                td { (text(&it.author)) }
                td.prose.wide { (text(&it.note)) }
            }
        }
        tr { th scope="row" { (version(0)) } td.quiet colspan="3" { "The defaults" } }
    };
    table("History", &["Version", "Applied", "By", "Note"], rows)
}

fn refusal(draft: &Draft, PolicyError { line, message }: &PolicyError) -> Markup {
    let source = draft.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    html! {
        div #fault .notice.bad role="alert" data-line=(line) {
            strong { "Line " (line) ": " } (text(message))
            pre { (text(&format!("{source:.200}"))) }
        }
    }
}

fn reviewed(draft: &Draft, plan: &Plan, diff: Markup) -> Markup {
    let value = |value: &Option<String>| html! { code { (text(value.as_deref().unwrap_or("–"))) } };
    let changes = html! {
        @for it in plan.changes.iter().take(MAX_SHOWN) {
            tr {
                th scope="row" { (text(&it.place)) } td { (it.key) } td.prose { (value(&it.before)) }
                td.prose { (value(&it.after)) }
            }
        }
    };
    let homes =
        |homes: &BTreeMap<String, u32>| homes.iter().map(|(id, jobs)| format!("{id} ({jobs}) ")).collect::<String>();
    let effects = html! {
        @for it in &plan.effects {
            tr {
                th scope="row" { (text(&it.queue)) }
                td.number { (it.jobs) }
                td.prose { (homes(&it.before)) }
                td.prose { (homes(&it.after)) @if it.refused > 0 { strong { "nowhere (" (it.refused) ")" } } }
                td { @if it.span_changes { "changes" } @else { "same" } }
            }
        }
    };
    html! {
        h2 { "Changes to version " (plan.base) }
        @if plan.base != draft.base {
            p.notice.warn {
                "Version " (plan.base) " was applied while you were editing. Check that your draft does not undo it."
            }
        }
        @for warning in &plan.warnings { p.notice.warn { (super::widgets::sentence(warning)) } }
        (diff)
        @if !plan.changes.is_empty() { (table("Changed keys", &["Where", "Key", "Before", "After"], changes)) }
        @if plan.replayed > 0 {
            p {
                "It would treat " (plan.effects.iter().map(|it| it.jobs).sum::<u32>()) " of the last " (plan.replayed)
                " jobs differently."
            }
        }
        @if !plan.effects.is_empty() {
            (table("Effect on recent jobs", &["Queue", "#Jobs", "Ran in", "Would go to", "Spanning"], effects))
        }
        form.actions method="post" action="/policy/apply" {
            input type="hidden" name="base" value=(plan.base);
            input type="hidden" name="text" value=(draft.text);
            input name="note" maxlength="500" placeholder="Note for the history" aria-label="Note for the history";
            button.primary #apply { "Apply as version " (plan.base + 1) }
        }
    }
}

async fn diff(old: String, new: String) -> Markup {
    aside(move || {
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
        let hunks = diff.grouped_ops(3);
        let mut lines = hunks.iter().flatten().flat_map(|operation| diff.iter_changes(operation));
        html! {
            pre.diff.card {
                @for line in lines.by_ref().take(MAX_SHOWN) {
                    @let number = line.new_index().or(line.old_index()).unwrap_or_default() + 1;
                    @let shown = text(&format!("{number:>4} {} {}", line.tag(), line.value().trim_end()));
                    @match line.tag() {
                        ChangeTag::Insert => ins { (shown) },
                        ChangeTag::Delete => del { (shown) },
                        ChangeTag::Equal => span { (shown) },
                    }
                }
                @if lines.next().is_some() { span { "… and more" } }
            }
        }
    })
    .await
}
