//! Workloads that really ran: a CSV file, or what `/ws/v1/cluster/apps` answers.

use plait_policy::{Resources, parse_memory};
use serde::Deserialize;

use super::{Job, MASTER, Workload};
use crate::Millis;

const REQUIRED: [&str; 3] = ["submit_s", "tasks", "task_s"];
const OPTIONAL: [&str; 8] = ["memory", "vcores", "queue", "user", "name", "type", "tag", "data_in"];
const MOST_TASKS: usize = 20_000_000;
/// A month.
const MOST_SECONDS: f64 = 31.0 * 86_400.0;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadRecording {
    #[error("line {0}: {1}")]
    Line(usize, String),
    #[error("it is not the JSON of /ws/v1/cluster/apps: {0}")]
    Json(String),
    #[error("it holds no job that ran")]
    Empty,
    #[error("a recording may hold {MOST_TASKS} tasks and cover 31 days at most; use a part of it")]
    TooLarge,
}

/// A job whose tasks all take the same time.
struct Row {
    job: Job,
    tasks: usize,
    task_ms: Millis,
}

impl Workload {
    /// The clock starts with the first submission.
    pub fn read(text: &str) -> Result<Self, BadRecording> {
        let text = text.trim_start_matches('\u{feff}');
        let mut rows = if text.trim_start().starts_with('{') { read_apps(text)? } else { read_csv(text)? };
        rows.sort_by_key(|row| row.job.submitted_ms);
        let start = rows.first().ok_or(BadRecording::Empty)?.job.submitted_ms;
        let is_late = |row: &Row| (row.job.submitted_ms - start).max(row.task_ms) as f64 > MOST_SECONDS * 1000.0;
        if rows.iter().any(is_late) || rows.iter().map(|row| row.tasks).fold(0, usize::saturating_add) > MOST_TASKS {
            return Err(BadRecording::TooLarge);
        }
        let job = |Row { job, tasks, task_ms }| Job {
            submitted_ms: job.submitted_ms - start,
            tasks_ms: vec![task_ms; tasks],
            ..job
        };
        Ok(Self { jobs: rows.into_iter().map(job).collect(), seed: 0 })
    }
}

fn read_csv(text: &str) -> Result<Vec<Row>, BadRecording> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (number, header) = lines.next().ok_or(BadRecording::Empty)?;
    let columns: Vec<_> = cells(header).iter().map(|name| name.to_lowercase()).collect();
    let is_known = |name: &&String| REQUIRED.iter().chain(&OPTIONAL).any(|known| known == name);
    let problem = match (
        columns.iter().find(|name| !is_known(name)),
        REQUIRED.iter().find(|it| !columns.contains(&it.to_string())),
    ) {
        (Some(name), _) => format!("unknown column \"{name:.40}\""),
        (_, Some(name)) => format!("column {name} is missing"),
        (None, None) => {
            let row = |(number, line)| csv_row(&columns, line).map_err(|problem| BadRecording::Line(number, problem));
            return lines.map(row).collect();
        }
    };
    let advice = format!("the first line names {}, and any of {}", REQUIRED.join(", "), OPTIONAL.join(", "));
    Err(BadRecording::Line(number, format!("{problem}; {advice}")))
}

/// A comma within quotes is text.
fn cells(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let ends_a_cell = |character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    };
    line.split(ends_a_cell).map(|cell| cell.trim().trim_matches('"')).collect()
}

fn csv_row(columns: &[String], line: &str) -> Result<Row, String> {
    let cells = cells(line);
    if cells.len() != columns.len() {
        return Err(format!("it has {} values, and the first line names {}", cells.len(), columns.len()));
    }
    let cell =
        |name: &str| columns.iter().position(|it| it == name).map(|at| cells[at]).filter(|cell| !cell.is_empty());
    let text = |name| cell(name).unwrap_or_default().to_owned();
    let number = |name, least: f64| {
        let number = cell(name).and_then(|cell| cell.parse().ok()).filter(|number| (least..1e12).contains(number));
        number.ok_or_else(|| format!("{name} must be a number, {least} or more"))
    };
    let memory_mb = cell("memory").map_or(Ok(1024), parse_memory).map_err(|error| error.to_string())?;
    let vcores = cell("vcores").map_or(Ok(1.0), |_| number("vcores", 1.0))?;
    let description = plait_policy::Job {
        user: text("user"),
        queue: text("queue"),
        name: text("name"),
        application_type: text("type"),
        tags: Vec::from_iter(cell("tag").map(str::to_owned)),
        am: MASTER,
        ..Default::default()
    };
    let job = Job {
        submitted_ms: (number("submit_s", 0.0)? * 1000.0) as Millis,
        description,
        task_size: Resources::new(memory_mb.max(1), vcores as i64),
        tasks_ms: Vec::new(),
        data_in: cell("data_in").map(str::parse).transpose().map_err(|error| format!("data_in: {error}"))?,
    };
    Ok(Row { job, tasks: number("tasks", 1.0)? as usize, task_ms: (number("task_s", 0.0)? * 1000.0) as Millis })
}

#[derive(Deserialize)]
struct Listing {
    apps: Option<Apps>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Apps {
    app: Vec<App>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct App {
    user: String,
    name: String,
    queue: String,
    application_type: String,
    application_tags: String,
    started_time: u64,
    launch_time: u64,
    elapsed_time: u64,
    memory_seconds: u64,
    vcore_seconds: u64,
}

/// An RM keeps only totals. So a job becomes as many one-core tasks as it held cores on average, each as long as it ran.
fn read_apps(text: &str) -> Result<Vec<Row>, BadRecording> {
    let listing: Listing = serde_json::from_str(text).map_err(|error| BadRecording::Json(error.to_string()))?;
    let row = |app: App| {
        let ran_ms = app.elapsed_time.saturating_sub(app.launch_time.saturating_sub(app.started_time)).max(1000);
        let description = plait_policy::Job {
            tags: app.application_tags.split(',').filter(|tag| !tag.is_empty()).map(str::to_owned).collect(),
            user: app.user,
            queue: app.queue,
            name: app.name,
            application_type: app.application_type,
            am: MASTER,
            ..Default::default()
        };
        let task_size = Resources::new((app.memory_seconds / app.vcore_seconds).clamp(1, 1 << 40) as i64, 1);
        let submitted_ms = app.started_time.min(1 << 60) as Millis;
        // One of the cores was its AM's.
        let tasks = (app.vcore_seconds as f64 * 1000.0 / ran_ms as f64 - 1.0).round().max(1.0) as usize;
        let job = Job { submitted_ms, description, task_size, tasks_ms: Vec::new(), data_in: None };
        Row { job, tasks, task_ms: ran_ms.min(1 << 60) as Millis }
    };
    Ok(listing.apps.unwrap_or_default().app.into_iter().filter(|app| app.vcore_seconds > 0).map(row).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_csv_file_reads_the_same_however_it_is_written() {
        let clean = Workload::read("submit_s,tasks,task_s,memory,name\n100,2,1.5,2GiB,\"a, b\"\n90,1,3,,").unwrap();
        let untidy =
            "\u{feff}\r\n Name , TASKS,task_s,submit_s,memory\r\n\r\n,1,3,90,\r\n\"a, b\" , 2,1.5, 100,2048\r\n";
        assert_eq!(Workload::read(untidy).unwrap(), clean);
        let job = &clean.jobs[1];
        assert_eq!((job.submitted_ms, &job.tasks_ms, job.description.name.as_str()), (10_000, &vec![1500; 2], "a, b"));
    }

    #[test]
    fn a_bad_file_is_refused_with_its_line_and_cause() {
        for (text, cause) in [
            ("", "it holds no job"),
            ("submit_s,task", "line 1: unknown column \"task\""),
            ("submit_s,tasks", "line 1: column task_s is missing"),
            ("submit_s,tasks,task_s\n\n0,1", "line 3: it has 2 values"),
            ("submit_s,tasks,task_s\n0,NaN,1", "line 2: tasks must be a number"),
            ("submit_s,tasks,task_s\n0,9e10,1", "a recording may hold"),
            ("{\"apps\": 1}", "it is not the JSON"),
        ] {
            let error = Workload::read(text).unwrap_err().to_string();
            assert!(error.starts_with(cause), "{error}");
        }
    }

    #[test]
    fn an_rms_listing_becomes_jobs_of_the_same_size() {
        let listing = r#"{"apps": {"app": [{"startedTime": 1, "vcoreSeconds": 0}, {"queue": "etl", "startedTime": 5000,
            "launchTime": 15000, "elapsedTime": 110000, "memorySeconds": 2252800, "vcoreSeconds": 1100}]}}"#;
        let [job] = &Workload::read(listing).unwrap().jobs[..] else { panic!("one job ran") };
        assert_eq!((&job.tasks_ms, job.task_size.memory_mb), (&vec![100_000; 10], 2048));
    }
}
