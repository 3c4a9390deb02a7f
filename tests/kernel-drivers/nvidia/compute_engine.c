// The engine that launches kernels. It also writes the small pieces of data that come inline.

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "engines.h"

enum {
  INLINE_LENGTH = 0x180,
  INLINE_DESTINATION = 0x188,
  INLINE_START = 0x1b0,
  INLINE_DATA = 0x1b4,
  LAUNCH_ADDRESS = 0x2b4,
  LAUNCH = 0x2c0,
  SEMAPHORE_ADDRESS = 0x1b00,
  SEMAPHORE_PAYLOAD = 0x1b08,
  SEMAPHORE_EXECUTE = 0x1b0c,
};

// libcuda loads two macros that supply inline data, and the fake does what they would do. Each
// takes its first argument by one method, and the others by the next.
enum {
  FILL_MACRO_VALUE = 0x3804,
  COPY_MACRO_SOURCE_HIGH = 0x3808,
  COPY_MACRO_SOURCE_LOW = 0x380c,
};

typedef union {
  u32 word;
  struct {
    u32 operation : 2, : 18, interrupt : 1, : 7, untimed : 1;
  };
} Execute;

enum { RELEASE = 0, TRAP = 3 };
enum { TIMED = 0 };
enum { BARRIER = 1, IN_CLUSTERS = 3 };

// This is version 4 of what NVIDIA calls a QMD.
typedef struct {
  u32 : 23, kind : 3;
  u32 unused_1[9];
  struct {
    u16 enabled : 1, format : 2, : 7, interrupt : 2, wide : 1;
  } releases[3];
  u32 unused_2[8];
  struct {
    u64 address : 57, : 7, payload;
  } semaphores[3];
  u32 grid_x;
  u16 grid_y, : 16, grid_z;
  u32 unused_3;
  u16 block_x, block_y;
  u8 block_z;
  u64 program : 57;
  u32 unused_4[8];
  u64 constants_shifted : 51, : 13;
  u32 unused_5[17];
  u8 cluster_x, cluster_y, cluster_z;
} Launch;

enum { LAUNCH_ADDRESS_SHIFT = 8, CONSTANTS_SHIFT = 6, ARGUMENTS_IN_CONSTANTS = 0x210 };

static void run_kernel(const Launch *launch) {
  u64 arguments = ((u64)launch->constants_shifted << CONSTANTS_SHIFT) + ARGUMENTS_IN_CONSTANTS;
  if (run_built_in_kernel(launch->program, arguments, launch->grid_x)) return;
  u32 x = launch->grid_x, y = launch->grid_y, z = launch->grid_z;
  if (launch->kind == IN_CLUSTERS) {
    x *= launch->cluster_x;
    y *= launch->cluster_y;
    z *= launch->cluster_z;
  }
  dprintf(STDERR_FILENO, "fake GPU: launch of %ux%ux%u blocks of %ux%ux%u threads\n", x, y, z,
          launch->block_x, launch->block_y, launch->block_z);
}

static void launch(u64 address) {
  Launch launch;
  read_gpu(&launch, address, sizeof launch);
  if (launch.kind != BARRIER) run_kernel(&launch);
  for (size_t i = 0; i < COUNT(launch.releases); i++) {
    if (!launch.releases[i].enabled) continue;
    release((Semaphore){
        .address = launch.semaphores[i].address,
        .payload = launch.semaphores[i].payload,
        .wide = launch.releases[i].wide,
        .timed = launch.releases[i].format == TIMED,
    });
    if (launch.releases[i].interrupt) raise_interrupt();
  }
}

static void report(const Engine *compute, Execute how) {
  if (how.operation == RELEASE) {
    release((Semaphore){
        .address = get_address(compute, SEMAPHORE_ADDRESS),
        .payload = get(compute, SEMAPHORE_PAYLOAD),
        .timed = !how.untimed,
    });
  }
  if (how.operation == TRAP || how.interrupt) raise_interrupt();
}

// Counts so many bytes of inline data as supplied, and says where they are to go.
static Range take_inline(Engine *compute, u64 length) {
  Range range = {
      .address = get_address(compute, INLINE_DESTINATION) + compute->inline_bytes,
      .length = MIN(length, get(compute, INLINE_LENGTH) - compute->inline_bytes),
  };
  compute->inline_bytes += range.length;
  return range;
}

void compute_method(Engine *compute, u32 method, u32 value) {
  switch (method) {
    case INLINE_START: compute->inline_bytes = 0; break;
    case INLINE_DATA: {
      Range to = take_inline(compute, sizeof value);
      write_gpu(to.address, &value, to.length);
      break;
    }
    case FILL_MACRO_VALUE: fill_gpu(take_inline(compute, UINT64_MAX), value, sizeof value); break;
    // The macro's last argument is a length, and by then nothing is left to copy.
    case COPY_MACRO_SOURCE_LOW:
      copy_gpu(take_inline(compute, UINT64_MAX), get_address(compute, COPY_MACRO_SOURCE_HIGH));
      break;
    case LAUNCH: launch((u64)get(compute, LAUNCH_ADDRESS) << LAUNCH_ADDRESS_SHIFT); break;
    case SEMAPHORE_EXECUTE: report(compute, (Execute){value}); break;
  }
}
