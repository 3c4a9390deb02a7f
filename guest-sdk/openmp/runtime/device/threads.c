/* Chooses the number of threads for parallel regions that run on libomp's threads. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "fibers.h"
#include "league.h"

void __real___kmpc_fork_call(const location_t *, int32_t count, void (*)(int32_t *, int32_t *), ...);
void __real___kmpc_push_num_threads(const location_t *, int32_t thread, int32_t threads);
int __real_omp_get_thread_limit(void);
void __real_omp_set_num_threads(int);

int offhost_most_threads(void) {
  int limit = least(offhost_kernel.thread_limit ?: MOST_THREADS, MOST_THREADS);
  // If the kernel cannot observe the number, more threads than cores would only slow it down.
  bool is_observable = !offhost_league.region.body || offhost_kernel.needs & ASKS_FOR_THREAD;
  return is_observable ? limit : least(limit, offhost_kernel.usual_threads);
}

static void do_nothing(int32_t *, int32_t *) {}

/* Shrinks the stacks of the extra threads in a wide team, which would otherwise not fit in the device's address space.
 * The usual threads are started first with full stacks, and libomp reuses its oldest threads first. */
static void make_room_for(int threads) {
  static const location_t nowhere = {.text = ";unknown;unknown;0;0;;"};
  static int widest;
  if (threads <= offhost_kernel.usual_threads || threads <= widest || omp_in_parallel()) return;
  widest = threads;
  if (getenv("OMP_STACKSIZE") || getenv("KMP_STACKSIZE")) return;
  __real___kmpc_push_num_threads(&nowhere, __kmpc_global_thread_num(&nowhere), offhost_kernel.usual_threads);
  __real___kmpc_fork_call(&nowhere, 0, do_nothing);
  char setting[64];
  snprintf(setting, sizeof setting, "OMP_STACKSIZE=%zuB", stack_bytes_among(threads - offhost_kernel.usual_threads));
  kmp_set_defaults(setting);
}

void __wrap_omp_set_num_threads(int threads) {
  make_room_for(threads = least(threads, offhost_most_threads()));
  __real_omp_set_num_threads(threads);
}

void __wrap___kmpc_push_num_threads(const location_t *location, int32_t thread, int32_t threads) {
  threads = least(threads, offhost_most_threads());
  if (has_fibers()) return offhost_request_fibers(threads);
  if (has_shares()) return (void)(offhost_league.requested_shares = threads > 0 ? threads : 0);
  make_room_for(threads);
  __real___kmpc_push_num_threads(location, thread, threads);
}

int __wrap_omp_get_thread_limit(void) {
  return offhost_kernel.thread_limit ? least(offhost_kernel.thread_limit, MOST_THREADS) : __real_omp_get_thread_limit();
}
