/* Static schedules over the teams and the fibers that libomp knows nothing of. */
#include "fibers.h"
#include "league.h"

/* clang's numbers, which may have modifiers in their high bits. */
enum { STATIC = 34, DISTRIBUTE_CHUNKED = 91, DISTRIBUTE = 92, KIND_MASK = 0xffff };

/* The iterations of one team or thread, of a loop that counts from 0. */
struct share {
  uint64_t first, length, stride;
  bool has_last;
};

/* With no chunk, each part gets one block. */
static struct share share_of(uint64_t part, uint64_t parts, uint64_t count, uint64_t chunk) {
  uint64_t chunks = chunk ? (count - 1) / chunk + 1 : count;
  if (part >= parts || part >= chunks) return (struct share){count, 0, count, false};
  if (chunk)
    return (struct share){part * chunk, chunk, (parts < chunks ? parts : chunks) * chunk, (chunks - 1) % parts == part};
  uint64_t each = count / parts, extra = count % parts;
  uint64_t first = part * each + (part < extra ? part : extra), length = each + (part < extra);
  return (struct share){first, length, count, first + length == count};
}

static struct share own_share(const location_t *location, int32_t kind, uint64_t count, int64_t chunk) {
  struct league *league = &offhost_league;
  if (kind != DISTRIBUTE && kind != DISTRIBUTE_CHUNKED)
    return share_of(__wrap_omp_get_thread_num(), __wrap_omp_get_num_threads(), count,
                    kind == STATIC ? 0
                    : chunk > 0    ? chunk
                                   : 1);

  // A combined construct has one place for its teams and its loop.
  if (league->turns > league->working_teams && location->text == league->location->text)
    league->turns = league->working_teams;
  bool has_chunks = kind == DISTRIBUTE_CHUNKED && chunk > 0 && offhost_kernel.needs & ASKS_FOR_TEAM;
  return share_of(__wrap_omp_get_team_num(), league->working_teams, count, has_chunks ? chunk : 0);
}

/* clang counts each loop up from its lower bound by one. */
#define STATIC_INIT(suffix, bound_t, step_t)                                                                          \
  void __real___kmpc_for_static_init_##suffix(const location_t *, int32_t, int32_t, int32_t *, bound_t *, bound_t *,  \
                                              step_t *, step_t, step_t);                                              \
  void __wrap___kmpc_for_static_init_##suffix(const location_t *location, int32_t thread, int32_t schedule,           \
                                              int32_t *has_last, bound_t *lower, bound_t *upper, step_t *stride,      \
                                              step_t step, step_t chunk) {                                            \
    int32_t kind = schedule & KIND_MASK;                                                                              \
    if (*upper < *lower || !(offhost_league.has_fibers || kind == DISTRIBUTE || kind == DISTRIBUTE_CHUNKED))          \
      return __real___kmpc_for_static_init_##suffix(location, thread, schedule, has_last, lower, upper, stride, step, \
                                                    chunk);                                                           \
    struct share share = own_share(location, kind, (uint64_t)*upper - *lower + 1, chunk);                             \
    *lower += share.first, *upper = *lower + share.length - 1, *stride = share.stride, *has_last = share.has_last;    \
  }

STATIC_INIT(4, int32_t, int32_t)
STATIC_INIT(4u, uint32_t, int32_t)
STATIC_INIT(8, int64_t, int64_t)
STATIC_INIT(8u, uint64_t, int64_t)
