//! How a job ended, and where its tasks ran.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::process::ExitCode;

use plait_job::{Ending, Job, Progress, Run};
use plait_proto::control::Link;
use plait_proto::control::operator::LocateNodesRequest;
use plait_proto::yarn::{ApplicationId, YarnApplicationState};
use serde::Serialize;

use crate::operator::{self, Api};
use crate::output::{self, plain};

/// With more runs than this, the table has a row for each sub-cluster instead.
const MOST_ROWS: usize = 50;
/// What a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(Serialize)]
pub(crate) struct Summary {
    application: ApplicationId,
    result: &'static str,
    exit_code: u8,
    /// Why the job did not succeed.
    cause: Option<String>,
    tasks: u32,
    succeeded: u32,
    seconds: f64,
    runs: Vec<LocatedRun>,
}

#[derive(Serialize)]
struct LocatedRun {
    subcluster: Option<String>,
    #[serde(flatten)]
    run: Run,
}

impl Summary {
    pub(super) async fn new(job: &Job, progress: Progress, interrupted: bool, link: Option<Link>) -> Self {
        let succeeded = progress.succeeded();
        let Progress { report, mut status } = progress;
        let task_code = status.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|code| *code != 0);
        let (result, exit_code) = match report.yarn_application_state() {
            _ if succeeded => ("succeeded", 0),
            YarnApplicationState::Killed => ("killed", if interrupted { INTERRUPTED } else { 1 }),
            _ => ("failed", task_code.unwrap_or(1)),
        };
        let mut cause = report.diagnostics.trim().to_owned();
        if report.yarn_application_state() == YarnApplicationState::Failed && cause.contains(&job.master_program) {
            cause += "\nIf plait is installed elsewhere on the nodes, pass --master-program PATH.";
        }
        status.runs.sort_by_key(|run| (run.task, run.attempt));
        let owners = owners(link, &status.runs).await;
        let locate = |run: Run| LocatedRun { subcluster: owners.get(&run.node).cloned(), run };
        Self {
            application: report.application_id,
            result,
            exit_code,
            cause: (!succeeded).then_some(cause),
            tasks: job.tasks,
            succeeded: if succeeded { job.tasks } else { status.succeeded },
            seconds: (report.finish_time - report.start_time).max(0) as f64 / 1000.0,
            runs: status.runs.into_iter().map(locate).collect(),
        }
    }

    /// Prints the cause of a failure, and gives the code to exit with.
    pub(crate) fn conclude(&self) -> ExitCode {
        if let Some(cause) = &self.cause {
            eprintln!("plait: {} {}: {}", self.application, self.result, plain(cause));
        }
        self.exit_code.into()
    }

    /// A line that leads to the logs most worth reading.
    pub(super) fn way_to_logs(&self) -> String {
        let runs = self.runs.iter().map(|located| &located.run);
        let failure = runs.clone().filter(|run| run.ending == Ending::Failed).max_by_key(|run| run.attempt);
        match (failure, runs.clone().find(|run| run.ending == Ending::Succeeded)) {
            (Some(run), _) => format!("\nErrors of task {}: {}/stderr", run.task, plain(&run.logs)),
            (None, Some(run)) => format!("\nOutput of task {}: {}/stdout", run.task, plain(&run.logs)),
            (None, None) => String::new(),
        }
    }

    fn by_subcluster(&self) -> BTreeMap<&str, Vec<&Run>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for LocatedRun { subcluster, run } in &self.runs {
            groups.entry(subcluster.as_deref().unwrap_or("-")).or_default().push(run);
        }
        groups
    }

    fn table(&self) -> String {
        let groups = self.by_subcluster();
        if self.runs.len() > MOST_ROWS {
            let rows = groups.iter().map(|(subcluster, runs)| {
                let nodes = runs.iter().map(|run| &run.node).collect::<BTreeSet<_>>().len();
                let [succeeded, failed, lost] =
                    [Ending::Succeeded, Ending::Failed, Ending::Lost].map(|it| count(runs, it));
                [subcluster.to_string(), nodes.to_string(), succeeded.to_string(), failed.to_string(), lost.to_string()]
            });
            return output::table(["SUB-CLUSTER", "NODES", "SUCCEEDED", "FAILED", "LOST"], rows);
        }
        let rows = groups.iter().flat_map(|(subcluster, runs)| runs.iter().map(move |run| (subcluster, run)));
        let rows = rows.map(|(subcluster, Run { task, node, container, ending, exit_code, .. })| {
            let result = match exit_code {
                Some(code @ 1..) => format!("exit code {code}"),
                _ => ending.as_str().to_owned(),
            };
            [subcluster.to_string(), task.to_string(), node.clone(), container.to_string(), result]
        });
        output::table(["SUB-CLUSTER", "TASK", "NODE", "CONTAINER", "RESULT"], rows)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.runs.is_empty() {
            writeln!(f, "{}\n", self.table())?;
        }
        write!(f, "{} of {} tasks succeeded in {:.1} s", self.succeeded, self.tasks, self.seconds)?;
        let shares = self.by_subcluster().into_iter().map(|(id, runs)| (id, count(&runs, Ending::Succeeded)));
        let shares: Vec<_> =
            shares.filter(|&(id, n)| id != "-" && n > 0).map(|(id, n)| format!("{n} in {id}")).collect();
        match (self.runs.is_empty() && self.succeeded > 0, shares.is_empty()) {
            (true, _) => write!(f, ". Where they ran is unknown: the master's node cannot be reached from here."),
            (false, true) => write!(f, "."),
            (false, false) => write!(f, ": {}.", shares.join(", ")),
        }
    }
}

fn count(runs: &[&Run], ending: Ending) -> usize {
    runs.iter().filter(|run| run.ending == ending).count()
}

/// The sub-cluster of each node that the Routers can name. The job's result does not hang on this.
async fn owners(link: Option<Link>, runs: &[Run]) -> HashMap<String, String> {
    let nodes: BTreeSet<_> = runs.iter().map(|run| run.node.clone()).collect();
    let Some(link) = link.filter(|_| !nodes.is_empty()) else { return HashMap::new() };
    let request = LocateNodesRequest { nodes: nodes.into_iter().collect() };
    match operator::call(&link, request, Api::locate_nodes).await {
        Ok(reply) => reply.subclusters.into_iter().collect(),
        Err(error) => {
            eprintln!("plait: cannot name the nodes' sub-clusters: {}", plain(&error.to_string()));
            HashMap::new()
        }
    }
}
