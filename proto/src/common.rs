//! The few small functions that every part of Plait needs.

/// The name of the user that this process runs as.
pub fn login_name() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".to_owned())
}

/// What the innermost error of a chain says. Network libraries wrap it in several that say little.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Keeps long work off the threads that serve calls.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is stopping.
        Err(_) => std::future::pending().await,
    }
}
