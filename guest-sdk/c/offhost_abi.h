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

/* What every call returns. After anything but `Ok`, `last_error` has the cause in words. */
typedef uint32_t oh_status_t;
enum {
  /* The call succeeded. */
  OH_STATUS_OK = 0,
  /* A value, flag or record makes no sense for this call. */
  OH_STATUS_INVALID_ARGUMENT = 1,
  /* The handle was never given out, or what it named is gone. */
  OH_STATUS_INVALID_HANDLE = 2,
  /* A range lies outside guest memory, or outside the device memory that it names. */
  OH_STATUS_OUT_OF_BOUNDS = 3,
  /* Device memory, or the run's share of it, is used up. */
  OH_STATUS_OUT_OF_MEMORY = 4,
  /* The call goes past one of offhost's stated limits. */
  OH_STATUS_LIMIT_EXCEEDED = 5,
  /* A range partly overlaps a mapping or another item of its list. */
  OH_STATUS_OVERLAP = 6,
  /* A range that must be mapped is not. */
  OH_STATUS_NOT_PRESENT = 7,
  /* Something still depends on what the call would remove or replace. */
  OH_STATUS_IN_USE = 8,
  /* The image is damaged, or the device would not load it. */
  OH_STATUS_INVALID_IMAGE = 9,
  /* Nothing on offer was built for this device. */
  OH_STATUS_NO_MATCHING_IMAGE = 10,
  /* There is no such symbol or device. */
  OH_STATUS_NOT_FOUND = 11,
  /* The device could not be started. */
  OH_STATUS_DEVICE_UNAVAILABLE = 12,
  /* The device's process has ended. Its table and handles are void; it can be opened afresh. */
  OH_STATUS_DEVICE_LOST = 13,
};

/* The back end that serves a device. */
typedef uint32_t oh_device_kind_t;
enum {
  /* The machine's own cores, in an address space of their own. */
  OH_DEVICE_CPU = 1,
  /* An NVIDIA GPU. */
  OH_DEVICE_CUDA = 2,
  /* An AMD GPU. */
  OH_DEVICE_HSA = 3,
};

/* What a symbol is. */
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
  /* The device address of a copy, outside the table and for this launch only, of the `length`
   * bytes at guest address `value`. */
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
};

/* What a map item asks for. With no flag it allocates on entry and releases on exit. */
typedef uint32_t oh_map_flags_t;
enum {
  /* Copy to the device when the mapping is created, or on an update. */
  OH_MAP_TO = 1,
  /* Copy from the device when the mapping ends, or on an update. */
  OH_MAP_FROM = 2,
  /* Copy whatever the counts are. */
  OH_MAP_ALWAYS = 4,
  /* On exit, set the dynamic count to 0. */
  OH_MAP_DELETE = 8,
  /* Fail unless the range is already mapped. */
  OH_MAP_PRESENT = 16,
  /* Move the hold count instead of the dynamic count. Not with `DELETE`. */
  OH_MAP_HOLD = 32,
  /* If the range overlaps exactly one mapping, use that mapping. */
  OH_MAP_IMPLICIT = 64,
  /* Its copies do not wait for the kernels of other queues. The guest orders those itself. */
  OH_MAP_UNORDERED = 128,
};

/* How a launch is made. */
typedef uint32_t oh_launch_flags_t;
enum {
  /* Return only when the queue has finished. */
  OH_LAUNCH_WAIT = 1,
  /* Enter the list, and leave its exit to a later `map_exit`. So no copy back is waited for. */
  OH_LAUNCH_STAY_MAPPED = 2,
};

/* How a range lies to the table. With no flag it is not mapped. */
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
  /* Cores, or multiprocessors. */
  uint32_t compute_units;
  /* The most threads in one block. */
  uint32_t max_block_threads;
  /* The most block-shared bytes, static and dynamic together. */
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
  /* Where a global lives. */
  oh_device_address_t address;
  /* The bytes of a global, or of a kernel's packed arguments. */
  uint64_t length;
  /* The number of a kernel's parameters, or 0xFFFFFFFF where the image does not list them. */
  uint32_t parameter_count;
  /* The most threads in one block of a kernel. */
  uint32_t max_block_threads;
  /* The most dynamic block-shared bytes of a kernel. */
  uint32_t max_shared_bytes;
  /* The only block that a kernel was compiled for; or zeros, if it takes any. */
  uint32_t required_block[3];
} oh_symbol_info_t;

/* One parameter of a kernel. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* Where it lies in the packed arguments. That differs between devices. */
  uint32_t offset;
  /* The bytes that its argument must have. */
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
  /* The bytes of `name`; 0 for none. */
  uint32_t name_length;
  /* The bytes of `file`; 0 for none. */
  uint32_t file_length;
  /* The line in `file`. */
  uint32_t line;
  /* A power of two that divides a new mapping's device address; or 0, to keep the guest
   * address's alignment up to 64 bytes. */
  uint32_t alignment;
} oh_map_item_t;

/* The answer to a look-up. All is 0 where the range is not mapped. */
typedef struct {
  /* The size of this record in bytes. */
  uint32_t size;
  /* How the range lies to the first mapping that it overlaps. */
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
  /* The bytes at `value`, where that is a guest address. */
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
  /* The blocks in each dimension; none is 0. */
  uint32_t grid[3];
  /* The threads of one block in each dimension; none is 0. */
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
  /* 1; or 0 if no more requests will come, and the guest should exit. */
  uint32_t arrived;
  /* The bytes of its arguments, which are UTF-8 and each end in a zero byte. */
  uint64_t arguments_length;
  /* The bytes of its body. */
  uint64_t body_length;
} oh_request_info_t;

OH_IMPORT_(last_error) oh_status_t oh_raw_last_error(uint64_t, uint64_t, uint64_t);
/* Copies up to `capacity` bytes of the last failure's message, in UTF-8, and gives its whole
 * length. */
static inline oh_status_t oh_last_error(void *buffer, uint64_t capacity, uint64_t *length) {
  return oh_raw_last_error((uintptr_t)buffer, capacity, (uintptr_t)length);
}

OH_IMPORT_(path_not_granted) oh_status_t oh_raw_path_not_granted(uint64_t, uint64_t);
/* Says that the guest wanted a path that no granted folder holds. If the guest then fails, the
 * run's report names the folder that it lacks. A relative path starts at `/`. */
static inline oh_status_t oh_path_not_granted(const void *path, uint64_t length) {
  return oh_raw_path_not_granted((uintptr_t)path, length);
}

OH_IMPORT_(device_list) oh_status_t oh_raw_device_list(uint64_t);
/* Gives the number of devices that the run was granted. They are numbered from 0. */
static inline oh_status_t oh_device_list(uint32_t *count) {
  return oh_raw_device_list((uintptr_t)count);
}

OH_IMPORT_(device_info) oh_status_t oh_raw_device_info(uint32_t, uint64_t);
/* Describes a granted device, open or not. */
static inline oh_status_t oh_device_info(uint32_t index, oh_device_info_t *info) {
  return oh_raw_device_info(index, (uintptr_t)info);
}

OH_IMPORT_(device_open) oh_status_t oh_raw_device_open(uint32_t, uint64_t);
/* Starts a device with an empty table. Fails while it is open, unless it was lost. */
static inline oh_status_t oh_device_open(uint32_t index, oh_handle_t *device) {
  return oh_raw_device_open(index, (uintptr_t)device);
}

OH_IMPORT_(device_close) oh_status_t oh_raw_device_close(oh_handle_t);
/* Waits for all work, runs its programs' destructors, and ends a device with its memory and
 * handles. A fault that the guest has not seen by then fails the run. */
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
/* Gives 1 if the program's image has a symbol of this `SymbolKind` and name, else 0. */
static inline oh_status_t oh_symbol_has(oh_handle_t device, oh_handle_t program, uint32_t kind, const void *name, uint64_t length, uint32_t *found) {
  return oh_raw_symbol_has(device, program, kind, (uintptr_t)name, length, (uintptr_t)found);
}

OH_IMPORT_(symbol_get) oh_status_t oh_raw_symbol_get(oh_handle_t, oh_handle_t, uint32_t, uint64_t, uint64_t, uint64_t);
/* Finds a symbol. The same `SymbolKind` and name always give the same handle. A C++ symbol also
 * goes by its demangled name, with or without its parameters and template arguments, where that
 * is unambiguous. */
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
/* Gives what NVIDIA's driver knows of a kernel, by the number of a `CUfunction_attribute`. The
 * simulator answers too. What a device does not know is `NotFound`. */
static inline oh_status_t oh_kernel_attribute(oh_handle_t device, oh_handle_t symbol, uint32_t attribute, uint32_t *value) {
  return oh_raw_kernel_attribute(device, symbol, attribute, (uintptr_t)value);
}

OH_IMPORT_(device_attribute) oh_status_t oh_raw_device_attribute(oh_handle_t, uint32_t, uint64_t);
/* The same for the device, by the number of a `CUdevice_attribute`. */
static inline oh_status_t oh_device_attribute(oh_handle_t device, uint32_t attribute, uint32_t *value) {
  return oh_raw_device_attribute(device, attribute, (uintptr_t)value);
}

OH_IMPORT_(memory_available) oh_status_t oh_raw_memory_available(oh_handle_t, uint64_t);
/* Gives the bytes that the run has yet to use of its memory on the device. */
static inline oh_status_t oh_memory_available(oh_handle_t device, uint64_t *bytes) {
  return oh_raw_memory_available(device, (uintptr_t)bytes);
}

OH_IMPORT_(memory_allocate) oh_status_t oh_raw_memory_allocate(oh_handle_t, uint64_t, uint64_t);
/* Allocates device memory, aligned to 256 bytes and not cleared. */
static inline oh_status_t oh_memory_allocate(oh_handle_t device, uint64_t length, oh_device_address_t *address) {
  return oh_raw_memory_allocate(device, length, (uintptr_t)address);
}

OH_IMPORT_(memory_allocate_named) oh_status_t oh_raw_memory_allocate_named(oh_handle_t, uint64_t, uint64_t);
/* The same, with an item's length, name and place. The table lists it until it is freed, and
 * mistakes in its use are found. The item's other fields are 0. */
static inline oh_status_t oh_memory_allocate_named(oh_handle_t device, const oh_map_item_t *item, oh_device_address_t *address) {
  return oh_raw_memory_allocate_named(device, (uintptr_t)item, (uintptr_t)address);
}

OH_IMPORT_(memory_free) oh_status_t oh_raw_memory_free(oh_handle_t, oh_device_address_t);
/* Frees an allocation, unless it is associated. Posted work may still use it. */
static inline oh_status_t oh_memory_free(oh_handle_t device, oh_device_address_t address) {
  return oh_raw_memory_free(device, address);
}

OH_IMPORT_(copy_to_device) oh_status_t oh_raw_copy_to_device(oh_handle_t, oh_handle_t, oh_device_address_t, uint64_t, uint64_t);
/* Copies from the guest. The source has been read on return. */
static inline oh_status_t oh_copy_to_device(oh_handle_t device, oh_handle_t queue, oh_device_address_t destination, const void *source, uint64_t length) {
  return oh_raw_copy_to_device(device, queue, destination, (uintptr_t)source, length);
}

OH_IMPORT_(copy_from_device) oh_status_t oh_raw_copy_from_device(oh_handle_t, oh_handle_t, uint64_t, oh_device_address_t, uint64_t);
/* Waits for the queue, and copies to the guest. */
static inline oh_status_t oh_copy_from_device(oh_handle_t device, oh_handle_t queue, void *destination, oh_device_address_t source, uint64_t length) {
  return oh_raw_copy_from_device(device, queue, (uintptr_t)destination, source, length);
}

OH_IMPORT_(copy_named) oh_status_t oh_raw_copy_named(oh_handle_t, oh_handle_t, uint64_t, oh_device_address_t);
/* Copies an item's range to `address` or from it, as its one flag `TO` or `FROM` says, and
 * counts the copy at the item's place. */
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
/* Posts the setting of every byte of a range to `byte`. */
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
/* Says how a range lies to the table. */
static inline oh_status_t oh_map_look_up(oh_handle_t device, uint64_t begin, uint64_t length, oh_mapping_info_t *info) {
  return oh_raw_map_look_up(device, begin, length, (uintptr_t)info);
}

OH_IMPORT_(map_translate) oh_status_t oh_raw_map_translate(oh_handle_t, uint64_t, uint64_t);
/* Gives the device address for a guest pointer that lies in a mapping, or between a mapping and
 * its `base`. Any other pointer keeps its value. */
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
/* Makes a queue. Work on one queue takes effect in order. A mapping's copies also keep their
 * order with the work of all other queues. */
static inline oh_status_t oh_queue_create(oh_handle_t device, oh_handle_t *queue) {
  return oh_raw_queue_create(device, (uintptr_t)queue);
}

OH_IMPORT_(queue_destroy) oh_status_t oh_raw_queue_destroy(oh_handle_t, oh_handle_t);
/* Gives up a queue. Its work still finishes. */
static inline oh_status_t oh_queue_destroy(oh_handle_t device, oh_handle_t queue) {
  return oh_raw_queue_destroy(device, queue);
}

OH_IMPORT_(queue_wait) oh_status_t oh_raw_queue_wait(oh_handle_t, oh_handle_t);
/* Waits for all that was posted to a queue. */
static inline oh_status_t oh_queue_wait(oh_handle_t device, oh_handle_t queue) {
  return oh_raw_queue_wait(device, queue);
}

OH_IMPORT_(queue_wait_event) oh_status_t oh_raw_queue_wait_event(oh_handle_t, oh_handle_t, oh_handle_t);
/* Holds back a queue's later work until a recorded event is reached. */
static inline oh_status_t oh_queue_wait_event(oh_handle_t device, oh_handle_t queue, oh_handle_t event) {
  return oh_raw_queue_wait_event(device, queue, event);
}

OH_IMPORT_(event_create) oh_status_t oh_raw_event_create(oh_handle_t, uint64_t);
/* Makes an event. */
static inline oh_status_t oh_event_create(oh_handle_t device, oh_handle_t *event) {
  return oh_raw_event_create(device, (uintptr_t)event);
}

OH_IMPORT_(event_destroy) oh_status_t oh_raw_event_destroy(oh_handle_t, oh_handle_t);
/* Gives up an event. */
static inline oh_status_t oh_event_destroy(oh_handle_t device, oh_handle_t event) {
  return oh_raw_event_destroy(device, event);
}

OH_IMPORT_(event_record) oh_status_t oh_raw_event_record(oh_handle_t, oh_handle_t, oh_handle_t);
/* Places an event after all that has been posted to a queue. */
static inline oh_status_t oh_event_record(oh_handle_t device, oh_handle_t queue, oh_handle_t event) {
  return oh_raw_event_record(device, queue, event);
}

OH_IMPORT_(event_query) oh_status_t oh_raw_event_query(oh_handle_t, oh_handle_t, uint64_t);
/* Gives 1 if a recorded event has been reached, else 0. */
static inline oh_status_t oh_event_query(oh_handle_t device, oh_handle_t event, uint32_t *reached) {
  return oh_raw_event_query(device, event, (uintptr_t)reached);
}

OH_IMPORT_(event_wait) oh_status_t oh_raw_event_wait(oh_handle_t, oh_handle_t);
/* Waits until a recorded event is reached. */
static inline oh_status_t oh_event_wait(oh_handle_t device, oh_handle_t event) {
  return oh_raw_event_wait(device, event);
}

OH_IMPORT_(event_elapsed) oh_status_t oh_raw_event_elapsed(oh_handle_t, oh_handle_t, oh_handle_t, uint64_t);
/* Waits for two recorded events, and gives the time between them by the device's clock. It is 0
 * if `end` came first. */
static inline oh_status_t oh_event_elapsed(oh_handle_t device, oh_handle_t start, oh_handle_t end, uint64_t *nanoseconds) {
  return oh_raw_event_elapsed(device, start, end, (uintptr_t)nanoseconds);
}

OH_IMPORT_(kernel_launch) oh_status_t oh_raw_kernel_launch(oh_handle_t, oh_handle_t, uint64_t);
/* Posts a kernel. It waits only if asked to, or if its list copies from the device. */
static inline oh_status_t oh_kernel_launch(oh_handle_t device, oh_handle_t queue, const oh_launch_t *launch) {
  return oh_raw_kernel_launch(device, queue, (uintptr_t)launch);
}

OH_IMPORT_(service_next) oh_status_t oh_raw_service_next(uint64_t);
/* Waits for all work on the devices, and then for the next request. The first call says that a
 * service has started. It fails while a request is unanswered. */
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
 * `status` (0 to 255) as the exit status. After a failure, as for bytes that are too many or a
 * device that was lost, the request is still unanswered. */
static inline oh_status_t oh_service_reply(uint32_t status, const void *reply, uint64_t length) {
  return oh_raw_service_reply(status, (uintptr_t)reply, length);
}

#endif
