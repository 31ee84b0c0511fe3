//! The master's web port: a page for people, and the status for the job's client.
//!
//! Both lie below a secret path. That is the tracking URL, which an RM shows only to those who may view the job.
//! A web proxy passes on anyone who has signed in to it, so they hold neither the command nor its output.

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

/// Relative to the tracking URL.
pub(crate) fn status_path(attempt: ApplicationAttemptId) -> String {
    format!("/status/{attempt}")
}

pub(super) fn routes(attempt: ApplicationAttemptId, secret: &str, shared: Arc<Shared>) -> Router {
    Router::new()
        .route(&format!("/{secret}/"), get(move |shared| page(attempt, shared)))
        .route(&format!("/{secret}{}/{{known_runs}}", status_path(attempt)), get(status))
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
