/* The device memory routines, omp_target_*. */
#include <limits.h>

#include "devices.h"
#include "host/tasks.h"
#include "unified.h"

enum { FAILURE = -1, DEVICE_ALIGNMENT = 256 };

/* These routines report bad arguments to their caller, but a lost device ends the program. */
static int outcome(oh_status_t status) {
  if (status == OH_STATUS_DEVICE_LOST) offhost_fail_call(NULL);
  return status == OH_STATUS_OK ? 0 : FAILURE;
}

static bool exists(int number) { return number >= -1 && number <= offhost_device_count; }

/* Returns the device whose own memory a pointer is in, or null if it is in the guest's. */
static struct device *owner(const void *pointer, int number) {
  struct device *device = offhost_device(NULL, number);
  return offhost_is_unified(pointer, 0) ? NULL : device;
}

void *omp_target_alloc(size_t bytes, int number) {
  if (bytes == 0 || !exists(number)) return NULL;
  struct device *device = offhost_device(NULL, number);
  if (!device) return malloc(bytes);
  // With unified memory, the host may use this memory too.
  if (is_memory_unified()) return aligned_alloc(DEVICE_ALIGNMENT, bytes);
  oh_device_address_t address;
  return outcome(oh_memory_allocate(device->handle, bytes, &address)) ? NULL : (void *)address;
}

void omp_target_free(void *pointer, int number) {
  if (!pointer) return;
  struct device *device = owner(pointer, number);
  if (device) check(NULL, oh_memory_free(device->handle, (uintptr_t)pointer));
  else free(pointer);
}

ALWAYS_INLINE void *mapped_pointer(const void *pointer, int number) {
  if (!pointer || !exists(number)) return NULL;
  struct device *device = offhost_device(NULL, number);
  if (!device) return (void *)pointer;
  oh_mapping_info_t found;
  found.size = sizeof found;
  check(NULL, oh_map_look_up(device->handle, (uintptr_t)pointer, 0, &found));
  return (void *)found.address;
}

void *omp_get_mapped_ptr(const void *pointer, int number) { return mapped_pointer(pointer, number); }
int omp_target_is_present(const void *pointer, int number) { return mapped_pointer(pointer, number) != NULL; }

int omp_target_is_accessible(const void *pointer, size_t bytes, int number) {
  return number == -1 || number == offhost_device_count || (exists(number) && offhost_is_unified(pointer, bytes));
}

int omp_target_associate_ptr(const void *host, const void *address, size_t bytes, size_t offset, int number) {
  static const char name[] = "omp_target_associate_ptr";
  struct device *device = exists(number) ? offhost_device(NULL, number) : NULL;
  if (!device || !host || !address) return FAILURE;
  oh_map_item_t item = RECORD(oh_map_item_t, .begin = (uintptr_t)host, .length = bytes, .name = (uintptr_t)name,
                              .name_length = sizeof name - 1);
  return outcome(oh_map_associate(device->handle, &item, (uintptr_t)address + offset));
}

int omp_target_disassociate_ptr(const void *host, int number) {
  struct device *device = exists(number) ? offhost_device(NULL, number) : NULL;
  return device ? outcome(oh_map_disassociate(device->handle, (uintptr_t)host)) : FAILURE;
}

void *omp_target_memset(void *pointer, int byte, size_t bytes, int number) {
  struct device *device = owner(pointer, number);
  if (!pointer || bytes == 0) return pointer;
  if (!device) return memset(pointer, byte, bytes);
  check(NULL, oh_memory_fill(device->handle, own_queue(device), (uintptr_t)pointer, byte & 0xff, bytes));
  offhost_order_before_later_work(device);
  return pointer;
}

/* The sender is null for the host. */
static oh_status_t post_copy(const struct device *receiver, uintptr_t to, const struct device *sender, uintptr_t from,
                             size_t bytes) {
  oh_handle_t queue = own_queue(receiver);
  if (!sender) return oh_copy_to_device(receiver->handle, queue, to, (void *)from, bytes);
  if (sender == receiver) return oh_copy_within_device(sender->handle, queue, to, from, bytes);
  return oh_copy_between_devices(receiver->handle, queue, to, sender->handle, own_queue(sender), from, bytes);
}

int omp_target_memcpy(void *to, const void *from, size_t bytes, size_t to_offset, size_t from_offset, int to_number,
                      int from_number) {
  if (!exists(to_number) || !exists(from_number)) return FAILURE;
  if (bytes == 0) return 0;
  if (!to || !from) return FAILURE;
  struct device *receiver = owner(to, to_number), *sender = owner(from, from_number);
  uintptr_t destination = (uintptr_t)to + to_offset, source = (uintptr_t)from + from_offset;
  if (!receiver && !sender) return memmove((void *)destination, (void *)source, bytes), 0;
  if (!receiver)
    return outcome(oh_copy_from_device(sender->handle, own_queue(sender), (void *)destination, source, bytes));
  int result = outcome(post_copy(receiver, destination, sender, source, bytes));
  offhost_order_before_later_work(receiver);
  return result;
}

int omp_target_memcpy_rect(void *to, const void *from, size_t element, int rank, const size_t *volume,
                           const size_t *to_offsets, const size_t *from_offsets, const size_t *to_extents,
                           const size_t *from_extents, int to_number, int from_number) {
  // With two null pointers, a program asks how many dimensions are supported.
  if (!to && !from) return INT_MAX;
  if (!to || !from || element == 0 || rank < 1 || !volume || !to_offsets || !from_offsets || !to_extents ||
      !from_extents)
    return FAILURE;
  if (rank == 1)
    return omp_target_memcpy(to, from, element * *volume, element * *to_offsets, element * *from_offsets, to_number,
                             from_number);

  size_t to_slice = element, from_slice = element;
  for (int i = 1; i < rank; i++) to_slice *= to_extents[i], from_slice *= from_extents[i];
  for (size_t i = 0; i < *volume; i++)
    if (omp_target_memcpy_rect((char *)to + to_slice * (*to_offsets + i),
                               (const char *)from + from_slice * (*from_offsets + i), element, rank - 1, volume + 1,
                               to_offsets + 1, from_offsets + 1, to_extents + 1, from_extents + 1, to_number,
                               from_number))
      return FAILURE;
  return 0;
}

/* The asynchronous routines wait for their dependences and finish before they return, which OpenMP allows. */

int omp_target_memcpy_async(void *to, const void *from, size_t bytes, size_t to_offset, size_t from_offset,
                            int to_number, int from_number, int count, omp_depend_t *objects) {
  offhost_wait_for_objects(count, objects);
  return omp_target_memcpy(to, from, bytes, to_offset, from_offset, to_number, from_number);
}

int omp_target_memcpy_rect_async(void *to, const void *from, size_t element, int rank, const size_t *volume,
                                 const size_t *to_offsets, const size_t *from_offsets, const size_t *to_extents,
                                 const size_t *from_extents, int to_number, int from_number, int count,
                                 omp_depend_t *objects) {
  offhost_wait_for_objects(count, objects);
  return omp_target_memcpy_rect(to, from, element, rank, volume, to_offsets, from_offsets, to_extents, from_extents,
                                to_number, from_number);
}

void *omp_target_memset_async(void *pointer, int byte, size_t bytes, int number, int count, omp_depend_t *objects) {
  offhost_wait_for_objects(count, objects);
  return omp_target_memset(pointer, byte, bytes, number);
}
