//! The structures that calls read and write.

use crate::{DeviceAddress, Handle, LaunchFlags, MapFlags, Relation};

records! {
    /// A device that the run was granted.
    record DeviceInfo {
        /// A `DeviceKind`.
        kind: u32,
        /// The bytes of device memory that this run may use.
        memory: u64,
        /// Cores, or multiprocessors.
        compute_units: u32,
        /// The most threads in one block.
        max_block_threads: u32,
        /// The most block-shared bytes, static and dynamic together.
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
        /// Where a global lives.
        address: DeviceAddress,
        /// The bytes of a global, or of a kernel's packed arguments.
        length: u64,
        /// The number of a kernel's parameters, or 0xFFFFFFFF where the image does not list them.
        parameter_count: u32,
        /// The most threads in one block of a kernel.
        max_block_threads: u32,
        /// The most dynamic block-shared bytes of a kernel.
        max_shared_bytes: u32,
        /// The only block that a kernel was compiled for; or zeros, if it takes any.
        required_block: [u32; 3],
    }

    /// One parameter of a kernel.
    record ParameterInfo {
        /// Where it lies in the packed arguments. That differs between devices.
        offset: u32,
        /// The bytes that its argument must have.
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
        /// The bytes of `name`; 0 for none.
        name_length: u32,
        /// The bytes of `file`; 0 for none.
        file_length: u32,
        /// The line in `file`.
        line: u32,
        /// A power of two that divides a new mapping's device address; or 0, to keep the guest
        /// address's alignment up to 64 bytes.
        alignment: u32,
    }

    /// The answer to a look-up. All is 0 where the range is not mapped.
    record MappingInfo {
        /// How the range lies to the first mapping that it overlaps.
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
        /// The bytes at `value`, where that is a guest address.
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
        /// The blocks in each dimension; none is 0.
        grid: [u32; 3],
        /// The threads of one block in each dimension; none is 0.
        block: [u32; 3],
        /// The bytes of dynamic block-shared memory.
        shared_bytes: u32,
        /// Zero.
        reserved: u32,
    }

    /// A request to a service.
    record RequestInfo {
        /// 1; or 0 if no more requests will come, and the guest should exit.
        arrived: u32,
        /// The bytes of its arguments, which are UTF-8 and each end in a zero byte.
        arguments_length: u64,
        /// The bytes of its body.
        body_length: u64,
    }
}

/// The `dynamic_count` of an association or a bound global.
pub const INFINITE_COUNT: u32 = u32::MAX;

/// The `parameter_count` of a kernel whose image does not list its parameters.
pub const UNKNOWN_PARAMETERS: u32 = u32::MAX;
