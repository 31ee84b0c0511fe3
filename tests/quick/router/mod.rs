//! The Router's client port.

mod limits;
mod lookup;
mod merging;
mod reservations;
mod routing;
pub(crate) mod spanning;
mod submission;

use std::time::Duration;

use plait_ipc::{CallError, Exception};
use plait_router::Limits;

use crate::federation::{Builder, Federation, ScriptedRm};

/// A policy that sends every job to the first of these sub-clusters that is up.
pub(crate) fn preferring(names: &[&str]) -> String {
    let weights: Vec<_> = names.iter().rev().zip(1..).map(|(name, weight)| format!("{name} = {weight}")).collect();
    format!("[queue.\"*\"]\nroute = \"priority\"\nweights = {{ {} }}\n", weights.join(", "))
}

/// For tests that wait until a Router gives up.
pub(crate) fn impatient(limits: &mut Limits) {
    limits.hold = Duration::from_millis(300);
}

/// A federation whose members `sc0`, `sc1` and so on are these RMs.
fn over(rms: &[ScriptedRm]) -> Builder {
    let add = |builder: Builder, (number, rm): (usize, &ScriptedRm)| {
        builder.member(&format!("sc{number}"), std::slice::from_ref(&rm.address))
    };
    rms.iter().enumerate().fold(Federation::builder(), add)
}

#[track_caller]
fn thrown<T: std::fmt::Debug>(outcome: Result<T, CallError>, class: &str) -> Exception {
    match outcome {
        Err(CallError::Remote(exception)) if exception.is(class) => exception,
        other => panic!("expected {class}, got {other:?}"),
    }
}
