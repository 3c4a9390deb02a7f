#ifndef OFFHOST_FIBERS_H
#define OFFHOST_FIBERS_H

#include "league.h"

/* In all lanes together. Their stacks take half of what a device has beyond its mappings. */
enum { MOST_FIBERS = 4096 };

/* The number of threads for the lane's next parallel region. */
void offhost_request_fibers(int threads);

/* Whether the caller is a thread of a parallel region that runs as fibers. */
bool offhost_is_in_fiber(void);

/* These answer for fibers and for libomp's threads alike. */
int __wrap_omp_get_thread_num(void), __wrap_omp_get_num_threads(void);
void __wrap___kmpc_barrier(const location_t *, int32_t thread);

#endif
