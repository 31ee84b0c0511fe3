//! The wire walker. An edit must show, and must leave every other field as it was.
#![no_main]

use plait_proto::wire::{self, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [outer, inner, message @ ..] = input else { return };
    let [outer, inner] = [outer, inner].map(|number| u32::from(*number) % 20 + 1);
    let _ = (wire::find(message, outer), wire::repeated(message, outer).take(1000).count());
    let Ok(others) = wire::without(message, &[outer]) else { return };
    assert!(wire::find(&others, outer).unwrap().is_none());
    if let Ok(edited) = wire::replace(message, &[outer, inner], "new".into()) {
        let nested = wire::find(&edited, outer).unwrap().and_then(Value::bytes).unwrap();
        assert_eq!(wire::find(nested, inner).unwrap().and_then(Value::str), Some("new"));
        assert_eq!(wire::without(&edited, &[outer]).unwrap(), others);
    }
});
