/* Tasks on the host.
 *
 * A task runs as soon as it is created, unless it depends on an unfinished task. A task is unfinished while it awaits
 * its `detach` event, or has work running on a device. */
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

/* These serve `taskloop`, whose tasks are copies of a pattern that never runs. */
struct body *offhost_copy_task(const struct body *pattern);
void offhost_run_task(struct body *);
void offhost_discard_task(struct body *);

/* Returns the running task's record of its device work, or null unless the task is a `nowait` construct. */
struct work *offhost_work_of_task(void);

/* Waits for the children of a task; or, given null, for all tasks of the innermost region. */
void offhost_wait_for_tasks(const location_t *, const struct task *parent);

/* Waits for all work on the devices, and runs the tasks that depend on it. */
void offhost_complete_device_tasks(const location_t *);

/* Waits for the tasks that conflict with these `depobj` dependences. */
void offhost_wait_for_objects(int count, const omp_depend_t *objects);

#endif
