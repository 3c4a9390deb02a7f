//! The C sources of the runtime, which this crate carries so that an installed binary has them.

macro_rules! with_contents {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../", $name)))),*] };
}

/// Those in `device/` are for the device, and the rest for the guest.
pub const SOURCES: &[(&str, &str)] = with_contents![
    "device/configuration.h",
    "device/indirect.c",
    "device/long_double.c",
    "device/support.c",
    "guest/allocators.c",
    "guest/constructs.c",
    "guest/constructs.h",
    "guest/devices.c",
    "guest/devices.h",
    "guest/lambdas.c",
    "guest/lists.c",
    "guest/lists.h",
    "guest/loops.c",
    "guest/memo.c",
    "guest/memo.h",
    "guest/memory.c",
    "guest/offhost_abi.h",
    "guest/queries.c",
    "guest/runtime.h",
    "guest/sites.c",
    "guest/sites.h",
    "guest/strided.c",
    "guest/support.c",
    "guest/synchronisation.c",
    "guest/target.c",
    "guest/tasks.c",
    "guest/tasks.h",
    "guest/teams.c",
    "guest/teams.h",
    "libc/absent.c",
    "libc/atomics.c",
    "libc/files.c",
    "libc/folders.c",
    "libc/paths.c",
    "libc/paths.h",
    "libc/rand.c",
    "libc/throw.c",
    "libc/time.c",
];
