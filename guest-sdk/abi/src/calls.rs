//! The calls that a guest can import.

use crate::schema::{Field, Item};

/// Passes the declaration of every call to the macro `$expand`. Each call returns a
/// [`Status`](crate::Status) as a `u32`.
#[macro_export]
macro_rules! with_calls {
    ($expand:ident) => {
        $expand! {
            /// Copies up to `capacity` bytes of the last failure's message, in UTF-8, and returns
            /// its full length.
            fn last_error(buffer: OutBytes, capacity: u64, length: Out<u64>);
            /// The same for the symbol of the kernel that was running when a device was last lost.
            /// It is empty unless that is known to be one kernel.
            fn last_crashed_kernel(buffer: OutBytes, capacity: u64, length: Out<u64>);
            /// Tells offhost that the guest tried a path outside every granted folder. If the guest
            /// then fails, the run's report names the missing folder. A relative path starts at
            /// `/`.
            fn path_not_granted(path: In<u8>, length: u64);
            /// Tells offhost that the guest's shared memory could not grow to `length` bytes, so
            /// that the run's report names the limit.
            fn memory_not_granted(length: u64);

            /// Returns the number of cores on which the run's threads may run.
            fn core_count(count: Out<u32>);
            /// Starts a thread in a wasm64 guest that imports a shared memory. The thread is a new
            /// instance, whose export `__stack_pointer` is set to the end of `stack`, and whose
            /// export `offhost_thread` is called with `argument`. The stack starts at a multiple
            /// of 4,096, and its lowest 64 KiB trap while the thread runs. When the thread has
            /// ended, offhost writes 0 to the 32-bit word `is_running` and notifies its waiters.
            fn thread_start(argument: u64, stack: OutBytes, stack_length: u64, is_running: OutBytes);
            /// Ends the calling thread. It fails on the guest's first thread.
            fn thread_exit();

            /// Returns the number of devices that the run was granted. They are numbered from 0.
            fn device_list(count: Out<u32>);
            /// Describes a granted device, whether or not it is open.
            fn device_info(index: u32, info: Out<DeviceInfo>);
            /// Starts a device with an empty mapping table. Fails if the device is already open,
            /// unless it was lost.
            fn device_open(index: u32, device: Out<Handle>);
            /// Waits for all work, runs the destructors of the device's programs, and closes it.
            /// That frees its memory and its handles. A fault that the guest has not seen by then
            /// fails the run.
            fn device_close(device: Handle);

            /// Loads an image, or the best match from a container, and runs its constructors. The
            /// bytes are copied.
            fn program_load(device: Handle, image: In<u8>, length: u64, program: Out<Handle>);
            /// Waits for all work, runs a program's destructors, and unloads it with its symbols
            /// and bound globals.
            fn program_unload(device: Handle, program: Handle);
            /// Returns 1 if the program's image has a symbol of this `SymbolKind` and name, else 0.
            fn symbol_has(
                device: Handle, program: Handle, kind: u32, name: In<u8>, length: u64,
                found: Out<u32>
            );
            /// Finds a symbol. The same `SymbolKind` and name always return the same handle. A C++
            /// symbol can also be found by its demangled name, with or without its parameters and
            /// template arguments, where that is unambiguous.
            fn symbol_get(
                device: Handle, program: Handle, kind: u32, name: In<u8>, length: u64,
                symbol: Out<Handle>
            );
            /// Describes a symbol.
            fn symbol_info(device: Handle, symbol: Handle, info: Out<SymbolInfo>);
            /// Describes a kernel's parameter. They are numbered from 0.
            fn kernel_parameter(device: Handle, symbol: Handle, index: u32, info: Out<ParameterInfo>);
            /// Returns a kernel's attribute, given the number of a `CUfunction_attribute`. NVIDIA's
            /// GPUs and the simulator have these. Fails with `NotFound` if the device does not know
            /// the attribute.
            fn kernel_attribute(device: Handle, symbol: Handle, attribute: u32, value: Out<u32>);
            /// Like `kernel_attribute`, but for the device, given the number of a
            /// `CUdevice_attribute`.
            fn device_attribute(device: Handle, attribute: u32, value: Out<u32>);

            /// Returns how many bytes of the run's device memory are still unused.
            fn memory_available(device: Handle, bytes: Out<u64>);
            /// Allocates device memory, aligned to 256 bytes and not cleared.
            fn memory_allocate(device: Handle, length: u64, address: Out<DeviceAddress>);
            /// Like `memory_allocate`, but takes the length, a name and a source location from an
            /// item, whose other fields are 0. The table lists the allocation until it is freed,
            /// and findings cover its use.
            fn memory_allocate_named(device: Handle, item: In<MapItem>, address: Out<DeviceAddress>);
            /// Frees an allocation, unless it is associated. Posted work may still use it.
            fn memory_free(device: Handle, address: DeviceAddress);
            /// Lets kernels use an item's range of guest memory in place, at its guest address, and
            /// lists it under the item's name and source location. The item's other fields are 0.
            /// The module needs the custom section `offhost.unified-memory`.
            fn memory_unify(device: Handle, item: In<MapItem>);
            /// Like `memory_unify`, for all of the guest's memory, however it grows. From then on a
            /// map item that is absent gets no mapping, unless it has the flag `CLOSE`.
            fn memory_unify_all(device: Handle);
            /// Waits for all work, and takes back the range that `memory_unify` gave at `begin`.
            fn memory_separate(device: Handle, begin: u64);
            /// Copies from the guest. The source can be reused as soon as the call returns.
            fn copy_to_device(
                device: Handle, queue: Handle, destination: DeviceAddress, source: In<u8>,
                length: u64
            );
            /// Waits for the queue, and copies to the guest.
            fn copy_from_device(
                device: Handle, queue: Handle, destination: OutBytes, source: DeviceAddress,
                length: u64
            );
            /// Copies an item's range to `address` or from it, as its flag `TO` or `FROM` says,
            /// and counts the copy under the item's source location.
            fn copy_named(device: Handle, queue: Handle, item: In<MapItem>, address: DeviceAddress);
            /// Posts a copy between two ranges of one device that do not overlap.
            fn copy_within_device(
                device: Handle, queue: Handle, destination: DeviceAddress, source: DeviceAddress,
                length: u64
            );
            /// Waits for the source's queue, and copies to another device.
            fn copy_between_devices(
                device: Handle, queue: Handle, destination: DeviceAddress, source_device: Handle,
                source_queue: Handle, source: DeviceAddress, length: u64
            );
            /// Posts a fill that sets every byte of a range to `byte`.
            fn memory_fill(
                device: Handle, queue: Handle, destination: DeviceAddress, byte: u32, length: u64
            );

            /// Maps a list of ranges, as one step.
            fn map_enter(device: Handle, queue: Handle, items: In<MapItem>, count: u32);
            /// Releases a list of ranges, as one step.
            fn map_exit(device: Handle, queue: Handle, items: In<MapItem>, count: u32);
            /// Copies the mapped ranges of a list: first those with `TO`, then those with `FROM`.
            fn map_update(device: Handle, queue: Handle, items: In<MapItem>, count: u32);
            /// Reports whether a range is mapped fully, partly or not at all.
            fn map_look_up(device: Handle, begin: u64, length: u64, info: Out<MappingInfo>);
            /// Returns the device address for a guest pointer that lies in a mapping, or between a
            /// mapping and its `base`. Any other pointer keeps its value.
            fn map_translate(device: Handle, pointer: u64, address: Out<DeviceAddress>);
            /// Maps a range, with an infinite count, onto part of an allocation.
            fn map_associate(device: Handle, item: In<MapItem>, address: DeviceAddress);
            /// Removes the association that starts at `begin`, unless it is held.
            fn map_disassociate(device: Handle, begin: u64);
            /// Maps a range, with an infinite count, onto a global of the same length. Nothing is
            /// copied.
            fn map_bind_global(device: Handle, item: In<MapItem>, symbol: Handle);

            /// Creates a queue. Work on one queue takes effect in order. Copies to and from a
            /// mapping are also ordered with the work of all other queues.
            fn queue_create(device: Handle, queue: Out<Handle>);
            /// Destroys a queue. Its work still finishes.
            fn queue_destroy(device: Handle, queue: Handle);
            /// Waits for all work that was posted to a queue.
            fn queue_wait(device: Handle, queue: Handle);
            /// Makes a queue's later work wait until a recorded event is reached.
            fn queue_wait_event(device: Handle, queue: Handle, event: Handle);
            /// Creates an event.
            fn event_create(device: Handle, event: Out<Handle>);
            /// Destroys an event.
            fn event_destroy(device: Handle, event: Handle);
            /// Records an event after all work that has been posted to a queue.
            fn event_record(device: Handle, queue: Handle, event: Handle);
            /// Returns 1 if a recorded event has been reached, else 0.
            fn event_query(device: Handle, event: Handle, reached: Out<u32>);
            /// Waits until a recorded event is reached.
            fn event_wait(device: Handle, event: Handle);
            /// Waits for two recorded events, and returns the time between them by the device's
            /// clock. It is 0 if `end` came first.
            fn event_elapsed(device: Handle, start: Handle, end: Handle, nanoseconds: Out<u64>);
            /// Posts a kernel launch. The call waits only if it has the flag `WAIT`, or if its map
            /// list copies from the device.
            fn kernel_launch(device: Handle, queue: Handle, launch: In<Launch>);

            /// Waits for all work on the devices, and then for the next request. The first call
            /// tells the agent that the service has started. It fails while a request is
            /// unanswered.
            fn service_next(request: Out<RequestInfo>);
            /// Copies up to the given lengths of the unanswered request's arguments and body.
            fn service_read(
                arguments: OutBytes, arguments_length: u64, body: OutBytes, body_length: u64
            );
            /// Waits for all work on the devices, and answers the request. The caller gets the
            /// bytes, and `status` (0 to 255) as the exit status. If the call fails, for example
            /// because the reply is too long or a device was lost, the request stays unanswered.
            fn service_reply(status: u32, reply: In<u8>, length: u64);
        }
    };
}

macro_rules! describe {
    ($($(#[doc = $doc:literal])* fn $name:ident($($parameter:ident: $ty:ty),*);)*) => {
        /// Every call.
        pub const CALLS: &[Item] = &[$(Item {
            name: stringify!($name),
            doc: concat!($($doc),*),
            fields: &[$(Field { name: stringify!($parameter), ty: stringify!($ty), doc: "" }),*],
        }),*];
    };
}

with_calls!(describe);
