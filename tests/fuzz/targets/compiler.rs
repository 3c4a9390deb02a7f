//! See `parsers::compiler_output`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| offhost_fuzz::parsers::compiler_output(bytes));
