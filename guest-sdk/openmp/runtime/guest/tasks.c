#include "tasks.h"

#include "devices.h"
#include "teams.h"

enum { TASK_FINAL = 0x2, TASK_HAS_DESTRUCTORS = 0x8, TASK_DETACHED = 0x40 };
enum { DEPEND_IN = 0x1, DEPEND_ALL_MEMORY = 0x80 };
/* With this many unfinished tasks, creating another waits for a device. That keeps the list of them short. */
enum { MOST_UNFINISHED = 64 };

struct dependence {
  intptr_t address;
  size_t length;
  uint8_t kind;
};

/* A task's header, which its body follows in memory. A parent is identified by number, because it may end before its
 * child. */
struct __attribute__((aligned(64))) task {
  uint64_t number, parent_number;
  size_t bytes;
  int32_t flags;
  /* An untied task submits itself again for each of its parts. */
  bool has_more_parts, has_started, has_run, is_for_device;
  struct work work;
  const struct region *region;
  struct settings settings;
  struct task *interrupted, *next_unfinished;
  int dependence_count;
  struct dependence *dependences;
};

static struct task initial_task, *current = &initial_task;
/* The unfinished tasks, in order of creation. */
static struct task *unfinished;
static int unfinished_count, count_on_devices;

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
  struct body *body = __kmpc_omp_task_alloc(location, thread, flags, body_bytes, shared_bytes, routine);
  task_of(body)->is_for_device = true;
  return body;
}

struct work *offhost_work_of_task(void) { return current->is_for_device ? &current->work : NULL; }

static bool conflict(struct dependence a, struct dependence b) {
  return (a.kind | b.kind) & DEPEND_ALL_MEMORY || (a.address == b.address && (a.kind | b.kind) != DEPEND_IN);
}

static bool holds_up(const struct task *task, uint64_t parent, int count, const struct dependence *dependences) {
  for (int i = 0; task->parent_number == parent && i < task->dependence_count; i++)
    for (int j = 0; j < count; j++)
      if (conflict(task->dependences[i], dependences[j])) return true;
  return false;
}

static bool depends_on(const struct task *task, const struct task *earlier) {
  return holds_up(earlier, task->parent_number, task->dependence_count, task->dependences);
}

/* Returns the first task that this one must wait for. A target task need not wait for one whose work is all posted,
 * because queues can keep that order. */
static struct task *blocker_of(const struct task *task) {
  for (struct task *earlier = unfinished; earlier != task; earlier = earlier->next_unfinished) {
    bool can_follow = task->is_for_device && earlier->work.event && !earlier->work.copy_back;
    if (!can_follow && depends_on(task, earlier)) return earlier;
  }
  return NULL;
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
  *link_to(task) = task, unfinished_count++;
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

static void run_ready_tasks(void) {
  for (struct task *next = unfinished; next;) {
    bool is_ready = !next->has_started && !blocker_of(next);
    if (is_ready) run(next);
    next = is_ready ? unfinished : next->next_unfinished;
  }
}

static void finish(struct task *task) {
  static bool is_releasing;
  bool was_listed = task->dependences;
  if (was_listed) *link_to(task) = task->next_unfinished, unfinished_count--;
  free(task->dependences), free(task);
  // Only the outermost call runs the tasks that become ready, so that a long chain does not overflow the stack.
  if (!was_listed || is_releasing) return;
  is_releasing = true;
  run_ready_tasks();
  is_releasing = false;
}

static void end(struct task *task) {
  struct body *body = body_of(task);
  while (task->has_more_parts) task->has_more_parts = false, body->routine(0, body);
  if (task->flags & TASK_HAS_DESTRUCTORS) body->destructors(0, body);
  swap_settings(task);
  task->has_run = true, current = task->interrupted;
  // Work with no dependences and no deferred copy needs no event. Waiting for its queue is enough.
  if (task->work.queue && (task->dependence_count > 0 || task->work.copy_back))
    offhost_mark_end(&task->work), count_on_devices++;
  if (!(task->flags & TASK_DETACHED) && !task->work.event) finish(task);
  else if (!task->dependences) keep_unfinished(task, 0, NULL);
}

static void run(struct task *task) {
  for (struct task *earlier = unfinished; task->dependence_count > 0 && earlier != task; earlier = earlier->next_unfinished)
    if (earlier->work.event && depends_on(task, earlier)) offhost_follow(&task->work, &earlier->work);
  begin(task);
  task->has_more_parts = true;
  end(task);
}

static void complete(struct task *task) {
  offhost_complete(&task->work), count_on_devices--;
  finish(task);
}

/* Chooses which target task to complete next: the one that blocks `task` (or, given null, the first task that has not
 * started), and otherwise the oldest. */
static struct task *most_urgent(struct task *task) {
  for (struct task *next = unfinished; next && !task; next = next->next_unfinished)
    if (!next->has_started) task = next;
  while (task && !task->has_started) task = blocker_of(task);
  if (task && task->work.event) return task;
  for (task = unfinished; !task->work.event;) task = task->next_unfinished;
  return task;
}

/* Completes the tasks whose devices have finished, and waits for some if too many are unfinished. */
static void poll_device_tasks(void) {
  while (count_on_devices > 0) {
    struct task *task = most_urgent(NULL);
    bool is_awaited = task->work.copy_back || unfinished_count > count_on_devices;
    if (unfinished_count < MOST_UNFINISHED && !(is_awaited && offhost_has_ended(&task->work))) return;
    complete(task);
  }
}

int32_t __kmpc_omp_task(const location_t *, int32_t, struct body *body) {
  if (task_of(body) == current) current->has_more_parts = true;
  else run(task_of(body)), poll_device_tasks();
  return 0;
}

int32_t __kmpc_omp_task_with_deps(const location_t *, int32_t, struct body *body, int32_t count,
                                  const struct dependence *dependences, int32_t, void *) {
  struct task *task = task_of(body);
  keep_unfinished(task, count, dependences);
  if (!blocker_of(task)) run(task);
  poll_device_tasks();
  return 0;
}

struct body *offhost_copy_task(const struct body *pattern) {
  const struct task *original = task_of((struct body *)pattern);
  struct body *copy = memcpy(body_of(make_task(original->flags, original->bytes)), pattern, original->bytes);
  copy->shared = (char *)copy + ((char *)pattern->shared - (char *)pattern);
  return copy;
}

void offhost_run_task(struct body *body) { run(task_of(body)); }
void offhost_discard_task(struct body *body) { begin(task_of(body)), end(task_of(body)); }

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

void offhost_complete_device_tasks(const location_t *location) {
  while (run_ready_tasks(), count_on_devices > 0) complete(most_urgent(NULL));
  offhost_wait_for_all_queues(location);
}

void offhost_wait_for_tasks(const location_t *location, const struct task *parent) {
  offhost_complete_device_tasks(location);
  for (const struct task *task = unfinished; task; task = task->next_unfinished) {
    bool is_awaited = task->region == offhost_region && (!parent || task->parent_number == parent->number);
    if (is_awaited) fail_deadlock(location);
  }
}

static void wait_for_dependences(const location_t *location, int count, const struct dependence *dependences) {
  for (;;) {
    run_ready_tasks();
    struct task *task = unfinished;
    while (task && !holds_up(task, current->number, count, dependences)) task = task->next_unfinished;
    if (!task) return;
    if (count_on_devices == 0) fail_deadlock(location);
    complete(most_urgent(task));
  }
}

/* A `depobj` points to its array of dependences, and the element before the array holds their number. */
void offhost_wait_for_objects(int count, const omp_depend_t *objects) {
  for (const struct dependence *const *object = (const void *)objects; count-- > 0; object++)
    wait_for_dependences(NULL, (*object)[-1].address, *object);
}

int32_t __kmpc_omp_taskwait(const location_t *location, int32_t) {
  return offhost_wait_for_tasks(location, current), 0;
}

void __kmpc_omp_taskwait_deps_51(const location_t *location, int32_t, int32_t count,
                                 const struct dependence *dependences, int32_t, void *, int32_t is_nowait) {
  if (!is_nowait) wait_for_dependences(location, count, dependences);
}

void __kmpc_taskgroup(const location_t *, int32_t) {}
void __kmpc_end_taskgroup(const location_t *location, int32_t) { offhost_complete_device_tasks(location); }
int32_t __kmpc_omp_taskyield(const location_t *, int32_t, int32_t) { return poll_device_tasks(), 0; }
int32_t __kmpc_omp_reg_task_with_affinity(const location_t *, int32_t, struct body *, int32_t, void *) { return 0; }
int omp_in_final(void) { return !!(current->flags & TASK_FINAL); }
int omp_in_explicit_task(void) { return current != &initial_task && current->region == offhost_region; }

/* Tasks never overlap, so they reduce directly into the original. */
void *__kmpc_taskred_init(int32_t, int32_t, void *items) { return items; }
void *__kmpc_taskred_modifier_init(const location_t *, int32_t, int32_t, int32_t, void *items) { return items; }
void __kmpc_task_reduction_modifier_fini(const location_t *, int32_t, int32_t) {}
void *__kmpc_task_reduction_get_th_data(int32_t, void *, void *original) { return original; }
