//! Applications, in words and tables.

use plait_policy::format_memory;
use plait_proto::control::operator::{Application, ApplicationDetail, Assessment, ListApplicationsReply, Presence};

use crate::operator::time;
use crate::output::table;

/// A longer name is cut in a table, so that one job cannot widen every row.
const NAME_CHARS: usize = 60;

pub(super) fn list(page: &ListApplicationsReply) -> String {
    if page.applications.is_empty() {
        return "No application matches.".to_owned();
    }
    let row = |it: &Application| {
        let cut = if it.name.chars().count() > NAME_CHARS { "..." } else { "" };
        let (name, spans) = (format!("{:.NAME_CHARS$}{cut}", it.name), it.secondaries.join(","));
        let spans = if spans.is_empty() { "-".to_owned() } else { spans };
        [
            it.id.clone(),
            it.state.clone(),
            it.user.clone(),
            it.queue.clone(),
            it.home.clone(),
            spans,
            time(it.started_ms),
            name,
        ]
    };
    let header = ["APPLICATION", "STATE", "USER", "QUEUE", "HOME", "ALSO IN", "SUBMITTED", "NAME"];
    let table = table(header, page.applications.iter().map(row));
    match &page.next {
        Some(next) => {
            format!("{table}\n\n{} of {}. For more, add --before {next}", page.applications.len(), page.matches)
        }
        None => table,
    }
}

pub(super) fn status(detail: &ApplicationDetail) -> String {
    let it = detail.application.clone().unwrap_or_default();
    let progress = it.progress.map(|done| format!(", {:.0}% done", done * 100.0)).unwrap_or_default();
    let facts = [
        ("Application", it.id),
        ("Name", it.name),
        ("State", it.state + &progress),
        ("User", it.user),
        ("Queue", it.queue),
        ("Type", it.application_type),
        ("Tags", it.tags.join(", ")),
        ("Submitted", time(it.started_ms)),
        ("Ended", it.ended_ms.map(time).unwrap_or_default()),
        ("Its pages", detail.tracking_url.clone()),
        ("Diagnostics", detail.diagnostics.clone()),
    ];
    // Further lines are indented, so that none can pass for a fact of its own.
    let line = |(label, value): (&str, String)| {
        format!("{:13}{}", format!("{label}:"), value.replace('\n', "\n             "))
    };
    let facts: Vec<_> = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(line).collect();

    let row = |it: &Presence| {
        let asks = it.asks.map_or("-".to_owned(), |asks| asks.to_string());
        let (containers, memory) = (it.containers.to_string(), format_memory(it.memory_mb));
        [it.subcluster.clone(), it.role.clone(), it.state.clone(), containers, memory, it.vcores.to_string(), asks]
    };
    let header = ["SUB-CLUSTER", "ROLE", "STATE", "CONTAINERS", "MEMORY", "VCORES", "WAITING"];
    let mut parts = vec![facts.join("\n"), table(header, detail.footprint.iter().map(row))];
    parts.extend(detail.footprint.iter().filter_map(|it| Some(format!("{}: {}", it.subcluster, it.problem.as_ref()?))));
    parts.join("\n\n")
}

pub(super) fn why(detail: &ApplicationDetail) -> String {
    let assessments = |assessments: &[Assessment], verdict| {
        let rows = assessments.iter().map(|it| [it.subcluster.clone(), it.verdict.clone(), it.reason.clone()]);
        (!assessments.is_empty()).then(|| table(["SUB-CLUSTER", verdict, "WHY"], rows))
    };
    let parts = [
        Some(detail.choice.clone()),
        assessments(&detail.routing, "VERDICT"),
        Some(detail.waiting.join("\n")),
        assessments(&detail.obstacles, "ROLE"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

pub(super) fn killed(it: &Application) -> String {
    match it.state.as_str() {
        "killed" => format!("{} is killed.", it.id),
        state if it.ended_ms.is_some() => format!("{} had ended already: {state}.", it.id),
        _ => format!("{} has taken the kill of {}, which has not ended yet.", it.home, it.id),
    }
}
