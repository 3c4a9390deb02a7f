/* Tasks on the host. A task runs as it is made, unless it depends on one that awaits its event. */
#ifndef OFFHOST_TASKS_H
#define OFFHOST_TASKS_H

#include "runtime.h"

struct task;

/* Waits for the children of a task; or, given null, for all tasks of the innermost region. */
void offhost_wait_for_tasks(const location_t *, const struct task *parent);

/* For work that is done at once, and so cannot wait for an event. */
void offhost_require_ready(int count, const omp_depend_t *objects);

#endif
