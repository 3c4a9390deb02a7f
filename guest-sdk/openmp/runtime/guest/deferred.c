#include "deferred.h"

#include "../libc/marks.h"
#include "constructs.h"
#include "devices.h"
#include "unified.h"

_Thread_local const struct construct *offhost_unsettled_region;
static const struct device *unsettled_device;
static _Atomic int companions;

void offhost_wait_for_unsettled(void) {
  check(offhost_unsettled_region->list.location, oh_queue_wait(unsettled_device->handle, own_queue(unsettled_device)));
  offhost_unsettled_region = NULL;
}

oh_launch_flags_t offhost_prepare_wait(const struct device *device, const struct construct *region) {
  // Unsettled regions share one set of marks. A GPU cannot say which of several kernels has crashed.
  bool may_follow = offhost_unsettled_region && device == unsettled_device &&
                    (!device->gpu || region == offhost_unsettled_region) && offhost_are_marks_current();
  if (!may_follow) {
    offhost_settle();
    if (companions || device->has_tasks_on_queues || is_memory_unified() || !offhost_mark_streams())
      return OH_LAUNCH_WAIT;
  }
  offhost_unsettled_region = region, unsettled_device = device;
  return OH_LAUNCH_DEFER_WAIT;
}

void offhost_count_companions(int change) {
  offhost_settle();
  companions += change;
}

static const location_t *location_of_crashed_kernel(void) {
  uint64_t length;
  oh_last_crashed_kernel(NULL, 0, &length);
  char *name = offhost_allocate(length + 1);
  oh_last_crashed_kernel(name, length, &length);
  const struct memo *launches = &offhost_constructs[STEP_LAUNCH];
  for (const struct memo_pair *pair = launches->pairs; pair <= launches->pairs + launches->mask; pair++)
    for (const struct construct *construct = pair->value; construct; construct = construct->next)
      if (construct->device && !strcmp(offhost_kernel_name(NULL, construct->region), name)) return pair->key;
  return NULL;
}

bool offhost_go_back_to_crash(const location_t **location) {
  if (!offhost_unsettled_region) return false;
  offhost_unsettled_region = NULL;
  // A call may fail for a reason of its own, and an earlier region crash only after that.
  if (oh_queue_wait(unsettled_device->handle, own_queue(unsettled_device)) == OH_STATUS_OK) return false;
  offhost_flush_streams_to_marks();
  *location = location_of_crashed_kernel() ?: *location;
  return true;
}
