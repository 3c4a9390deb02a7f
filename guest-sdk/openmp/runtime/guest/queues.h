/* The queues on which `nowait` constructs overlap.
 *
 * A copy to the guest blocks until its queue is idle. So a `nowait` construct only posts its uploads
 * and its kernel, and keeps the step that copies back until an event says that they have ended. */
#ifndef OFFHOST_QUEUES_H
#define OFFHOST_QUEUES_H

#include "lists.h"

struct device;

struct queue {
  struct device *device;
  oh_handle_t handle;
  /* Whether it has been given work since it was last waited for. */
  bool is_busy;
  /* The task that was the latest to use it. */
  const struct work *latest;
  /* LLVM's launch environment, for kernels that reduce across teams. */
  oh_device_address_t launch_environment;
  uint64_t reduction_bytes;
};

/* What one task has left running on a device. It starts as zeros. */
struct work {
  struct queue *queue;
  /* It follows the work, once `offhost_mark_end` has been called. */
  oh_handle_t event;
  struct copy_back *copy_back;
};

/* Gives the queue for a task's work on this device. */
struct queue *offhost_queue_for(const location_t *, struct device *, struct work *);

/* Has the work that a task is about to post come after that of an earlier task, whose end is marked. */
void offhost_follow(struct work *, const struct work *earlier);

/* Whether the exit of a list that is entered would copy anything back, or could race with one that does. */
bool offhost_exit_copies_back(const struct device *, const struct list *);

/* Keeps an exit or an update for `offhost_complete`, which then also frees `privates`. */
void offhost_copy_back_later(struct work *, enum step, const struct list *, void *privates);

void offhost_mark_end(struct work *);
bool offhost_has_ended(const struct work *);

/* Waits for work whose end is marked, and makes the copies that it has kept. */
void offhost_complete(struct work *);

void offhost_wait_for_queue(const location_t *, struct queue *);
void offhost_wait_for_all_queues(const location_t *);

#endif
