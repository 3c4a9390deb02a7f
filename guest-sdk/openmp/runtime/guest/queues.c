#include "devices.h"

struct copy_back {
  struct copy_back *next;
  const struct device *device;
  const location_t *location;
  enum step step;
  void *privates;
  uint32_t count;
  oh_map_item_t items[];
};

static struct copy_back *pending_copies;

void offhost_wait_for_queue(const location_t *location, struct queue *queue) {
  if (queue->is_busy) check(location, oh_queue_wait(queue->device->handle, queue->handle));
  queue->is_busy = false;
}

void offhost_wait_for_all_queues(const location_t *location) {
  for (struct device *device = offhost_devices; device < offhost_devices + offhost_device_count; device++)
    for (int i = 0; i < device->queue_count; i++) offhost_wait_for_queue(location, &device->queues[i]);
}

/* The CPU runs all work in one order, so it would gain nothing from more queues. */
static struct queue *next_queue(const location_t *location, struct device *device) {
  if (!device->gpu) return default_queue(device);
  int index = 1 + device->queue_turns++ % (MOST_QUEUES - 1);
  struct queue *queue = &device->queues[index];
  if (index == device->queue_count) {
    queue->device = device, device->queue_count++;
    check(location, oh_queue_create(device->handle, &queue->handle));
  }
  return queue;
}

struct queue *offhost_queue_for(const location_t *location, struct device *device, struct work *work) {
  if (work->queue && work->queue->device != device) offhost_wait_for_queue(location, work->queue), work->queue = NULL;
  if (!work->queue) work->queue = next_queue(location, device);
  // Wait for the default queue, because the program assumes that `omp_target_memcpy` has finished when it returns.
  if (work->queue != default_queue(device)) offhost_wait_for_queue(location, default_queue(device));
  work->queue->is_busy = true, work->queue->latest = work;
  return work->queue;
}

void offhost_follow(struct work *work, const struct work *earlier) {
  struct device *device = earlier->queue->device;
  // A chain of dependent tasks stays on one queue, and each branch of it takes another.
  if (!work->queue) work->queue = earlier->queue->latest == earlier ? earlier->queue : next_queue(NULL, device);
  if (work->queue->device != device) check(NULL, oh_event_wait(device->handle, earlier->event));
  else if (work->queue != earlier->queue)
    check(NULL, oh_queue_wait_event(device->handle, work->queue->handle, earlier->event));
  work->queue->is_busy = true;
}

static bool awaits_copy(const struct device *device, const oh_mapping_info_t *mapping) {
  for (const struct copy_back *copy = pending_copies; copy; copy = copy->next)
    for (uint32_t i = 0; copy->device == device && i < copy->count; i++)
      if (copy->items[i].begin - mapping->begin < mapping->length) return true;
  return false;
}

bool offhost_exit_copies_back(const struct device *device, const struct list *list) {
  for (const oh_map_item_t *item = list->items; item < list->items + list->count; item++) {
    if (item->length == 0 || (!(item->flags & OH_MAP_FROM) && !pending_copies)) continue;
    oh_mapping_info_t mapping = RECORD(oh_mapping_info_t);
    check(list->location, oh_map_look_up(device->handle, item->begin, item->length, &mapping));
    bool ends = (uint64_t)mapping.dynamic_count + mapping.hold_count == 1 || item->flags & OH_MAP_DELETE;
    if (item->flags & OH_MAP_FROM && (ends || item->flags & OH_MAP_ALWAYS)) return true;
    if (awaits_copy(device, &mapping)) return true;
  }
  return false;
}

void offhost_copy_back_later(struct work *work, enum step step, const struct list *list, void *privates) {
  size_t bytes = list->count * sizeof *list->items;
  struct copy_back *copy = offhost_reallocate(NULL, sizeof *copy + bytes);
  *copy = (struct copy_back){pending_copies, work->queue->device, list->location, step, privates, list->count};
  memcpy(copy->items, list->items, bytes);
  work->copy_back = pending_copies = copy;
}

void offhost_mark_end(struct work *work) {
  oh_handle_t device = work->queue->device->handle;
  check(NULL, oh_event_create(device, &work->event));
  check(NULL, oh_event_record(device, work->queue->handle, work->event));
}

static const location_t *location_of(const struct work *work) {
  return work->copy_back ? work->copy_back->location : NULL;
}

bool offhost_has_ended(const struct work *work) {
  uint32_t has_ended;
  check(location_of(work), oh_event_query(work->queue->device->handle, work->event, &has_ended));
  return has_ended;
}

/* Uses the default queue, because the task's own may by now have later work that the copy would wait for. */
static void copy_back(struct copy_back *copy) {
  __auto_type call = copy->step == STEP_UPDATE ? oh_map_update : oh_map_exit;
  check(copy->location, call(copy->device->handle, OH_DEFAULT_QUEUE, copy->items, copy->count));
  struct copy_back **link = &pending_copies;
  while (*link != copy) link = &(*link)->next;
  *link = copy->next;
  free(copy->privates), free(copy);
}

void offhost_complete(struct work *work) {
  oh_handle_t device = work->queue->device->handle;
  check(location_of(work), oh_event_wait(device, work->event));
  check(NULL, oh_event_destroy(device, work->event));
  if (work->copy_back) copy_back(work->copy_back);
  *work = (struct work){};
}
