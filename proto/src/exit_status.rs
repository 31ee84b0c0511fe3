//! The exit statuses that YARN gives a container in place of its process's own.

/// The container has not ended, or never started.
pub const INVALID: i32 = -1000;
/// Released, expired, or lost with its node.
pub const ABORTED: i32 = -100;
pub const DISKS_FAILED: i32 = -101;
pub const PREEMPTED: i32 = -102;
pub const KILLED_BY_MASTER: i32 = -105;
pub const KILLED_BY_RESOURCE_MANAGER: i32 = -106;
pub const KILLED_FOR_EXCESS_LOGS: i32 = -109;

/// Whether the cluster took the container away, so that what ran in it is not to blame.
pub fn is_loss(status: i32) -> bool {
    matches!(status, ABORTED | DISKS_FAILED | PREEMPTED | KILLED_BY_RESOURCE_MANAGER)
}
