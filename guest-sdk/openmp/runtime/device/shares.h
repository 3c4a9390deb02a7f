/* Runs work on the device's own thread pool instead of libomp's. */
#ifndef OFFHOST_SHARES_H
#define OFFHOST_SHARES_H

#include "league.h"

/* Calls `run` with each number below `count`, in parallel where threads are free, and returns when all calls have. */
void offhost_run_on_pool(int count, void (*run)(int));

/* The number of the share that the calling thread is running, or -1. */
int offhost_own_share(void);

/* These two enclose the step in which a share adds its part to a reduction. Shares take their turns in order. */
void offhost_begin_turn(void);
void offhost_end_turn(void);

#endif
