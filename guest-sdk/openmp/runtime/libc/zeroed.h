#ifndef OFFHOST_ZEROED_H
#define OFFHOST_ZEROED_H

#include <stddef.h>

/* Like `calloc`, with an alignment that is a power of two. */
void *offhost_allocate_zeroed(size_t alignment, size_t bytes);

#endif
