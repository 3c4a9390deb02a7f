//! The structures that calls read and write.

use crate::{DeviceAddress, Handle, LaunchFlags, MapFlags, Relation};

records! {
    /// A device that the run was granted.
    record DeviceInfo {
        /// A `DeviceKind`.
        kind: u32,
        /// The bytes of device memory that this run may use.
        memory: u64,
        /// The number of CPU cores or GPU multiprocessors.
        compute_units: u32,
        /// The maximum number of threads in one block.
        max_block_threads: u32,
        /// The maximum bytes of block-shared memory, static and dynamic together.
        max_shared_bytes: u32,
        /// Zero.
        reserved: u32,
        /// Such as `cpu` or `cuda:0`, ended by a zero byte.
        id: [u8; 32],
        /// Such as `x86-64-v3` or `sm_90`, ended by a zero byte.
        architecture: [u8; 32],
        /// The product name, ended by a zero byte.
        name: [u8; 128],
    }

    /// A kernel or a global.
    record SymbolInfo {
        /// A `SymbolKind`.
        kind: u32,
        /// The device address of a global.
        address: DeviceAddress,
        /// The size in bytes of a global, or of a kernel's packed arguments.
        length: u64,
        /// The number of a kernel's parameters, or 0xFFFFFFFF where the image does not list them.
        parameter_count: u32,
        /// The maximum number of threads in one block of a kernel.
        max_block_threads: u32,
        /// The maximum bytes of dynamic block-shared memory for a kernel.
        max_shared_bytes: u32,
        /// The block size that a kernel was compiled for, or zeros if it accepts any.
        required_block: [u32; 3],
    }

    /// One parameter of a kernel.
    record ParameterInfo {
        /// Its offset in the packed arguments, which differs between devices.
        offset: u32,
        /// The size in bytes that its argument must have.
        length: u32,
        /// Zero.
        reserved: u32,
    }

    /// One range of a map list.
    record MapItem {
        /// What to do with the range.
        flags: MapFlags,
        /// The guest address of its first byte.
        begin: u64,
        /// Its length in bytes, which may be 0.
        length: u64,
        /// The guest pointer through which it is reached: `p` for the section `p[10:20]`.
        base: u64,
        /// The guest address of the 8-byte pointer to attach, which holds `base`; or 0.
        slot: u64,
        /// The guest address of the variable's name, in UTF-8.
        name: u64,
        /// The guest address of the source file's name, in UTF-8.
        file: u64,
        /// The length of `name`, or 0 if there is none.
        name_length: u32,
        /// The length of `file`, or 0 if there is none.
        file_length: u32,
        /// The line in `file`.
        line: u32,
        /// The alignment of a new mapping's device address, as a power of two. 0 keeps the guest
        /// address's alignment, up to 64 bytes.
        alignment: u32,
    }

    /// The result of a look-up. Every field but `size` is 0 if the range is not mapped.
    record MappingInfo {
        /// How the range overlaps the first mapping that it touches.
        relation: Relation,
        /// The guest address of that mapping.
        begin: u64,
        /// Its length in bytes.
        length: u64,
        /// The device address at the same offset as the address that was looked up.
        address: DeviceAddress,
        /// Its dynamic count; 0xFFFFFFFF stands for infinite.
        dynamic_count: u32,
        /// Its hold count.
        hold_count: u32,
        /// A `MappingKind`.
        kind: u32,
        /// Zero.
        reserved: u32,
    }

    /// One argument of a kernel.
    record Argument {
        /// An `ArgumentKind`, which says what the other fields mean.
        kind: u32,
        /// An address or an item's number.
        value: u64,
        /// The number of bytes at `value`, if that is a guest address.
        length: u64,
    }

    /// A launch. Its map list is entered before the kernel runs and exited after it.
    record Launch {
        /// How to launch.
        flags: LaunchFlags,
        /// The kernel's symbol.
        kernel: Handle,
        /// The guest address of an array of `Argument`.
        arguments: u64,
        /// The guest address of an array of `MapItem`.
        items: u64,
        /// The number of arguments.
        argument_count: u32,
        /// The number of items.
        item_count: u32,
        /// The number of blocks in each dimension, at least 1.
        grid: [u32; 3],
        /// The number of threads of a block in each dimension, at least 1.
        block: [u32; 3],
        /// The bytes of dynamic block-shared memory.
        shared_bytes: u32,
        /// Zero.
        reserved: u32,
    }

    /// A request to a service.
    record RequestInfo {
        /// 1 if a request arrived. 0 means that no more will come, and the guest should exit.
        arrived: u32,
        /// The total length of its arguments, which are UTF-8 and each end in a zero byte.
        arguments_length: u64,
        /// The length of its body.
        body_length: u64,
    }
}

/// The `dynamic_count` of an association or a bound global.
pub const INFINITE_COUNT: u32 = u32::MAX;

/// The `parameter_count` of a kernel whose image does not list its parameters.
pub const UNKNOWN_PARAMETERS: u32 = u32::MAX;
