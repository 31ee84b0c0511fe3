//! A connection's frames, as a server and as a client read them.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    plait_ipc::fuzzing::frames(input);
});
