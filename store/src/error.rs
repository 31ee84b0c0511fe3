use plait_policy::SubclusterId;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store did not do what was asked. No message holds a password or a stored value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// A write that fails this way may still have taken effect.
    #[error("the store at {store} is unavailable: {cause}")]
    Unavailable { store: String, cause: String },
    #[error("the store has just failed over or restarted; new submissions resume in a few seconds")]
    Settling,
    #[error("too many others are changing the same record in the store; try again")]
    Contended,
    #[error("another generator has taken the lease")]
    Deposed,
    #[error("bad store URL: {0}")]
    BadUrl(String),
    #[error(
        "the store at {store} has format {found}, and this Plait reads format {expected}; run the Plait that wrote it"
    )]
    Format { store: String, found: String, expected: &'static str },
    #[error("the record {key} in the store's table {table} is damaged at byte {byte}")]
    Damaged { table: &'static str, key: String, byte: usize },
    #[error("there is no sub-cluster {0}; `plait subcluster list` shows them")]
    UnknownMember(SubclusterId),
    #[error("the policy is now at version {current}, not {base}; review the change and apply again")]
    PolicyChanged { base: u64, current: u64 },
}

impl StoreError {
    pub(crate) fn unavailable(store: &str, cause: impl ToString) -> Self {
        Self::Unavailable { store: store.into(), cause: cause.to_string() }
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Settling | Self::Contended)
    }
}
