/* Streams and events. A stream is an offhost queue.
 *
 * A copy to the guest blocks until its queue is idle. So an asynchronous one is deferred, together with any events that
 * follow it, until the program waits for the stream or adds other work to it. */
#ifndef OFFHOST_CUDA_STREAMS_H
#define OFFHOST_CUDA_STREAMS_H

#include "runtime.h"

/* Streams and events are never freed, so a destroyed handle is recognised until it is reused. */
struct CUstream_st {
  struct device *device;
  bool is_live;
  unsigned flags;
  oh_handle_t queue;
  /* The stream's own event, through which other streams wait for it. */
  oh_handle_t marker;
  /* Logical times: of its latest work, of the work that `marker` follows, and of when it last waited for other
   * streams. */
  uint64_t worked, marked, joined;
  struct deferred *first_deferred, *last_deferred;
  struct CUstream_st *next;
};

/* A deferred copy to the guest or, if `event` is set, a deferred recording of that event. */
struct deferred {
  struct deferred *next;
  oh_map_item_t item;
  oh_device_address_t source;
  struct CUevent_st *event;
};

struct CUevent_st {
  struct device *device;
  bool is_live, is_recorded;
  unsigned flags;
  oh_handle_t handle;
  /* The stream that has deferred the event's recording, if any. */
  cudaStream_t deferred_on;
  struct CUevent_st *next;
};

/* Validates a stream and opens its device. A default handle is replaced by the current device's legacy stream. */
cudaError_t offhost_cuda_stream(cudaStream_t *);

/* Call it before work is posted to the stream's queue. */
cudaError_t offhost_cuda_begin_work(cudaStream_t);

/* Appends work to the stream's deferred list. */
cudaError_t offhost_cuda_defer(cudaStream_t, struct deferred);

/* Does the stream's deferred work. If there is any, this waits for the stream's queue. */
cudaError_t offhost_cuda_flush(cudaStream_t);
cudaError_t offhost_cuda_flush_all(struct device *);

cudaError_t offhost_cuda_wait(cudaStream_t);
cudaError_t offhost_cuda_wait_for_all(struct device *);

void offhost_cuda_forget_streams(struct device *), offhost_cuda_forget_events(const struct device *);

#endif
