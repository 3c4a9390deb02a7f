// The answers to libcuda's questions about one GPU, which is a small H100.
//
// A command that is not listed succeeds and leaves its parameters as they are, mostly zero.

#include <string.h>

#include "fake.h"

enum {
  GET_SUBDEVICE_COUNT = 0x800280,
  GET_CLASSES = 0x800292,
  GET_NAME = 0x20800110,
  GET_COMPUTE_MODE = 0x20800131,
  GET_UUID = 0x2080014a,
  GET_ENGINES = 0x20800170,
  GET_SM_ORDER = 0x2080121b,
  GET_MEMORY_FACTS = 0x20801303,
  GET_ARCHITECTURE = 0x20801701,
  GET_BUS_FACTS = 0x20801823,
  GET_COPY_ENGINES = 0x20802a0a,
};

// A chip holds GPCs, which hold TPCs, which hold the multiprocessors.
enum { GPCS = 2, TPCS_PER_GPC = 8, SMS_PER_TPC = 2 };
enum { TPCS = GPCS * TPCS_PER_GPC, SMS = TPCS * SMS_PER_TPC };

enum { HOPPER = 0x180, PCI_EXPRESS = 3 };
enum { MODE_DEFAULT = 0, MODE_EXCLUSIVE_PROCESS = 3 };
enum { GRAPHICS_ENGINE = 1, FIRST_COPY_ENGINE = 9 };
enum { SERVES_GRAPHICS = 0x01, READS_SYSTEM = 0x04, WRITES_SYSTEM = 0x08 };

static const u32 classes[] = {
    CLASS_DOORBELL,
    CLASS_CHANNEL,
    CLASS_COPY_ENGINE,
    CLASS_COMPUTE_ENGINE,
};
static const u32 engines[] = {
    GRAPHICS_ENGINE,
    FIRST_COPY_ENGINE,
    FIRST_COPY_ENGINE + 1,
    FIRST_COPY_ENGINE + 2,
};
static const u16 copy_engine_abilities[] = {SERVES_GRAPHICS, READS_SYSTEM, WRITES_SYSTEM};

typedef struct {
  u32 count, items[];
} List;

typedef struct {
  u32 count;
  struct {
    u32 index, value;
  } facts[];
} Facts;

typedef struct {
  u32 flags;
  char text[64];
} Name;

typedef struct {
  u32 index, flags, length;
  u8 bytes[16];
} Uuid;

typedef struct {
  struct Sm {
    u16 gpc, tpc_in_gpc, sm_in_tpc, tpc, virtual_gpc, unused[4];
  } sms[512];
  u16 sm_count, tpc_count;
} SmOrder;

typedef struct {
  u16 abilities[64];
  u64 present;
} CopyEngines;

static u32 memory_fact(const Gpu *gpu, u32 index) {
  enum { TOTAL_KIB = 0x08, HEAP_KIB = 0x09, FREE_KIB = 0x16, NUMA_NODE = 0x3b };
  switch (index) {
    case TOTAL_KIB:
    case HEAP_KIB: return GPU_MEMORY >> 10;
    case FREE_KIB: return available_memory(gpu) >> 10;
    case NUMA_NODE: return -1;
    default: return 0;
  }
}

static u32 bus_fact(const Gpu *gpu, u32 index) {
  enum { BUS_TYPE = 0x00, BUS_NUMBER = 0x0f };
  switch (index) {
    case BUS_TYPE: return PCI_EXPRESS;
    case BUS_NUMBER: return gpu->bus;
    default: return 0;
  }
}

static void look_up(Facts *asked, const Gpu *gpu, u32 fact(const Gpu *, u32)) {
  for (u32 i = 0; i < asked->count; i++) asked->facts[i].value = fact(gpu, asked->facts[i].index);
}

static void list(List *answer, const u32 *items, u32 count) {
  answer->count = count;
  memcpy(answer->items, items, count * sizeof *items);
}

static void get_uuid(const Gpu *gpu, Uuid *answer) {
  answer->length = sizeof gpu->uuid;
  memcpy(answer->bytes, gpu->uuid, sizeof gpu->uuid);
}

static void get_sm_order(SmOrder *answer) {
  answer->sm_count = SMS;
  answer->tpc_count = TPCS;
  for (u16 sm = 0; sm < SMS; sm++) {
    u16 tpc = sm / SMS_PER_TPC, gpc = tpc % GPCS;
    answer->sms[sm] = (struct Sm){gpc, tpc / GPCS, sm % SMS_PER_TPC, tpc, .virtual_gpc = gpc};
  }
}

static void get_copy_engines(CopyEngines *answer) {
  memcpy(answer->abilities, copy_engine_abilities, sizeof copy_engine_abilities);
  answer->present = (1 << COUNT(copy_engine_abilities)) - 1;
}

void describe_gpu(const Gpu *gpu, u32 command, void *parameters) {
  u32 *word = parameters;
  switch (command) {
    case GET_SUBDEVICE_COUNT: *word = 1; break;
    case GET_ARCHITECTURE: *word = HOPPER; break;
    case GET_COMPUTE_MODE: *word = exclusive_process ? MODE_EXCLUSIVE_PROCESS : MODE_DEFAULT; break;
    case GET_NAME: strcpy(((Name *)parameters)->text, gpu->name); break;
    case GET_UUID: get_uuid(gpu, parameters); break;
    case GET_CLASSES: list(parameters, classes, COUNT(classes)); break;
    case GET_ENGINES: list(parameters, engines, COUNT(engines)); break;
    case GET_COPY_ENGINES: get_copy_engines(parameters); break;
    case GET_SM_ORDER: get_sm_order(parameters); break;
    case GET_MEMORY_FACTS: look_up(parameters, gpu, memory_fact); break;
    case GET_BUS_FACTS: look_up(parameters, gpu, bus_fact); break;
  }
}
