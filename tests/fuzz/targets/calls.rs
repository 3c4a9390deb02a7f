//! See `calls::play`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    offhost_fuzz::calls::play(bytes, None);
});
