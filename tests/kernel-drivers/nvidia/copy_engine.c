// The engine that copies and fills memory.

#include "engines.h"

enum {
  SEMAPHORE_ADDRESS = 0x240,
  SEMAPHORE_PAYLOAD_LOW = 0x248,
  SEMAPHORE_PAYLOAD_HIGH = 0x24c,
  LAUNCH = 0x300,
  SOURCE = 0x400,
  DESTINATION = 0x408,
  LENGTH = 0x418,
  FILL_VALUE = 0x700,
  FILL_FORMAT = 0x708,
};

enum { TIMED = 2 };

typedef union {
  u32 word;
  struct {
    u32 transfer : 2, : 1, semaphore : 2, interrupt : 2, : 2, many_lines : 1, fill : 1, : 8;
    u32 reduction : 1, : 7, wide : 1;
  };
} Launch;

typedef union {
  u32 word;
  struct {
    u32 : 16, size_minus_one : 2;
  };
} FillFormat;

static void transfer(const Engine *copy, bool fill) {
  Range to = {get_address(copy, DESTINATION), get(copy, LENGTH)};
  if (fill) {
    // A fill's length counts values, not bytes.
    u32 value_size = (FillFormat){get(copy, FILL_FORMAT)}.size_minus_one + 1;
    to.length *= value_size;
    fill_gpu(to, get(copy, FILL_VALUE), value_size);
  } else {
    copy_gpu(to, get_address(copy, SOURCE));
  }
}

void copy_method(Engine *copy, u32 method, u32 value) {
  if (method != LAUNCH) return;
  Launch launch = {value};
  if (launch.many_lines || launch.reduction) give_up("unknown kind of copy %#x", value);
  if (launch.transfer) transfer(copy, launch.fill);
  if (launch.semaphore) {
    release((Semaphore){
        .address = get_address(copy, SEMAPHORE_ADDRESS),
        .payload = join(get(copy, SEMAPHORE_PAYLOAD_HIGH), get(copy, SEMAPHORE_PAYLOAD_LOW)),
        .wide = launch.wide,
        .timed = launch.semaphore == TIMED,
    });
  }
  if (launch.interrupt) raise_interrupt();
}
