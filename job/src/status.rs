//! What a job's master tells its client.

use plait_proto::yarn::ContainerId;
use serde::{Deserialize, Serialize};

/// How far a job has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Tasks that hold a container now.
    pub running: u32,
    pub succeeded: u32,
    /// The runs that are over, in the order in which they ended.
    pub runs: Vec<Run>,
    /// Whether the master has nothing more to tell.
    pub done: bool,
    /// The exit code of the run that failed the job.
    pub exit_code: Option<i32>,
}

/// One try at one task, in one container.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub task: u32,
    /// Counts from 1.
    pub attempt: u32,
    /// The node's id, `host:port`.
    pub node: String,
    pub container: ContainerId,
    pub ending: Ending,
    /// Absent unless the command itself ended.
    pub exit_code: Option<i32>,
    /// Where the node lists this run's logs. Add `/stdout` or `/stderr` for one of them.
    pub logs: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Succeeded,
    /// The command exited with an error, or broke its node's limits.
    Failed,
    /// The container was taken away or never started, through no fault of the command.
    Lost,
    /// The master stopped it, because another task had failed the job.
    Stopped,
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Stopped => "stopped",
        }
    }
}
