/* Worksharing loops on the host. clang counts every loop up from its lower bound in steps of 1. */
#include "teams.h"

enum { DISTRIBUTE_IN_CHUNKS = 91, DISTRIBUTE = 92 };

/* A team's first chunk, in iterations from the loop's start. */
struct share {
  uint64_t first, count, stride;
  bool has_last;
};

static struct share share_of(int32_t schedule, uint64_t iterations, int64_t chunk) {
  uint64_t team = offhost_region->team, teams = offhost_region->team_count;
  if (teams == 1 || iterations == 0 || (schedule != DISTRIBUTE && schedule != DISTRIBUTE_IN_CHUNKS))
    return (struct share){0, iterations, iterations, true};
  if (schedule == DISTRIBUTE) {
    uint64_t each = iterations / teams, spare = iterations % teams;
    uint64_t first = team * each + (team < spare ? team : spare), count = each + (team < spare);
    return (struct share){first, count, iterations, count > 0 && first + count == iterations};
  }
  uint64_t size = chunk < 1 ? 1 : (uint64_t)chunk < iterations ? (uint64_t)chunk : iterations;
  uint64_t chunks = (iterations - 1) / size + 1;
  if (team >= chunks) return (struct share){iterations, 0, iterations, false};
  return (struct share){team * size, size, size * (teams < chunks ? teams : chunks), team == (chunks - 1) % teams};
}

#define LOOP_CALLS(suffix, index_t, step_t)                                                                      \
  void __kmpc_for_static_init_##suffix(const location_t *, int32_t, int32_t schedule, int32_t *has_last,         \
                                       index_t *lower, index_t *upper, step_t *stride, step_t, step_t chunk) {   \
    struct share share = share_of(schedule, *upper < *lower ? 0 : (uint64_t)*upper - *lower + 1, chunk);         \
    if (*upper >= *lower) *lower += share.first, *upper = *lower + share.count - 1;                              \
    *stride = share.stride, *has_last = share.has_last;                                                          \
  }                                                                                                              \
  void __kmpc_dispatch_init_##suffix(const location_t *, int32_t, int32_t, index_t lower, index_t upper,         \
                                     step_t stride, step_t) {                                                    \
    offhost_region->loop = (struct loop){lower <= upper, lower, upper, stride};                                  \
  }                                                                                                              \
  int32_t __kmpc_dispatch_next_##suffix(const location_t *, int32_t, int32_t *has_last, index_t *lower,          \
                                        index_t *upper, step_t *stride) {                                        \
    struct loop *loop = &offhost_region->loop;                                                                   \
    if (!loop->is_pending) return 0;                                                                             \
    *has_last = 1, *lower = loop->lower, *upper = loop->upper, *stride = loop->stride, loop->is_pending = false; \
    return 1;                                                                                                    \
  }                                                                                                              \
  void __kmpc_dispatch_fini_##suffix(const location_t *, int32_t) {}

LOOP_CALLS(4, int32_t, int32_t)
LOOP_CALLS(4u, uint32_t, int32_t)
LOOP_CALLS(8, int64_t, int64_t)
LOOP_CALLS(8u, uint64_t, int64_t)

void __kmpc_for_static_fini(const location_t *, int32_t) {}
void __kmpc_dispatch_deinit(const location_t *, int32_t) {}

/* The only thread runs the iterations in order, so these have nothing to do. */
void __kmpc_ordered(const location_t *, int32_t) {}
void __kmpc_end_ordered(const location_t *, int32_t) {}
void __kmpc_doacross_init(const location_t *, int32_t, int32_t, const void *) {}
void __kmpc_doacross_wait(const location_t *, int32_t, const int64_t *) {}
void __kmpc_doacross_post(const location_t *, int32_t, const int64_t *) {}
void __kmpc_doacross_fini(const location_t *, int32_t) {}
