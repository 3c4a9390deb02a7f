/* A member keeps its thread between regions, so that `threadprivate` variables keep their values. It loses the thread
 * only to a team for which no new one can be started. */
#include "pool.h"

#include <pthread.h>

#include "../deferred.h"

/* Smaller stacks would not hold the runtime's own frames. */
enum { LEAST_STACK_BYTES = 64 << 10 };

struct worker {
  /* The member to run next. */
  struct member *_Atomic job;
  _Atomic bool must_end;
  doorbell_t doorbell;
  /* `pool_lock` guards the rest, and each member's `worker`. */
  _Alignas(CACHE_LINE_BYTES) struct member *member;
  bool is_hired;
  struct worker *next;
};

static struct worker *workers;
static lock_t pool_lock;

static void *work(void *argument) {
  struct worker *worker = argument;
  while (!worker->must_end) {
    WAIT_UNTIL(worker->job || worker->must_end, &worker->doorbell, WAITS_FOR_REGION, NULL);
    if (worker->job) offhost_run_member(atomic_exchange(&worker->job, NULL));
  }
  // `offhost_empty_pool` uses the record for as long as it holds the lock.
  lock(&pool_lock), free(worker), unlock(&pool_lock);
  return NULL;
}

static struct worker *new_worker(void) {
  struct worker *worker = offhost_allocate_lines(sizeof *worker);
  size_t stack_bytes = offhost_program_settings()->stack_bytes;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes > LEAST_STACK_BYTES ? stack_bytes : LEAST_STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, work, worker);
  pthread_attr_destroy(&attributes);
  // A worker counts only while it is hired.
  offhost_count_companions(-1);
  if (error) return free(worker), NULL;
  worker->next = workers;
  return workers = worker;
}

static struct worker *worker_of_another_team(void) {
  struct worker *worker = workers;
  while (worker && worker->is_hired) worker = worker->next;
  if (worker) worker->member->worker = NULL;
  return worker;
}

int offhost_hire_workers(struct team *team, int count) {
  lock(&pool_lock);
  int hired = 0;
  for (; hired < count; hired++) {
    struct member *member = team->members[1 + hired];
    struct worker *worker = member->worker ?: new_worker() ?: worker_of_another_team();
    if (!worker) break;
    member->worker = worker, worker->member = member, worker->is_hired = true;
  }
  unlock(&pool_lock);
  offhost_count_companions(hired);
  return hired;
}

void offhost_start_workers(const struct team *team) {
  for (int number = 1; number < team->size; number++) {
    struct worker *worker = team->members[number]->worker;
    worker->job = team->members[number];
    ring(&worker->doorbell);
  }
}

void offhost_dismiss_workers(const struct team *team) {
  lock(&pool_lock);
  for (int number = 1; number < team->size; number++) team->members[number]->worker->is_hired = false;
  unlock(&pool_lock);
  offhost_count_companions(1 - team->size);
}

void offhost_empty_pool(void) {
  lock(&pool_lock);
  for (; workers; workers = workers->next)
    workers->member->worker = NULL, workers->must_end = true, ring(&workers->doorbell);
  unlock(&pool_lock);
}
