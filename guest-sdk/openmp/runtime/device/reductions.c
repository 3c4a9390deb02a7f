/* Reductions over teams, fibers and shares.
 *
 * libomp's reduction may wait for all lanes, but lanes run different numbers of teams. So here each team or fiber
 * combines its own result under a lock, and each share in its turn. */
#include <omp.h>
#include <pthread.h>

#include "fibers.h"
#include "league.h"
#include "shares.h"

enum { COMBINE_NOW = 1 };

static pthread_mutex_t combining = PTHREAD_MUTEX_INITIALIZER;

/* libomp's nesting level is 0 in a team's initial thread. */
static bool is_ours(void) {
  return offhost_league.threading != REAL_THREADS || (offhost_league.region.body && omp_get_level() == 0);
}

/* A share takes the lock too, since an earlier one may have got as far as its next reduction of the same variable. */
static void begin_combining(void) {
  if (offhost_own_share() >= 0) offhost_begin_turn();
  pthread_mutex_lock(&combining);
}

static void end_combining(void) {
  pthread_mutex_unlock(&combining);
  if (offhost_own_share() >= 0) offhost_end_turn();
}

#define REDUCTION(suffix, waits)                                                                               \
  int32_t __real___kmpc_reduce##suffix(const location_t *, int32_t, int32_t, size_t, void *, void *, void *);  \
  int32_t __wrap___kmpc_reduce##suffix(const location_t *location, int32_t thread, int32_t count, size_t size, \
                                       void *data, void *combine, void *lock) {                                \
    if (!is_ours()) return __real___kmpc_reduce##suffix(location, thread, count, size, data, combine, lock);   \
    begin_combining();                                                                                         \
    return COMBINE_NOW;                                                                                        \
  }                                                                                                            \
  void __real___kmpc_end_reduce##suffix(const location_t *, int32_t, void *);                                  \
  void __wrap___kmpc_end_reduce##suffix(const location_t *location, int32_t thread, void *lock) {              \
    if (!is_ours()) return __real___kmpc_end_reduce##suffix(location, thread, lock);                           \
    end_combining();                                                                                           \
    if (waits && offhost_is_in_fiber()) __wrap___kmpc_barrier(location, thread);                               \
  }

REDUCTION(, true)
REDUCTION(_nowait, false)
