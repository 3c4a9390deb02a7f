// The queues, and the one thread that plays the GPU by following them.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "driver.h"

enum { MAX_QUEUES = 128, SHORTEST_NAP_MICROSECONDS = 20, LONGEST_NAP_MICROSECONDS = 5000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MAX_QUEUES];
static bool gpu_runs;

static bool step_each_queue(void) {
  bool any = false;
  pthread_mutex_lock(&lock);
  for (const struct queue *queue = queues; queue < queues + MAX_QUEUES; queue++) {
    while (queue->step && queue->step(queue)) any = true;
  }
  pthread_mutex_unlock(&lock);
  return any;
}

// A doorbell is a plain store, which wakes no thread. So this one polls, ever more lazily.
static void *play_gpu(void *unused) {
  for (unsigned nap = SHORTEST_NAP_MICROSECONDS;; usleep(nap)) {
    nap = step_each_queue() ? SHORTEST_NAP_MICROSECONDS : MIN(2 * nap, LONGEST_NAP_MICROSECONDS);
  }
  return unused;
}

static int add_queue(struct kfd_ioctl_create_queue_args *arguments) {
  pthread_t gpu;
  if (!gpu_runs && pthread_create(&gpu, NULL, play_gpu, NULL) != 0) return ENOMEM;
  gpu_runs = true;

  uint32_t id = 0;
  while (id < MAX_QUEUES && queues[id].step) id++;
  if (id == MAX_QUEUES) return ENOMEM;
  queues[id] = (struct queue){
      .step = arguments->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL ? step_aql : step_sdma,
      .ring = (void *)arguments->ring_base_address,
      .ring_bytes = arguments->ring_size,
      .read_index = (void *)arguments->read_pointer_address,
      .write_index = (void *)arguments->write_pointer_address,
  };
  arguments->queue_id = id;
  arguments->doorbell_offset = id * sizeof(uint64_t);
  return 0;
}

int create_queue(struct kfd_ioctl_create_queue_args *arguments) {
  pthread_mutex_lock(&lock);
  int error = add_queue(arguments);
  pthread_mutex_unlock(&lock);
  return error;
}

int destroy_queue(uint32_t id) {
  pthread_mutex_lock(&lock);
  queues[id].step = NULL;
  pthread_mutex_unlock(&lock);
  return 0;
}

void refuse_packet(const char *format, unsigned type) {
  fprintf(stderr, "fake GPU: unknown %s packet of type %u\n", format, type);
  abort();
}
