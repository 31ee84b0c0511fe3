//! Why an operator's call failed, and how gRPC and Hadoop IPC say so.

use plait_ipc::{Exception, class};
use plait_policy::{HadoopError, PolicyError};
use plait_store::StoreError;
use tonic::{Code, Status};

/// The most bytes in an author, a note or a reason.
const MAX_REMARK: usize = 1000;

pub(super) type Result<T> = std::result::Result<T, OperatorError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OperatorError {
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Hadoop(#[from] HadoopError),
    #[error("there is no policy version {0}; `plait policy history` shows those that are kept")]
    NoSuchVersion(u64),
    #[error("there is no sub-cluster {0:?}; `plait subcluster list` shows them")]
    NoSuchSubcluster(String),
    #[error("{0}")]
    Refused(String),
    #[error("the {0} is missing")]
    Missing(&'static str),
    #[error("the {0} may have {MAX_REMARK} bytes at most")]
    TooLong(&'static str),
    #[error("a new secret is needed, and it must differ from the other role's")]
    EqualSecrets,
    #[error("you are using a secret that this would retire; use the newest one, or rotate again if it is lost")]
    OldSecret,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) fn refused(why: impl ToString) -> OperatorError {
    OperatorError::Refused(why.to_string())
}

/// A few words that are kept with a change, on one line, because they are quoted in tables and errors.
pub(super) fn remark(what: &'static str, text: &str) -> Result<String> {
    if text.len() > MAX_REMARK {
        return Err(OperatorError::TooLong(what));
    }
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(super) fn required_remark(what: &'static str, text: &str) -> Result<String> {
    Some(remark(what, text)?).filter(|text| !text.is_empty()).ok_or(OperatorError::Missing(what))
}

impl From<OperatorError> for Status {
    fn from(error: OperatorError) -> Self {
        use OperatorError::*;
        let code = match &error {
            Policy(_) | Hadoop(_) | Missing(_) | TooLong(_) | EqualSecrets => Code::InvalidArgument,
            OldSecret | Refused(_) => Code::FailedPrecondition,
            NoSuchVersion(_) | NoSuchSubcluster(_) | Store(StoreError::UnknownMember(_)) => Code::NotFound,
            Store(StoreError::PolicyChanged { .. }) => Code::Aborted,
            Store(error) if error.is_transient() => Code::Unavailable,
            Store(_) => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

impl From<OperatorError> for Exception {
    fn from(error: OperatorError) -> Self {
        Self::new(class::YARN, error.to_string())
    }
}
