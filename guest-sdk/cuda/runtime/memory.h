/* The ranges that the runtime knows. A pointer says by its value where it leads, as on a GPU. */
#ifndef OFFHOST_CUDA_MEMORY_H
#define OFFHOST_CUDA_MEMORY_H

#include "devices.h"

enum block_kind { BLOCK_ALLOCATED, BLOCK_VARIABLE, BLOCK_PINNED, BLOCK_REGISTERED };

struct block {
  uint64_t begin, length;
  enum block_kind kind;
  /* For host memory, the one that was current. */
  struct device *device;
  const char *name;
};

static inline bool is_on_device(const struct block *block) { return block && block->kind <= BLOCK_VARIABLE; }

/* The block that holds an address, or null for the guest's ordinary memory. */
const struct block *offhost_cuda_block(const void *);

/* It must overlap no other. */
cudaError_t offhost_cuda_add_block(struct block);

/* Where a `__device__` or `__constant__` variable lies on the current device. */
cudaError_t offhost_cuda_variable(const void *symbol, char **address, size_t *bytes);

#endif
