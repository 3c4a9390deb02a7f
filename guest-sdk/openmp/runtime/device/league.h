/* The state of the running kernel and its league of teams. A device runs one target region at a time. */
#ifndef OFFHOST_LEAGUE_H
#define OFFHOST_LEAGUE_H

#include <stdarg.h>
#include <stddef.h>

#include "support.h"

/* What `offhost cc` found out about a kernel and all the functions that it calls. */
enum needs {
  FORKS = 1,
  ASKS_FOR_TEAM = 2,
  ASKS_FOR_THREAD = 4,
  /* It does something that fibers cannot, such as making tasks or waiting for a flag. */
  NEEDS_REAL_THREADS = 8,
  /* It calls into another file, or through a pointer. */
  CALLS_UNSEEN = 16,
  /* Its teams do nothing but their shares of one loop. */
  TEAMS_ONLY_LOOP = 32,
  /* The threads of a parallel region wait for each other. */
  HAS_BARRIER = 64,
};

/* As many as a GPU's team may have. */
enum { MOST_THREADS = 1024 };

extern struct kernel {
  enum needs needs;
  /* The values of `num_teams` and `thread_limit`, or zero. */
  int requested_teams, thread_limit;
  /* The default number of threads: one for each core, unless the environment says otherwise. */
  int usual_threads;
} offhost_kernel;

/* A function that clang outlined from a construct's body, with its shared variables. */
struct region {
  void *body, **arguments;
  int argument_count;
};

/* How the threads of a parallel region are run: by libomp, by fibers.c, or by shares.c. */
enum threading { REAL_THREADS, FIBERS, SHARES };

extern struct league {
  /* Its body is null outside a `teams` construct. */
  struct region region;
  int team_count, lane_count;
  /* How many teams share the iterations of a `distribute`. */
  int working_teams;
  /* How many teams are run. The idle ones are skipped if that loop is all that the construct does. */
  int turns;
  /* How a team's threads are run, and their number when no clause gives one. */
  enum threading threading;
  int team_threads;
  /* The number of shares in the running parallel region, and what `num_threads` asks of the next. */
  int share_count, requested_shares;
} offhost_league;

static inline bool has_fibers(void) { return offhost_league.threading == FIBERS; }
static inline bool has_shares(void) { return offhost_league.threading == SHARES; }

static inline int least(int a, int b) { return a < b ? a : b; }

/* Returns the size for each of `count` stacks. Together they take at most a quarter of the address space that a device
 * has beyond its mappings, unless that would leave each less than 128 KiB. */
static inline size_t stack_bytes_among(int count) {
  size_t bytes = 8 << 20;
  while (bytes * count > 256 << 20 && bytes > 128 << 10) bytes /= 2;
  return bytes;
}

int32_t __kmpc_global_thread_num(const location_t *);
int __kmp_invoke_microtask(void *body, int32_t thread, int32_t in_team, int count, void **arguments, void **frame);

static inline void run_region(const struct region *region, int32_t thread, int32_t in_team) {
  void *frame;
  __kmp_invoke_microtask(region->body, thread, in_team, region->argument_count, region->arguments, &frame);
}

/* Reads the shared variables that follow `body` in a fork call. `arguments` must have room for them. */
static inline struct region region_of(void *body, int count, va_list shared, void **arguments) {
  for (int i = 0; i < count; i++) arguments[i] = va_arg(shared, void *);
  return (struct region){body, arguments, count};
}

int __wrap_omp_get_team_num(void);

/* Returns the most threads that a parallel region may have now. */
int offhost_most_threads(void);

#endif
