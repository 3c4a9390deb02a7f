/* Zeroed memory that takes no room until it is touched, as on Linux. Emscripten's `calloc` writes to all of it. */
#define _GNU_SOURCE
#include "zeroed.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

/* The heap never shrinks, so what lay past its end before an allocation has never been written. */
__attribute__((no_builtin)) static void *clear_below(char *unused, char *memory, size_t bytes) {
  if (memory && memory < unused)
    memset(memory, 0, bytes < (size_t)(unused - memory) ? bytes : (size_t)(unused - memory));
  return memory;
}

__attribute__((no_builtin)) void *offhost_allocate_zeroed(size_t alignment, size_t bytes) {
  char *unused = sbrk(0);
  return clear_below(unused, memalign(alignment, bytes), bytes);
}

/* It is weak, since a program may bring an allocator of its own. */
__attribute__((weak, no_builtin)) void *calloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) return errno = ENOMEM, NULL;
  char *unused = sbrk(0);
  return clear_below(unused, malloc(bytes), bytes);
}
