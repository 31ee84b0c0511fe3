//! The messages and the wrapped frames of DIGEST-MD5.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    plait_ipc::fuzzing::sasl(input);
});
