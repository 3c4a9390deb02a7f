/* Runs a league with as many teams as its construct asks for.
 *
 * libomp would make no more teams than there are cores. So the program's teams are run one after another by lanes. A
 * lane is a thread of the device's pool, or one of libomp's teams if it needs real threads. */
#include <omp.h>

#include "fibers.h"
#include "league.h"
#include "shares.h"

/* The team size that is assumed when lanes are counted for a league with no thread limit. */
enum { LIKELY_THREADS = 256 };

/* A file defines one of these symbols if other files can call a function in it that has that need. */
extern __attribute__((weak)) const char offhost_callees_ask_for_team, offhost_callees_ask_for_thread,
    offhost_callees_need_real_threads, offhost_callees_have_barrier;

void __real___kmpc_push_num_teams(const location_t *, int32_t thread, int32_t teams, int32_t threads);
void __real___kmpc_fork_teams(const location_t *, int32_t count, void (*)(int32_t *, int32_t *), ...);
int __real_omp_get_max_threads(void);
void __real_omp_set_num_threads(int), __wrap_omp_set_num_threads(int);

#define NO_LEAGUE {.team_count = 1, .lane_count = 1, .working_teams = 1}
struct kernel offhost_kernel;
struct league offhost_league = NO_LEAGUE;
static struct kernel *const kernel = &offhost_kernel;
static struct league *const league = &offhost_league;

static _Atomic int next_team;
/* The current team's number. libomp is not asked, because it can report the wrong lane inside a region of one thread. A
 * team that asks for its number runs either in a lane of one thread or in the only lane, so one of these two serves. */
static _Thread_local int team_of_lane;
static int team_of_only_lane;

static int *own_team(void) { return league->lane_count > 1 ? &team_of_lane : &team_of_only_lane; }

int __wrap_omp_get_num_teams(void) { return league->team_count; }
int __wrap_omp_get_team_num(void) { return league->region.body ? *own_team() : 0; }

static bool suits_pool(void) { return !(kernel->needs & NEEDS_REAL_THREADS) && !offhost_has_settings_for_libomp; }
static bool suits_shares(void) { return suits_pool() && !(kernel->needs & (ASKS_FOR_THREAD | HAS_BARRIER)); }

/* A kernel with no `teams` construct is one team. */
static void leave_league(void) {
  *league = (struct league)NO_LEAGUE;
  if (suits_shares())
    league->threading = SHARES, league->team_threads = least(kernel->usual_threads, offhost_most_threads());
}

void offhost_begin_kernel(uintptr_t thread_limit, enum needs needs) {
  offhost_prepare_thread();
  if (needs & CALLS_UNSEEN) {
    if (&offhost_callees_ask_for_team) needs |= ASKS_FOR_TEAM;
    if (&offhost_callees_ask_for_thread) needs |= ASKS_FOR_THREAD;
    if (&offhost_callees_need_real_threads) needs |= NEEDS_REAL_THREADS;
    if (&offhost_callees_have_barrier) needs |= HAS_BARRIER;
  }
  *kernel = (struct kernel){needs, .thread_limit = (int32_t)thread_limit > 0 ? thread_limit : 0,
                            .usual_threads = kernel->usual_threads ?: __real_omp_get_max_threads()};
  leave_league();
  if (!has_shares()) __wrap_omp_set_num_threads(kernel->usual_threads);
}

void __wrap___kmpc_push_num_teams(const location_t *, int32_t, int32_t teams, int32_t threads) {
  kernel->requested_teams = teams;
  if (threads > 0) kernel->thread_limit = least(threads, kernel->thread_limit ?: threads);
}

void __wrap___kmpc_push_num_teams_51(const location_t *location, int32_t thread, int32_t, int32_t most,
                                     int32_t threads) {
  __wrap___kmpc_push_num_teams(location, thread, most, threads);
}

static void take_turns(int32_t *thread, int32_t *) {
  offhost_prepare_thread();
  // Lanes claim teams from a counter, because libomp may have made fewer lanes than were asked for.
  for (int *team = own_team(); (*team = next_team++) < league->turns;) run_region(&league->region, *thread, 0);
}

static void take_turns_on_pool(int) { take_turns(&(int32_t){__kmpc_global_thread_num(NULL)}, NULL); }

static int threads_of_team(void) {
  if (!(kernel->needs & (FORKS | CALLS_UNSEEN))) return 1;
  if (kernel->needs & ASKS_FOR_THREAD) return kernel->thread_limit ? offhost_most_threads() : kernel->usual_threads;
  int share = kernel->usual_threads / league->team_count ?: 1;
  return least(share > 1 && kernel->needs & ASKS_FOR_TEAM ? kernel->usual_threads : share, offhost_most_threads());
}

/* With fibers only the lanes run in parallel, so there must be enough teams to fill the cores. */
static bool suits_fibers(int cores) {
  if (!(kernel->needs & ASKS_FOR_THREAD) || kernel->needs & NEEDS_REAL_THREADS) return false;
  return league->team_count >= (league->team_threads > cores ? cores / 2 : cores);
}

/* Chooses the league's teams, lanes and fibers. Returns the number of real threads in each lane. */
static int plan_league(void) {
  int cores = least(kernel->usual_threads, offhost_configuration()->cores);
  if (!kernel->thread_limit) kernel->thread_limit = omp_get_teams_thread_limit();
  league->team_count = kernel->requested_teams > 0 ? kernel->requested_teams : omp_get_max_teams() ?: 1;
  league->team_threads = threads_of_team();
  league->threading = suits_fibers(cores) ? FIBERS : REAL_THREADS;

  int threads = has_fibers() ? 1 : league->team_threads, lane_count = cores / threads ?: 1;
  if (threads > 1 && kernel->needs & ASKS_FOR_TEAM) lane_count = 1;
  if (has_fibers())
    lane_count = least(lane_count, MOST_FIBERS / (kernel->thread_limit ? league->team_threads : LIKELY_THREADS));
  league->lane_count = least(lane_count, league->team_count);
  if (league->lane_count == 1 && suits_shares()) league->threading = SHARES;
  // A team of one thread needs nothing of libomp either.
  else if (threads == 1 && suits_pool()) league->threading = FIBERS;
  league->working_teams = kernel->needs & ASKS_FOR_TEAM ? league->team_count : league->lane_count;
  league->turns = kernel->needs & TEAMS_ONLY_LOOP ? league->working_teams : league->team_count;
  return threads;
}

void __wrap___kmpc_fork_teams(const location_t *location, int32_t count, void *body, ...) {
  void *arguments[count + 1];
  va_list shared;
  va_start(shared, body);
  league->region = region_of(body, count, shared, arguments);
  va_end(shared);
  int32_t threads = plan_league(), thread = __kmpc_global_thread_num(location);
  next_team = 0;
  if (league->lane_count == 1) {
    if (league->threading == REAL_THREADS) __wrap_omp_set_num_threads(threads);
    take_turns(&thread, &thread);
  } else if (has_fibers() && suits_pool()) {
    offhost_run_on_pool(league->lane_count, take_turns_on_pool);
  } else {
    __real_omp_set_num_threads(kernel->usual_threads);
    __real___kmpc_push_num_teams(location, thread, league->lane_count, threads);
    __real___kmpc_fork_teams(location, 0, take_turns);
  }
  leave_league();
}
