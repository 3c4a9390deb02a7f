/* A league has all the teams that its construct names, and they take turns.
 *
 * libomp would make no more teams than there are cores. Here each of its teams is a lane, in which
 * the program's teams run one after another. */
#include <omp.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>

#include "support.h"

/* What `offhost cc` has found in a kernel and all that it calls. */
enum needs { FORKS = 1, ASKS_FOR_TEAM = 2, ASKS_FOR_THREAD = 4, CALLS_UNSEEN = 8 };
extern __attribute__((weak)) const char offhost_callees_ask_for_team, offhost_callees_ask_for_thread;

/* As many as a GPU's team may have. */
enum { MOST_THREADS = 1024, MOST_LANES = 1024, SPARE_FULL_STACKS = 16 };
enum { SCHEDULE_DISTRIBUTE_CHUNKED = 91, SCHEDULE_DISTRIBUTE = 92 };

int32_t __kmpc_global_thread_num(const location_t *);
int __kmp_invoke_microtask(void *body, int32_t thread, int32_t thread_in_team, int count, void **arguments, void **exit_frame);
void __kmpc_fork_call(const location_t *, int32_t count, void (*)(int32_t *, int32_t *), ...);
void __real___kmpc_push_num_teams(const location_t *, int32_t thread, int32_t teams, int32_t threads);
void __real___kmpc_fork_teams(const location_t *, int32_t count, void (*)(int32_t *, int32_t *), ...);
void __real___kmpc_push_num_threads(const location_t *, int32_t thread, int32_t threads);
int __real_omp_get_team_num(void), __real_omp_get_thread_limit(void);
void __real_omp_set_num_threads(int);

/* A device runs one of a guest's regions at a time. */
static struct {
  enum needs needs;
  /* From the clauses, or zero. */
  int requested_teams, thread_limit;
  int usual_threads;
} kernel;

static struct {
  const location_t *location;
  int team_count, lane_count;
  /* The first so many share the iterations of a `distribute`. */
  int working_teams;
  /* The others need no turn where that loop is all that the construct has. */
  _Atomic int turns;
  void *body, **arguments;
  int argument_count;
  _Atomic int next_team;
  struct {
    _Alignas(64) int team;
  } lanes[MOST_LANES];
} league = {.team_count = 1, .lane_count = 1, .working_teams = 1};

static const location_t nowhere = {.text = ";unknown;unknown;0;0;;"};
static void do_nothing(int32_t *, int32_t *) {}

static bool is_in_league(void) { return league.body != NULL; }

static int least(int a, int b) { return a < b ? a : b; }

static int most_threads(void) {
  int limit = least(kernel.thread_limit ?: MOST_THREADS, MOST_THREADS);
  // A kernel that cannot tell is faster with no more threads than cores.
  if (is_in_league() && !(kernel.needs & ASKS_FOR_THREAD)) limit = least(limit, kernel.usual_threads);
  return limit;
}

/* Threads beyond the usual ones get small stacks, as on a GPU, or a wide team would not fit in the
 * device's memory. libomp uses its oldest threads first. */
static int with_room_for(int threads) {
  static bool has_small_stacks;
  if (threads <= kernel.usual_threads + SPARE_FULL_STACKS || has_small_stacks || omp_in_parallel()) return threads;
  has_small_stacks = true;
  if (getenv("OMP_STACKSIZE") || getenv("KMP_STACKSIZE")) return threads;
  __real___kmpc_push_num_threads(&nowhere, __kmpc_global_thread_num(&nowhere), kernel.usual_threads);
  __kmpc_fork_call(&nowhere, 0, do_nothing);
  kmp_set_defaults("OMP_STACKSIZE=256K");
  return threads;
}

void __wrap_omp_set_num_threads(int threads) { __real_omp_set_num_threads(with_room_for(least(threads, most_threads()))); }

void offhost_begin_kernel(uintptr_t thread_limit, enum needs needs) {
  if (needs & CALLS_UNSEEN) {
    if (&offhost_callees_ask_for_team) needs |= ASKS_FOR_TEAM;
    if (&offhost_callees_ask_for_thread) needs |= ASKS_FOR_THREAD;
  }
  if (!kernel.usual_threads) kernel.usual_threads = omp_get_max_threads();
  kernel.needs = needs, kernel.requested_teams = 0, kernel.thread_limit = (int32_t)thread_limit > 0 ? thread_limit : 0;
  __real_omp_set_num_threads(least(kernel.usual_threads, most_threads()));
}

void __wrap___kmpc_push_num_teams(const location_t *, int32_t, int32_t teams, int32_t threads) {
  kernel.requested_teams = teams;
  if (threads > 0) kernel.thread_limit = least(threads, kernel.thread_limit ?: threads);
}

void __wrap___kmpc_push_num_teams_51(const location_t *location, int32_t thread, int32_t, int32_t most, int32_t threads) {
  __wrap___kmpc_push_num_teams(location, thread, most, threads);
}

static void take_turns(int32_t *thread, int32_t *) {
  int *team = &league.lanes[league.lane_count > 1 ? __real_omp_get_team_num() : 0].team;
  // libomp may have made fewer lanes than were asked for.
  while ((*team = league.next_team++) < league.turns) {
    void *exit_frame;
    __kmp_invoke_microtask(league.body, *thread, 0, league.argument_count, league.arguments, &exit_frame);
  }
}

/* How many threads a team's parallel regions have, unless they say otherwise. */
static int threads_of_team(void) {
  if (!(kernel.needs & (FORKS | CALLS_UNSEEN))) return 1;
  if (kernel.needs & ASKS_FOR_THREAD) return kernel.thread_limit ? most_threads() : kernel.usual_threads;
  return least(kernel.usual_threads / league.team_count ?: 1, most_threads());
}

void __wrap___kmpc_fork_teams(const location_t *location, int32_t count, void *body, ...) {
  void *arguments[count + 1];
  va_list shared;
  va_start(shared, body);
  for (int i = 0; i < count; i++) arguments[i] = va_arg(shared, void *);
  league.location = location, league.body = body, league.arguments = arguments, league.argument_count = count;
  league.next_team = 0;
  league.turns = league.team_count = kernel.requested_teams > 0 ? kernel.requested_teams : omp_get_max_teams() ?: 1;
  if (!kernel.thread_limit) kernel.thread_limit = omp_get_teams_thread_limit();

  int threads = threads_of_team(), cores = least(kernel.usual_threads, offhost_configuration()->cores);
  league.lane_count = least(least(cores / threads ?: 1, league.team_count), MOST_LANES);
  league.working_teams = kernel.needs & ASKS_FOR_TEAM ? league.team_count : league.lane_count;

  int32_t thread = __kmpc_global_thread_num(location);
  if (league.lane_count > 1) {
    __real_omp_set_num_threads(kernel.usual_threads);
    __real___kmpc_push_num_teams(location, thread, league.lane_count, threads);
    __real___kmpc_fork_teams(location, 0, take_turns);
  } else {
    __wrap_omp_set_num_threads(threads);
    take_turns(&thread, &thread);
  }
  league.body = NULL, league.team_count = league.lane_count = league.working_teams = 1, league.lanes[0].team = 0;
}

int __wrap_omp_get_num_teams(void) { return league.team_count; }
int __wrap_omp_get_team_num(void) { return league.lanes[league.lane_count > 1 ? __real_omp_get_team_num() : 0].team; }

int __wrap_omp_get_thread_limit(void) { return kernel.thread_limit ? least(kernel.thread_limit, MOST_THREADS) : __real_omp_get_thread_limit(); }

void __wrap___kmpc_push_num_threads(const location_t *location, int32_t thread, int32_t threads) {
  __real___kmpc_push_num_threads(location, thread, with_room_for(least(threads, most_threads())));
}

/* A team's share of `count` iterations, numbered from 0. */
struct share {
  uint64_t first, length, stride;
  bool has_last;
};

static struct share share_of_team(const location_t *location, uint64_t count, uint64_t chunk) {
  // A combined construct has one place for its teams and its loop.
  if (league.turns > league.working_teams && location->text == league.location->text) league.turns = league.working_teams;
  uint64_t team = __wrap_omp_get_team_num(), teams = league.working_teams;
  if (team >= teams) return (struct share){count, 0, count, false};
  if (chunk == 0 || !(kernel.needs & ASKS_FOR_TEAM)) {
    uint64_t each = count / teams, extra = count % teams;
    uint64_t first = team * each + (team < extra ? team : extra), length = each + (team < extra);
    return (struct share){first, length, count, length > 0 && first + length == count};
  }
  uint64_t chunks = (count - 1) / chunk + 1;
  if (team >= chunks) return (struct share){count, 0, count, false};
  return (struct share){team * chunk, chunk, (teams < chunks ? teams : chunks) * chunk, (chunks - 1) % teams == team};
}

/* clang counts each loop up from its lower bound by one. */
#define STATIC_INIT(suffix, bound_t, step_t)                                                                         \
  void __real___kmpc_for_static_init_##suffix(const location_t *, int32_t, int32_t, int32_t *, bound_t *, bound_t *, \
                                              step_t *, step_t, step_t);                                             \
  void __wrap___kmpc_for_static_init_##suffix(const location_t *location, int32_t thread, int32_t schedule,          \
                                              int32_t *has_last, bound_t *lower, bound_t *upper, step_t *stride,     \
                                              step_t step, step_t chunk) {                                           \
    if ((schedule != SCHEDULE_DISTRIBUTE && schedule != SCHEDULE_DISTRIBUTE_CHUNKED) || *upper < *lower)             \
      return __real___kmpc_for_static_init_##suffix(location, thread, schedule, has_last, lower, upper, stride,      \
                                                    step, chunk);                                                    \
    struct share share =                                                                                             \
        share_of_team(location, (uint64_t)*upper - *lower + 1, schedule == SCHEDULE_DISTRIBUTE || chunk < 1 ? 0 : chunk);      \
    *lower += share.first, *upper = *lower + share.length - 1, *stride = share.stride, *has_last = share.has_last;   \
  }

STATIC_INIT(4, int32_t, int32_t)
STATIC_INIT(4u, uint32_t, int32_t)
STATIC_INIT(8, int64_t, int64_t)
STATIC_INIT(8u, uint64_t, int64_t)

/* libomp's reduction over teams may wait for all lanes, and those take unlike numbers of turns. */
static pthread_mutex_t reducing = PTHREAD_MUTEX_INITIALIZER;
static bool is_over_teams(void) { return is_in_league() && omp_get_level() == 0; }

#define REDUCTION(suffix)                                                                                      \
  int32_t __real___kmpc_reduce##suffix(const location_t *, int32_t, int32_t, size_t, void *, void *, void *);  \
  int32_t __wrap___kmpc_reduce##suffix(const location_t *location, int32_t thread, int32_t count, size_t size, \
                                       void *data, void *combine, void *lock) {                                \
    enum { COMBINE_NOW = 1 };                                                                                  \
    if (is_over_teams()) return pthread_mutex_lock(&reducing), COMBINE_NOW;                                    \
    return __real___kmpc_reduce##suffix(location, thread, count, size, data, combine, lock);                   \
  }                                                                                                            \
  void __real___kmpc_end_reduce##suffix(const location_t *, int32_t, void *);                                  \
  void __wrap___kmpc_end_reduce##suffix(const location_t *location, int32_t thread, void *lock) {              \
    if (is_over_teams()) pthread_mutex_unlock(&reducing);                                                      \
    else __real___kmpc_end_reduce##suffix(location, thread, lock);                                             \
  }

REDUCTION()
REDUCTION(_nowait)
