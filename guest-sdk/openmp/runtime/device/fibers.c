/* Runs the threads of a team as fibers on one real thread, which teams.c calls a lane.
 *
 * A kernel that was written for a GPU has hundreds of threads in a team, and a barrier every few instructions. With
 * real threads, Linux would spend nearly all the time switching between them. Here each thread runs to its next barrier
 * and then yields to the next thread, always in order. */
#include "fibers.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "shares.h"

enum { PAGE_BYTES = 4096, CACHE_LINE_BYTES = 64, SAVED_REGISTERS = 6 };

/* A stack that runs one thread after another until one of them waits. Fiber 0 uses the lane's own stack. */
struct fiber {
  void *stack_pointer;
  bool is_finished;
  /* The stack is kept for reuse by later teams. */
  char *stack;
};

struct team {
  struct region region;
  int32_t lanes_thread;
  /* The size is zero between parallel regions. */
  int size, requested_size, started, running_thread;
  int fiber_count, running_fiber;
  size_t stack_bytes;
  struct fiber fibers[MOST_THREADS];
};

static struct team *own_team(void) {
  static _Thread_local struct team *team;
  if (!team && !(team = calloc(1, sizeof *team))) offhost_fail("the device has no memory left for a team");
  return team;
}

/* Saves the callee-saved registers, and resumes another fiber from its saved stack pointer. */
__attribute__((naked)) static void switch_stacks(void **saved, void *other) {
  __asm__(
      "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
      "ret");
}

static void switch_to(struct team *team, int next) {
  struct fiber *own = &team->fibers[team->running_fiber];
  team->running_fiber = next;
  if (own != &team->fibers[next]) switch_stacks(&own->stack_pointer, team->fibers[next].stack_pointer);
}

/* Returns the next unfinished fiber. When all have finished it returns 0, which then leaves the region. */
static int next_fiber(const struct team *team) {
  for (int step = 0, next = team->running_fiber; step < team->fiber_count; step++) {
    if (++next == team->fiber_count) next = 0;
    if (!team->fibers[next].is_finished) return next;
  }
  return 0;
}

static void run_threads(void) {
  struct team *team = own_team();
  while (team->started < team->size)
    run_region(&team->region, team->lanes_thread, team->running_thread = team->started++);
  team->fibers[team->running_fiber].is_finished = true;
  switch_to(team, next_fiber(team));
}

static char *new_stack(size_t bytes) {
  char *stack = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, PAGE_BYTES, PROT_NONE) != 0)
    offhost_fail("the device has no memory left for the stacks of a team's threads; give a `thread_limit`");
  return stack;
}

static void size_stacks(struct team *team) {
  // Sizing by the thread limit gives all of a kernel's regions the same size, so stacks are rarely remapped.
  int threads = offhost_kernel.thread_limit ? offhost_most_threads() : team->size;
  size_t bytes = stack_bytes_among(threads * offhost_league.lane_count);
  if (bytes == team->stack_bytes) return;
  for (struct fiber *fiber = team->fibers + 1; fiber < team->fibers + MOST_THREADS && fiber->stack; fiber++) {
    munmap(fiber->stack, team->stack_bytes);
    fiber->stack = NULL;
  }
  team->stack_bytes = bytes;
}

static int add_fiber(struct team *team) {
  int index = team->fiber_count++;
  struct fiber *fiber = &team->fibers[index];
  if (!fiber->stack) fiber->stack = new_stack(team->stack_bytes);
  // The tops are staggered, because at the same page offset they would all compete for a few cache sets.
  void **top = (void **)(fiber->stack + team->stack_bytes - index * 5 * CACHE_LINE_BYTES % PAGE_BYTES);
  // The switch returns into `run_threads`, whose own return address is null.
  top[-1] = NULL, top[-2] = run_threads;
  fiber->stack_pointer = top - 2 - SAVED_REGISTERS, fiber->is_finished = false;
  return index;
}

void offhost_request_fibers(int threads) { own_team()->requested_size = threads; }
bool offhost_is_in_fiber(void) { return has_fibers() && own_team()->size > 0; }

void offhost_fork_fibers(const location_t *location, int32_t count, void *body, ...) {
  void *arguments[count + 1];
  struct team *team = own_team();
  va_list shared;
  va_start(shared, body);
  team->region = region_of(body, count, shared, arguments);
  va_end(shared);
  team->lanes_thread = __kmpc_global_thread_num(location);
  team->size = team->requested_size > 0 ? team->requested_size : offhost_league.team_threads;
  size_stacks(team);
  team->requested_size = team->started = team->running_fiber = 0;
  team->fiber_count = 1, team->fibers[0].is_finished = false;
  run_threads();
  team->size = 0;
}

/* This is a jump in assembly, because C cannot forward variable arguments. */
__attribute__((naked)) void __wrap___kmpc_fork_call(void) {
  __asm__(
      "cmpl %1, offhost_league + %c0(%%rip)\n"
      "je offhost_fork_fibers\n"
      "cmpl %2, offhost_league + %c0(%%rip)\n"
      "je offhost_fork_shares\n"
      "jmp __real___kmpc_fork_call" ::"i"(__builtin_offsetof(struct league, threading)),
      "i"(FIBERS), "i"(SHARES));
}

void __real___kmpc_barrier(const location_t *, int32_t);

void __wrap___kmpc_barrier(const location_t *location, int32_t thread) {
  if (offhost_own_share() >= 0) offhost_fail("a file with a barrier is out of date; compile it again");
  if (!has_fibers()) return __real___kmpc_barrier(location, thread);
  struct team *team = own_team();
  if (team->size == 0) return;
  int own_thread = team->running_thread;
  switch_to(team, team->started < team->size ? add_fiber(team) : next_fiber(team));
  team->running_thread = own_thread;
}

static int own_number(void) {
  if (has_shares()) return offhost_own_share() >= 0 ? offhost_own_share() : 0;
  return own_team()->size ? own_team()->running_thread : 0;
}

static int own_size(void) {
  if (has_shares()) return offhost_own_share() >= 0 ? offhost_league.share_count : 1;
  return own_team()->size ?: 1;
}

#define ANSWER(result, name, parameters, arguments, without_libomp)                             \
  result __real_##name parameters;                                                              \
  result __wrap_##name parameters {                                                             \
    return offhost_league.threading == REAL_THREADS ? __real_##name arguments : without_libomp; \
  }
#define END(name) ANSWER(void, name, (const location_t *location, int32_t thread), (location, thread), (void)0)

ANSWER(int, omp_get_thread_num, (void), (), own_number())
ANSWER(int, omp_get_num_threads, (void), (), own_size())
ANSWER(int, omp_get_max_threads, (void), (), offhost_league.team_threads)
ANSWER(int32_t, __kmpc_masked, (const location_t *location, int32_t thread, int32_t chosen), (location, thread, chosen),
       __wrap_omp_get_thread_num() == chosen)
/* Any thread may take a `single`, and among fibers thread 0 is the first to reach it. */
ANSWER(int32_t, __kmpc_master, (const location_t *location, int32_t thread), (location, thread),
       __wrap_omp_get_thread_num() == 0)
ANSWER(int32_t, __kmpc_single, (const location_t *location, int32_t thread), (location, thread),
       __wrap_omp_get_thread_num() == 0)
/* A region whose `if` clause is false has one thread, as the code around it does. */
ANSWER(void, __kmpc_serialized_parallel, (const location_t *location, int32_t thread), (location, thread),
       (void)(own_team()->requested_size = offhost_league.requested_shares = 0))
END(__kmpc_end_serialized_parallel)
END(__kmpc_end_masked)
END(__kmpc_end_master)
END(__kmpc_end_single)
