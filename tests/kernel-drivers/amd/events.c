// Events, on which a thread sleeps until the GPU interrupts it.

#define _GNU_SOURCE

#include <pthread.h>
#include <time.h>

#include "driver.h"

enum { NANOSECONDS_PER_MILLISECOND = 1000000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct event {
  bool exists, is_set, resets_itself;
} events[KFD_SIGNAL_EVENT_LIMIT];

uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

int create_event(struct kfd_ioctl_create_event_args *arguments) {
  pthread_mutex_lock(&lock);
  uint32_t id = 1;
  while (id < KFD_SIGNAL_EVENT_LIMIT && events[id].exists) id++;
  if (id < KFD_SIGNAL_EVENT_LIMIT) {
    events[id] = (struct event){.exists = true, .resets_itself = arguments->auto_reset};
  }
  pthread_mutex_unlock(&lock);
  arguments->event_id = arguments->event_slot_index = arguments->event_trigger_data = id;
  // With an offset of 0 the runtime would never ask the GPU for an interrupt.
  arguments->event_page_offset = 1;
  return id < KFD_SIGNAL_EVENT_LIMIT ? 0 : ENOSPC;
}

int destroy_event(uint32_t id) {
  pthread_mutex_lock(&lock);
  events[id].exists = false;
  pthread_mutex_unlock(&lock);
  return 0;
}

int set_event(uint32_t id, bool is_set) {
  pthread_mutex_lock(&lock);
  events[id].is_set = is_set;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  return 0;
}

// The runtime only ever waits for any one of its events, never for all.
static bool take_any(const struct kfd_ioctl_wait_events_args *arguments) {
  const struct kfd_event_data *awaited = (void *)arguments->events_ptr;
  bool any = false;
  for (uint32_t i = 0; i < arguments->num_events; i++) {
    struct event *event = &events[awaited[i].event_id];
    any |= event->is_set;
    if (event->resets_itself) event->is_set = false;
  }
  return any;
}

int wait_for_events(struct kfd_ioctl_wait_events_args *arguments) {
  uint64_t end = nanoseconds() + (uint64_t)arguments->timeout * NANOSECONDS_PER_MILLISECOND;
  struct timespec deadline = {end / NANOSECONDS_PER_SECOND, end % NANOSECONDS_PER_SECOND};
  bool late = false;
  pthread_mutex_lock(&lock);
  while (!late && !take_any(arguments)) {
    late = pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
  }
  pthread_mutex_unlock(&lock);
  arguments->wait_result = late ? KFD_IOC_WAIT_RESULT_TIMEOUT : KFD_IOC_WAIT_RESULT_COMPLETE;
  return 0;
}
