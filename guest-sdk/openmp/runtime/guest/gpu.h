/* The host's side of LLVM's device runtime: its settings, and the shape of each launch. */
#ifndef OFFHOST_GPU_H
#define OFFHOST_GPU_H

#include "devices.h"

/* What a region's clauses and its loop ask for. A 0 leaves the choice to the runtime. */
struct request {
  uint32_t teams, thread_limit;
  uint64_t trip_count;
};

/* Configures a GPU. Call it after the program has been loaded there. */
void offhost_start_gpu(const location_t *, struct device *, const oh_device_info_t *);

/* Sets a launch's teams and threads, and returns the kernel's first argument. */
oh_device_address_t offhost_shape_launch(const location_t *, struct queue *, const void *region, struct request,
                                         oh_launch_t *);

#endif
