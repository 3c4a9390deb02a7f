/* The run's devices, each opened and given the program's image when it is first used. */
#ifndef OFFHOST_DEVICES_H
#define OFFHOST_DEVICES_H

#include "runtime.h"

struct device {
  int number;
  oh_handle_t handle, program;
  /* Whether work of a `nowait` construct may still be running. */
  bool is_busy;
};

extern struct device *offhost_devices;
extern int offhost_device_count;

struct device *offhost_open_device(const location_t *, int64_t number);

/* The device with this number, or null for the host. */
static inline struct device *offhost_device(const location_t *location, int64_t number) {
  if ((uint64_t)number < (uint64_t)offhost_device_count && offhost_devices[number].handle)
    return &offhost_devices[number];
  return offhost_open_device(location, number);
}

/* The kernel of a target region, which clang names by a unique address. */
oh_handle_t offhost_kernel(const location_t *, struct device *, const void *region);

/* Waits for the work of `nowait` constructs. */
void offhost_wait_for_devices(const location_t *);

#endif
