#ifndef OFFHOST_GUEST_VTABLES_H
#define OFFHOST_GUEST_VTABLES_H

#include <stddef.h>

/* Writes the guest's address of each vtable into the image's rows. Call it before the image is loaded. */
void offhost_describe_vtables(char *image, size_t bytes);

#endif
