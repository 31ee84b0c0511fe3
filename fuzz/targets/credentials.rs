//! A credentials file, and a token as text. What is read must read the same after it is written.
#![no_main]

use plait_ipc::token::{self, Credentials};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(credentials) = Credentials::read(input) {
        assert!(Credentials::read(&credentials.write()).unwrap() == credentials);
        for (_, held) in &credentials.tokens {
            assert_eq!(token::from_text(&token::to_text(held)).as_ref(), Some(held));
        }
    }
    let _ = str::from_utf8(input).map(token::from_text);
});
