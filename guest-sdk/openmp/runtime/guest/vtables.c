#define _GNU_SOURCE
#include "vtables.h"

#include <stdlib.h>
#include <string.h>

#include "../device/vtables.h"

/* The linker defines these where the program has a vtable. */
extern __attribute__((weak)) struct guest_vtable __start_offhost_vtables[], __stop_offhost_vtables[];

static int by_key(const void *a, const void *b) {
  const struct guest_vtable *left = a, *right = b;
  return (left->key > right->key) - (left->key < right->key);
}

void offhost_describe_vtables(char *image, size_t bytes) {
  struct guest_vtable *own = __start_offhost_vtables;
  size_t count = __stop_offhost_vtables - own;
  if (count == 0) return;
  qsort(own, count, sizeof *own, by_key);

  struct vtable row;
  for (char *found = image; (found = memmem(found, image + bytes - found, VTABLE_MARKER, sizeof row.marker)); found++) {
    memcpy(&row, found, sizeof row);
    const struct guest_vtable *match = bsearch(&(struct guest_vtable){.key = row.key}, own, count, sizeof *own, by_key);
    if (match) memcpy(found + offsetof(struct vtable, guest_address), &match->address, sizeof match->address);
  }
}
