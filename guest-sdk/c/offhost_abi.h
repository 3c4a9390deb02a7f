/* The interface offhost_v1. Generated from guest-sdk/abi by `make regenerate`; do not edit. */
#ifndef OFFHOST_ABI_H
#define OFFHOST_ABI_H

#include <stdint.h>

typedef uint64_t oh_handle_t;
typedef uint64_t oh_device_address_t;

#define OH_DEFAULT_QUEUE ((oh_handle_t)0)
#define OH_INFINITE_COUNT 0xFFFFFFFFu
#define OH_UNKNOWN_PARAMETERS 0xFFFFFFFFu

#define OH_IMPORT_(name) __attribute__((import_module("offhost_v1"), import_name(#name)))

/* What every call returns. After anything but `Ok`, `last_error` returns a message that names
 * the cause. */
typedef uint32_t oh_status_t;
enum {
  /* The call succeeded. */
  OH_STATUS_OK = 0,
  /* A value, flag or record is not valid for this call. */
  OH_STATUS_INVALID_ARGUMENT = 1,
  /* The handle was never issued, or its object has been destroyed. */
  OH_STATUS_INVALID_HANDLE = 2,
  /* A range lies outside guest memory, or outside the device memory that it names. */
  OH_STATUS_OUT_OF_BOUNDS = 3,
  /* Device memory, or the run's share of it, is used up. */
  OH_STATUS_OUT_OF_MEMORY = 4,
  /* The call exceeds one of offhost's stated limits. */
  OH_STATUS_LIMIT_EXCEEDED = 5,
  /* A range partly overlaps a mapping or another item of its list. */
  OH_STATUS_OVERLAP = 6,
  /* A range that must be mapped is not. */
  OH_STATUS_NOT_PRESENT = 7,
  /* Something still depends on what the call would remove or replace. */
  OH_STATUS_IN_USE = 8,
  /* The image is damaged, or the device would not load it. */
  OH_STATUS_INVALID_IMAGE = 9,
  /* No image in the container was built for this device. */
  OH_STATUS_NO_MATCHING_IMAGE = 10,
  /* There is no such symbol or device. */
  OH_STATUS_NOT_FOUND = 11,
  /* The device could not be started. */
  OH_STATUS_DEVICE_UNAVAILABLE = 12,
  /* The device's process has ended. Its table and handles are no longer valid, and it can be
   * opened again. */
  OH_STATUS_DEVICE_LOST = 13,
};

/* The back end that serves a device. */
typedef uint32_t oh_device_kind_t;
enum {
  /* The machine's own cores, in a separate address space. */
  OH_DEVICE_CPU = 1,
  /* An NVIDIA GPU. */
  OH_DEVICE_CUDA = 2,
  /* An AMD GPU. */
  OH_DEVICE_HSA = 3,
};

/* The kind of a symbol. */
typedef uint32_t oh_symbol_kind_t;
enum {
  /* A function that can be launched. */
  OH_SYMBOL_KERNEL = 1,
  /* A variable in device memory. */
  OH_SYMBOL_GLOBAL = 2,
};

/* How a kernel argument gets its value. */
typedef uint32_t oh_argument_kind_t;
enum {
  /* The `length` bytes at guest address `value`. */
  OH_ARGUMENT_VALUE = 1,
  /* The device address `value`. */
  OH_ARGUMENT_ADDRESS = 2,
  /* The `base` of item number `value` of the launch's list, translated to the device. */
  OH_ARGUMENT_ITEM = 3,
  /* The device address of a private copy of the `length` bytes at guest address `value`. The
   * copy is not in the table, and lasts for this launch only. */
  OH_ARGUMENT_PRIVATE = 4,
};

/* Where a mapping's device memory comes from. */
typedef uint32_t oh_mapping_kind_t;
enum {
  /* It was allocated on entry, and is freed when both counts reach 0. */
  OH_MAPPING_COUNTED = 1,
  /* The guest allocated and associated it. The count is infinite. */
  OH_MAPPING_ASSOCIATED = 2,
  /* It is a program's global. The count is infinite. */
  OH_MAPPING_GLOBAL = 3,
  /* It is a named allocation. It has no guest range, so the table lists it at 2^63 plus its
   * device address. The count is infinite. */
  OH_MAPPING_ALLOCATED = 4,
  /* It is guest memory that kernels use in place. The table lists it like a named allocation,
   * and its device address is its guest address. */
  OH_MAPPING_UNIFIED = 5,
};

/* What a map item asks for. With no flag it allocates on entry and releases on exit. */
typedef uint32_t oh_map_flags_t;
enum {
  /* Copy to the device when the mapping is created, or on an update. */
  OH_MAP_TO = 1,
  /* Copy from the device when the mapping ends, or on an update. */
  OH_MAP_FROM = 2,
  /* Copy regardless of the reference counts. */
  OH_MAP_ALWAYS = 4,
  /* On exit, set the dynamic count to 0. */
  OH_MAP_DELETE = 8,
  /* Fail unless the range is already mapped. */
  OH_MAP_PRESENT = 16,
  /* Change the hold count instead of the dynamic count. This cannot be combined with `DELETE`. */
  OH_MAP_HOLD = 32,
  /* If the range overlaps exactly one mapping, use that mapping. */
  OH_MAP_IMPLICIT = 64,
  /* The item's copies do not wait for the kernels of other queues. The guest orders those
   * itself. */
  OH_MAP_UNORDERED = 128,
  /* Give the range device memory of its own, even after `memory_unify_all`. */
  OH_MAP_CLOSE = 256,
  /* Only for `copy_named` with `TO`: the range is unified, and the device reads it when the
   * queue gets to the copy. */
  OH_MAP_IN_PLACE = 512,
};

/* How a launch is made. */
typedef uint32_t oh_launch_flags_t;
enum {
  /* Return only when the queue has finished. */
  OH_LAUNCH_WAIT = 1,
  /* Enter the map list, but leave the exit to a later `map_exit`. The launch then does not wait
   * for a copy back. */
  OH_LAUNCH_STAY_MAPPED = 2,
  /* Like `WAIT`, but it may return early if the list maps nothing new and each pointer argument
   * is mapped. Call `queue_wait` before anything that must follow the kernel, other than a
   * launch with this flag. Other threads' calls wait for such a launch. */
  OH_LAUNCH_DEFER_WAIT = 4,
};

/* How a range overlaps the mappings in the table. With no flag it is not mapped. */
typedef uint32_t oh_relation_t;
enum {
  /* It lies within one mapping. */
  OH_RELATION_CONTAINED = 1,
  /* It overlaps a mapping and starts before it. */
  OH_RELATION_EXTENDS_BEFORE = 2,
  /* It overlaps a mapping and ends after it. */
  OH_RELATION_EXTENDS_AFTER = 4,
};

/* A device that the run was granted. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* A `DeviceKind`. */
  uint32_t kind;
  /* The bytes of device memory that this run may use. */
  uint64_t memory;
  /* The number of CPU cores or GPU multiprocessors. */
  uint32_t compute_units;
  /* The maximum number of threads in one block. */
  uint32_t max_block_threads;
  /* The maximum bytes of block-shared memory, static and dynamic together. */
  uint32_t max_shared_bytes;
  /* Zero. */
  uint32_t reserved;
  /* Such as `cpu` or `cuda:0`, ended by a zero byte. */
  char id[32];
  /* Such as `x86-64-v3` or `sm_90`, ended by a zero byte. */
  char architecture[32];
  /* The product name, ended by a zero byte. */
  char name[128];
} oh_device_info_t;

/* A kernel or a global. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* A `SymbolKind`. */
  uint32_t kind;
  /* The device address of a global. */
  oh_device_address_t address;
  /* The size in bytes of a global, or of a kernel's packed arguments. */
  uint64_t length;
  /* The number of a kernel's parameters, or 0xFFFFFFFF where the image does not list them. */
  uint32_t parameter_count;
  /* The maximum number of threads in one block of a kernel. */
  uint32_t max_block_threads;
  /* The maximum bytes of dynamic block-shared memory for a kernel. */
  uint32_t max_shared_bytes;
  /* The block size that a kernel was compiled for, or zeros if it accepts any. */
  uint32_t required_block[3];
} oh_symbol_info_t;

/* One parameter of a kernel. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* Its offset in the packed arguments, which differs between devices. */
  uint32_t offset;
  /* The size in bytes that its argument must have. */
  uint32_t length;
  /* Zero. */
  uint32_t reserved;
} oh_parameter_info_t;

/* One range of a map list. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* What to do with the range. */
  oh_map_flags_t flags;
  /* The guest address of its first byte. */
  uint64_t begin;
  /* Its length in bytes, which may be 0. */
  uint64_t length;
  /* The guest pointer through which it is reached: `p` for the section `p[10:20]`. */
  uint64_t base;
  /* The guest address of the 8-byte pointer to attach, which holds `base`; or 0. */
  uint64_t slot;
  /* The guest address of the variable's name, in UTF-8. */
  uint64_t name;
  /* The guest address of the source file's name, in UTF-8. */
  uint64_t file;
  /* The length of `name`, or 0 if there is none. */
  uint32_t name_length;
  /* The length of `file`, or 0 if there is none. */
  uint32_t file_length;
  /* The line in `file`. */
  uint32_t line;
  /* The alignment of a new mapping's device address, as a power of two. 0 keeps the guest
   * address's alignment, up to 64 bytes. */
  uint32_t alignment;
} oh_map_item_t;

/* The result of a look-up. Every field but `size` is 0 if the range is not mapped. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* How the range overlaps the first mapping that it touches. */
  oh_relation_t relation;
  /* The guest address of that mapping. */
  uint64_t begin;
  /* Its length in bytes. */
  uint64_t length;
  /* The device address at the same offset as the address that was looked up. */
  oh_device_address_t address;
  /* Its dynamic count; 0xFFFFFFFF stands for infinite. */
  uint32_t dynamic_count;
  /* Its hold count. */
  uint32_t hold_count;
  /* A `MappingKind`. */
  uint32_t kind;
  /* Zero. */
  uint32_t reserved;
} oh_mapping_info_t;

/* One argument of a kernel. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* An `ArgumentKind`, which says what the other fields mean. */
  uint32_t kind;
  /* An address or an item's number. */
  uint64_t value;
  /* The number of bytes at `value`, if that is a guest address. */
  uint64_t length;
} oh_argument_t;

/* A launch. Its map list is entered before the kernel runs and exited after it. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* How to launch. */
  oh_launch_flags_t flags;
  /* The kernel's symbol. */
  oh_handle_t kernel;
  /* The guest address of an array of `Argument`. */
  uint64_t arguments;
  /* The guest address of an array of `MapItem`. */
  uint64_t items;
  /* The number of arguments. */
  uint32_t argument_count;
  /* The number of items. */
  uint32_t item_count;
  /* The number of blocks in each dimension, at least 1. */
  uint32_t grid[3];
  /* The number of threads of a block in each dimension, at least 1. */
  uint32_t block[3];
  /* The bytes of dynamic block-shared memory. */
  uint32_t shared_bytes;
  /* Zero. */
  uint32_t reserved;
} oh_launch_t;

/* A request to a service. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* 1 if a request arrived. 0 means that no more will come, and the guest should exit. */
  uint32_t arrived;
  /* The total length of its arguments, which are UTF-8 and each end in a zero byte. */
  uint64_t arguments_length;
  /* The length of its body. */
  uint64_t body_length;
} oh_request_info_t;

OH_IMPORT_(last_error) oh_status_t oh_raw_last_error(uint64_t, uint64_t, uint64_t);
/* Copies up to `capacity` bytes of the last failure's message, in UTF-8, and returns its full
 * length. */
static inline oh_status_t oh_last_error(void *buffer, uint64_t capacity, uint64_t *length) {
  return oh_raw_last_error((uintptr_t)buffer, capacity, (uintptr_t)length);
}

OH_IMPORT_(last_crashed_kernel) oh_status_t oh_raw_last_crashed_kernel(uint64_t, uint64_t, uint64_t);
/* The same for the symbol of the kernel that was running when a device was last lost. It is
 * empty unless that is known to be one kernel. */
static inline oh_status_t oh_last_crashed_kernel(void *buffer, uint64_t capacity, uint64_t *length) {
  return oh_raw_last_crashed_kernel((uintptr_t)buffer, capacity, (uintptr_t)length);
}

OH_IMPORT_(path_not_granted) oh_status_t oh_raw_path_not_granted(uint64_t, uint64_t);
/* Tells offhost that the guest tried a path outside every granted folder. If the guest then
 * fails, the run's report names the missing folder. A relative path starts at `/`. */
static inline oh_status_t oh_path_not_granted(const void *path, uint64_t length) {
  return oh_raw_path_not_granted((uintptr_t)path, length);
}

OH_IMPORT_(memory_not_granted) oh_status_t oh_raw_memory_not_granted(uint64_t);
/* Tells offhost that the guest's shared memory could not grow to `length` bytes, so that the
 * run's report names the limit. */
static inline oh_status_t oh_memory_not_granted(uint64_t length) {
  return oh_raw_memory_not_granted(length);
}

OH_IMPORT_(core_count) oh_status_t oh_raw_core_count(uint64_t);
/* Returns the number of cores on which the run's threads may run. */
static inline oh_status_t oh_core_count(uint32_t *count) {
  return oh_raw_core_count((uintptr_t)count);
}

OH_IMPORT_(thread_start) oh_status_t oh_raw_thread_start(uint64_t, uint64_t, uint64_t, uint64_t);
/* Starts a thread in a wasm64 guest that imports a shared memory. The thread is a new instance,
 * whose export `__stack_pointer` is set to the end of `stack`, and whose export `offhost_thread`
 * is called with `argument`. The stack starts at a multiple of 4,096, and its lowest 64 KiB trap
 * while the thread runs. When the thread has ended, offhost writes 0 to the 32-bit word
 * `is_running` and notifies its waiters. */
static inline oh_status_t oh_thread_start(uint64_t argument, void *stack, uint64_t stack_length, void *is_running) {
  return oh_raw_thread_start(argument, (uintptr_t)stack, stack_length, (uintptr_t)is_running);
}

OH_IMPORT_(thread_exit) oh_status_t oh_raw_thread_exit();
/* Ends the calling thread. It fails on the guest's first thread. */
static inline oh_status_t oh_thread_exit() {
  return oh_raw_thread_exit();
}

OH_IMPORT_(device_list) oh_status_t oh_raw_device_list(uint64_t);
/* Returns the number of devices that the run was granted. They are numbered from 0. */
static inline oh_status_t oh_device_list(uint32_t *count) {
  return oh_raw_device_list((uintptr_t)count);
}

OH_IMPORT_(device_info) oh_status_t oh_raw_device_info(uint32_t, uint64_t);
/* Describes a granted device, whether or not it is open. */
static inline oh_status_t oh_device_info(uint32_t index, oh_device_info_t *info) {
  return oh_raw_device_info(index, (uintptr_t)info);
}

OH_IMPORT_(device_open) oh_status_t oh_raw_device_open(uint32_t, uint64_t);
/* Starts a device with an empty mapping table. Fails if the device is already open, unless it
 * was lost. */
static inline oh_status_t oh_device_open(uint32_t index, oh_handle_t *device) {
  return oh_raw_device_open(index, (uintptr_t)device);
}

OH_IMPORT_(device_close) oh_status_t oh_raw_device_close(oh_handle_t);
/* Waits for all work, runs the destructors of the device's programs, and closes it. That frees
 * its memory and its handles. A fault that the guest has not seen by then fails the run. */
static inline oh_status_t oh_device_close(oh_handle_t device) {
  return oh_raw_device_close(device);
}

OH_IMPORT_(program_load) oh_status_t oh_raw_program_load(oh_handle_t, uint64_t, uint64_t, uint64_t);
/* Loads an image, or the best match from a container, and runs its constructors. The bytes are
 * copied. */
static inline oh_status_t oh_program_load(oh_handle_t device, const void *image, uint64_t length, oh_handle_t *program) {
  return oh_raw_program_load(device, (uintptr_t)image, length, (uintptr_t)program);
}

OH_IMPORT_(program_unload) oh_status_t oh_raw_program_unload(oh_handle_t, oh_handle_t);
/* Waits for all work, runs a program's destructors, and unloads it with its symbols and bound
 * globals. */
static inline oh_status_t oh_program_unload(oh_handle_t device, oh_handle_t program) {
  return oh_raw_program_unload(device, program);
}

OH_IMPORT_(symbol_has) oh_status_t oh_raw_symbol_has(oh_handle_t, oh_handle_t, uint32_t, uint64_t, uint64_t, uint64_t);
/* Returns 1 if the program's image has a symbol of this `SymbolKind` and name, else 0. */
static inline oh_status_t oh_symbol_has(oh_handle_t device, oh_handle_t program, uint32_t kind, const void *name, uint64_t length, uint32_t *found) {
  return oh_raw_symbol_has(device, program, kind, (uintptr_t)name, length, (uintptr_t)found);
}

OH_IMPORT_(symbol_get) oh_status_t oh_raw_symbol_get(oh_handle_t, oh_handle_t, uint32_t, uint64_t, uint64_t, uint64_t);
/* Finds a symbol. The same `SymbolKind` and name always return the same handle. A C++ symbol can
 * also be found by its demangled name, with or without its parameters and template arguments,
 * where that is unambiguous. */
static inline oh_status_t oh_symbol_get(oh_handle_t device, oh_handle_t program, uint32_t kind, const void *name, uint64_t length, oh_handle_t *symbol) {
  return oh_raw_symbol_get(device, program, kind, (uintptr_t)name, length, (uintptr_t)symbol);
}

OH_IMPORT_(symbol_info) oh_status_t oh_raw_symbol_info(oh_handle_t, oh_handle_t, uint64_t);
/* Describes a symbol. */
static inline oh_status_t oh_symbol_info(oh_handle_t device, oh_handle_t symbol, oh_symbol_info_t *info) {
  return oh_raw_symbol_info(device, symbol, (uintptr_t)info);
}

OH_IMPORT_(kernel_parameter) oh_status_t oh_raw_kernel_parameter(oh_handle_t, oh_handle_t, uint32_t, uint64_t);
/* Describes a kernel's parameter. They are numbered from 0. */
static inline oh_status_t oh_kernel_parameter(oh_handle_t device, oh_handle_t symbol, uint32_t index, oh_parameter_info_t *info) {
  return oh_raw_kernel_parameter(device, symbol, index, (uintptr_t)info);
}

OH_IMPORT_(kernel_attribute) oh_status_t oh_raw_kernel_attribute(oh_handle_t, oh_handle_t, uint32_t, uint64_t);
/* Returns a kernel's attribute, given the number of a `CUfunction_attribute`. NVIDIA's GPUs and
 * the simulator have these. Fails with `NotFound` if the device does not know the attribute. */
static inline oh_status_t oh_kernel_attribute(oh_handle_t device, oh_handle_t symbol, uint32_t attribute, uint32_t *value) {
  return oh_raw_kernel_attribute(device, symbol, attribute, (uintptr_t)value);
}

OH_IMPORT_(device_attribute) oh_status_t oh_raw_device_attribute(oh_handle_t, uint32_t, uint64_t);
/* Like `kernel_attribute`, but for the device, given the number of a `CUdevice_attribute`. */
static inline oh_status_t oh_device_attribute(oh_handle_t device, uint32_t attribute, uint32_t *value) {
  return oh_raw_device_attribute(device, attribute, (uintptr_t)value);
}

OH_IMPORT_(memory_available) oh_status_t oh_raw_memory_available(oh_handle_t, uint64_t);
/* Returns how many bytes of the run's device memory are still unused. */
static inline oh_status_t oh_memory_available(oh_handle_t device, uint64_t *bytes) {
  return oh_raw_memory_available(device, (uintptr_t)bytes);
}

OH_IMPORT_(memory_allocate) oh_status_t oh_raw_memory_allocate(oh_handle_t, uint64_t, uint64_t);
/* Allocates device memory, aligned to 256 bytes and not cleared. */
static inline oh_status_t oh_memory_allocate(oh_handle_t device, uint64_t length, oh_device_address_t *address) {
  return oh_raw_memory_allocate(device, length, (uintptr_t)address);
}

OH_IMPORT_(memory_allocate_named) oh_status_t oh_raw_memory_allocate_named(oh_handle_t, uint64_t, uint64_t);
/* Like `memory_allocate`, but takes the length, a name and a source location from an item, whose
 * other fields are 0. The table lists the allocation until it is freed, and findings cover its
 * use. */
static inline oh_status_t oh_memory_allocate_named(oh_handle_t device, const oh_map_item_t *item, oh_device_address_t *address) {
  return oh_raw_memory_allocate_named(device, (uintptr_t)item, (uintptr_t)address);
}

OH_IMPORT_(memory_free) oh_status_t oh_raw_memory_free(oh_handle_t, oh_device_address_t);
/* Frees an allocation, unless it is associated. Posted work may still use it. */
static inline oh_status_t oh_memory_free(oh_handle_t device, oh_device_address_t address) {
  return oh_raw_memory_free(device, address);
}

OH_IMPORT_(memory_unify) oh_status_t oh_raw_memory_unify(oh_handle_t, uint64_t);
/* Lets kernels use an item's range of guest memory in place, at its guest address, and lists it
 * under the item's name and source location. The item's other fields are 0. The module needs the
 * custom section `offhost.unified-memory`. */
static inline oh_status_t oh_memory_unify(oh_handle_t device, const oh_map_item_t *item) {
  return oh_raw_memory_unify(device, (uintptr_t)item);
}

OH_IMPORT_(memory_unify_all) oh_status_t oh_raw_memory_unify_all(oh_handle_t);
/* Like `memory_unify`, for all of the guest's memory, however it grows. From then on a map item
 * that is absent gets no mapping, unless it has the flag `CLOSE`. */
static inline oh_status_t oh_memory_unify_all(oh_handle_t device) {
  return oh_raw_memory_unify_all(device);
}

OH_IMPORT_(memory_separate) oh_status_t oh_raw_memory_separate(oh_handle_t, uint64_t);
/* Waits for all work, and takes back the range that `memory_unify` gave at `begin`. */
static inline oh_status_t oh_memory_separate(oh_handle_t device, uint64_t begin) {
  return oh_raw_memory_separate(device, begin);
}

OH_IMPORT_(copy_to_device) oh_status_t oh_raw_copy_to_device(oh_handle_t, oh_handle_t, oh_device_address_t, uint64_t, uint64_t);
/* Copies from the guest. The source can be reused as soon as the call returns. */
static inline oh_status_t oh_copy_to_device(oh_handle_t device, oh_handle_t queue, oh_device_address_t destination, const void *source, uint64_t length) {
  return oh_raw_copy_to_device(device, queue, destination, (uintptr_t)source, length);
}

OH_IMPORT_(copy_from_device) oh_status_t oh_raw_copy_from_device(oh_handle_t, oh_handle_t, uint64_t, oh_device_address_t, uint64_t);
/* Waits for the queue, and copies to the guest. */
static inline oh_status_t oh_copy_from_device(oh_handle_t device, oh_handle_t queue, void *destination, oh_device_address_t source, uint64_t length) {
  return oh_raw_copy_from_device(device, queue, (uintptr_t)destination, source, length);
}

OH_IMPORT_(copy_named) oh_status_t oh_raw_copy_named(oh_handle_t, oh_handle_t, uint64_t, oh_device_address_t);
/* Copies an item's range to `address` or from it, as its flag `TO` or `FROM` says, and counts
 * the copy under the item's source location. */
static inline oh_status_t oh_copy_named(oh_handle_t device, oh_handle_t queue, const oh_map_item_t *item, oh_device_address_t address) {
  return oh_raw_copy_named(device, queue, (uintptr_t)item, address);
}

OH_IMPORT_(copy_within_device) oh_status_t oh_raw_copy_within_device(oh_handle_t, oh_handle_t, oh_device_address_t, oh_device_address_t, uint64_t);
/* Posts a copy between two ranges of one device that do not overlap. */
static inline oh_status_t oh_copy_within_device(oh_handle_t device, oh_handle_t queue, oh_device_address_t destination, oh_device_address_t source, uint64_t length) {
  return oh_raw_copy_within_device(device, queue, destination, source, length);
}

OH_IMPORT_(copy_between_devices) oh_status_t oh_raw_copy_between_devices(oh_handle_t, oh_handle_t, oh_device_address_t, oh_handle_t, oh_handle_t, oh_device_address_t, uint64_t);
/* Waits for the source's queue, and copies to another device. */
static inline oh_status_t oh_copy_between_devices(oh_handle_t device, oh_handle_t queue, oh_device_address_t destination, oh_handle_t source_device, oh_handle_t source_queue, oh_device_address_t source, uint64_t length) {
  return oh_raw_copy_between_devices(device, queue, destination, source_device, source_queue, source, length);
}

OH_IMPORT_(memory_fill) oh_status_t oh_raw_memory_fill(oh_handle_t, oh_handle_t, oh_device_address_t, uint32_t, uint64_t);
/* Posts a fill that sets every byte of a range to `byte`. */
static inline oh_status_t oh_memory_fill(oh_handle_t device, oh_handle_t queue, oh_device_address_t destination, uint32_t byte, uint64_t length) {
  return oh_raw_memory_fill(device, queue, destination, byte, length);
}

OH_IMPORT_(map_enter) oh_status_t oh_raw_map_enter(oh_handle_t, oh_handle_t, uint64_t, uint32_t);
/* Maps a list of ranges, as one step. */
static inline oh_status_t oh_map_enter(oh_handle_t device, oh_handle_t queue, const oh_map_item_t *items, uint32_t count) {
  return oh_raw_map_enter(device, queue, (uintptr_t)items, count);
}

OH_IMPORT_(map_exit) oh_status_t oh_raw_map_exit(oh_handle_t, oh_handle_t, uint64_t, uint32_t);
/* Releases a list of ranges, as one step. */
static inline oh_status_t oh_map_exit(oh_handle_t device, oh_handle_t queue, const oh_map_item_t *items, uint32_t count) {
  return oh_raw_map_exit(device, queue, (uintptr_t)items, count);
}

OH_IMPORT_(map_update) oh_status_t oh_raw_map_update(oh_handle_t, oh_handle_t, uint64_t, uint32_t);
/* Copies the mapped ranges of a list: first those with `TO`, then those with `FROM`. */
static inline oh_status_t oh_map_update(oh_handle_t device, oh_handle_t queue, const oh_map_item_t *items, uint32_t count) {
  return oh_raw_map_update(device, queue, (uintptr_t)items, count);
}

OH_IMPORT_(map_look_up) oh_status_t oh_raw_map_look_up(oh_handle_t, uint64_t, uint64_t, uint64_t);
/* Reports whether a range is mapped fully, partly or not at all. */
static inline oh_status_t oh_map_look_up(oh_handle_t device, uint64_t begin, uint64_t length, oh_mapping_info_t *info) {
  return oh_raw_map_look_up(device, begin, length, (uintptr_t)info);
}

OH_IMPORT_(map_translate) oh_status_t oh_raw_map_translate(oh_handle_t, uint64_t, uint64_t);
/* Returns the device address for a guest pointer that lies in a mapping, or between a mapping
 * and its `base`. Any other pointer keeps its value. */
static inline oh_status_t oh_map_translate(oh_handle_t device, uint64_t pointer, oh_device_address_t *address) {
  return oh_raw_map_translate(device, pointer, (uintptr_t)address);
}

OH_IMPORT_(map_associate) oh_status_t oh_raw_map_associate(oh_handle_t, uint64_t, oh_device_address_t);
/* Maps a range, with an infinite count, onto part of an allocation. */
static inline oh_status_t oh_map_associate(oh_handle_t device, const oh_map_item_t *item, oh_device_address_t address) {
  return oh_raw_map_associate(device, (uintptr_t)item, address);
}

OH_IMPORT_(map_disassociate) oh_status_t oh_raw_map_disassociate(oh_handle_t, uint64_t);
/* Removes the association that starts at `begin`, unless it is held. */
static inline oh_status_t oh_map_disassociate(oh_handle_t device, uint64_t begin) {
  return oh_raw_map_disassociate(device, begin);
}

OH_IMPORT_(map_bind_global) oh_status_t oh_raw_map_bind_global(oh_handle_t, uint64_t, oh_handle_t);
/* Maps a range, with an infinite count, onto a global of the same length. Nothing is copied. */
static inline oh_status_t oh_map_bind_global(oh_handle_t device, const oh_map_item_t *item, oh_handle_t symbol) {
  return oh_raw_map_bind_global(device, (uintptr_t)item, symbol);
}

OH_IMPORT_(queue_create) oh_status_t oh_raw_queue_create(oh_handle_t, uint64_t);
/* Creates a queue. Work on one queue takes effect in order. Copies to and from a mapping are
 * also ordered with the work of all other queues. */
static inline oh_status_t oh_queue_create(oh_handle_t device, oh_handle_t *queue) {
  return oh_raw_queue_create(device, (uintptr_t)queue);
}

OH_IMPORT_(queue_destroy) oh_status_t oh_raw_queue_destroy(oh_handle_t, oh_handle_t);
/* Destroys a queue. Its work still finishes. */
static inline oh_status_t oh_queue_destroy(oh_handle_t device, oh_handle_t queue) {
  return oh_raw_queue_destroy(device, queue);
}

OH_IMPORT_(queue_wait) oh_status_t oh_raw_queue_wait(oh_handle_t, oh_handle_t);
/* Waits for all work that was posted to a queue. */
static inline oh_status_t oh_queue_wait(oh_handle_t device, oh_handle_t queue) {
  return oh_raw_queue_wait(device, queue);
}

OH_IMPORT_(queue_wait_event) oh_status_t oh_raw_queue_wait_event(oh_handle_t, oh_handle_t, oh_handle_t);
/* Makes a queue's later work wait until a recorded event is reached. */
static inline oh_status_t oh_queue_wait_event(oh_handle_t device, oh_handle_t queue, oh_handle_t event) {
  return oh_raw_queue_wait_event(device, queue, event);
}

OH_IMPORT_(event_create) oh_status_t oh_raw_event_create(oh_handle_t, uint64_t);
/* Creates an event. */
static inline oh_status_t oh_event_create(oh_handle_t device, oh_handle_t *event) {
  return oh_raw_event_create(device, (uintptr_t)event);
}

OH_IMPORT_(event_destroy) oh_status_t oh_raw_event_destroy(oh_handle_t, oh_handle_t);
/* Destroys an event. */
static inline oh_status_t oh_event_destroy(oh_handle_t device, oh_handle_t event) {
  return oh_raw_event_destroy(device, event);
}

OH_IMPORT_(event_record) oh_status_t oh_raw_event_record(oh_handle_t, oh_handle_t, oh_handle_t);
/* Records an event after all work that has been posted to a queue. */
static inline oh_status_t oh_event_record(oh_handle_t device, oh_handle_t queue, oh_handle_t event) {
  return oh_raw_event_record(device, queue, event);
}

OH_IMPORT_(event_query) oh_status_t oh_raw_event_query(oh_handle_t, oh_handle_t, uint64_t);
/* Returns 1 if a recorded event has been reached, else 0. */
static inline oh_status_t oh_event_query(oh_handle_t device, oh_handle_t event, uint32_t *reached) {
  return oh_raw_event_query(device, event, (uintptr_t)reached);
}

OH_IMPORT_(event_wait) oh_status_t oh_raw_event_wait(oh_handle_t, oh_handle_t);
/* Waits until a recorded event is reached. */
static inline oh_status_t oh_event_wait(oh_handle_t device, oh_handle_t event) {
  return oh_raw_event_wait(device, event);
}

OH_IMPORT_(event_elapsed) oh_status_t oh_raw_event_elapsed(oh_handle_t, oh_handle_t, oh_handle_t, uint64_t);
/* Waits for two recorded events, and returns the time between them by the device's clock. It is
 * 0 if `end` came first. */
static inline oh_status_t oh_event_elapsed(oh_handle_t device, oh_handle_t start, oh_handle_t end, uint64_t *nanoseconds) {
  return oh_raw_event_elapsed(device, start, end, (uintptr_t)nanoseconds);
}

OH_IMPORT_(kernel_launch) oh_status_t oh_raw_kernel_launch(oh_handle_t, oh_handle_t, uint64_t);
/* Posts a kernel launch. The call waits only if it has the flag `WAIT`, or if its map list
 * copies from the device. */
static inline oh_status_t oh_kernel_launch(oh_handle_t device, oh_handle_t queue, const oh_launch_t *launch) {
  return oh_raw_kernel_launch(device, queue, (uintptr_t)launch);
}

OH_IMPORT_(service_next) oh_status_t oh_raw_service_next(uint64_t);
/* Waits for all work on the devices, and then for the next request. The first call tells the
 * agent that the service has started. It fails while a request is unanswered. */
static inline oh_status_t oh_service_next(oh_request_info_t *request) {
  return oh_raw_service_next((uintptr_t)request);
}

OH_IMPORT_(service_read) oh_status_t oh_raw_service_read(uint64_t, uint64_t, uint64_t, uint64_t);
/* Copies up to the given lengths of the unanswered request's arguments and body. */
static inline oh_status_t oh_service_read(void *arguments, uint64_t arguments_length, void *body, uint64_t body_length) {
  return oh_raw_service_read((uintptr_t)arguments, arguments_length, (uintptr_t)body, body_length);
}

OH_IMPORT_(service_reply) oh_status_t oh_raw_service_reply(uint32_t, uint64_t, uint64_t);
/* Waits for all work on the devices, and answers the request. The caller gets the bytes, and
 * `status` (0 to 255) as the exit status. If the call fails, for example because the reply is
 * too long or a device was lost, the request stays unanswered. */
static inline oh_status_t oh_service_reply(uint32_t status, const void *reply, uint64_t length) {
  return oh_raw_service_reply(status, (uintptr_t)reply, length);
}

#endif
