#include <stdio.h>

#include "devices.h"

/* A list of all events that were ever created, and a stack of those that are free. */
static cudaEvent_t all_events, *spare_events;
static size_t event_count, spare_count;

static cudaError_t usable(cudaEvent_t event) {
  REQUIRE(event && event->is_live, cudaErrorInvalidResourceHandle);
  return offhost_cuda_open(event->device);
}

/* Posts the event's latest recording, if a stream has deferred it. */
static cudaError_t post(cudaEvent_t event) {
  TRY(usable(event));
  return event->deferred_on ? offhost_cuda_flush(event->deferred_on) : cudaSuccess;
}

static void retire(cudaEvent_t event) { event->is_live = false, spare_events[spare_count++] = event; }

void offhost_cuda_forget_events(const struct device *device) {
  for (cudaEvent_t event = all_events; event; event = event->next)
    if (event->is_live && event->device == device) retire(event);
}

static cudaError_t add_spare(void) {
  cudaEvent_t *longer = realloc(spare_events, (event_count + 1) * sizeof *longer);
  REQUIRE(longer, cudaErrorMemoryAllocation);
  spare_events = longer;
  cudaEvent_t event = calloc(1, sizeof *event);
  REQUIRE(event, cudaErrorMemoryAllocation);
  event->next = all_events, all_events = event, event_count++;
  return retire(event), cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *created, unsigned flags) {
  struct device *device;
  oh_handle_t handle;
  TRY(offhost_cuda_current(&device));
  if (flags & cudaEventInterprocess) return offhost_cuda_unsupported("cudaEventInterprocess");
  REQUIRE(created && !(flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)), cudaErrorInvalidValue);
  if (spare_count == 0) TRY(add_spare());
  CALL(device, oh_event_create(device->handle, &handle));
  cudaEvent_t event = *created = spare_events[--spare_count];
  *event = (struct CUevent_st){device, .is_live = true, .flags = flags, .handle = handle, .next = event->next};
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *created) { return cudaEventCreateWithFlags(created, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  TRY(post(event));
  CALL(event->device, oh_event_destroy(event->device->handle, event->handle));
  return retire(event), cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  TRY(post(event));
  TRY(offhost_cuda_stream(&stream));
  REQUIRE(stream->device == event->device, cudaErrorInvalidResourceHandle);
  event->is_recorded = true;
  if (stream->first_deferred) {
    TRY(offhost_cuda_defer(stream, (struct deferred){.event = event}));
    return event->deferred_on = stream, cudaSuccess;
  }
  TRY(offhost_cuda_begin_work(stream));
  return offhost_cuda_outcome(event->device, oh_event_record(event->device->handle, stream->queue, event->handle));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  TRY(post(event));
  fflush(stdout);
  if (event->is_recorded) CALL(event->device, oh_event_wait(event->device->handle, event->handle));
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  uint32_t is_reached = true;
  TRY(usable(event));
  // Once that stream is idle, nothing but the event is left to wait for.
  if (event->deferred_on) return cudaStreamQuery(event->deferred_on) ?: cudaEventSynchronize(event);
  if (event->is_recorded) CALL(event->device, oh_event_query(event->device->handle, event->handle, &is_reached));
  return is_reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  uint64_t forwards, backwards = 0;
  REQUIRE(milliseconds, cudaErrorInvalidValue);
  TRY(usable(start) ?: usable(end));
  bool are_timed = start->is_recorded && end->is_recorded && !((start->flags | end->flags) & cudaEventDisableTiming);
  REQUIRE(are_timed && start->device == end->device, cudaErrorInvalidResourceHandle);
  TRY(cudaEventQuery(start) ?: cudaEventQuery(end));
  struct device *device = start->device;
  CALL(device, oh_event_elapsed(device->handle, start->handle, end->handle, &forwards));
  if (forwards == 0) CALL(device, oh_event_elapsed(device->handle, end->handle, start->handle, &backwards));
  return *milliseconds = ((double)forwards - backwards) / 1e6, cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  TRY(offhost_cuda_stream(&stream));
  TRY(post(event));
  // A queue can wait only for its own device's events.
  if (!event->is_recorded || event->device != stream->device) return cudaEventSynchronize(event);
  TRY(offhost_cuda_begin_work(stream));
  return offhost_cuda_outcome(event->device, oh_queue_wait_event(event->device->handle, stream->queue, event->handle));
}
