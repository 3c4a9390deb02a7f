//! See `simulator::load_and_run`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    offhost_fuzz::simulator::load_and_run(bytes);
});
