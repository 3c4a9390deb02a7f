/* Defers the wait for a target region until the program could tell that the region has not finished.
 *
 * Regions then follow each other on the device, with no round trip between them. The wait is settled before any other
 * use of a device, before another thread runs, and before libc reads a clock, sleeps, uses a file or
 * exits. */
#ifndef OFFHOST_DEFERRED_H
#define OFFHOST_DEFERRED_H

#include "runtime.h"

struct construct;
struct device;

/* The thread's latest region that may still be running, or null. While there is one, no other thread runs the program's
 * code. */
extern _Thread_local const struct construct *offhost_unsettled_region;

void offhost_wait_for_unsettled(void);

static inline void offhost_settle(void) {
  if (UNLIKELY(offhost_unsettled_region)) offhost_wait_for_unsettled();
}

/* Call it before a launch without `nowait`. Returns the launch's flags. */
oh_launch_flags_t offhost_prepare_wait(const struct device *, const struct construct *);

/* Counts the threads, apart from the first, that may be running the program's code. */
void offhost_count_companions(int change);

/* Call it when a call has failed. Returns whether an unsettled region has crashed. It then sets `location` to that
 * region's, and flushes only what the program had written before it. */
bool offhost_go_back_to_crash(const location_t **location);

#endif
