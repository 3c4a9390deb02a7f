// The queues of the copy engines, which hold SDMA packets. Their indices count bytes.

#include <string.h>

#include "driver.h"

enum operation { NOTHING = 0, COPY = 1, FENCE = 5, TRAP = 6, POLL = 8, ATOMIC = 10, CACHES = 17 };

// A packet is a row of 32-bit words, so its addresses are aligned no further than that.
#pragma pack(push, 4)
struct packet {
  uint8_t operation, variant;
  uint16_t flags : 15, polls_memory : 1;
  union {
    struct {
      uint32_t last_byte, swapping;
      const void *source;
      void *destination;
    } copy;
    struct {
      _Atomic uint32_t *address;
      uint32_t value;
    } fence;
    struct {
      uint32_t event;
    } trap;
    struct {
      _Atomic uint32_t *address;
      uint32_t value, mask, retries;
    } poll;
    struct {
      _Atomic uint64_t *address;
      uint64_t addend, comparand;
      uint32_t retries;
    } atomic;
    uint32_t caches[4];
  };
};
#pragma pack(pop)

enum { HEADER_BYTES = sizeof(uint32_t) };

// Gives the packet's length, or 0 if it has to wait. The runtime uses one variant of each.
static size_t carry_out(const struct packet *packet) {
  switch (packet->operation) {
    case NOTHING: return HEADER_BYTES;
    case COPY:
      memcpy(packet->copy.destination, packet->copy.source, packet->copy.last_byte + 1);
      return HEADER_BYTES + sizeof packet->copy;
    case FENCE:
      *packet->fence.address = packet->fence.value;
      return HEADER_BYTES + sizeof packet->fence;
    case TRAP: set_event(packet->trap.event, true); return HEADER_BYTES + sizeof packet->trap;
    case POLL:
      // A poll of a register flushes the GPU's view of host memory, which needs no work here.
      if (packet->polls_memory && *packet->poll.address != packet->poll.value) return 0;
      return HEADER_BYTES + sizeof packet->poll;
    case ATOMIC:
      *packet->atomic.address += packet->atomic.addend;
      return HEADER_BYTES + sizeof packet->atomic;
    case CACHES: return HEADER_BYTES + sizeof packet->caches;
    default: refuse_packet("SDMA", packet->operation);
  }
}

bool step_sdma(const struct queue *queue) {
  uint64_t index = *queue->read_index;
  if (index == *queue->write_index) return false;
  size_t length = carry_out((void *)(queue->ring + index % queue->ring_bytes));
  *queue->read_index = index + length;
  return length > 0;
}
