//! What a job is, and the submission that starts its master.

use plait_ipc::CallError;
use plait_proto::RUN_TYPE;
use plait_proto::yarn::{ApplicationSubmissionContext, ContainerLaunchContext, GetNewApplicationResponse, Resource};
use serde::{Deserialize, Serialize};

use crate::shell::container_command;

/// The subcommand of [`Job::master_program`] that passes its one argument to [`run_master`](crate::run_master).
pub const MASTER_COMMAND: &str = "job-master";

const MASTER_MEMORY_MB: i64 = 128;
const MOST_TASKS: u32 = 100_000;
const MOST_RETRIES: u32 = 20;
/// The whole command is one argument of a shell, and Linux allows one argument 128 KiB.
const LONGEST_COMMAND_BYTES: usize = 120 << 10;

/// Copies of one command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    pub tasks: u32,
    pub memory_mb: i64,
    pub vcores: i32,
    /// How often a task that fails is run again.
    pub retries: u32,
    pub name: String,
    pub queue: String,
    pub tags: Vec<String>,
    /// The scheduler's `host:port` addresses. With none, the master takes its node's setting.
    pub scheduler: Vec<String>,
    /// Where the `plait` binary is on the nodes.
    pub master_program: String,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("the job has no command")]
    NoCommand,
    #[error("a job has from 1 to {MOST_TASKS} tasks, not {0}")]
    TaskCount(u32),
    #[error("a task may be retried up to {MOST_RETRIES} times, not {0}")]
    Retries(u32),
    #[error("the command takes {0} bytes when quoted, and the limit is {LONGEST_COMMAND_BYTES}: put it in a script")]
    CommandTooLong(usize),
    #[error(
        "a task cannot have {} MiB and {} vcores: the largest container has {} MiB and {} vcores",
        .asked.memory, .asked.virtual_cores, .largest.memory, .largest.virtual_cores
    )]
    TaskSize { asked: Resource, largest: Resource },
    #[error(transparent)]
    Call(#[from] CallError),
}

impl Job {
    /// One task of 256 MiB and one core in the queue `default`, retried twice.
    pub fn new(command: impl IntoIterator<Item = impl ToString>, master_program: impl ToString) -> Self {
        let command: Vec<String> = command.into_iter().map(|word| word.to_string()).collect();
        Self {
            name: command.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default().to_owned(),
            command,
            tasks: 1,
            memory_mb: 256,
            vcores: 1,
            retries: 2,
            queue: "default".to_owned(),
            tags: Vec::new(),
            scheduler: Vec::new(),
            master_program: master_program.to_string(),
        }
    }

    /// Checks the job, and gives what submits it under a new application id.
    pub fn submission(&self, new: &GetNewApplicationResponse) -> Result<ApplicationSubmissionContext, JobError> {
        self.check()?;
        let (asked, largest) = (self.task_size(), new.maximum_capability.clone());
        if !(1..=largest.memory).contains(&asked.memory) || !(1..=largest.virtual_cores).contains(&asked.virtual_cores)
        {
            return Err(JobError::TaskSize { asked, largest });
        }
        let spec = serde_json::to_string(self).expect("a job holds only text and numbers");
        let command = container_command([&self.master_program, MASTER_COMMAND, &spec]);
        if command.len() > LONGEST_COMMAND_BYTES {
            return Err(JobError::CommandTooLong(command.len()));
        }
        Ok(ApplicationSubmissionContext {
            application_id: new.application_id,
            application_name: self.name.clone(),
            application_type: RUN_TYPE.to_owned(),
            // As Hadoop's clients do, so that their filters find the job.
            application_tags: self.tags.iter().map(|tag| tag.to_lowercase()).collect(),
            queue: self.queue.clone(),
            am_container_spec: ContainerLaunchContext { command: vec![command], ..Default::default() },
            resource: Some(Resource { memory: MASTER_MEMORY_MB, virtual_cores: 1, ..Default::default() }),
            // A second master runs every task again, which a job without retries does not expect.
            max_app_attempts: if self.retries == 0 { 1 } else { 2 },
            ..Default::default()
        })
    }

    pub(crate) fn check(&self) -> Result<(), JobError> {
        match self {
            Self { command, .. } if command.is_empty() => Err(JobError::NoCommand),
            &Self { tasks, .. } if !(1..=MOST_TASKS).contains(&tasks) => Err(JobError::TaskCount(tasks)),
            &Self { retries, .. } if retries > MOST_RETRIES => Err(JobError::Retries(retries)),
            _ => Ok(()),
        }
    }

    pub(crate) fn task_size(&self) -> Resource {
        Resource { memory: self.memory_mb, virtual_cores: self.vcores, ..Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_cannot_run_is_refused_with_the_reason() {
        let maximum_capability = Resource { memory: 1024, virtual_cores: 2, ..Default::default() };
        let new = GetNewApplicationResponse { maximum_capability, ..Default::default() };
        let job = || Job::new(["true"], "plait");
        let refusal = |job: Job| job.submission(&new).unwrap_err().to_string();

        assert!(job().submission(&new).is_ok());
        assert!(refusal(Job { tasks: 0, ..job() }).contains("from 1 to"));
        assert!(refusal(Job { memory_mb: 2048, ..job() }).contains("the largest container has 1024 MiB"));
        assert!(refusal(Job { command: vec!["x".repeat(200_000)], ..job() }).contains("put it in a script"));
    }
}
