/* Streams, which are offhost's queues.
 *
 * A copy to the guest blocks until its queue is idle. So one that may be asynchronous is kept at its
 * stream's end, with any events that follow it, until the program waits for it or adds other work. */
#ifndef OFFHOST_CUDA_STREAMS_H
#define OFFHOST_CUDA_STREAMS_H

#include "runtime.h"

/* Nothing is freed, so a handle that has been destroyed is known as such until it is used again. */
struct CUstream_st {
  struct device *device;
  bool is_live;
  unsigned flags;
  oh_handle_t queue;
  /* An event of its own, with which other streams wait for it. */
  oh_handle_t marker;
  /* On a clock that counts work: its latest, its marker, and the latest time that it followed others. */
  uint64_t worked, marked, joined;
  struct kept *first_kept, *last_kept;
  struct CUstream_st *next;
};

/* A copy to the guest, or else an event. */
struct kept {
  struct kept *next;
  oh_map_item_t item;
  oh_device_address_t source;
  struct CUevent_st *event;
};

struct CUevent_st {
  struct device *device;
  bool is_live, is_recorded;
  unsigned flags;
  oh_handle_t handle;
  /* The stream at whose end its recording is kept. */
  cudaStream_t keeper;
  struct CUevent_st *next;
};

/* Replaces a handle of the default stream by the current device's. */
cudaError_t offhost_cuda_stream(cudaStream_t *);

/* Call it before work is posted to the stream's queue. */
cudaError_t offhost_cuda_begin_work(cudaStream_t);

/* Puts work at the stream's end, to be done later. */
cudaError_t offhost_cuda_keep(cudaStream_t, struct kept);

/* Does the work that the stream has kept, which waits for its queue if there is any. */
cudaError_t offhost_cuda_deliver(cudaStream_t);
cudaError_t offhost_cuda_deliver_all(struct device *);

cudaError_t offhost_cuda_wait(cudaStream_t);
cudaError_t offhost_cuda_wait_for_all(struct device *);

void offhost_cuda_forget_streams(struct device *), offhost_cuda_forget_events(const struct device *);

#endif
