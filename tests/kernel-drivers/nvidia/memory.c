// Memory, and the addresses at which the CPU and the GPU see it.
//
// All of it is shared and anonymous. Such memory can be mapped twice, costs nothing until it is
// touched, and like a real GPU's does not count towards RLIMIT_DATA.

#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "fake.h"

// New device memory holds this, so that a test can tell whether anything has cleared it.
enum { STALE_BYTE = 0xcd };

typedef struct Mapping {
  struct Mapping *next;
  Object *memory;
  u64 offset, length, address;
} Mapping;

// CUDA gives all of a process's GPUs one address space.
static Mapping *mappings;
static u64 in_use[MAX_GPUS];

u64 available_memory(const Gpu *gpu) { return GPU_MEMORY - in_use[gpu - gpus]; }

Status allocate_memory(Object *memory, u64 size) {
  bool on_device = memory->class == CLASS_DEVICE_MEMORY;
  if (on_device && size > available_memory(memory->gpu)) return NO_MEMORY;
  int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
  memory->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory->bytes == MAP_FAILED) return NO_MEMORY;
  memory->size = size;
  memory->initialized = on_device ? 0 : size;
  if (on_device) in_use[memory->gpu - gpus] += size;
  return OK;
}

static void remove_mapping(Mapping **link) {
  Mapping *mapping = *link;
  *link = mapping->next;
  free(mapping);
}

void free_memory(Object *memory) {
  for (Mapping **link = &mappings; *link;) {
    if ((*link)->memory == memory) {
      remove_mapping(link);
    } else {
      link = &(*link)->next;
    }
  }
  if (memory->class == CLASS_DEVICE_MEMORY) in_use[memory->gpu - gpus] -= memory->size;
  if (memory->class != CLASS_PINNED_MEMORY) munmap(memory->bytes, memory->size);
}

void *map_for_cpu(Object *memory, u64 offset, u64 length, void *place) {
  // libcuda keeps its queues in such memory, and counts on zeros there.
  memory->initialized = memory->size;
  // An old length of 0 asks for a second view of the same pages.
  return mremap(memory->bytes + offset, 0, length, MREMAP_MAYMOVE | MREMAP_FIXED, place);
}

void map_for_gpu(Object *memory, u64 offset, u64 length, u64 address) {
  Mapping *mapping = malloc(sizeof *mapping);
  *mapping = (Mapping){mappings, memory, offset, length, address};
  mappings = mapping;
}

// Finds the bytes at an address, and cuts `length` to as many as lie together there.
static u8 *reach(u64 address, u64 *length) {
  Mapping *mapping = mappings;
  while (mapping && address - mapping->address >= mapping->length) mapping = mapping->next;
  if (!mapping) give_up("nothing is mapped at %#lx", address);
  *length = MIN(*length, mapping->address + mapping->length - address);

  Object *memory = mapping->memory;
  u64 start = mapping->offset + address - mapping->address, end = start + *length;
  if (end > memory->initialized) {
    memset(memory->bytes + memory->initialized, STALE_BYTE, end - memory->initialized);
    memory->initialized = end;
  }
  return memory->bytes + start;
}

void read_gpu(void *to, u64 from, u64 length) {
  for (u64 done = 0, part; (part = length - done); done += part) {
    const u8 *bytes = reach(from + done, &part);
    memcpy((u8 *)to + done, bytes, part);
  }
}

void write_gpu(u64 to, const void *from, u64 length) {
  for (u64 done = 0, part; (part = length - done); done += part) {
    u8 *bytes = reach(to + done, &part);
    memmove(bytes, (const u8 *)from + done, part);
  }
}

void copy_gpu(Range to, u64 from) {
  for (u64 done = 0, part; (part = to.length - done); done += part) {
    const u8 *bytes = reach(from + done, &part);
    write_gpu(to.address + done, bytes, part);
  }
}

void fill_gpu(Range to, u32 value, u32 value_size) {
  u8 pattern[4096];
  for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = value >> (i % value_size * 8);
  for (u64 done = 0; done < to.length; done += sizeof pattern) {
    write_gpu(to.address + done, pattern, MIN(sizeof pattern, to.length - done));
  }
}
