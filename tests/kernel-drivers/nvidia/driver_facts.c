// The answers to libcuda's questions about the driver as a whole.
//
// A command that is not listed succeeds and leaves its parameters as they are, mostly zero.

#include <string.h>

#include "fake.h"

enum {
  GET_VERSION = 0x101,
  GET_ATTACHED_GPUS = 0x201,
  GET_GPU_INSTANCE = 0x202,
  GET_GPU_INSTANCE_V2 = 0x205,
  GET_PROBED_GPUS = 0x214,
  GET_ACTIVE_GPUS = 0x288,
  GET_MEMORY_KIND = 0xd01,
};

#define VERSION "595.45.04"
#define NONE UINT32_MAX

typedef struct {
  u32 size;
  char *version;
} Version;

typedef struct {
  u32 id, flags, instance;
} GpuInstance;

typedef struct {
  u32 count;
  struct ActiveGpu {
    u32 id, partition, compute_partition;
  } gpus[];
} ActiveGpus;

typedef struct {
  Handle memory;
  u32 flags;
  enum { IN_SYSTEM = 1, ON_DEVICE, REGISTERS } kind;
} MemoryKind;

// libcuda asks first for the size, and then for the text.
static void get_version(Version *answer) {
  answer->size = sizeof VERSION;
  if (answer->version) strcpy(answer->version, VERSION);
}

static void list_ids(u32 ids[MAX_GPUS]) {
  for (u32 i = 0; i < MAX_GPUS; i++) ids[i] = i < gpu_count ? gpus[i].id : NONE;
}

static void list_active_gpus(ActiveGpus *answer) {
  answer->count = gpu_count;
  for (u32 i = 0; i < gpu_count; i++) answer->gpus[i] = (struct ActiveGpu){gpus[i].id, NONE, NONE};
}

static void get_instance(GpuInstance *answer) {
  for (u32 i = 0; i < gpu_count; i++) {
    if (gpus[i].id == answer->id) answer->instance = i;
  }
}

static void get_memory_kind(MemoryKind *answer) {
  switch (find_object(answer->memory)->class) {
    case CLASS_DEVICE_MEMORY: answer->kind = ON_DEVICE; break;
    case CLASS_DOORBELL: answer->kind = REGISTERS; break;
    default: answer->kind = IN_SYSTEM;
  }
}

void describe_driver(u32 command, void *parameters) {
  switch (command) {
    case GET_VERSION: get_version(parameters); break;
    case GET_ATTACHED_GPUS:
    case GET_PROBED_GPUS: list_ids(parameters); break;
    case GET_ACTIVE_GPUS: list_active_gpus(parameters); break;
    case GET_GPU_INSTANCE:
    case GET_GPU_INSTANCE_V2: get_instance(parameters); break;
    case GET_MEMORY_KIND: get_memory_kind(parameters); break;
  }
}
