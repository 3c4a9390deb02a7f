/* The target constructs. Those with `nowait` go to their task's queue, and all others to their thread's.
 *
 * Their copies do not usually wait for other queues. `depend` clauses order a `nowait` construct, and any construct
 * that another thread has synchronised with has already finished. But a thread may end a data region while its own
 * `nowait` constructs still use the data, and then the copies must wait. */
#include "constructs.h"
#include "gpu.h"
#include "host/tasks.h"

enum { DEFAULT_DEVICE = -1, NO_TEAMS = -1, RUN_ON_HOST = -1, LAUNCH_NOWAIT = 1 };

/* clang's record of a launch. */
struct kernel_arguments {
  uint32_t version, count;
  struct clauses clauses;
  uint64_t trip_count, flags;
  /* A CPU kernel has its teams compiled in. */
  uint32_t teams[3], thread_limit[3], shared_bytes;
};

ALWAYS_INLINE int64_t chosen(int64_t number) {
  return number == DEFAULT_DEVICE ? current_settings()->default_device : number;
}

static void launch_without_waiting(const location_t *location, struct work *work, struct construct *construct,
                                   void *privates) {
  const struct list *list = &construct->list;
  const struct queue *queue = work->queue;
  set_order(construct, false);
  construct->launch.flags = OH_LAUNCH_STAY_MAPPED;
  check(location, oh_kernel_launch(queue->device->handle, queue->handle, &construct->launch));
  if (offhost_exit_copies_back(queue->device, list)) return offhost_copy_back_later(work, STEP_EXIT, list, privates);
  if (list->count > 0) check(location, oh_map_exit(queue->device->handle, queue->handle, list->items, list->count));
  free(privates);
}

/* Launches a region, and frees `privates` once its list has been exited. */
ALWAYS_INLINE void launch(const location_t *location, struct device *device, struct construct *construct,
                          const struct kernel_arguments *given, bool has_teams, void *privates) {
  struct work *work = given->flags & LAUNCH_NOWAIT ? work_of_task() : NULL;
  struct queue *queue = work ? offhost_queue_for(location, device, work) : &device->queues[0];
  uint64_t first_argument = given->thread_limit[0];
  if (device->gpu) {
    struct request request = {has_teams ? given->teams[0] : 1, given->thread_limit[0], given->trip_count};
    first_argument = offhost_shape_launch(location, queue, construct->region, request, &construct->launch);
    construct->launch.shared_bytes = given->shared_bytes;
  }
  construct->list.arguments[0].value = first_argument;
  if (work) return launch_without_waiting(location, work, construct, privates);
  set_order(construct, device->has_tasks_on_queues);
  construct->launch.flags = offhost_prepare_wait(device, construct);
  check(location, oh_kernel_launch(device->handle, queue->handle, &construct->launch));
  if (privates) free(privates);
}

__attribute__((noinline)) static void launch_afresh(const location_t *location, struct device *device,
                                                    struct construct *construct, const void *region,
                                                    const struct kernel_arguments *given, bool has_teams) {
  struct clauses clauses = given->clauses;
  if (!construct) construct = offhost_add_construct(location, STEP_LAUNCH, &clauses, region);
  void *privates = NULL;
  for (uint32_t i = 0; i < given->count && !privates; i++)
    if (is_capture(clauses.types[i])) privates = offhost_map_privates(location, &clauses, given->count);
  offhost_make_list(construct, location, STEP_LAUNCH, &clauses, given->count);

  const struct list *list = &construct->list;
  construct->device = device;
  construct->launch =
      RECORD(oh_launch_t, .kernel = offhost_kernel(location, device, region), .arguments = (uintptr_t)list->arguments,
             .argument_count = list->argument_count, .items = (uintptr_t)list->items, .item_count = list->count,
             .grid = {1, 1, 1}, .block = {1, 1, 1});
  launch(location, device, construct, given, has_teams, privates);
}

int32_t __tgt_target_kernel(const location_t *location, int64_t number, int32_t teams, int32_t, const void *region,
                            const struct kernel_arguments *given) {
  if (given->flags & LAUNCH_NOWAIT) offhost_settle();
  struct device *device = offhost_unsettled_device(location, chosen(number));
  if (!device) return RUN_ON_HOST;
  const struct clauses clauses = given->clauses;
  struct construct *construct = construct_at(location, STEP_LAUNCH, &clauses, region);
  if (refill(construct, STEP_LAUNCH, &clauses, given->count) && construct->device == device)
    launch(location, device, construct, given, teams != NO_TEAMS, NULL);
  else launch_afresh(location, device, construct, region, given, teams != NO_TEAMS);
  return 0;
}

/* For `use_device_ptr` and `use_device_addr`. What is not mapped keeps its host address. */
static void return_address(const location_t *location, oh_handle_t device, const struct clauses *clauses,
                           int32_t index) {
  char *begin = clauses->begins[index], *base = clauses->bases[index];
  if (clauses->types[index] & MAP_THROUGH_POINTER) base = *(char **)base;
  oh_device_address_t address;
  check(location, oh_map_translate(device, (uintptr_t)begin, &address));
  clauses->bases[index] = (void *)(address - (begin - base));
}

ALWAYS_INLINE void submit(enum step step, const struct device *device, oh_handle_t queue, const struct list *list) {
  __auto_type call = step == STEP_ENTER ? oh_map_enter : step == STEP_EXIT ? oh_map_exit : oh_map_update;
  check(list->location, call(device->handle, queue, list->items, list->count));
}

ALWAYS_INLINE void submit_on_own_queue(enum step step, const struct device *device, struct construct *construct) {
  set_order(construct, device->has_tasks_on_queues);
  submit(step, device, own_queue(device), &construct->list);
}

__attribute__((noinline)) static void move_afresh(enum step step, const location_t *location,
                                                  const struct device *device, struct construct *construct,
                                                  int32_t count, const struct clauses *clauses) {
  if (!construct) construct = offhost_add_construct(location, step, clauses, NULL);
  offhost_make_list(construct, location, step, clauses, count);
  submit_on_own_queue(step, device, construct);
  for (int32_t i = 0; i < count; i++) {
    if (step == STEP_ENTER && clauses->types[i] & MAP_RETURNS_ADDRESS)
      return_address(location, device->handle, clauses, i);
    if (step == STEP_UPDATE && clauses->types[i] & MAP_STRIDED) offhost_update_strided(location, device, clauses, i);
  }
}

ALWAYS_INLINE void move_data(enum step step, const location_t *location, int64_t number, int32_t count,
                             const struct clauses *clauses) {
  const struct device *device = offhost_device(location, chosen(number));
  if (!device) return;
  struct construct *construct = construct_at(location, step, clauses, NULL);
  if (refill(construct, step, clauses, count)) return submit_on_own_queue(step, device, construct);
  // Only the copy's address escapes, so the fast path can keep the clauses in registers.
  struct clauses copy = *clauses;
  move_afresh(step, location, device, construct, count, &copy);
}

static bool has_flag(const struct list *list, oh_map_flags_t flag) {
  for (uint32_t i = 0; i < list->count; i++)
    if (list->items[i].flags & flag) return true;
  return false;
}

static void move_without_waiting(enum step step, const location_t *location, int64_t number, int32_t count,
                                 const struct clauses *clauses) {
  struct device *device = offhost_device(location, chosen(number));
  struct work *work = work_of_task();
  bool has_strides = false;
  for (int32_t i = 0; i < count; i++) has_strides |= !!(clauses->types[i] & MAP_STRIDED);
  // A strided update is made at once, so it waits here for the tasks that it was to follow on the device.
  if (work && work->queue && has_strides) offhost_wait_for_queue(location, work->queue);
  if (!device || !work || has_strides) return move_data(step, location, number, count, clauses);

  const struct queue *queue = offhost_queue_for(location, device, work);
  struct construct *construct = construct_at(location, step, clauses, NULL);
  if (!construct) construct = offhost_add_construct(location, step, clauses, NULL);
  if (!refill(construct, step, clauses, count)) offhost_make_list(construct, location, step, clauses, count);
  const struct list *list = &construct->list;
  set_order(construct, false);
  if (step != STEP_ENTER && has_flag(list, OH_MAP_FROM)) offhost_copy_back_later(work, step, list, NULL);
  else submit(step, device, queue->handle, list);
}

#define DATA_PARAMETERS                                                                                         \
  const location_t *location, int64_t device, int32_t count, void **bases, void **begins, const int64_t *sizes, \
      const int64_t *types, const char **names, mapper_t **mappers

#define DATA_CONSTRUCT(name, step)                                                                            \
  void __tgt_target_data_##name##_mapper(DATA_PARAMETERS) {                                                   \
    move_data(step, location, device, count, &(struct clauses){bases, begins, sizes, types, names, mappers}); \
  }                                                                                                           \
  void __tgt_target_data_##name##_nowait_mapper(DATA_PARAMETERS, int32_t, void *, int32_t, void *) {          \
    move_without_waiting(step, location, device, count,                                                       \
                         &(struct clauses){bases, begins, sizes, types, names, mappers});                     \
  }

DATA_CONSTRUCT(begin, STEP_ENTER)
DATA_CONSTRUCT(end, STEP_EXIT)
DATA_CONSTRUCT(update, STEP_UPDATE)
