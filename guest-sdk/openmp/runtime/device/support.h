/* Declarations that the parts of the CPU device's runtime share.
 *
 * The linker sends the image's calls of NAME to `__wrap_NAME`, which can call the machine's own function as
 * `__real_NAME`. */
#ifndef OFFHOST_DEVICE_SUPPORT_H
#define OFFHOST_DEVICE_SUPPORT_H

#include <stdbool.h>
#include <stdint.h>

#include "configuration.h"

/* A construct's source location, as clang passes it. */
typedef struct {
  int32_t reserved, flags, more_reserved[2];
  const char *text;
} location_t;

const volatile struct configuration *offhost_configuration(void);

/* Whether the environment limits threads or sizes their stacks, which only libomp takes notice of. */
extern bool offhost_has_settings_for_libomp;

/* Each thread calls this before it runs a region's code. Only its first call does anything. */
void offhost_prepare_thread(void);

/* Prints why the region cannot go on, and ends the device process. */
__attribute__((cold, noreturn, format(printf, 1, 2))) void offhost_fail(const char *format, ...);

/* Returns whether an address is the guest's. A guest has at most 256 GiB, and Linux maps nothing that low on the
 * device. */
static inline bool is_guests(const void *address) { return (uintptr_t)address < (uintptr_t)1 << 40; }

/* Translates a pointer into one of the guest's vtables to the device's vtable. */
const void *offhost_own_vtable(const void *guests);

#endif
