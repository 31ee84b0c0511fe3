//! The master's web port: a page for people, and the status for the job's client.
//!
//! Anyone who can reach the node can read it, so it holds neither the command nor its output.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::Mutex;
use plait_proto::yarn::ApplicationAttemptId;
use tokio::sync::Notify;

use super::tasks::Tasks;
use crate::{Run, Status};

pub(super) struct Shared {
    pub(super) tasks: Mutex<Tasks>,
    /// Notified once the client has the whole of a finished job's status.
    pub(super) all_told: Notify,
}

/// It names the attempt, because another job's master may come to have the same port.
pub(crate) fn status_path(attempt: ApplicationAttemptId) -> String {
    format!("/status/{attempt}")
}

pub(super) fn routes(attempt: ApplicationAttemptId, shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/", get(move |shared| page(attempt, shared)))
        .route(&format!("{}/{{known_runs}}", status_path(attempt)), get(status))
        .with_state(shared)
}

async fn status(State(shared): State<Arc<Shared>>, Path(known_runs): Path<usize>) -> Json<Status> {
    let status = shared.tasks.lock().status(known_runs);
    if status.done && status.runs.is_empty() {
        shared.all_told.notify_one();
    }
    Json(status)
}

async fn page(attempt: ApplicationAttemptId, State(shared): State<Arc<Shared>>) -> String {
    let Status { running, succeeded, runs, .. } = shared.tasks.lock().status(0);
    let line = |Run { task, attempt, node, ending, logs, .. }: &Run| {
        format!("task {task}, attempt {attempt}: {} on {node}; logs at {logs}\n", ending.as_str())
    };
    let lines: String = runs.iter().map(line).collect();
    format!("{}: {succeeded} tasks have succeeded, and {running} are running.\n\n{lines}", attempt.application_id)
}
