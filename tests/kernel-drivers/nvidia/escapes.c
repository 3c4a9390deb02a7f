// The requests on /dev/nvidiactl and /dev/nvidiaN, which the driver calls escapes.
//
// libcuda clears each request's status beforehand, so one that is ignored here has succeeded.

#include "fake.h"

enum {
  ALLOCATE_MEMORY = 0x27,
  FREE = 0x29,
  CONTROL = 0x2a,
  ALLOCATE = 0x2b,
  MAP_MEMORY = 0x4e,
  CARD_INFO = 200,
};

typedef struct {
  bool valid;
  struct {
    u32 domain;
    u8 bus, slot, function;
    u16 vendor, device;
  } pci;
  u32 id;
  u16 interrupt;
  u64 apertures[4];
  u32 minor;
  char name[10];
} Card;

typedef struct {
  Handle client, parent, object;
  u32 class;
  void *parameters, *rights;
  u32 size, flags;
  Status status;
} Allocate;

typedef struct {
  Handle client, parent, object;
  u32 class, flags;
  u8 *bytes;
  u64 limit;
  Status status;
} AllocateMemory;

typedef struct {
  Handle client, parent, object;
} Free;

typedef struct {
  Handle client, object;
  u32 command, flags;
  void *parameters;
} Control;

typedef struct {
  Handle client, device, memory;
  u64 offset, length, cookie;
  Status status;
  u32 flags;
  int file;
} MapMemory;

static void list_cards(Card *cards) {
  for (u32 i = 0; i < gpu_count; i++) {
    cards[i] =
        (Card){.valid = true, .pci.bus = gpus[i].bus, .id = gpus[i].id, .minor = gpus[i].minor};
  }
}

static void allocate(Allocate *request) {
  request->status =
      create_object(request->parent, &request->object, request->class, request->parameters);
}

static void pin(AllocateMemory *request) {
  if (request->class != CLASS_PINNED_MEMORY) give_up("no memory of class %#x", request->class);
  request->status = create_object(request->parent, &request->object, request->class, NULL);
  Object *memory = find_object(request->object);
  memory->bytes = request->bytes;
  memory->size = memory->initialized = request->limit + 1;
}

static void control(Control *request) {
  const Object *object = find_object(request->object);
  if (object && object->gpu) {
    describe_gpu(object->gpu, request->command, request->parameters);
  } else {
    describe_driver(request->command, request->parameters);
  }
}

static void prepare_mapping(MapMemory *request) {
  offer_mapping(request->file, find_object(request->memory), request->offset);
}

void escape(u32 number, void *parameters) {
  switch (number) {
    case CARD_INFO: list_cards(parameters); break;
    case ALLOCATE: allocate(parameters); break;
    case ALLOCATE_MEMORY: pin(parameters); break;
    case FREE: destroy_object(((Free *)parameters)->object); break;
    case CONTROL: control(parameters); break;
    case MAP_MEMORY: prepare_mapping(parameters); break;
  }
}
