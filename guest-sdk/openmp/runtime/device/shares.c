/* Runs a parallel region whose threads never wait for each other, and never ask who they are.
 *
 * Each thread's share of the loops is then a plain call, which any real thread can make. The region has the same shares
 * as under libomp, but it does not wait for a thread that is asleep or has lost its core: another takes that share. */
#include "shares.h"

#include <sched.h>

enum { CACHE_LINE_BYTES = 64, SPINS_BEFORE_YIELD = 256, SMALL_FRAME_BYTES = 64 << 10 };

typedef void blocks_t(const void *, const void *, void *, uint64_t first, uint64_t end);

static void run_here(blocks_t *run, uint32_t count) { run(NULL, NULL, NULL, 0, count); }

/* The device process replaces this. */
__attribute__((visibility("protected"))) void (*offhost_thread_pool)(blocks_t *, uint32_t count) = run_here;

static void (*pooled_function)(int);

static void run_blocks(const void *, const void *, void *, uint64_t first, uint64_t end) {
  while (first < end) pooled_function(first++);
}

void offhost_run_on_pool(int count, void (*run)(int)) {
  pooled_function = run;
  offhost_thread_pool(run_blocks, count);
}

/* Both fields count up from region to region, so that starting one need not touch each share's cache line. */
static struct share {
  /* The number of the latest region for which a thread has taken it. */
  _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t taken_for;
  /* That number in the high half, and the turns that the share has had in that region. */
  _Atomic uint64_t turns;
} shares[MOST_THREADS];

static struct {
  struct region region;
  uint64_t number;
} current;

static _Thread_local int own_share = -1;
/* Where the stack stood when this thread took its latest share from the pool. */
static _Thread_local char *stack_start;

int offhost_own_share(void) { return own_share; }

static void run_unless_taken(int number) {
  struct share *share = &shares[number];
  if (__c11_atomic_exchange(&share->taken_for, current.number, __ATOMIC_RELAXED) == current.number) return;
  __c11_atomic_store(&share->turns, current.number << 32, __ATOMIC_RELAXED);
  int outer = own_share;
  if (outer < 0) stack_start = __builtin_frame_address(0);
  own_share = number;
  run_region(&current.region, __kmpc_global_thread_num(NULL), number);
  own_share = outer;
}

/* The order makes a floating-point sum the same in every run. The wait always ends, because the pool's first thread
 * takes shares in rising order. */
void offhost_begin_turn(void) {
  if (own_share == 0) return;
  const struct share *own = &shares[own_share], *previous = own - 1;
  // That thread may have lost its core. This one then takes its shares, unless the stack could not hold a second one.
  if (previous->taken_for != current.number && stack_start - (char *)__builtin_frame_address(0) < SMALL_FRAME_BYTES)
    for (int earlier = 0; earlier < own_share; earlier++) run_unless_taken(earlier);
  for (int spins = 0; (int64_t)(previous->turns - own->turns) <= 0; spins++)
    spins < SPINS_BEFORE_YIELD ? __builtin_ia32_pause() : (void)sched_yield();
}

void offhost_end_turn(void) {
  __c11_atomic_store(&shares[own_share].turns, shares[own_share].turns + 1, __ATOMIC_RELEASE);
}

void offhost_fork_shares(const location_t *, int32_t count, void *body, ...) {
  void *arguments[count + 1];
  va_list shared;
  va_start(shared, body);
  current.region = region_of(body, count, shared, arguments), current.number++;
  va_end(shared);
  struct league *league = &offhost_league;
  league->share_count = league->requested_shares ?: league->team_threads, league->requested_shares = 0;
  offhost_run_on_pool(league->share_count, run_unless_taken);
}
