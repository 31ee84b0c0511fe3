//! A policy document. One that is taken must be usable, and must read the same again.
#![no_main]

use plait_policy::{Job, Policy};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Ok(policy)) = str::from_utf8(input).map(Policy::parse) else { return };
    assert!(policy.changes_to(&Policy::parse(policy.text()).unwrap()).is_empty());
    let _ = Policy::default().changes_to(&policy);
    let _ = policy.settings(&Job { user: "ml-1".into(), queue: "etl.daily".into(), ..Job::default() });
});
