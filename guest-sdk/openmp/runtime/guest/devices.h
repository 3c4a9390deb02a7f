/* The run's devices. Each is opened and loaded with the program's image on first use.
 *
 * Every thread has its own `struct device` for each, with its own queues, so a construct takes no lock. When a thread
 * ends, a later one takes them over. */
#ifndef OFFHOST_DEVICES_H
#define OFFHOST_DEVICES_H

#include "deferred.h"
#include "queues.h"

/* The first is the thread's own, and the rest are for its `nowait` constructs. */
enum { MOST_QUEUES = 9 };

struct device {
  int number;
  oh_handle_t handle, program;
  /* Null for the CPU. */
  struct gpu *gpu;
  /* Whether `nowait` constructs have been posted since the thread last waited for all of its queues. */
  bool has_tasks_on_queues;
  struct queue queues[MOST_QUEUES];
  int queue_count;
  unsigned queue_turns;
  /* What gpu.c has read about each region's kernel. */
  struct memo kernels;
  struct queue_pool *queue_pool;
};

static inline oh_handle_t own_queue(const struct device *device) { return device->queues[0].handle; }

extern int offhost_device_count;
/* The calling thread's devices. Their number is 0 until it first uses one. */
extern _Thread_local struct device *offhost_devices;
extern _Thread_local int offhost_own_device_count;

struct device *offhost_open_device(const location_t *, int64_t number);

/* Returns the device with this number, or null for the host. A deferred wait may stay unsettled. */
static inline struct device *offhost_unsettled_device(const location_t *location, int64_t number) {
  if ((uint64_t)number < (uint64_t)offhost_own_device_count && offhost_devices[number].handle)
    return &offhost_devices[number];
  return offhost_open_device(location, number);
}

static inline struct device *offhost_device(const location_t *location, int64_t number) {
  offhost_settle();
  return offhost_unsettled_device(location, number);
}

/* Returns the kernel of a target region, which clang identifies by a unique address. */
oh_handle_t offhost_kernel(const location_t *, struct device *, const void *region);
const char *offhost_kernel_name(const location_t *, const void *region);

oh_device_address_t offhost_global(const location_t *, const struct device *, const char *name);

#endif
