// Compute queues, which hold AQL packets. Their indices count packets.

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <stddef.h>
#include <stdio.h>

#include "driver.h"

// Each kind of packet has its header first and its completion signal last.
union packet {
  _Atomic uint16_t header;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
};

static amd_signal_t *signal_of(hsa_signal_t signal) { return (amd_signal_t *)signal.handle; }

static bool may_pass(const hsa_barrier_and_packet_t *barrier) {
  for (size_t i = 0; i < sizeof barrier->dep_signal / sizeof(hsa_signal_t); i++) {
    const amd_signal_t *signal = signal_of(barrier->dep_signal[i]);
    if (signal && __atomic_load_n(&signal->value, __ATOMIC_ACQUIRE) != 0) return false;
  }
  return true;
}

static void announce(const hsa_kernel_dispatch_packet_t *dispatch) {
  fprintf(stderr, "fake GPU: dispatch of %ux%ux%u threads in groups of %ux%ux%u\n",
          dispatch->grid_size_x, dispatch->grid_size_y, dispatch->grid_size_z,
          dispatch->workgroup_size_x, dispatch->workgroup_size_y, dispatch->workgroup_size_z);
}

// Like the hardware, this finds a queue's settings by the read index that lies among them.
static bool is_profiled(const struct queue *queue) {
  const amd_queue_t *settings =
      (void *)((char *)queue->read_index - offsetof(amd_queue_t, read_dispatch_id));
  return settings->queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
}

static void complete(const struct queue *queue, amd_signal_t *signal, uint64_t start) {
  if (is_profiled(queue)) {
    signal->start_ts = start;
    signal->end_ts = nanoseconds();
  }
  // The signal may be destroyed as soon as its value falls.
  uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
  __atomic_fetch_sub(&signal->value, 1, __ATOMIC_SEQ_CST);
  if (event) set_event(event, true);
}

bool step_aql(const struct queue *queue) {
  uint64_t index = *queue->read_index;
  if (index == *queue->write_index) return false;
  union packet *packet = (void *)(queue->ring + index * sizeof *packet % queue->ring_bytes);
  uint64_t start = nanoseconds();
  uint8_t type = packet->header >> HSA_PACKET_HEADER_TYPE;
  switch (type) {
    // The slot is taken, but not yet written.
    case HSA_PACKET_TYPE_INVALID: return false;
    case HSA_PACKET_TYPE_KERNEL_DISPATCH: announce(&packet->dispatch); break;
    case HSA_PACKET_TYPE_BARRIER_AND:
      if (!may_pass(&packet->barrier)) return false;
      break;
    // The runtime flushes the GPU's caches with these.
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC: break;
    default: refuse_packet("AQL", type);
  }
  amd_signal_t *done = signal_of(packet->dispatch.completion_signal);
  packet->header = HSA_PACKET_TYPE_INVALID << HSA_PACKET_HEADER_TYPE;
  *queue->read_index = index + 1;
  if (done) complete(queue, done, start);
  return true;
}
