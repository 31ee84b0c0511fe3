//! Which failed calls are made again, and for how long.

use std::time::Duration;

use plait_ipc::{CallError, class};
use plait_proto::Call;
use plait_proto::yarn::{
    FailApplicationAttemptRequest, ReservationDeleteRequest, ReservationUpdateRequest, SignalContainerRequest,
};
use tokio::time::Instant;

/// How long Hadoop's clients wait for a ResourceManager, and for one answer.
pub(crate) const STOCK_PATIENCE: Duration = Duration::from_mins(15);
const CALL_TIMEOUT: Duration = Duration::from_mins(2);

/// Calls that must not run twice.
const UNSAFE_TO_REPEAT: [&str; 4] = [
    FailApplicationAttemptRequest::METHOD,
    SignalContainerRequest::METHOD,
    ReservationUpdateRequest::METHOD,
    ReservationDeleteRequest::METHOD,
];

/// Pauses that start short, and grow to a second while nothing happens.
pub(crate) struct Pauses(Duration);

impl Pauses {
    const SHORTEST: Duration = Duration::from_millis(25);
    const LONGEST: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        Self(Self::SHORTEST)
    }

    pub(crate) async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = self.0.mul_f64(1.25).min(Self::LONGEST);
    }
}

/// Makes a call until a server gives a verdict or patience runs out. `client` moves on from a server that fails.
pub(crate) async fn call<C: Call>(
    client: &plait_ipc::Client,
    request: &C,
    patience: Duration,
) -> Result<C::Reply, CallError> {
    let (began, mut pauses) = (Instant::now(), Pauses::new());
    loop {
        match client.call(request, CALL_TIMEOUT.min(patience)).await {
            Err(error) if is_worth_repeating(C::METHOD, &error) && began.elapsed() < patience => {
                tracing::debug!(method = C::METHOD, %error, "trying again");
                pauses.pause().await;
            }
            outcome => return outcome,
        }
    }
}

fn is_worth_repeating(method: &str, error: &CallError) -> bool {
    let did_not_run = matches!(error, CallError::NotSent(_)) || error.is(class::STANDBY) || error.is(class::RETRIABLE);
    let may_have_run = matches!(error, CallError::Unanswered(_)) || error.is(class::IO);
    did_not_run || (may_have_run && !UNSAFE_TO_REPEAT.contains(&method))
}

#[cfg(test)]
mod tests {
    use plait_ipc::Exception;

    use super::*;

    #[test]
    fn only_calls_that_are_safe_are_repeated_after_they_may_have_run() {
        let thrown = |class| CallError::Remote(Exception::new(class, ""));
        let repeats = |error| ["submitApplication", "signalToContainer"].map(|it| is_worth_repeating(it, &error));
        assert_eq!(repeats(CallError::NotSent(String::new())), [true, true]);
        assert_eq!(repeats(thrown(class::STANDBY)), [true, true]);
        assert_eq!(repeats(CallError::Unanswered(String::new())), [true, false]);
        assert_eq!(repeats(thrown(class::IO)), [true, false]);
        assert_eq!(repeats(thrown(class::YARN)), [false, false]);
        assert_eq!(repeats(thrown(class::INVALID_TOKEN)), [false, false]);
    }
}
