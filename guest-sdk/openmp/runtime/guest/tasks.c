#include "tasks.h"

#include <stddef.h>

#include "devices.h"
#include "teams.h"

enum { TASK_FINAL = 0x2, TASK_HAS_DESTRUCTORS = 0x8, TASK_DETACHED = 0x40 };
enum { DEPEND_IN = 0x1, DEPEND_ALL_MEMORY = 0x80 };
enum { SPLIT_BY_GRAIN = 1, SPLIT_BY_COUNT = 2 };

struct body;
typedef int32_t routine_t(int32_t thread, struct body *);

/* clang's part of a task. Its private variables follow, and then the shared ones. */
struct body {
  void *shared;
  routine_t *routine;
  int32_t part;
  routine_t *destructors;
};

struct dependence {
  intptr_t address;
  size_t length;
  uint8_t kind;
};

/* Its body follows it. Tasks are told apart by number, since a parent may end before its child. */
struct __attribute__((aligned(64))) task {
  uint64_t number, parent_number;
  size_t bytes;
  int32_t flags;
  /* An untied task submits itself again for each of its parts. */
  bool has_more_parts, has_started, has_run;
  const struct region *region;
  struct settings settings;
  struct task *interrupted, *next_unfinished;
  int dependence_count;
  struct dependence *dependences;
};

static struct task initial_task, *current = &initial_task;
/* In the order of their making. */
static struct task *unfinished;

static struct body *body_of(struct task *task) { return (struct body *)(task + 1); }
static struct task *task_of(struct body *body) { return (struct task *)body - 1; }

static struct task *make_task(int32_t flags, size_t bytes) {
  static uint64_t count;
  struct task *task = aligned_alloc(_Alignof(struct task), sizeof *task + (bytes + 63) / 64 * 64);
  if (!task) offhost_fail(NULL, "the guest has no memory left for a task");
  *task = (struct task){++count,
                        current->number,
                        bytes,
                        flags | (current->flags & TASK_FINAL),
                        .region = offhost_region,
                        .settings = offhost_settings};
  return task;
}

struct body *__kmpc_omp_task_alloc(const location_t *, int32_t, int32_t flags, size_t body_bytes, size_t shared_bytes,
                                   routine_t *routine) {
  body_bytes = (body_bytes + 15) / 16 * 16;
  struct body *body = body_of(make_task(flags, body_bytes + shared_bytes));
  body->shared = (char *)body + body_bytes, body->routine = routine, body->part = 0;
  return body;
}

struct body *__kmpc_omp_target_task_alloc(const location_t *location, int32_t thread, int32_t flags, size_t body_bytes,
                                          size_t shared_bytes, routine_t *routine, int64_t) {
  return __kmpc_omp_task_alloc(location, thread, flags, body_bytes, shared_bytes, routine);
}

static bool conflict(struct dependence a, struct dependence b) {
  return (a.kind | b.kind) & DEPEND_ALL_MEMORY || (a.address == b.address && (a.kind | b.kind) != DEPEND_IN);
}

/* Whether an unfinished child of `parent`, made before `end`, holds up work with these dependences. */
static bool is_blocked(uint64_t parent, const struct task *end, int count, const struct dependence *dependences) {
  for (const struct task *task = unfinished; task != end; task = task->next_unfinished)
    for (int i = 0; task->parent_number == parent && i < task->dependence_count; i++)
      for (int j = 0; j < count; j++)
        if (conflict(task->dependences[i], dependences[j])) return true;
  return false;
}

static struct task **link_to(const struct task *task) {
  struct task **link = &unfinished;
  while (*link && *link != task) link = &(*link)->next_unfinished;
  return link;
}

static void keep_unfinished(struct task *task, int count, const struct dependence *dependences) {
  size_t bytes = count * sizeof *dependences;
  task->dependences = memcpy(offhost_allocate(bytes), dependences, bytes);
  task->dependence_count = count;
  *link_to(task) = task;
}

static void swap_settings(struct task *task) {
  struct settings outer = offhost_settings;
  offhost_settings = task->settings;
  task->settings = outer;
}

static void begin(struct task *task) {
  task->has_started = true, task->interrupted = current, current = task;
  swap_settings(task);
}

static void run(struct task *task);

static void finish(struct task *task) {
  static bool is_releasing;
  bool was_listed = task->dependences;
  if (was_listed) *link_to(task) = task->next_unfinished;
  free(task->dependences), free(task);
  // The outermost call finds all that become ready, so that a long chain takes no stack.
  if (!was_listed || is_releasing) return;
  is_releasing = true;
  for (struct task *next = unfinished; next;) {
    bool is_ready =
        !next->has_started && !is_blocked(next->parent_number, next, next->dependence_count, next->dependences);
    if (is_ready) run(next);
    next = is_ready ? unfinished : next->next_unfinished;
  }
  is_releasing = false;
}

static void end(struct task *task) {
  struct body *body = body_of(task);
  while (task->has_more_parts) task->has_more_parts = false, body->routine(0, body);
  if (task->flags & TASK_HAS_DESTRUCTORS) body->destructors(0, body);
  swap_settings(task);
  task->has_run = true, current = task->interrupted;
  if (!(task->flags & TASK_DETACHED)) finish(task);
  else if (!task->dependences) keep_unfinished(task, 0, NULL);
}

static void run(struct task *task) {
  begin(task);
  task->has_more_parts = true;
  end(task);
}

int32_t __kmpc_omp_task(const location_t *, int32_t, struct body *body) {
  if (task_of(body) == current) current->has_more_parts = true;
  else run(task_of(body));
  return 0;
}

/* Device work that is still running needs no wait: it is ahead in its queue, and copies to the
 * host are never left running. */
int32_t __kmpc_omp_task_with_deps(const location_t *, int32_t, struct body *body, int32_t count,
                                  const struct dependence *dependences, int32_t, void *) {
  struct task *task = task_of(body);
  bool must_wait = is_blocked(current->number, NULL, count, dependences);
  if (must_wait || task->flags & TASK_DETACHED) keep_unfinished(task, count, dependences);
  if (!must_wait) run(task);
  return 0;
}

void __kmpc_omp_task_begin_if0(const location_t *, int32_t, struct body *body) { begin(task_of(body)); }
void __kmpc_omp_task_complete_if0(const location_t *, int32_t, struct body *body) { end(task_of(body)); }

void *__kmpc_task_allow_completion_event(const location_t *, int32_t, struct body *body) { return task_of(body); }

void omp_fulfill_event(omp_event_handle_t event) {
  struct task *task = (struct task *)event;
  task->flags &= ~TASK_DETACHED;
  if (task->has_run) finish(task);
}

static void fail_deadlock(const location_t *location) {
  offhost_fail(location, "deadlock: this waits for a task's event, and the host has no other thread to fulfil it");
}

void offhost_wait_for_tasks(const location_t *location, const struct task *parent) {
  for (const struct task *task = unfinished; task; task = task->next_unfinished)
    if (task->region == offhost_region && (!parent || task->parent_number == parent->number)) fail_deadlock(location);
  offhost_wait_for_devices(location);
}

/* clang's dependence object points to its dependences, and their number is in the one before. */
void offhost_require_ready(int count, const omp_depend_t *objects) {
  for (const struct dependence *const *object = (const void *)objects; count-- > 0; object++)
    if (is_blocked(current->number, NULL, (*object)[-1].address, *object)) fail_deadlock(NULL);
}

int32_t __kmpc_omp_taskwait(const location_t *location, int32_t) {
  return offhost_wait_for_tasks(location, current), 0;
}

void __kmpc_omp_taskwait_deps_51(const location_t *location, int32_t, int32_t count,
                                 const struct dependence *dependences, int32_t, void *, int32_t is_nowait) {
  if (is_nowait) return;
  if (is_blocked(current->number, NULL, count, dependences)) fail_deadlock(location);
  offhost_wait_for_devices(location);
}

void __kmpc_taskgroup(const location_t *, int32_t) {}
void __kmpc_end_taskgroup(const location_t *location, int32_t) { offhost_wait_for_devices(location); }
int32_t __kmpc_omp_taskyield(const location_t *, int32_t, int32_t) { return 0; }
int32_t __kmpc_omp_reg_task_with_affinity(const location_t *, int32_t, struct body *, int32_t, void *) { return 0; }
int omp_in_final(void) { return !!(current->flags & TASK_FINAL); }
int omp_in_explicit_task(void) { return current != &initial_task && current->region == offhost_region; }

/* Tasks never overlap, so they reduce straight into the original. */
void *__kmpc_taskred_init(int32_t, int32_t, void *items) { return items; }
void *__kmpc_taskred_modifier_init(const location_t *, int32_t, int32_t, int32_t, void *items) { return items; }
void __kmpc_task_reduction_modifier_fini(const location_t *, int32_t, int32_t) {}
void *__kmpc_task_reduction_get_th_data(int32_t, void *, void *original) { return original; }

typedef void duplicate_t(struct body *copy, struct body *pattern, int32_t is_last);

/* `lower` and `upper` lie in the pattern, and so say where each copy has its bounds. */
void __kmpc_taskloop_5(const location_t *, int32_t, struct body *pattern, int32_t, uint64_t *lower, uint64_t *upper,
                       int64_t, int32_t, int32_t split, uint64_t amount, int32_t is_strict, duplicate_t *duplicate) {
  struct task *original = task_of(pattern);
  uint64_t first = *lower, left = *upper - first + 1, tasks = 1;
  bool has_exact_grain = split == SPLIT_BY_GRAIN && is_strict && amount > 0;
  if (split == SPLIT_BY_COUNT && amount > 0) tasks = amount;
  if (split == SPLIT_BY_GRAIN && amount > 0 && left > amount) tasks = (left + (is_strict ? amount - 1 : 0)) / amount;

  for (uint64_t count; left > 0; first += count, left -= count, tasks--) {
    count = has_exact_grain && tasks > 1 ? amount : (left - 1) / tasks + 1;
    struct body *copy = memcpy(body_of(make_task(original->flags, original->bytes)), pattern, original->bytes);
    ptrdiff_t distance = (char *)copy - (char *)pattern;
    copy->shared = (char *)copy->shared + distance;
    *(uint64_t *)((char *)lower + distance) = first;
    *(uint64_t *)((char *)upper + distance) = first + count - 1;
    if (duplicate) duplicate(copy, pattern, count == left);
    run(task_of(copy));
  }
  // The pattern never runs, but its private variables were constructed.
  begin(original), end(original);
}

void __kmpc_taskloop(const location_t *location, int32_t thread, struct body *pattern, int32_t condition,
                     uint64_t *lower, uint64_t *upper, int64_t step, int32_t has_no_group, int32_t split,
                     uint64_t amount, duplicate_t *duplicate) {
  __kmpc_taskloop_5(location, thread, pattern, condition, lower, upper, step, has_no_group, split, amount, false,
                    duplicate);
}
