/* The queues on which `nowait` constructs overlap.
 *
 * A copy to the guest blocks until its queue is idle. So a `nowait` construct posts only its uploads and its kernel,
 * and defers its copy back until an event says that they have finished. */
#ifndef OFFHOST_QUEUES_H
#define OFFHOST_QUEUES_H

#include "lists.h"

struct device;

struct queue {
  struct device *device;
  oh_handle_t handle;
  /* Whether it has been given work since it was last waited for. */
  bool is_busy;
  /* The work of the task that used the queue last. */
  const struct work *latest;
  /* LLVM's launch environment, for kernels that reduce across teams. */
  oh_device_address_t launch_environment;
  uint64_t reduction_bytes;
};

/* The work that one task has left running on a device. It starts zeroed. */
struct work {
  struct queue *queue;
  /* The event that `offhost_mark_end` records after the work. */
  oh_handle_t event;
  struct copy_back *copy_back;
};

/* Returns the queue for a task's work on this device. */
struct queue *offhost_queue_for(const location_t *, struct device *, struct work *);

/* Orders the work that a task is about to post after that of an earlier task, whose end must be marked. */
void offhost_follow(struct work *, const struct work *earlier);

/* Returns whether exiting an entered list would copy anything back, or could race with a deferred copy. */
bool offhost_exit_copies_back(const struct device *, const struct list *);

/* Defers an exit or an update until `offhost_complete`, which then also frees `privates`. */
void offhost_copy_back_later(struct work *, enum step, const struct list *, void *privates);

void offhost_mark_end(struct work *);
bool offhost_has_ended(const struct work *);

/* Waits for work whose end is marked, and makes its deferred copies. */
void offhost_complete(struct work *);

void offhost_wait_for_queue(const location_t *, struct queue *);
void offhost_wait_for_all_queues(const location_t *);

#endif
