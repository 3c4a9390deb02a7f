/* The end of the heap, which grows the guest's memory. */
#define _GNU_SOURCE
#include "sbrk.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#include "../guest/offhost_abi.h"
#include "lock.h"

enum { PAGE_BYTES = 64 << 10, HUGE_PAGE_BYTES = 2 << 20, ALIGNMENT = 16 };

extern char __heap_base[];

_Thread_local char *volatile offhost_fresh_memory;

static pthread_mutex_t lock = UNLOCKED;
static char *heap_end = __heap_base;

static bool has_grown_to(size_t bytes) {
  size_t pages = bytes / PAGE_BYTES + (bytes % PAGE_BYTES != 0), present = __builtin_wasm_memory_size(0);
  return pages <= present || __builtin_wasm_memory_grow(0, pages - present) != SIZE_MAX;
}

static bool grow_memory_to(size_t bytes) {
  // Linux gives a huge page only to a whole one's addresses. A small heap is better off without.
  size_t rounded = bytes - (size_t)__heap_base > HUGE_PAGE_BYTES ? __builtin_align_up(bytes, HUGE_PAGE_BYTES) : 0;
  if ((rounded > bytes && has_grown_to(rounded)) || has_grown_to(bytes)) return true;
  // wasmtime does not tell offhost when a shared memory refuses to grow.
  oh_memory_not_granted(bytes);
  return false;
}

/* The heap never shrinks, so what lies past its end has never been written. */
void *sbrk(intptr_t increment) {
  HOLD(lock);
  char *start = heap_end;
  if (increment < 0) return errno = ENOMEM, (void *)-1;
  size_t end = (size_t)start + __builtin_align_up((size_t)increment, ALIGNMENT);
  if (!grow_memory_to(end)) return errno = ENOMEM, (void *)-1;
  heap_end = (char *)end;
  if (increment > 0 && start < offhost_fresh_memory) offhost_fresh_memory = start;
  return start;
}

int brk(void *end) { return sbrk((char *)end - (char *)sbrk(0)) == (void *)-1 ? -1 : 0; }
