/* Synchronisation within a team of one thread. */
#include "tasks.h"

void __kmpc_barrier(const location_t *location, int32_t) { offhost_wait_for_tasks(location, NULL); }
void __kmpc_flush(const location_t *) {}

/* The only thread leaves a region as soon as it cancels, so no cancellation point ever finds a cancellation. */
int32_t __kmpc_cancel(const location_t *, int32_t, int32_t) { return omp_get_cancellation(); }
int32_t __kmpc_cancellationpoint(const location_t *, int32_t, int32_t) { return 0; }
int32_t __kmpc_cancel_barrier(const location_t *location, int32_t thread) {
  return __kmpc_barrier(location, thread), 0;
}

/* Whether this thread runs the block. */
int32_t __kmpc_single(const location_t *, int32_t) { return 1; }
int32_t __kmpc_master(const location_t *, int32_t) { return 1; }
int32_t __kmpc_masked(const location_t *, int32_t, int32_t thread) { return thread == 0; }
void __kmpc_end_single(const location_t *, int32_t) {}
void __kmpc_end_master(const location_t *, int32_t) {}
void __kmpc_end_masked(const location_t *, int32_t) {}
void __kmpc_copyprivate(const location_t *location, int32_t thread, size_t, void *, void *, int32_t) {
  __kmpc_barrier(location, thread);
}

void __kmpc_critical(const location_t *, int32_t, void *) {}
void __kmpc_critical_with_hint(const location_t *, int32_t, void *, uint32_t) {}
void __kmpc_end_critical(const location_t *, int32_t, void *) {}

/* The only thread's copy is the original. */
void *__kmpc_threadprivate_cached(const location_t *, int32_t, void *original, size_t, void *) { return original; }
void __kmpc_threadprivate_register(const location_t *, void *, void *, void *, void *) {}

/* The result 1 tells the caller to combine its part into the original itself. */
int32_t __kmpc_reduce(const location_t *, int32_t, int32_t, size_t, void *, void *, void *) { return 1; }
int32_t __kmpc_reduce_nowait(const location_t *, int32_t, int32_t, size_t, void *, void *, void *) { return 1; }
void __kmpc_end_reduce(const location_t *, int32_t, void *) {}
void __kmpc_end_reduce_nowait(const location_t *, int32_t, void *) {}

/* A lock holds the number of times that it is set. */
#define DEPTH(lock) (*(uintptr_t *)(lock))

void omp_init_lock(omp_lock_t *lock) { DEPTH(lock) = 0; }
void omp_init_lock_with_hint(omp_lock_t *lock, omp_lock_hint_t) { omp_init_lock(lock); }
void omp_destroy_lock(omp_lock_t *) {}
void omp_unset_lock(omp_lock_t *lock) { DEPTH(lock) = 0; }
int omp_test_lock(omp_lock_t *lock) { return DEPTH(lock) ? 0 : ++DEPTH(lock); }

void omp_set_lock(omp_lock_t *lock) {
  if (!omp_test_lock(lock))
    offhost_fail(NULL, "deadlock: the lock is set, and the host has no other thread to unset it");
}

void omp_init_nest_lock(omp_nest_lock_t *lock) { DEPTH(lock) = 0; }
void omp_init_nest_lock_with_hint(omp_nest_lock_t *lock, omp_lock_hint_t) { omp_init_nest_lock(lock); }
void omp_destroy_nest_lock(omp_nest_lock_t *) {}
void omp_set_nest_lock(omp_nest_lock_t *lock) { DEPTH(lock)++; }
void omp_unset_nest_lock(omp_nest_lock_t *lock) { DEPTH(lock)--; }
int omp_test_nest_lock(omp_nest_lock_t *lock) { return ++DEPTH(lock); }
