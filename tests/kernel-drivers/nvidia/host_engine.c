// The methods that every channel has: semaphores and interrupts.

#include <stdatomic.h>
#include <time.h>

#include "engines.h"

enum {
  INTERRUPT = 0x20,
  SEMAPHORE_ADDRESS_LOW = 0x5c,
  SEMAPHORE_ADDRESS_HIGH = 0x60,
  SEMAPHORE_PAYLOAD_LOW = 0x64,
  SEMAPHORE_PAYLOAD_HIGH = 0x68,
  SEMAPHORE_EXECUTE = 0x6c,
};

enum Operation { AWAIT_EQUAL, RELEASE, AWAIT_AT_LEAST, AWAIT_AT_LEAST_WRAPPING };

typedef union {
  u32 word;
  struct {
    u32 operation : 3, : 21, wide : 1, timed : 1;
  };
} Execute;

static u64 payload_size(Semaphore semaphore) { return semaphore.wide ? sizeof(u64) : sizeof(u32); }

void release(Semaphore semaphore) {
  if (semaphore.timed) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    u64 nanoseconds = now.tv_sec * 1000000000 + now.tv_nsec;
    write_gpu(semaphore.address + sizeof(u64), &nanoseconds, sizeof nanoseconds);
  }
  atomic_thread_fence(memory_order_seq_cst);
  write_gpu(semaphore.address, &semaphore.payload, payload_size(semaphore));
}

static bool execute(const Engine *host, Execute how) {
  u32 payload_high = how.wide ? get(host, SEMAPHORE_PAYLOAD_HIGH) : 0;
  Semaphore semaphore = {
      .address = join(get(host, SEMAPHORE_ADDRESS_HIGH), get(host, SEMAPHORE_ADDRESS_LOW)),
      .payload = join(payload_high, get(host, SEMAPHORE_PAYLOAD_LOW)),
      .wide = how.wide,
      .timed = how.timed,
  };
  u64 value = 0;
  read_gpu(&value, semaphore.address, payload_size(semaphore));
  u64 lead = value - semaphore.payload;
  switch (how.operation) {
    case RELEASE: release(semaphore); return true;
    case AWAIT_EQUAL: return lead == 0;
    case AWAIT_AT_LEAST: return value >= semaphore.payload;
    case AWAIT_AT_LEAST_WRAPPING: return how.wide ? (int64_t)lead >= 0 : (int32_t)lead >= 0;
    default: give_up("unknown semaphore operation %#x", how.word);
  }
}

bool host_method(Engine *host, u32 method, u32 value) {
  if (method == INTERRUPT) raise_interrupt();
  return method != SEMAPHORE_EXECUTE || execute(host, (Execute){value});
}
