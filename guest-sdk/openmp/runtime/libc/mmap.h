/* Keeps a shared mapping of a file, which is only a copy, in step with the guest's reads and writes of that file. */
#ifndef OFFHOST_MMAP_H
#define OFFHOST_MMAP_H

#include <stdint.h>

#include "descriptors.h"

enum : uint64_t { TO_THE_END = INT64_MAX };

bool offhost_has_shared_mappings(void);

/* Call the first before reading a range of a file, and the second after writing one. Both return WASI's error. */
int offhost_flush_mappings(const struct file *, uint64_t offset, uint64_t length);
int offhost_refresh_mappings(const struct file *, uint64_t offset, uint64_t length);

#endif
