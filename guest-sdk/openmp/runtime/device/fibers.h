#ifndef OFFHOST_FIBERS_H
#define OFFHOST_FIBERS_H

#include "league.h"

/* The limit over all lanes. Their stacks then take half of the address space that a device has beyond its mappings. */
enum { MOST_FIBERS = 4096 };

/* Sets the number of threads for the lane's next parallel region. */
void offhost_request_fibers(int threads);

/* Whether the caller is a thread of a parallel region that runs as fibers. */
bool offhost_is_in_fiber(void);

/* These work both in fibers and in libomp's threads. */
int __wrap_omp_get_thread_num(void), __wrap_omp_get_num_threads(void);
void __wrap___kmpc_barrier(const location_t *, int32_t thread);

#endif
