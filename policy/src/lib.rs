//! The policy document, and every placement decision as a pure function of a snapshot. No I/O and no clock.
//!
//! - [`Policy`] is the checked TOML document. [`Policy::settings`] works out inheritance and rules for one [`Job`].
//! - [`Policy::route`] orders sub-clusters for a job from their [`Snapshot`]s, and keeps its reasons in a [`Placement`].
//! - [`split`] divides an ask among sub-clusters, under a job's [`SpanSettings`].
//! - [`Tuning`], [`Usage`] and [`Allowance`] are what the generator reads and writes beside the policy.
//! - [`HadoopQueuePolicy`] translates to and from the policies of Hadoop's own federation.
//!
//! Of Plait's crates it uses only `proto`.

mod chance;
mod document;
mod id;
mod job;
mod queue;
mod quota;
mod release;
mod resources;
mod route;
mod settings;
mod snapshot;
mod split;
mod tuning;

pub use document::{
    Change, DEFAULT_POLICY, HadoopError, HadoopQueuePolicy, MAX_POLICY_BYTES, MAX_QUOTA_RESOURCES, Policy, PolicyError,
    Renamings,
};
pub use id::{InvalidSubclusterId, SubclusterId};
pub use job::Job;
pub use queue::full_queue_name;
pub use quota::{ALLOWANCE_LASTS, Allowance, Containers, RECALL_NOTICE, Usage};
pub use release::Release;
pub use resources::{
    InvalidMemory, MEMORY, Resources, VCORES, convert_units, format_memory, format_quota, parse_memory,
};
pub use route::{
    Availability, Candidate, Effect, Member, Merit, Obstacle, OverLimit, Placed, Placement, QueueStanding, Refusal,
    RuledOut,
};
pub use settings::{OnLost, Quota, RouteKind, Settings, SpanKind, SpanSettings, SpanVersions, Weights};
pub use snapshot::{AutoCreation, QueueSnapshot, Scheduler, Snapshot};
pub use split::{Share, split};
pub use tuning::{Cause, EASY_LOAD, Strain, Tuning};
