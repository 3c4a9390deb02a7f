// The objects that libcuda has asked the driver to make. Most classes need only to exist.

#include <stdlib.h>

#include "fake.h"

// libcuda maps the doorbell and a page of statistics, which can both be plain memory.
enum { REGISTERS_SIZE = 64 << 10 };

typedef struct {
  u32 instance;
} DeviceParameters;

typedef struct {
  u32 unused[11];
  u64 range[2], size;
} MemoryParameters;

typedef struct {
  u32 unused[3], kind;
  int file;
} EventParameters;

// The other kinds of event report faults, which never happen here.
enum { WORK_DONE = 1 << 27 };

static Object *objects;

Object *find_object(Handle handle) {
  Object *object = objects;
  while (object && object->handle != handle) object = object->next;
  return object;
}

static Status construct(Object *object, void *parameters) {
  switch (object->class) {
    case CLASS_DEVICE:
      object->gpu = &gpus[((DeviceParameters *)parameters)->instance];
      // This is how the real driver keeps a process from the GPUs that it may not open.
      return node_is_open(object->gpu->minor) ? OK : INSUFFICIENT_PERMISSIONS;
    case CLASS_SYSTEM_MEMORY:
    case CLASS_DEVICE_MEMORY:
      return allocate_memory(object, ((MemoryParameters *)parameters)->size);
    case CLASS_STATISTICS:
    case CLASS_DOORBELL: return allocate_memory(object, REGISTERS_SIZE);
    case CLASS_CHANNEL: open_channel(object->handle, parameters); return OK;
    case CLASS_OS_EVENT: {
      const EventParameters *event = parameters;
      if (event->kind & WORK_DONE) listen_for_interrupts(event->file);
      return OK;
    }
    default: return OK;
  }
}

Status create_object(Handle parent, Handle *handle, enum Class class, void *parameters) {
  // libcuda chooses most handles itself, from another range.
  static Handle next_handle = 0xc1d00001;
  if (*handle == 0) *handle = next_handle++;

  Object *object = malloc(sizeof *object), *owner = find_object(parent);
  *object = (Object){objects, *handle, class, .gpu = owner ? owner->gpu : NULL};
  Status status = construct(object, parameters);
  if (status == OK) {
    objects = object;
  } else {
    free(object);
  }
  return status;
}

void destroy_object(Handle handle) {
  Object **link = &objects, *object = find_object(handle);
  if (!object) return;
  while (*link != object) link = &(*link)->next;
  *link = object->next;
  if (object->class == CLASS_CHANNEL) close_channel(handle);
  if (object->bytes) free_memory(object);
  free(object);
}
