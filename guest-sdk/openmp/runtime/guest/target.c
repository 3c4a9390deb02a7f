/* The target constructs. All work goes to a device's default queue, which keeps it in order. */
#include "constructs.h"
#include "devices.h"

enum { DEFAULT_DEVICE = -1, RUN_ON_HOST = -1, LAUNCH_NOWAIT = 1 };

/* The start of clang's record. */
struct kernel_arguments {
  uint32_t version, count;
  struct clauses clauses;
  uint64_t trip_count, flags;
  /* A CPU kernel has its teams compiled in. */
  uint32_t teams[3], thread_limit[3];
};

ALWAYS_INLINE struct device *chosen(const location_t *location, int64_t number) {
  return offhost_device(location, number == DEFAULT_DEVICE ? offhost_settings.default_device : number);
}

ALWAYS_INLINE void launch(const location_t *location, struct device *device, struct construct *construct,
                          const struct kernel_arguments *given) {
  construct->list.arguments[0].value = given->thread_limit[0];
  device->is_busy = given->flags & LAUNCH_NOWAIT;
  construct->launch.flags = given->flags & LAUNCH_NOWAIT ? 0 : OH_LAUNCH_WAIT;
  check(location, oh_kernel_launch(device->handle, OH_DEFAULT_QUEUE, &construct->launch));
}

__attribute__((noinline)) static void launch_afresh(const location_t *location, struct device *device,
                                                    struct construct *construct, const void *region,
                                                    const struct kernel_arguments *given) {
  struct clauses clauses = given->clauses;
  if (!construct) construct = offhost_add_construct(location, STEP_LAUNCH, &clauses, region);
  void *copies = NULL;
  for (uint32_t i = 0; i < given->count && !copies; i++)
    if (is_capture(clauses.types[i])) copies = offhost_map_privates(location, &clauses, given->count);
  offhost_make_list(construct, location, STEP_LAUNCH, &clauses, given->count);

  const struct list *list = &construct->list;
  construct->device = device;
  construct->launch =
      RECORD(oh_launch_t, .kernel = offhost_kernel(location, device, region), .arguments = (uintptr_t)list->arguments,
             .argument_count = list->argument_count, .items = (uintptr_t)list->items, .item_count = list->count,
             .grid = {1, 1, 1}, .block = {1, 1, 1});
  launch(location, device, construct, given);
  free(copies);
}

int32_t __tgt_target_kernel(const location_t *location, int64_t number, int32_t, int32_t, const void *region,
                            const struct kernel_arguments *given) {
  struct device *device = chosen(location, number);
  if (!device) return RUN_ON_HOST;
  const struct clauses clauses = given->clauses;
  struct construct *construct = construct_at(location, STEP_LAUNCH, &clauses, region);
  if (refill(construct, STEP_LAUNCH, &clauses, given->count) && construct->device == device)
    launch(location, device, construct, given);
  else launch_afresh(location, device, construct, region, given);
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

ALWAYS_INLINE void submit(enum step step, const location_t *location, const struct device *device,
                          const struct list *list) {
  __auto_type call = step == STEP_ENTER ? oh_map_enter : step == STEP_EXIT ? oh_map_exit : oh_map_update;
  check(location, call(device->handle, OH_DEFAULT_QUEUE, list->items, list->count));
}

__attribute__((noinline)) static void move_afresh(enum step step, const location_t *location,
                                                  const struct device *device, struct construct *construct,
                                                  int32_t count, const struct clauses *clauses) {
  if (!construct) construct = offhost_add_construct(location, step, clauses, NULL);
  offhost_make_list(construct, location, step, clauses, count);
  submit(step, location, device, &construct->list);
  for (int32_t i = 0; i < count; i++) {
    if (step == STEP_ENTER && clauses->types[i] & MAP_RETURNS_ADDRESS)
      return_address(location, device->handle, clauses, i);
    if (step == STEP_UPDATE && clauses->types[i] & MAP_STRIDED)
      offhost_update_strided(location, device->handle, clauses, i);
  }
}

ALWAYS_INLINE void move_data(enum step step, const location_t *location, int64_t number, int32_t count,
                             const struct clauses *clauses) {
  const struct device *device = chosen(location, number);
  if (!device) return;
  struct construct *construct = construct_at(location, step, clauses, NULL);
  if (refill(construct, step, clauses, count)) return submit(step, location, device, &construct->list);
  // With a copy made here, the usual path keeps the clauses in registers.
  struct clauses copy = *clauses;
  move_afresh(step, location, device, construct, count, &copy);
}

#define DATA_PARAMETERS                                                                                         \
  const location_t *location, int64_t device, int32_t count, void **bases, void **begins, const int64_t *sizes, \
      const int64_t *types, const char **names, mapper_t **mappers

/* With `nowait`, the task around the call has already waited for its dependences. */
#define DATA_CONSTRUCT(name, step)                                                                            \
  void __tgt_target_data_##name##_mapper(DATA_PARAMETERS) {                                                   \
    move_data(step, location, device, count, &(struct clauses){bases, begins, sizes, types, names, mappers}); \
  }                                                                                                           \
  void __tgt_target_data_##name##_nowait_mapper(DATA_PARAMETERS, int32_t, void *, int32_t, void *) {          \
    __tgt_target_data_##name##_mapper(location, device, count, bases, begins, sizes, types, names, mappers);  \
  }

DATA_CONSTRUCT(begin, STEP_ENTER)
DATA_CONSTRUCT(end, STEP_EXIT)
DATA_CONSTRUCT(update, STEP_UPDATE)
