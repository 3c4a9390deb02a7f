/* The target constructs. All work goes to a device's default queue, which keeps it in order. */
#include "devices.h"
#include "lists.h"

/* The first argument of a kernel is LLVM's launch environment, which the CPU does without. */
enum { MOST_ARGUMENTS = 256, DEFAULT_DEVICE = -1, RUN_ON_HOST = -1, LAUNCH_NOWAIT = 1 };

/* The start of clang's record. The teams and threads that follow are compiled into a CPU kernel. */
struct kernel_arguments {
  uint32_t version, count;
  struct clauses clauses;
  uint64_t trip_count, flags;
};

static struct device *chosen(const location_t *location, int64_t number) {
  return offhost_device(location, number == DEFAULT_DEVICE ? offhost_settings.default_device : number);
}

int32_t __tgt_target_kernel(const location_t *location, int64_t number, int32_t, int32_t, const void *region,
                            const struct kernel_arguments *given) {
  static oh_argument_t arguments[MOST_ARGUMENTS] = {RECORD(oh_argument_t, .kind = OH_ARGUMENT_ADDRESS)};
  struct device *device = chosen(location, number);
  if (!device) return RUN_ON_HOST;

  struct clauses clauses = given->clauses;
  void *copies = NULL;
  for (uint32_t i = 0; i < given->count && !copies; i++)
    if (UNLIKELY(is_capture(clauses.types[i]))) copies = offhost_map_privates(location, &clauses, given->count);

  struct list *list = offhost_start_list(location, STEP_LAUNCH);
  uint32_t count = 1;
  for (uint32_t i = 0; i < given->count; i++) {
    oh_argument_t argument = offhost_add_clause(list, &clauses, i);
    if (!(clauses.types[i] & MAP_KERNEL_ARGUMENT)) continue;
    if (count == MOST_ARGUMENTS) offhost_fail(location, "a target region may use %d variables", MOST_ARGUMENTS - 1);
    arguments[count++] = argument;
  }
  device->is_busy = given->flags & LAUNCH_NOWAIT;
  oh_launch_t launch = RECORD(oh_launch_t, .flags = device->is_busy ? 0 : OH_LAUNCH_WAIT,
                              .kernel = offhost_kernel(location, device, region), .arguments = (uintptr_t)arguments,
                              .argument_count = count, .items = (uintptr_t)list->items, .item_count = list->count,
                              .grid = {1, 1, 1}, .block = {1, 1, 1});
  check(location, oh_kernel_launch(device->handle, OH_DEFAULT_QUEUE, &launch));
  if (copies) free(copies);
  return 0;
}

/* For `use_device_ptr` and `use_device_addr`. What is not mapped keeps its host address. */
static void return_address(const location_t *location, oh_handle_t device, const struct clauses *clauses, int32_t index) {
  char *begin = clauses->begins[index], *base = clauses->bases[index];
  if (clauses->types[index] & MAP_THROUGH_POINTER) base = *(char **)base;
  oh_mapping_info_t found = RECORD(oh_mapping_info_t);
  check(location, oh_map_look_up(device, (uintptr_t)begin, 0, &found));
  clauses->bases[index] = found.relation ? (void *)(found.address - (begin - base)) : base;
}

__attribute__((always_inline)) static inline void move_data(enum step step, const location_t *location, int64_t number,
                                                            int32_t count, const struct clauses *clauses) {
  struct device *device = chosen(location, number);
  if (!device) return;
  uint64_t all_types = 0;
  struct list *list = offhost_start_list(location, step);
  for (int32_t i = 0; i < count; i++) {
    all_types |= clauses->types[i];
    if (step != STEP_UPDATE || !(clauses->types[i] & MAP_STRIDED)) offhost_add_clause(list, clauses, i);
  }
  __auto_type call = step == STEP_ENTER ? oh_map_enter : step == STEP_EXIT ? oh_map_exit : oh_map_update;
  check(location, call(device->handle, OH_DEFAULT_QUEUE, list->items, list->count));

  for (int32_t i = 0; all_types & (MAP_RETURNS_ADDRESS | MAP_STRIDED) && i < count; i++) {
    if (step == STEP_ENTER && clauses->types[i] & MAP_RETURNS_ADDRESS) return_address(location, device->handle, clauses, i);
    if (step == STEP_UPDATE && clauses->types[i] & MAP_STRIDED) offhost_update_strided(location, device->handle, clauses, i);
  }
}

#define DATA_PARAMETERS                                                                                     \
  const location_t *location, int64_t device, int32_t count, void **bases, void **begins, const int64_t *sizes, \
      const int64_t *types, const char **names, mapper_t **mappers

/* With `nowait`, the task around the call has already waited for its dependences. */
#define DATA_CONSTRUCT(name, step)                                                                     \
  void __tgt_target_data_##name##_mapper(DATA_PARAMETERS) {                                            \
    move_data(step, location, device, count, &(struct clauses){bases, begins, sizes, types, names, mappers}); \
  }                                                                                                    \
  void __tgt_target_data_##name##_nowait_mapper(DATA_PARAMETERS, int32_t, void *, int32_t, void *) {   \
    __tgt_target_data_##name##_mapper(location, device, count, bases, begins, sizes, types, names, mappers); \
  }

DATA_CONSTRUCT(begin, STEP_ENTER)
DATA_CONSTRUCT(end, STEP_EXIT)
DATA_CONSTRUCT(update, STEP_UPDATE)
