/* The settings that the guest writes into the CPU device's image before it loads it. */
#ifndef OFFHOST_CONFIGURATION_H
#define OFFHOST_CONFIGURATION_H

#include <stdint.h>

struct configuration {
  int32_t device_number, device_count, cores;
  /* The guest's addresses of `stdout` and `stderr`. */
  uint64_t streams[2];
  /* Assignments such as "OMP_NUM_THREADS=4", each ended by a zero byte, and then an empty one. */
  char environment[4096];
};

/* The most function pointers that a guest with `indirect` functions may have. */
#define GUEST_FUNCTIONS 65536

/* The guest finds the configuration in the image by this marker, which precedes it. */
#define CONFIGURATION_MARKER "offhost: the device's settings:"

#endif
