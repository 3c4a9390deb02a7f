//! Status codes, kinds and flags.

enumerations! {
    /// What every call returns. After anything but `Ok`, `last_error` returns a message that names
    /// the cause.
    enum Status: non_exhaustive {
        /// The call succeeded.
        Ok = 0,
        /// A value, flag or record is not valid for this call.
        InvalidArgument = 1,
        /// The handle was never issued, or its object has been destroyed.
        InvalidHandle = 2,
        /// A range lies outside guest memory, or outside the device memory that it names.
        OutOfBounds = 3,
        /// Device memory, or the run's share of it, is used up.
        OutOfMemory = 4,
        /// The call exceeds one of offhost's stated limits.
        LimitExceeded = 5,
        /// A range partly overlaps a mapping or another item of its list.
        Overlap = 6,
        /// A range that must be mapped is not.
        NotPresent = 7,
        /// Something still depends on what the call would remove or replace.
        InUse = 8,
        /// The image is damaged, or the device would not load it.
        InvalidImage = 9,
        /// No image in the container was built for this device.
        NoMatchingImage = 10,
        /// There is no such symbol or device.
        NotFound = 11,
        /// The device could not be started.
        DeviceUnavailable = 12,
        /// The device's process has ended. Its table and handles are no longer valid, and it can be
        /// opened again.
        DeviceLost = 13,
    }

    /// The back end that serves a device.
    enum DeviceKind: non_exhaustive {
        /// The machine's own cores, in a separate address space.
        Cpu = 1,
        /// An NVIDIA GPU.
        Cuda = 2,
        /// An AMD GPU.
        Hsa = 3,
    }

    /// The kind of a symbol.
    enum SymbolKind {
        /// A function that can be launched.
        Kernel = 1,
        /// A variable in device memory.
        Global = 2,
    }

    /// How a kernel argument gets its value.
    enum ArgumentKind {
        /// The `length` bytes at guest address `value`.
        Value = 1,
        /// The device address `value`.
        Address = 2,
        /// The `base` of item number `value` of the launch's list, translated to the device.
        Item = 3,
        /// The device address of a private copy of the `length` bytes at guest address `value`. The
        /// copy is not in the table, and lasts for this launch only.
        Private = 4,
    }

    /// Where a mapping's device memory comes from.
    enum MappingKind {
        /// It was allocated on entry, and is freed when both counts reach 0.
        Counted = 1,
        /// The guest allocated and associated it. The count is infinite.
        Associated = 2,
        /// It is a program's global. The count is infinite.
        Global = 3,
        /// It is a named allocation. It has no guest range, so the table lists it at 2^63 plus its
        /// device address. The count is infinite.
        Allocated = 4,
        /// It is guest memory that kernels use in place. The table lists it like a named
        /// allocation, and its device address is its guest address.
        Unified = 5,
    }
}

flag_sets! {
    /// What a map item asks for. With no flag it allocates on entry and releases on exit.
    flags MapFlags {
        /// Copy to the device when the mapping is created, or on an update.
        TO = 1,
        /// Copy from the device when the mapping ends, or on an update.
        FROM = 2,
        /// Copy regardless of the reference counts.
        ALWAYS = 4,
        /// On exit, set the dynamic count to 0.
        DELETE = 8,
        /// Fail unless the range is already mapped.
        PRESENT = 16,
        /// Change the hold count instead of the dynamic count. This cannot be combined with
        /// `DELETE`.
        HOLD = 32,
        /// If the range overlaps exactly one mapping, use that mapping.
        IMPLICIT = 64,
        /// The item's copies do not wait for the kernels of other queues. The guest orders those
        /// itself.
        UNORDERED = 128,
        /// Give the range device memory of its own, even after `memory_unify_all`.
        CLOSE = 256,
        /// Only for `copy_named` with `TO`: the range is unified, and the device reads it when the
        /// queue gets to the copy.
        IN_PLACE = 512,
    }

    /// How a launch is made.
    flags LaunchFlags {
        /// Return only when the queue has finished.
        WAIT = 1,
        /// Enter the map list, but leave the exit to a later `map_exit`. The launch then does not
        /// wait for a copy back.
        STAY_MAPPED = 2,
        /// Like `WAIT`, but it may return early if the list maps nothing new and each pointer
        /// argument is mapped. Call `queue_wait` before anything that must follow the kernel,
        /// other than a launch with this flag. Other threads' calls wait for such a launch.
        DEFER_WAIT = 4,
    }

    /// How a range overlaps the mappings in the table. With no flag it is not mapped.
    flags Relation {
        /// It lies within one mapping.
        CONTAINED = 1,
        /// It overlaps a mapping and starts before it.
        EXTENDS_BEFORE = 2,
        /// It overlaps a mapping and ends after it.
        EXTENDS_AFTER = 4,
    }
}
