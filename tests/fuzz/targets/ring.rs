//! See `ring::play`. The device process is this binary too.

#![no_main]

libfuzzer_sys::fuzz_target!(
    init: {
        if let [_, role, parent] = &std::env::args().collect::<Vec<_>>()[..]
            && role == offhost_device::ROLE
        {
            offhost_device::serve(parent.parse().unwrap());
        }
    },
    |bytes: &[u8]| offhost_fuzz::ring::play(bytes)
);
