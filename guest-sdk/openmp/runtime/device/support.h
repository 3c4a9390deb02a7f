/* What the parts of the device's runtime share.
 *
 * A function named `__wrap_NAME` takes the image's calls of NAME, and reaches the machine's own as
 * `__real_NAME`. */
#ifndef OFFHOST_DEVICE_SUPPORT_H
#define OFFHOST_DEVICE_SUPPORT_H

#include <stdbool.h>
#include <stdint.h>

#include "configuration.h"

/* Where a construct stands, as clang passes it. */
typedef struct {
  int32_t reserved, flags, more_reserved[2];
  const char *text;
} location_t;

const volatile struct configuration *offhost_configuration(void);

/* Says why the region cannot go on, and ends the device. */
__attribute__((cold, noreturn, format(printf, 1, 2))) void offhost_fail(const char *format, ...);

/* A guest has at most 256 GiB, and Linux maps nothing of the device's that low. */
static inline bool is_guests(const void *address) { return (uintptr_t)address < (uintptr_t)1 << 40; }

/* The device's vtable for a pointer into the guest's. */
const void *offhost_own_vtable(const void *guests);

#endif
