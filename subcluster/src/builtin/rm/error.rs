//! Why the ResourceManager refuses a call.

use plait_proto::yarn::{ApplicationAttemptId, ApplicationId, ContainerId};

use super::Size;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Application with id '{0}' doesn't exist in RM.")]
    UnknownApplication(ApplicationId),
    #[error("{0} is unknown here, or has ended")]
    UnknownAttempt(ApplicationAttemptId),
    #[error("{0} is unknown here, or has ended")]
    UnknownContainer(ContainerId),
    #[error("{0} has ended")]
    Ended(ApplicationId),
    #[error("{0} must register, because it has not yet or the ResourceManager has restarted")]
    NotRegistered(ApplicationAttemptId),
    // Hadoop's clients search the text of the next two.
    #[error("Application Master is already registered : {0}")]
    AlreadyRegistered(ApplicationId),
    #[error("The heartbeat of {attempt} is out of step, expect responseId to be {expected} but get {sent}")]
    WrongResponseId { attempt: ApplicationAttemptId, expected: i32, sent: i32 },
    #[error("{0} cannot register or finish, because it has ended")]
    MasterGone(ApplicationAttemptId),
    #[error(
        "a container of {} MB and {} vcores was asked for, and the largest has {} MB and {} vcores",
        .asked.memory_mb, .asked.vcores, .largest.memory_mb, .largest.vcores
    )]
    BadSize { asked: Size, largest: Size },
    #[error("no node has the resource type {0}")]
    UnknownResourceType(String),
    #[error("no node has the label {0}")]
    UnknownLabel(String),
    #[error("only an ask for * may have a label")]
    LabelOnLocatedAsk,
    #[error("* cannot be blacklisted")]
    BlacklistsEverything,
    #[error("{0} belongs to another attempt, so it cannot be released")]
    ForeignRelease(ContainerId),
    #[error("unknown queue: {0}")]
    UnknownQueue(String),
    #[error("{0} is not a leaf queue")]
    ParentQueue(String),
    #[error("the queue {0} is STOPPED")]
    StoppedQueue(String),
    #[error("the ResourceManager already holds {0} unfinished applications")]
    TooManyApplications(usize),
    #[error("an application may have {most} tags, each of up to {longest} ASCII characters")]
    BadTags { most: usize, longest: usize },
    #[error("{0} has already been started")]
    AlreadyStarted(ContainerId),
    #[error("invalid token: {0}")]
    BadToken(&'static str),
    #[error("the built-in sub-cluster does not support {0}")]
    Unsupported(&'static str),
}
