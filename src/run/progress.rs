//! A running job's progress on standard error: a bar on a terminal, and now and then a line anywhere else.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use plait_job::{Ending, Progress};
use plait_proto::yarn::YarnApplicationState;

use crate::output::plain;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

pub(super) struct Meter {
    bar: ProgressBar,
    tasks: u32,
    last_line: (Instant, String),
}

impl Meter {
    pub(super) fn new(tasks: u32) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new(tasks.into()).with_style(style.progress_chars("=> "));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), tasks, last_line: (Instant::now(), String::new()) }
    }

    pub(super) fn show(&mut self, Progress { report, status }: &Progress) {
        // The report's figure stands in when the master cannot be reached from here.
        let done = status.succeeded.max((report.progress * self.tasks as f32).round() as u32);
        let failed = status.runs.iter().filter(|run| matches!(run.ending, Ending::Failed | Ending::Lost)).count();
        let line = match report.yarn_application_state() {
            YarnApplicationState::Running => {
                format!("{done} of {} done, {} running, {failed} failed", self.tasks, status.running)
            }
            _ => format!("Waiting for the master to start. {}", plain(report.diagnostics.lines().next().unwrap_or(""))),
        };
        if !self.bar.is_hidden() {
            self.bar.set_position(done.into());
            self.bar.set_message(line);
        } else if self.last_line.0.elapsed() >= BETWEEN_LINES && self.last_line.1 != line {
            eprintln!("{line}");
            self.last_line = (Instant::now(), line);
        }
    }
}
