//! Why a call through the Router failed, and the Java exception that tells a stock client so.

use std::fmt;

use plait_ipc::{CallError, Exception, class};
use plait_policy::{Refusal, SubclusterId};
use plait_proto::wire::Malformed;
use plait_proto::yarn::ApplicationId;
use plait_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The sub-cluster that had to answer threw an exception, or did not answer.
    #[error(transparent)]
    Upstream(#[from] Failure),
    #[error("no sub-cluster answered: {}", list(.0))]
    NoneAnswered(Vec<Failure>),
    #[error("cannot tell whether {application} exists until every sub-cluster answers or is removed: {}", list(silent))]
    HomeUnknown { application: ApplicationId, silent: Vec<Failure> },
    #[error("Application with id '{0}' doesn't exist in RM.")]
    ApplicationNotFound(ApplicationId),
    #[error("there is no sub-cluster {0:?}; `plait subcluster list` shows them")]
    UnknownSubcluster(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the request has {bytes} bytes, and this Router takes at most {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("user {user:?} is over this Router's limit of {limit} calls a second; try again later")]
    TooFast { user: String, limit: u32 },
    #[error("this Router is answering too many long lists; try again later, or narrow the filter")]
    NoRoom,
    /// The caller's mistake, in words for the caller.
    #[error("{0}")]
    Invalid(String),
    /// The caller has no right to this.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    InvalidToken(&'static str),
    #[error("a request or a ResourceManager's reply is not a valid message of its type")]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A call to one sub-cluster that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub subcluster: SubclusterId,
    pub error: CallError,
}

impl Failure {
    /// Whether no active ResourceManager gave an answer, as opposed to a refusal.
    pub(crate) fn is_silence(&self) -> bool {
        self.never_ran() || matches!(self.error, CallError::Unanswered(_))
    }

    pub(crate) fn never_ran(&self) -> bool {
        matches!(self.error, CallError::NotSent(_)) || self.error.is(class::STANDBY) || self.error.is(class::RETRIABLE)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sub-cluster {}: {}", self.subcluster, self.error)
    }
}

impl std::error::Error for Failure {}

fn list(failures: &[Failure]) -> String {
    if failures.is_empty() {
        return "none has joined the federation".to_owned();
    }
    failures.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

impl Error {
    /// Whether the same call may succeed later, with nothing changed by the caller.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Upstream(failure) => failure.is_silence(),
            Self::Store(error) => error.is_transient(),
            Self::NoneAnswered(_) | Self::HomeUnknown { .. } | Self::TooFast { .. } | Self::NoRoom => true,
            Self::Refused(refusal) => matches!(refusal, Refusal::Unavailable { .. }),
            _ => false,
        }
    }

    /// Whether a ResourceManager threw an exception of this class.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Upstream(failure) if failure.error.is(class))
    }
}

impl From<prost::DecodeError> for Error {
    fn from(_: prost::DecodeError) -> Self {
        Self::Malformed(Malformed)
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let transient = error.is_transient();
        let class = match error {
            // With HA settings, a client repeats the call on this one only if it knows that to be safe.
            Error::Upstream(Failure { error: CallError::Unanswered(_), .. }) => class::IO,
            // Every stock client retries this one with pauses. It gives up at the second RetriableException.
            _ if transient => class::STANDBY,
            Error::Upstream(Failure { error: CallError::Remote(exception), .. }) => return exception,
            Error::ApplicationNotFound(_) => class::APPLICATION_NOT_FOUND,
            Error::Denied(_) => class::ACCESS_CONTROL,
            Error::InvalidToken(_) => class::INVALID_TOKEN,
            _ => class::YARN,
        };
        Self::new(class, error.to_string())
    }
}
