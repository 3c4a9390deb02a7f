// A fake of NVIDIA's kernel driver, just large enough for the real libcuda to run on it.
//
// It is a library that a program loads ahead of libc. It does nothing until the program opens one
// of the nodes that `populate` made. Copies, fills and semaphores work, but no GPU code runs.
//
// The structures follow the interface of NVIDIA's open kernel modules, version 595.45.04. Most of
// them end after the last field that matters here.

#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The program must see only the functions of libc that the fake replaces.
#pragma GCC visibility push(hidden)

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

// libcuda's name for an object of the driver.
typedef u32 Handle;

typedef enum {
  OK = 0,
  INSUFFICIENT_PERMISSIONS = 0x1b,
  NO_MEMORY = 0x51,
} Status;

enum Class {
  CLASS_SYSTEM_MEMORY = 0x3e,
  CLASS_DEVICE_MEMORY = 0x40,
  CLASS_PINNED_MEMORY = 0x71,
  CLASS_OS_EVENT = 0x79,
  CLASS_DEVICE = 0x80,
  CLASS_STATISTICS = 0xde,
  CLASS_DOORBELL = 0xc661,
  CLASS_CHANNEL = 0xc86f,
  CLASS_COPY_ENGINE = 0xc8b5,
  CLASS_COMPUTE_ENGINE = 0xcbc0,
};

typedef struct {
  u64 address, length;
} Range;

// nodes.c: the files in /dev.

enum { MAX_FILES = 1024 };

// It guards all of the fake's state.
extern pthread_mutex_t lock;

bool node_is_open(u32 minor);
// Finds the descriptor that `open` gave for a node, of which `file` may be a duplicate, or -1.
int original_node(int file);
// Ends the process, because libcuda would otherwise wait for ever for what the fake cannot do.
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

// gpus.c: the machine that `populate` described.

enum { MAX_GPUS = 32 };
#define GPU_MEMORY (16ul << 30)

typedef struct {
  u32 id, bus, minor;
  char name[64];
  u8 uuid[16];
} Gpu;

extern Gpu gpus[MAX_GPUS];
extern u32 gpu_count;
extern bool exclusive_process, pageable_access;

void find_gpus(void);

// objects.c: what libcuda has asked the driver to make.

typedef struct Object {
  struct Object *next;
  Handle handle;
  enum Class class;
  const Gpu *gpu;
  // The rest is for objects that hold memory. Bytes past `initialized` have never been used.
  u8 *bytes;
  u64 size, initialized;
} Object;

Object *find_object(Handle handle);
Status create_object(Handle parent, Handle *handle, enum Class class, void *parameters);
void destroy_object(Handle handle);

// memory.c: memory, and the addresses at which the GPU and the CPU see it.

Status allocate_memory(Object *memory, u64 size);
void free_memory(Object *memory);
u64 available_memory(const Gpu *gpu);
void *map_for_cpu(Object *memory, u64 offset, u64 length, void *place);
void map_for_gpu(Object *memory, u64 offset, u64 length, u64 address);
void read_gpu(void *to, u64 from, u64 length);
void write_gpu(u64 to, const void *from, u64 length);
void copy_gpu(Range to, u64 from);
void fill_gpu(Range to, u32 value, u32 value_size);

// escapes.c, driver_facts.c, gpu_facts.c and uvm.c: the requests that come by `ioctl`.

void escape(u32 number, void *parameters);
void describe_driver(u32 command, void *parameters);
void describe_gpu(const Gpu *gpu, u32 command, void *parameters);
void uvm_request(u32 number, void *parameters);
void uvm_mapped(void *address, u64 length);

// Tells nodes.c what the next `mmap` of a file is to show.
void offer_mapping(int file, Object *memory, u64 offset);

// interrupts.c: how libcuda is woken.

void listen_for_interrupts(int file);
void stop_listening(int file);
void raise_interrupt(void);

// channels.c: the command queues, which feed the engines in engines.h.

void open_channel(Handle handle, const void *parameters);
void close_channel(Handle handle);

#pragma GCC visibility pop
