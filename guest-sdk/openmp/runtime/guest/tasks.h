/* Tasks on the host. A task runs as it is made, unless it depends on one that has not finished: that
 * awaits its event, or has left work on a device. */
#ifndef OFFHOST_TASKS_H
#define OFFHOST_TASKS_H

#include "queues.h"

struct task;
struct body;
typedef int32_t routine_t(int32_t thread, struct body *);

/* clang's part of a task. Its private variables follow, and then the shared ones. */
struct body {
  void *shared;
  routine_t *routine;
  int32_t part;
  routine_t *destructors;
};

/* For the tasks of a loop, which are copies of one that never runs. */
struct body *offhost_copy_task(const struct body *pattern);
void offhost_run_task(struct body *);
void offhost_discard_task(struct body *);

/* Where the running task notes what it leaves on a device; null unless it is a `nowait` construct's. */
struct work *offhost_work_of_task(void);

/* Waits for the children of a task; or, given null, for all tasks of the innermost region. */
void offhost_wait_for_tasks(const location_t *, const struct task *parent);

/* Waits for all work on the devices, and runs the tasks that depend on it. */
void offhost_complete_device_tasks(const location_t *);

/* Waits for the tasks that work with these dependences must follow. */
void offhost_wait_for_objects(int count, const omp_depend_t *objects);

#endif
