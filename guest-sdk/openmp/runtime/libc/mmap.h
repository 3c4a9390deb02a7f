/* What keeps a shared mapping of a file, which is a copy, in step with the guest's reads and writes. */
#ifndef OFFHOST_MMAP_H
#define OFFHOST_MMAP_H

#include <stdint.h>

#include "descriptors.h"

enum : uint64_t { TO_THE_END = INT64_MAX };

bool offhost_has_shared_mappings(void);

/* Both give WASI's error. The first comes before a read of the range, and the second after a write. */
int offhost_flush_mappings(const struct file *, uint64_t offset, uint64_t length);
int offhost_refresh_mappings(const struct file *, uint64_t offset, uint64_t length);

#endif
