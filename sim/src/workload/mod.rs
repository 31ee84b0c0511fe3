//! The jobs to run: made up from a seed, or read from a recording.

mod generate;
mod recording;

pub use generate::Shape;
use plait_policy::{Resources, SubclusterId};
pub use recording::BadRecording;

use crate::Millis;

/// The size of every AM.
const MASTER: Resources = Resources::new(1024, 1);

#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    /// In the order of their submission.
    pub jobs: Vec<Job>,
    /// Seeds the random choices of a run, such as routing's.
    pub seed: u64,
}

/// It asks for all its tasks at once, and ends with the last of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub submitted_ms: Millis,
    pub description: plait_policy::Job,
    pub task_size: Resources,
    /// How long each task runs.
    pub tasks_ms: Vec<Millis>,
    /// Its tasks would rather run there.
    pub data_in: Option<SubclusterId>,
}

impl Job {
    pub(crate) fn longest_task(&self) -> Millis {
        self.tasks_ms.iter().copied().max().unwrap_or(0)
    }
}
