/* The rows that `offhost cc` emits for each vtable on each side, in the section `offhost_vtables`. */
#ifndef OFFHOST_VTABLES_H
#define OFFHOST_VTABLES_H

#include <stdint.h>

#define VTABLE_MARKER "offhost: vtable:"

struct guest_vtable {
  uint64_t key, address;
};

struct vtable {
  char marker[16];
  /* The guest finds the row by its marker, and fills in its own address of the vtable with that key. */
  uint64_t key, guest_address, bytes;
  /* The device's vtable, or null if the device has no code for the class. */
  const char *own;
  const char *class_name;
};

#endif
