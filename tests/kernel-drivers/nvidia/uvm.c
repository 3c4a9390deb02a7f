// The requests on /dev/nvidia-uvm, which manages the GPU's address space.
//
// libcuda clears each request's status beforehand, so one that is ignored here has succeeded.

#include <stdlib.h>

#include "fake.h"

enum { MAP_EXTERNAL_ALLOCATION = 33, PAGEABLE_ACCESS = 39, PAGEABLE_ACCESS_ON_GPU = 70 };

typedef struct {
  u64 address, length, offset;
  struct {
    u8 uuid[16];
    u32 attributes[5];
  } gpus[256];
  u64 gpu_count;
  int control_file;
  Handle client, memory;
} MapExternalAllocation;

typedef struct {
  bool allowed;
} PageableAccess;

typedef struct {
  u8 uuid[16];
  bool allowed;
} PageableAccessOnGpu;

void uvm_request(u32 number, void *parameters) {
  switch (number) {
    case MAP_EXTERNAL_ALLOCATION: {
      MapExternalAllocation *map = parameters;
      map_for_gpu(find_object(map->memory), map->offset, map->length, map->address);
      break;
    }
    case PAGEABLE_ACCESS: ((PageableAccess *)parameters)->allowed = pageable_access; break;
    case PAGEABLE_ACCESS_ON_GPU:
      ((PageableAccessOnGpu *)parameters)->allowed = pageable_access;
      break;
  }
}

// What is mapped from this node has the same address for the GPU as for the CPU.
void uvm_mapped(void *address, u64 length) {
  Object *memory = calloc(1, sizeof *memory);
  if (allocate_memory(memory, length) != OK) give_up("out of memory");
  map_for_cpu(memory, 0, length, address);
  map_for_gpu(memory, 0, length, (u64)address);
}
