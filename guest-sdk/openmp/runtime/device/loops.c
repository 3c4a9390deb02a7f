/* Static loop schedules for our own teams, fibers and shares, which libomp does not know about. */
#include "fibers.h"
#include "league.h"

/* clang's schedule kinds. Their high bits may hold modifiers. */
enum { STATIC = 34, DISTRIBUTE_CHUNKED = 91, DISTRIBUTE = 92, KIND_MASK = 0xffff };

/* The iterations of one team or thread, of a loop that counts from 0. */
struct share {
  uint64_t first, length, stride;
  bool has_last;
};

static struct share no_share(uint64_t count) { return (struct share){count, 0, 1, false}; }

/* The stride leads exactly to the loop's end, because going further might overflow the loop's counter. */
static struct share block_of(uint64_t part, uint64_t parts, uint64_t count) {
  if (part >= parts || part >= count) return no_share(count);
  uint64_t each = count / parts, extra = count % parts;
  uint64_t first = part * each + (part < extra ? part : extra), length = each + (part < extra);
  return (struct share){first, length, count - first, first + length == count};
}

static struct share chunks_of(uint64_t part, uint64_t parts, uint64_t count, int64_t given_chunk) {
  uint64_t chunk = given_chunk > 0 ? given_chunk : 1, chunks = (count - 1) / chunk + 1;
  if (part >= parts || part >= chunks) return no_share(count);
  uint64_t first = part * chunk, stride = part + parts < chunks ? parts * chunk : count - first;
  return (struct share){first, chunk, stride, (chunks - 1) % parts == part};
}

static bool is_distribute(int32_t kind) { return kind == DISTRIBUTE || kind == DISTRIBUTE_CHUNKED; }

static struct share own_share(int32_t kind, uint64_t count, int64_t chunk) {
  if (is_distribute(kind)) {
    int team = __wrap_omp_get_team_num(), teams = offhost_league.working_teams;
    bool is_observable = kind == DISTRIBUTE_CHUNKED && offhost_kernel.needs & ASKS_FOR_TEAM;
    return is_observable ? chunks_of(team, teams, count, chunk) : block_of(team, teams, count);
  }
  int thread = __wrap_omp_get_thread_num(), threads = __wrap_omp_get_num_threads();
  return kind == STATIC ? block_of(thread, threads, count) : chunks_of(thread, threads, count, chunk);
}

/* clang counts each loop up from its lower bound by one. */
#define STATIC_INIT(suffix, bound_t, step_t)                                                                          \
  void __real___kmpc_for_static_init_##suffix(const location_t *, int32_t, int32_t, int32_t *, bound_t *, bound_t *,  \
                                              step_t *, step_t, step_t);                                              \
  void __wrap___kmpc_for_static_init_##suffix(const location_t *location, int32_t thread, int32_t schedule,           \
                                              int32_t *has_last, bound_t *lower, bound_t *upper, step_t *stride,      \
                                              step_t step, step_t chunk) {                                            \
    int32_t kind = schedule & KIND_MASK;                                                                              \
    if (*upper < *lower || (offhost_league.threading == REAL_THREADS && !is_distribute(kind)))                        \
      return __real___kmpc_for_static_init_##suffix(location, thread, schedule, has_last, lower, upper, stride, step, \
                                                    chunk);                                                           \
    struct share share = own_share(kind, (uint64_t)*upper - *lower + 1, chunk);                                       \
    *lower += share.first, *upper = *lower + share.length - 1, *stride = share.stride, *has_last = share.has_last;    \
  }

STATIC_INIT(4, int32_t, int32_t)
STATIC_INIT(4u, uint32_t, int32_t)
STATIC_INIT(8, int64_t, int64_t)
STATIC_INIT(8u, uint64_t, int64_t)
