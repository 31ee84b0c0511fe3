//! The comparison as one HTML page, which loads nothing else.

use maud::{DOCTYPE, PreEscaped, html};
use plait_chart::{Format, Series, bars, lines};

use crate::outcome::{Sample, percent, seconds};
use crate::{COLUMNS, Outcome};

const STYLE: &str = "\
:root{color-scheme:light dark}body{font:15px/1.45 system-ui,sans-serif;max-width:78em;margin:2em auto;padding:0 1em}\
h1{font-size:1.5em;margin-bottom:0}.table{overflow-x:auto}table{border-collapse:collapse;width:100%;white-space:nowrap}\
th,td{padding:.35em .7em;text-align:right;border-bottom:1px solid #8884;font-variant-numeric:tabular-nums}\
th{font-size:.8em}th:first-child,td:first-child{text-align:left}\
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(30em,100%),1fr));gap:2em;margin:2em 0}\
dl{display:grid;grid-template-columns:auto 1fr;gap:.2em 1em}dt{font-weight:600}dd{margin:0}";

const TERMS: [(&str, &str); 8] = [
    ("Wait", "From a job's submission until its last task has started. Its AM takes 3 s to start."),
    ("Large jobs", "The mean wait of the twentieth of the jobs that ask for the most memory."),
    ("Task wait", "From a job's submission until a task starts, over all tasks."),
    ("Utilisation", "The part of all memory that is in use while jobs arrive."),
    ("Fairness", "Jain's index of how much each job was slowed. It is 1 if all were slowed alike."),
    ("Locality", "The part of the tasks with data that ran in its sub-cluster."),
    ("Spread", "How many sub-clusters a job touches, on average."),
    ("Unfinished", "Jobs that were refused, lost or starved. They count as waiting until the end."),
];

/// `setting` says in a sentence what was simulated.
pub fn page(setting: &str, outcomes: &[Outcome]) -> String {
    let compare = |title, figure: fn(&Outcome) -> f64, format: Format| {
        bars(title, &Vec::from_iter(outcomes.iter().map(|it| (it.name.as_str(), figure(it)))), format)
    };
    let over_time = |title, figure: fn(&Sample) -> f64, format: Format| {
        let points = |it: &Outcome| it.timeline.iter().map(|(minute, sample)| (*minute, figure(sample))).collect();
        let series: Vec<_> = outcomes.iter().map(|it| Series { name: &it.name, points: points(it) }).collect();
        lines(title, &series, |minutes| format!("{} min", plain(minutes)), format)
    };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Plait: policies compared" }
                style { (PreEscaped(STYLE)) (PreEscaped(plait_chart::STYLE)) }
            }
            body {
                h1 { "Policies compared" }
                p { (setting) }
                .table { table {
                    tr { @for column in COLUMNS { th scope="col" { (column) } } }
                    @for outcome in outcomes { tr { @for cell in outcome.row() { td { (cell) } } } }
                } }
                .charts {
                    (compare("Wait, 95th percentile (less is better)", |it| it.wait_p95_s, seconds))
                    (compare("Fairness (more is better)", |it| it.fairness, |index| format!("{index:.2}")))
                    (compare("Utilisation", |it| it.utilisation, percent))
                    @if outcomes.iter().any(|it| it.locality.is_some()) {
                        (compare("Locality (more is better)", |it| it.locality.unwrap_or(0.0), percent))
                    }
                }
                .charts {
                    (over_time("Jobs waiting, in the first run", |it| it.waiting_jobs, plain))
                    (over_time("Memory in use, in the first run", |it| it.utilisation, percent))
                }
                dl { @for (term, meaning) in TERMS { dt { (term) } dd { (meaning) } } }
            }
        }
    };
    markup.into_string()
}

fn plain(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}
