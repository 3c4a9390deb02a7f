#include "teams.h"

#include <stdarg.h>

#include "tasks.h"

enum { MOST_SHARED = 128 };

static struct region initial_region = {.team_count = 1};
struct region *offhost_region = &initial_region;
/* From a `num_teams` clause, and from omp_set_num_teams. */
static int requested_teams, default_teams;

/* WebAssembly checks the number of arguments of an indirect call, so each number needs its own call. CALLS_n expands to
 * the calls that pass from 1 to n more arguments. */
#define CALL(...) \
  case sizeof((void *[]){__VA_ARGS__}) / sizeof(void *): return body(__VA_ARGS__);
#define NEXT_1(i) arguments[i]
#define NEXT_2(i) NEXT_1(i), NEXT_1(i + 1)
#define NEXT_4(i) NEXT_2(i), NEXT_2(i + 2)
#define NEXT_8(i) NEXT_4(i), NEXT_4(i + 4)
#define NEXT_16(i) NEXT_8(i), NEXT_8(i + 8)
#define NEXT_32(i) NEXT_16(i), NEXT_16(i + 16)
#define NEXT_64(i) NEXT_32(i), NEXT_32(i + 32)
#define CALLS_1(i, ...) CALL(__VA_ARGS__, NEXT_1(i))
#define CALLS_2(i, ...) CALLS_1(i, __VA_ARGS__) CALLS_1(i + 1, __VA_ARGS__, NEXT_1(i))
#define CALLS_4(i, ...) CALLS_2(i, __VA_ARGS__) CALLS_2(i + 2, __VA_ARGS__, NEXT_2(i))
#define CALLS_8(i, ...) CALLS_4(i, __VA_ARGS__) CALLS_4(i + 4, __VA_ARGS__, NEXT_4(i))
#define CALLS_16(i, ...) CALLS_8(i, __VA_ARGS__) CALLS_8(i + 8, __VA_ARGS__, NEXT_8(i))
#define CALLS_32(i, ...) CALLS_16(i, __VA_ARGS__) CALLS_16(i + 16, __VA_ARGS__, NEXT_16(i))
#define CALLS_64(i, ...) CALLS_32(i, __VA_ARGS__) CALLS_32(i + 32, __VA_ARGS__, NEXT_32(i))
#define CALLS_128(i, ...) CALLS_64(i, __VA_ARGS__) CALLS_64(i + 64, __VA_ARGS__, NEXT_64(i))

static void call_body(void (*body)(), int count, void **arguments) {
  int32_t thread = 0;
  switch (2 + count) {
    CALL(&thread, &thread)
    CALLS_128(0, &thread, &thread)
  }
}

static void enter(struct region *region, int levels) {
  *region = (struct region){offhost_region,       offhost_settings,           offhost_region->level + levels,
                            offhost_region->team, offhost_region->team_count, {}};
  offhost_region = region;
}

static void leave(const location_t *location) {
  offhost_wait_for_tasks(location, NULL);
  offhost_settings = offhost_region->outer_settings;
  offhost_region = offhost_region->outer;
}

/* Runs the body once for each team. `teams` is 0 for a parallel region. */
static void fork_region(const location_t *location, int teams, void (*body)(), int count, va_list shared) {
  if (count > MOST_SHARED) offhost_fail(location, "a region on the host may use %d outer variables", MOST_SHARED);
  void *arguments[count + 1];
  for (int i = 0; i < count; i++) arguments[i] = va_arg(shared, void *);
  for (int team = 0; team == 0 || team < teams; team++) {
    struct region region;
    enter(&region, teams == 0);
    if (teams) region.team = team, region.team_count = teams;
    call_body(body, count, arguments);
    leave(location);
  }
}

void __kmpc_fork_call(const location_t *location, int32_t count, void (*body)(), ...) {
  va_list shared;
  va_start(shared, body);
  fork_region(location, 0, body, count, shared);
  va_end(shared);
}

void __kmpc_fork_teams(const location_t *location, int32_t count, void (*body)(), ...) {
  int teams = requested_teams > 0 ? requested_teams : omp_get_max_teams();
  requested_teams = 0;
  va_list shared;
  va_start(shared, body);
  fork_region(location, teams, body, count, shared);
  va_end(shared);
}

void __kmpc_serialized_parallel(const location_t *, int32_t) { enter(offhost_allocate(sizeof(struct region)), 1); }

void __kmpc_end_serialized_parallel(const location_t *location, int32_t) {
  struct region *region = offhost_region;
  leave(location);
  free(region);
}

void __kmpc_push_num_teams(const location_t *, int32_t, int32_t teams, int32_t) { requested_teams = teams; }
void __kmpc_push_num_teams_51(const location_t *, int32_t, int32_t, int32_t most, int32_t) { requested_teams = most; }
void omp_set_num_teams(int teams) { default_teams = teams; }
int omp_get_max_teams(void) { return default_teams > 0 ? default_teams : 1; }
int omp_get_num_teams(void) { return offhost_region->team_count; }
int omp_get_team_num(void) { return offhost_region->team; }

/* The host's thread limit is 1, which overrides all these. */
void __kmpc_push_num_threads(const location_t *, int32_t, int32_t) {}
void __kmpc_push_proc_bind(const location_t *, int32_t, int32_t) {}
void __kmpc_set_thread_limit(const location_t *, int32_t, int32_t) {}

void __kmpc_push_num_threads_strict(const location_t *location, int32_t, int32_t threads, int32_t severity,
                                    const char *message) {
  void __kmpc_error(const location_t *, int32_t, const char *);
  if (threads > 1) __kmpc_error(location, severity, message ? message : "a team on the host has only one thread");
}
