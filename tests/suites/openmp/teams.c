/* Leagues and teams of the sizes that their constructs name. */
#include <errno.h>

#include "check.h"

enum { TEAMS = 64, THREADS = 32 };

/* It is in another file. */
int thread_number(void);
#pragma omp declare target enter(thread_number)

/* A sum over each team, as one writes it for a GPU. */
static void sum_in_teams(int teams, int threads) {
  int sums[teams];
#pragma omp target teams num_teams(teams) thread_limit(threads) map(from : sums)
  {
    int partial[1024];
#pragma omp parallel
    {
      int own = omp_get_thread_num();
      partial[own] = omp_get_team_num() + own;
      for (int half = threads / 2; half > 0; half /= 2) {
#pragma omp barrier
        if (own < half) partial[own] += partial[own + half];
      }
    }
    sums[omp_get_team_num()] = omp_get_num_teams() == teams ? partial[0] : -1;
  }
  for (int team = 0; team < teams; team++) CHECK(sums[team] == team * threads + threads * (threads - 1) / 2);
}

/* What a team's threads do together. Reading a volatile makes them real threads, and else they are fibers. */
#define SHARE_WORK(qualifier)                                                                                   \
  int wrong = 0;                                                                                                \
  _Pragma("omp target teams num_teams(6) thread_limit(40) reduction(+ : wrong)") {                              \
    qualifier int singles = 0, chosen = -1, visits = 0;                                                         \
    int owner[100], sum = 0, last = 0;                                                                          \
    _Pragma("omp parallel num_threads(20)") {                                                                   \
      _Pragma("omp for schedule(static, 3) reduction(+ : sum) lastprivate(last)") for (int i = 0; i < 100; i++) \
          owner[i] = omp_get_thread_num(),                                                                      \
          sum += i, last = i;                                                                                   \
      _Pragma("omp single") singles += sum == 4950 && last == 99 && omp_get_num_threads() == 20;                \
      _Pragma("omp masked filter(7)") chosen = omp_get_thread_num();                                            \
      _Pragma("omp atomic") visits += singles;                                                                  \
    }                                                                                                           \
    for (int i = 0; i < 100; i++) wrong += owner[i] != i / 3 % 20;                                              \
    wrong += singles != 1 || chosen != 7 || visits != 20 || omp_get_num_threads() != 1;                         \
  }                                                                                                             \
  CHECK(wrong == 0)

static void share_work_in_fibers(void) { SHARE_WORK(); }
static void share_work_in_threads(void) { SHARE_WORK(volatile); }

/* The first thread waits for the last, which fibers could not do. */
static void wait_for_flag(int threads) {
#pragma omp target teams num_teams(2) thread_limit(threads)
  {
    int flag = 0;
#pragma omp parallel
    if (omp_get_thread_num() == threads - 1) {
#pragma omp atomic write
      flag = 1;
    } else if (omp_get_thread_num() == 0) {
      for (int seen = 0; !seen;) {
#pragma omp atomic read
        seen = flag;
      }
    }
  }
}

/* libomp would name the wrong team in these regions. */
static void ask_in_region_of_one(void) {
  int seen[200] = {0};
#pragma omp target teams num_teams(200) map(seen)
  {
    for (volatile int delay = 0; delay < 20000; delay++);
#pragma omp parallel if (0)
    seen[omp_get_team_num()]++;
  }
  for (int team = 0; team < 200; team++) CHECK(seen[team] == 1);
}

/* Each thread has a large array, and an `errno` of its own. */
#define KEEP_APART(statement)                                                          \
  int wrong = 0;                                                                       \
  _Pragma("omp target teams num_teams(2) thread_limit(40) reduction(+ : wrong)")       \
      _Pragma("omp parallel reduction(+ : wrong)") {                                   \
    int own = omp_get_thread_num(), cells[200000];                                     \
    for (int i = 0; i < 200000; i++) cells[i] = own + i;                               \
    statement = own;                                                                   \
    _Pragma("omp barrier") wrong += statement != own || cells[own + 1] != 2 * own + 1; \
  }                                                                                    \
  CHECK(wrong == 0)

static void keep_fibers_apart(void) { KEEP_APART(cells[0]); }
static void keep_threads_apart(void) { KEEP_APART(errno); }

static void count_to_the_end_of_int(int count) {
  long iterations = 0;
#pragma omp target teams distribute dist_schedule(static, 1000) num_teams(2) reduction(+ : iterations)
  for (int i = 0; i < count; i++) iterations++;
  CHECK(iterations == count);
}

static void count_without_asking(void) {
  int teams = 0, threads = 0, beside_loop = 0, highest = 0;
#pragma omp target teams num_teams(8) reduction(+ : teams)
  teams++;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) reduction(+ : threads)
#pragma omp parallel reduction(+ : threads)
  threads++;
#pragma omp target teams num_teams(9) reduction(+ : beside_loop)
  {
    beside_loop += 100;
#pragma omp distribute
    for (int i = 0; i < 5; i++) beside_loop++;
  }
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(THREADS) reduction(max : highest)
  for (int i = 0; i < 2 * THREADS; i++) highest = thread_number() > highest ? thread_number() : highest;
  CHECK(teams == 8 && threads == TEAMS * THREADS && beside_loop == 905 && highest == THREADS - 1);
}

static void share_loops(int count, int teams) {
  int owner[count + 1], last = -1;
  long sum = 0;
#pragma omp target teams distribute dist_schedule(static, 3) num_teams(teams) lastprivate(last) map(owner, last)
  for (int i = 0; i < count; i++) owner[i] = omp_get_team_num(), last = i;
  for (int i = 0; i < count; i++) CHECK(owner[i] == i / 3 % teams);
  CHECK(last == count - 1);
#pragma omp target teams distribute parallel for num_teams(teams) lastprivate(last) map(owner, last)
  for (unsigned i = 0; i < count; i++) owner[i] = omp_get_team_num(), last = 2 * i;
  CHECK(last == 2 * (count - 1) && owner[count - 1] == (count < teams ? count : teams) - 1);
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(256) dist_schedule(static, 5) \
    reduction(+ : sum) collapse(2)
  for (long i = 0; i < count; i++)
    for (long j = 0; j < 3; j++) sum += i;
  CHECK(sum == 3L * count * (count - 1) / 2);
}

static int width_under(int limit) {
  int width, seen;
#pragma omp target thread_limit(limit) map(from : width, seen)
  {
    seen = omp_get_thread_limit();
#pragma omp parallel num_threads(6)
#pragma omp masked
    width = omp_get_num_threads();
  }
  CHECK(seen == limit);
  return width;
}

int main(void) {
  keep_fibers_apart(), keep_threads_apart();
  sum_in_teams(TEAMS, THREADS), sum_in_teams(5, 1), sum_in_teams(2, 1024), sum_in_teams(3, 2);
  share_work_in_fibers(), share_work_in_threads(), wait_for_flag(1024);
  ask_in_region_of_one(), count_to_the_end_of_int(2000000000);
  count_without_asking();
  share_loops(1, 4), share_loops(10, 1), share_loops(100, 7), share_loops(5, 1000), share_loops(100000, 40000);
  CHECK(width_under(1) == 1 && width_under(4) == 4 && width_under(100) == 6);
#pragma omp target
  CHECK(omp_get_num_teams() == 1 && omp_get_team_num() == 0);
#pragma omp target
  {
#pragma omp error at(execution) severity(warning) message("all is well")
  }
}
