/* The memory ranges that the runtime knows. As with unified addressing, a pointer's value says which device it belongs
 * to. */
#ifndef OFFHOST_CUDA_MEMORY_H
#define OFFHOST_CUDA_MEMORY_H

#include "devices.h"

enum block_kind { BLOCK_ALLOCATED, BLOCK_VARIABLE, BLOCK_PINNED, BLOCK_REGISTERED };

struct block {
  uint64_t begin, length;
  enum block_kind kind;
  /* For host memory, this is the device that was current when it was pinned. */
  struct device *device;
  const char *name;
};

static inline bool is_on_device(const struct block *block) { return block && block->kind <= BLOCK_VARIABLE; }

/* Returns the block that contains an address, or null for the guest's ordinary memory. */
const struct block *offhost_cuda_block(const void *);

/* The new block must not overlap any other. */
cudaError_t offhost_cuda_add_block(struct block);

/* Finds a `__device__` or `__constant__` variable on the current device. */
cudaError_t offhost_cuda_variable(const void *symbol, char **address, size_t *bytes);

#endif
