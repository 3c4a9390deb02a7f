/* Translates the guest's vtable pointers, which mapped objects hold, to the device's vtables. */
#include "vtables.h"

#include <pthread.h>
#include <stdlib.h>

#include "support.h"

/* The linker defines these where the program has a vtable. */
extern __attribute__((weak, visibility("hidden"))) struct vtable __start_offhost_vtables[], __stop_offhost_vtables[];

static size_t row_count(void) { return __stop_offhost_vtables - __start_offhost_vtables; }

static int by_guest_address(const void *a, const void *b) {
  const struct vtable *left = a, *right = b;
  return (left->guest_address > right->guest_address) - (left->guest_address < right->guest_address);
}

static void sort_rows(void) { qsort(__start_offhost_vtables, row_count(), sizeof(struct vtable), by_guest_address); }

/* An object points past the start of its vtable, and to its very end if there are no functions. */
static int against_row(const void *pointer, const void *element) {
  const struct vtable *row = element;
  return ((uintptr_t)pointer > row->guest_address + row->bytes) - ((uintptr_t)pointer <= row->guest_address);
}

const void *offhost_own_vtable(const void *guests) {
  static pthread_once_t sorted = PTHREAD_ONCE_INIT;
  pthread_once(&sorted, sort_rows);
  const struct vtable *row = bsearch(guests, __start_offhost_vtables, row_count(), sizeof *row, against_row);
  if (!row || !row->guest_address)
    offhost_fail(
        "a region used the virtual functions or bases of an object that is not of one of the program's "
        "classes. Was it mapped with `to`?");
  if (!row->own)
    offhost_fail("the device has no code for the virtual functions of `%s`; map a variable of exactly that class once",
                 row->class_name);
  return row->own + ((uintptr_t)guests - row->guest_address);
}
