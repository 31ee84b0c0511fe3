//! The agent's metrics.

use std::sync::LazyLock;
use std::time::Duration;

use plait_policy::SubclusterId;
use prometheus::{CounterVec, IntCounterVec, register_counter_vec, register_int_counter_vec};

static POLLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("plait_agent_polls_total", "Polls of a ResourceManager", &["subcluster", "outcome"])
        .expect("the name is valid and used once")
});
static POLL_SECONDS: LazyLock<CounterVec> = LazyLock::new(|| {
    register_counter_vec!("plait_agent_poll_seconds_total", "The time that those polls took", &["subcluster"])
        .expect("the name is valid and used once")
});

pub(super) fn count_poll(id: &SubclusterId, took: Duration, has_failed: bool) {
    POLLS.with_label_values(&[id.as_str(), "failed"]).inc_by(has_failed.into());
    POLLS.with_label_values(&[id.as_str(), "ok"]).inc_by((!has_failed).into());
    POLL_SECONDS.with_label_values(&[id.as_str()]).inc_by(took.as_secs_f64());
}
