use std::time::{Duration, Instant};

/// How long anything may take before a test gives up. It allows for a crowded machine.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `probe` gives a value. `what` completes the sentence "waited for ...".
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe).await
}

/// As [`eventually`], for a test that promises a time.
pub async fn within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        // Slow things are polled less often, to leave them the processor.
        tokio::time::sleep((start.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(250))).await;
    }
}
