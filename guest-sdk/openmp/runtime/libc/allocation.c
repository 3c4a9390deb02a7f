/* As in C17 and glibc, the size need not be a multiple of the alignment. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

void *aligned_alloc(size_t alignment, size_t bytes) {
  if (__builtin_popcountl(alignment) != 1) return errno = EINVAL, NULL;
  return memalign(alignment, bytes);
}
