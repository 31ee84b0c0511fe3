//! The master's decisions: what to ask for, what to run where, what to try again, and when the job is over.
//! No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use plait_proto::exit_status;
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, Container, ContainerId, ContainerStatus, Priority, Resource, ResourceRequest,
};

use crate::job::Job;
use crate::status::{Ending, Run, Status};

/// How many containers one task may lose before the job gives up. Losses do not use up the job's retries.
const MOST_LOSSES: u32 = 10;
const MOST_RUNS_AT_ONCE: usize = 100_000;

/// An order to start a task.
#[derive(Debug, PartialEq)]
pub(super) struct Launch {
    pub(super) task: u32,
    pub(super) attempt: u32,
    pub(super) container: Container,
}

pub(super) struct Tasks {
    size: Resource,
    retries: u32,
    tries: Vec<Tries>,
    waiting: VecDeque<u32>,
    running: BTreeMap<ContainerId, Run>,
    /// Released, but not yet reported as ended. A restarted ResourceManager has to be told again.
    releasing: BTreeSet<ContainerId>,
    unsent_releases: Vec<ContainerId>,
    /// The ResourceManager lowers its count as it grants, so the ask is sent only when it is known to be wrong.
    ask_is_stale: bool,
    runs: Vec<Run>,
    succeeded: u32,
    failure: Option<Failure>,
}

#[derive(Clone, Copy, Default)]
struct Tries {
    failed: u32,
    lost: u32,
}

struct Failure {
    cause: String,
    exit_code: Option<i32>,
}

impl Tasks {
    pub(super) fn new(job: &Job) -> Self {
        Self {
            size: job.task_size(),
            retries: job.retries,
            tries: vec![Tries::default(); job.tasks as usize],
            waiting: (0..job.tasks).collect(),
            running: BTreeMap::new(),
            releasing: BTreeSet::new(),
            unsent_releases: Vec::new(),
            ask_is_stale: true,
            runs: Vec::new(),
            succeeded: 0,
            failure: None,
        }
    }

    /// The next heartbeat. Its content counts as sent only once [`Self::handle_reply`] is called.
    pub(super) fn request(&self) -> AllocateRequest {
        let ask = self.ask_is_stale.then(|| ResourceRequest {
            priority: Priority { priority: 1 },
            resource_name: "*".to_owned(),
            capability: self.size.clone(),
            num_containers: self.waiting.len() as i32,
            ..Default::default()
        });
        AllocateRequest {
            ask: ask.into_iter().collect(),
            release: self.unsent_releases.clone(),
            progress: self.succeeded as f32 / self.tries.len() as f32,
            ..Default::default()
        }
    }

    pub(super) fn handle_reply(&mut self, reply: AllocateResponse) -> Vec<Launch> {
        self.ask_is_stale = false;
        self.unsent_releases.clear();
        let mut launches: Vec<_> =
            reply.allocated_containers.into_iter().filter_map(|container| self.place(container)).collect();
        reply.completed_container_statuses.into_iter().for_each(|status| self.complete(status));
        launches.retain(|launch| self.running.contains_key(&launch.container.id));
        launches
    }

    /// The node refused the container or did not answer. It may be running all the same, so it is released.
    pub(super) fn handle_failed_launch(&mut self, container: ContainerId, cause: &str) {
        if let Some(run) = self.running.remove(&container) {
            self.release(container);
            self.end(run, Ending::Lost, None, cause);
        }
    }

    /// The ResourceManager has forgotten what it was told.
    pub(super) fn handle_new_registration(&mut self) {
        self.ask_is_stale = true;
        self.unsent_releases = self.releasing.iter().copied().collect();
    }

    /// `None` while the job goes on, else its success or the cause of its failure.
    pub(super) fn result(&self) -> Option<Result<(), &str>> {
        match &self.failure {
            Some(failure) => Some(Err(&failure.cause)),
            None => (self.succeeded as usize == self.tries.len()).then_some(Ok(())),
        }
    }

    /// The status, less the first `known_runs` runs.
    pub(super) fn status(&self, known_runs: usize) -> Status {
        Status {
            running: self.running.len() as u32,
            succeeded: self.succeeded,
            runs: self.runs.iter().skip(known_runs).take(MOST_RUNS_AT_ONCE).cloned().collect(),
            done: self.result().is_some(),
            exit_code: self.failure.as_ref().and_then(|failure| failure.exit_code),
        }
    }

    fn place(&mut self, container: Container) -> Option<Launch> {
        if self.running.contains_key(&container.id) || self.releasing.contains(&container.id) {
            return None;
        }
        let Some(task) = self.waiting.pop_front() else {
            self.release(container.id);
            self.ask_is_stale = true;
            return None;
        };
        let tries = self.tries[task as usize];
        let attempt = tries.failed + tries.lost + 1;
        let run = Run {
            task,
            attempt,
            node: container.node_id.to_string(),
            container: container.id,
            ending: Ending::Stopped,
            exit_code: None,
            logs: format!("http://{}/ws/v1/node/containers/{}/logs", container.node_http_address, container.id),
        };
        self.running.insert(container.id, run);
        Some(Launch { task, attempt, container })
    }

    fn complete(&mut self, status: ContainerStatus) {
        let Some(run) = self.running.remove(&status.container_id) else {
            // A grant that ended before it was handed over still lowered the ResourceManager's count.
            self.ask_is_stale |= !self.releasing.remove(&status.container_id);
            return;
        };
        let ending = match status.exit_status {
            0 => Ending::Succeeded,
            code if exit_status::is_loss(code) => Ending::Lost,
            _ => Ending::Failed,
        };
        self.end(run, ending, Some(status.exit_status).filter(|code| *code >= 0), &status.diagnostics);
    }

    fn end(&mut self, run: Run, ending: Ending, exit_code: Option<i32>, diagnostics: &str) {
        let tries = &mut self.tries[run.task as usize];
        match ending {
            Ending::Succeeded => self.succeeded += 1,
            Ending::Failed => tries.failed += 1,
            Ending::Lost | Ending::Stopped => tries.lost += 1,
        }
        let gives_up = tries.failed > self.retries || tries.lost > MOST_LOSSES;
        let run = Run { ending, exit_code, ..run };
        self.runs.push(run.clone());
        if gives_up {
            self.fail(Failure { cause: describe(&run, diagnostics), exit_code });
        } else if ending != Ending::Succeeded {
            self.waiting.push_front(run.task);
            self.ask_is_stale = true;
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.failure = Some(failure);
        self.waiting.clear();
        self.ask_is_stale = true;
        for (container, run) in std::mem::take(&mut self.running) {
            self.release(container);
            self.runs.push(run);
        }
    }

    fn release(&mut self, container: ContainerId) {
        self.releasing.insert(container);
        self.unsent_releases.push(container);
    }
}

fn describe(run: &Run, diagnostics: &str) -> String {
    let Run { task, attempt, node, .. } = run;
    let what = match (run.ending, run.exit_code) {
        (Ending::Lost, _) => "lost its container".to_owned(),
        (_, Some(code)) => format!("exited with code {code}"),
        (_, None) => "failed".to_owned(),
    };
    format!("Task {task} {what} on {node}, at attempt {attempt}.\n{}", diagnostics.trim())
}

#[cfg(test)]
mod tests {
    use plait_proto::yarn::ApplicationId;

    use super::*;

    fn tasks(tasks: u32, retries: u32) -> Tasks {
        Tasks::new(&Job { tasks, retries, ..Job::new(["true"], "plait") })
    }

    fn id(number: i64) -> ContainerId {
        ApplicationId::new(1, 1).attempt(1).container(0, number)
    }

    fn reply(granted: &[i64], completed: &[(i64, i32)]) -> AllocateResponse {
        let status = |&(number, exit_status)| ContainerStatus {
            container_id: id(number),
            exit_status,
            diagnostics: "from the node".to_owned(),
            ..Default::default()
        };
        AllocateResponse {
            allocated_containers: granted.iter().map(|&n| Container { id: id(n), ..Default::default() }).collect(),
            completed_container_statuses: completed.iter().map(status).collect(),
            ..Default::default()
        }
    }

    fn asked(tasks: &Tasks) -> Option<i32> {
        tasks.request().ask.first().map(|ask| ask.num_containers)
    }

    #[test]
    fn an_ask_is_not_repeated_while_it_is_being_served() {
        let mut tasks = tasks(3, 0);
        assert_eq!(asked(&tasks), Some(3));
        assert_eq!(tasks.handle_reply(reply(&[2], &[])).len(), 1);
        assert_eq!(asked(&tasks), None);
    }

    #[test]
    fn surplus_and_repeated_grants_run_nothing() {
        let mut tasks = tasks(1, 0);
        assert_eq!(tasks.handle_reply(reply(&[2, 2, 3], &[])).len(), 1);
        assert_eq!((asked(&tasks), tasks.request().release), (Some(0), vec![id(3)]));
    }

    #[test]
    fn a_failed_task_runs_again_and_the_job_succeeds() {
        let mut tasks = tasks(1, 1);
        tasks.handle_reply(reply(&[2], &[]));
        tasks.handle_reply(reply(&[], &[(2, 7)]));
        assert_eq!(asked(&tasks), Some(1));
        assert_eq!(tasks.handle_reply(reply(&[3], &[]))[0].attempt, 2);
        tasks.handle_reply(reply(&[], &[(3, 0), (2, 7), (3, 0)]));
        assert_eq!((tasks.result(), tasks.status(0).runs.len()), (Some(Ok(())), 2));
    }

    #[test]
    fn a_task_out_of_retries_fails_the_job_and_stops_the_others() {
        let mut tasks = tasks(3, 0);
        tasks.handle_reply(reply(&[2, 3], &[]));
        assert_eq!(tasks.handle_reply(reply(&[4], &[(2, 7)])), []);

        let cause = tasks.result().unwrap().unwrap_err();
        assert!(cause.starts_with("Task 0 exited with code 7") && cause.ends_with("from the node"), "{cause}");
        assert_eq!((asked(&tasks), tasks.request().release), (Some(0), vec![id(3), id(4)]));
        let status = tasks.status(1);
        assert_eq!(status.exit_code, Some(7));
        assert_eq!(status.runs.iter().map(|run| run.ending).collect::<Vec<_>>(), [Ending::Stopped; 2]);
    }

    #[test]
    fn losses_use_up_no_retries_but_are_bounded() {
        let mut tasks = tasks(1, 0);
        for number in 0..i64::from(MOST_LOSSES) {
            tasks.handle_reply(reply(&[number], &[(number, exit_status::PREEMPTED)]));
            assert_eq!((tasks.result(), asked(&tasks)), (None, Some(1)));
        }
        tasks.handle_reply(reply(&[99], &[]));
        tasks.handle_failed_launch(id(99), "refused");
        assert!(tasks.result().unwrap().unwrap_err().contains("lost its container"));
    }

    #[test]
    fn a_grant_that_ended_unseen_is_asked_for_again() {
        let mut tasks = tasks(1, 0);
        tasks.handle_reply(reply(&[], &[(2, exit_status::ABORTED)]));
        assert_eq!(asked(&tasks), Some(1));
    }

    #[test]
    fn a_restarted_resource_manager_hears_the_ask_and_open_releases_again() {
        let mut tasks = tasks(3, 0);
        tasks.handle_reply(reply(&[2, 3], &[]));
        tasks.handle_failed_launch(id(2), "refused");
        tasks.handle_reply(reply(&[], &[]));
        assert_eq!((asked(&tasks), tasks.request().release), (None, vec![]));

        tasks.handle_new_registration();
        assert_eq!((asked(&tasks), tasks.request().release), (Some(2), vec![id(2)]));
    }
}
