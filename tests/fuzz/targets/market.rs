//! See `parsers::market`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| offhost_fuzz::parsers::market(bytes));
