//! See `parsers::container`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| offhost_fuzz::parsers::container(bytes));
