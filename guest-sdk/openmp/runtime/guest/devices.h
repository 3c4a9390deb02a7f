/* The run's devices. Each is opened and loaded with the program's image on first use. */
#ifndef OFFHOST_DEVICES_H
#define OFFHOST_DEVICES_H

#include "queues.h"

/* This includes the default queue, which comes first. */
enum { MOST_QUEUES = 9 };

struct device {
  int number;
  oh_handle_t handle, program;
  /* Null for the CPU. */
  struct gpu *gpu;
  struct queue queues[MOST_QUEUES];
  int queue_count;
  unsigned queue_turns;
};

static inline struct queue *default_queue(struct device *device) { return &device->queues[0]; }

extern struct device *offhost_devices;
extern int offhost_device_count;

struct device *offhost_open_device(const location_t *, int64_t number);

/* Returns the device with this number, or null for the host. */
static inline struct device *offhost_device(const location_t *location, int64_t number) {
  if ((uint64_t)number < (uint64_t)offhost_device_count && offhost_devices[number].handle)
    return &offhost_devices[number];
  return offhost_open_device(location, number);
}

/* Returns the kernel of a target region, which clang identifies by a unique address. */
oh_handle_t offhost_kernel(const location_t *, struct device *, const void *region);
const char *offhost_kernel_name(const location_t *, const void *region);

oh_device_address_t offhost_global(const location_t *, const struct device *, const char *name);

#endif
