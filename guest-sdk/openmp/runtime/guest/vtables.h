#ifndef OFFHOST_GUEST_VTABLES_H
#define OFFHOST_GUEST_VTABLES_H

#include <stddef.h>

/* Writes where the guest has each vtable into the image's rows, before it is loaded. */
void offhost_describe_vtables(char *image, size_t bytes);

#endif
