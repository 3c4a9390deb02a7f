#include <stdio.h>

#include "devices.h"

static uint64_t work_clock;
static cudaStream_t spare_streams;

/* With one thread, the legacy stream is ordered at least as strictly as the per-thread stream, so it serves as both. */
static bool is_default(cudaStream_t stream) {
  return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaError_t offhost_cuda_stream(cudaStream_t *stream) {
  struct device *device;
  if (is_default(*stream)) {
    TRY(offhost_cuda_current(&device));
    *stream = &device->legacy;
  }
  REQUIRE((*stream)->is_live, cudaErrorInvalidResourceHandle);
  return offhost_cuda_open((*stream)->device);
}

static cudaError_t mark(cudaStream_t stream) {
  struct device *device = stream->device;
  if (!stream->marker) CALL(device, oh_event_create(device->handle, &stream->marker));
  else if (stream->marked == stream->worked) return cudaSuccess;
  stream->marked = stream->worked;
  return offhost_cuda_outcome(device, oh_event_record(device->handle, stream->queue, stream->marker));
}

static cudaError_t follow(cudaStream_t stream, cudaStream_t other) {
  if (other->flags & cudaStreamNonBlocking || other->worked <= stream->joined) return cudaSuccess;
  TRY(offhost_cuda_flush(other));
  TRY(mark(other));
  return offhost_cuda_outcome(stream->device,
                              oh_queue_wait_event(stream->device->handle, stream->queue, other->marker));
}

/* Orders new work as CUDA does: the legacy stream waits for all blocking streams, and each of those waits for it. */
static cudaError_t join(cudaStream_t stream) {
  cudaStream_t legacy = &stream->device->legacy;
  if (stream != legacy && !(stream->flags & cudaStreamNonBlocking)) TRY(follow(stream, legacy));
  for (cudaStream_t other = legacy->next; stream == legacy && other; other = other->next) TRY(follow(stream, other));
  stream->joined = stream->worked = ++work_clock;
  return cudaSuccess;
}

cudaError_t offhost_cuda_begin_work(cudaStream_t stream) {
  TRY(offhost_cuda_flush(stream));
  return join(stream);
}

cudaError_t offhost_cuda_defer(cudaStream_t stream, struct deferred work) {
  TRY(join(stream));
  struct deferred *deferred = malloc(sizeof *deferred);
  REQUIRE(deferred, cudaErrorMemoryAllocation);
  *deferred = work;
  if (stream->first_deferred) stream->last_deferred->next = deferred;
  else stream->first_deferred = deferred;
  return stream->last_deferred = deferred, cudaSuccess;
}

static struct deferred take_deferred(cudaStream_t stream) {
  struct deferred work = *stream->first_deferred;
  free(stream->first_deferred), stream->first_deferred = work.next;
  if (work.event) work.event->deferred_on = NULL;
  return work;
}

/* Kernels' output appears when they are waited for, and must come after what the host has printed so far. */
static void flush_output(void) { fflush(stdout); }

cudaError_t offhost_cuda_flush(cudaStream_t stream) {
  struct device *device = stream->device;
  while (stream->first_deferred) {
    struct deferred work = take_deferred(stream);
    flush_output();
    if (work.event) CALL(device, oh_event_record(device->handle, stream->queue, work.event->handle));
    else CALL(device, oh_copy_named(device->handle, stream->queue, &work.item, work.source));
  }
  return cudaSuccess;
}

cudaError_t offhost_cuda_flush_all(struct device *device) {
  for (cudaStream_t stream = &device->legacy; stream; stream = stream->next) TRY(offhost_cuda_flush(stream));
  return cudaSuccess;
}

cudaError_t offhost_cuda_wait(cudaStream_t stream) {
  TRY(offhost_cuda_flush(stream));
  flush_output();
  return offhost_cuda_outcome(stream->device, oh_queue_wait(stream->device->handle, stream->queue));
}

cudaError_t offhost_cuda_wait_for_all(struct device *device) {
  for (cudaStream_t stream = &device->legacy; stream; stream = stream->next) TRY(offhost_cuda_wait(stream));
  return cudaSuccess;
}

static void retire(cudaStream_t *link) {
  cudaStream_t stream = *link;
  *link = stream->next;
  *stream = (struct CUstream_st){.next = spare_streams}, spare_streams = stream;
}

void offhost_cuda_forget_streams(struct device *device) {
  for (cudaStream_t stream = &device->legacy; stream; stream = stream->next)
    while (stream->first_deferred) take_deferred(stream);
  while (device->legacy.next) retire(&device->legacy.next);
  device->legacy = (struct CUstream_st){device, .is_live = true};
  offhost_cuda_forget_events(device);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *created, unsigned flags) {
  struct device *device;
  TRY(offhost_cuda_current(&device));
  REQUIRE(created && !(flags & ~cudaStreamNonBlocking), cudaErrorInvalidValue);
  cudaStream_t stream = spare_streams ?: calloc(1, sizeof *stream);
  REQUIRE(stream, cudaErrorMemoryAllocation);
  spare_streams = stream->next;
  *stream = (struct CUstream_st){device, true, flags, OH_DEFAULT_QUEUE, .next = device->legacy.next};
  *created = device->legacy.next = stream;
  // If offhost has no more queues, the stream shares the default one. That only makes the order stricter.
  oh_status_t status = oh_queue_create(device->handle, &stream->queue);
  return status == OH_STATUS_LIMIT_EXCEEDED ? cudaSuccess : offhost_cuda_outcome(device, status);
}

cudaError_t cudaStreamCreate(cudaStream_t *created) { return cudaStreamCreateWithFlags(created, 0); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *created, unsigned flags, int) {
  return cudaStreamCreateWithFlags(created, flags);
}

/* The stream's work still finishes. The legacy stream is made to wait for it, so later waits cover it. */
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  REQUIRE(!is_default(stream), cudaErrorInvalidResourceHandle);
  TRY(offhost_cuda_stream(&stream));
  struct device *device = stream->device;
  stream->flags &= ~cudaStreamNonBlocking, stream->worked = ++work_clock;
  TRY(follow(&device->legacy, stream));
  if (stream->marker) CALL(device, oh_event_destroy(device->handle, stream->marker));
  if (stream->queue != OH_DEFAULT_QUEUE) CALL(device, oh_queue_destroy(device->handle, stream->queue));
  cudaStream_t *link = &device->legacy.next;
  while (*link != stream) link = &(*link)->next;
  return retire(link), cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  TRY(offhost_cuda_stream(&stream));
  if (stream == &stream->device->legacy) TRY(join(stream));
  return offhost_cuda_wait(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  uint32_t is_idle;
  TRY(offhost_cuda_stream(&stream));
  TRY(mark(stream));
  CALL(stream->device, oh_event_query(stream->device->handle, stream->marker, &is_idle));
  return is_idle ? offhost_cuda_flush(stream) : cudaErrorNotReady;
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
  TRY(offhost_cuda_stream(&stream));
  REQUIRE(flags, cudaErrorInvalidValue);
  return *flags = stream->flags, cudaSuccess;
}

/* The guest has no other thread, so the caller waits for the stream and runs the function. */
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
  REQUIRE(function, cudaErrorInvalidValue);
  TRY(offhost_cuda_stream(&stream));
  TRY(offhost_cuda_begin_work(stream));
  TRY(offhost_cuda_wait(stream));
  return function(data), cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t given, cudaStreamCallback_t callback, void *data, unsigned flags) {
  cudaStream_t stream = given;
  REQUIRE(callback && flags == 0, cudaErrorInvalidValue);
  TRY(offhost_cuda_stream(&stream));
  return callback(given, offhost_cuda_begin_work(stream) ?: offhost_cuda_wait(stream), data), cudaSuccess;
}
