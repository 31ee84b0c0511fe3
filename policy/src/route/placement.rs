//! The outcome of routing, with its reasons.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{RouteKind, SubclusterId};

/// Where a job may go, best first, and why it may not go elsewhere.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The full name of the queue whose settings applied.
    pub queue: String,
    /// The part of the policy that applied, as in [`Settings::scope`](crate::Settings::scope).
    pub scope: String,
    pub route: RouteKind,
    /// Submit to the first. The next is for when that one cannot have heard of the job.
    pub candidates: Vec<Candidate>,
    pub ruled_out: Vec<RuledOut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_limit: Option<OverLimit>,
}

/// A global limit under which a job could never run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error(
    "the AM needs {needed} {resource}, and the federation's policy limits queue {queue} to {limit}; \
     use a smaller AM or another queue"
)]
pub struct OverLimit {
    pub queue: String,
    pub resource: String,
    pub needed: i64,
    pub limit: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: SubclusterId,
    /// The queue to submit to there, if the policy renames it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub merit: Merit,
    /// Why its RM might not run the job. That RM then has the last word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Obstacle>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuledOut {
    pub id: SubclusterId,
    pub reason: Obstacle,
}

/// What gave a candidate its place in the order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merit {
    Drawn {
        weight: f64,
    },
    Turn {
        weight: f64,
    },
    Hashed {
        weight: f64,
    },
    Priority {
        weight: f64,
    },
    /// `percent` is the demand on its scarcest resource, this job's included.
    Load {
        percent: u32,
        room: bool,
        weight: f64,
    },
    LoadUnknown,
    Near {
        places: usize,
    },
}

/// What stands between a job and a sub-cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("has no weight in the policy")]
    NoWeight,
    #[error("does not answer")]
    Unreachable,
    #[error("is cordoned ({0})")]
    Cordoned(String),
    #[error("has not reported its queues")]
    QueuesUnknown,
    #[error("would have to create queue {0}")]
    QueueUndeclared(String),
    #[error("would have to map the job to a queue")]
    QueueUnmapped,
    #[error("has no queue {0}")]
    NoQueue(String),
    #[error("has several queues named {0}")]
    QueueAmbiguous(String),
    #[error("has {0} as a parent of other queues")]
    QueueIsParent(String),
    #[error("has stopped queue {0}")]
    QueueStopped(String),
    #[error("has no node label {0}")]
    NoLabel(String),
    #[error("does not let the queue use node label {0}")]
    LabelForbidden(String),
    #[error("can give a container {most} {resource}, and the AM needs {needed}")]
    TooSmall { resource: String, needed: i64, most: i64 },
    #[error("has no nodes")]
    NoNodes,
    #[error("has none of the hosts that the AM must run on")]
    NotNear,
}

/// Why a job has no candidate. The text is for the job's owner.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the federation's policy ({scope}) rejects this application in queue {queue}")]
    Rejected { queue: String, scope: String },
    #[error(transparent)]
    OverLimit(OverLimit),
    #[error("no sub-cluster takes applications in queue {queue}: {reasons}")]
    NoSuchQueue { queue: String, reasons: String },
    #[error("every sub-cluster that could run this application in queue {queue} is cordoned: {reasons}")]
    Cordoned { queue: String, reasons: String },
    /// Waiting may cure this one.
    #[error("no sub-cluster for queue {queue} is available now: {reasons}")]
    Unavailable { queue: String, reasons: String },
}

impl Placement {
    pub fn refusal(&self) -> Option<Refusal> {
        if !self.candidates.is_empty() {
            return None;
        }
        let queue = self.queue.clone();
        if self.route == RouteKind::Reject {
            return Some(Refusal::Rejected { queue, scope: self.scope.clone() });
        }
        if let Some(over_limit) = &self.over_limit {
            return Some(Refusal::OverLimit(over_limit.clone()));
        }
        let reasons = match self.ruled_out.as_slice() {
            [] => "none has joined the federation".to_owned(),
            all => all.iter().map(|out| format!("{} {}", out.id, out.reason)).collect::<Vec<_>>().join("; "),
        };
        let any = |test: fn(&Obstacle) -> bool| self.ruled_out.iter().any(|out| test(&out.reason));
        Some(if any(|reason| *reason == Obstacle::Unreachable) || !any(|reason| *reason != Obstacle::NoWeight) {
            Refusal::Unavailable { queue, reasons }
        } else if any(|reason| matches!(reason, Obstacle::Cordoned(_))) {
            Refusal::Cordoned { queue, reasons }
        } else {
            Refusal::NoSuchQueue { queue, reasons }
        })
    }
}

impl fmt::Display for Merit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drawn { weight } => write!(f, "drawn with weight {weight}"),
            Self::Turn { weight } => write!(f, "in turn with weight {weight}"),
            Self::Hashed { weight } => write!(f, "by the queue's hash with weight {weight}"),
            Self::Priority { weight } => write!(f, "priority {weight}"),
            Self::Load { percent, room, weight } => {
                write!(f, "{}, load {percent}%", if *room { "has room" } else { "no room now" })?;
                if *weight == 1.0 { Ok(()) } else { write!(f, ", weight {weight}") }
            }
            Self::LoadUnknown => write!(f, "load unknown"),
            Self::Near { places } => write!(f, "owns {places} of the places that the AM asked for"),
        }
    }
}

/// The candidate's reasons, without its id.
impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.merit)?;
        if let Some(queue) = &self.queue {
            write!(f, ", as queue {queue}")?;
        }
        self.doubt.as_ref().map_or(Ok(()), |doubt| write!(f, ", but {doubt}"))
    }
}
