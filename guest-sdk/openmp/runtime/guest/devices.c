#define _GNU_SOURCE
#include "devices.h"

#include <stdio.h>
#include <unistd.h>

#include "../device/configuration.h"
#include "gpu.h"
#include "host/tasks.h"
#include "memo.h"
#include "unified.h"
#include "vtables.h"
#include "waiting.h"

/* clang 22's record of a target region, a `declare target` variable or a `requires` directive. */
struct entry {
  uint64_t reserved;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *auxiliary;
};
enum { ENTRY_INDIRECT = 0x8 };

/* The linker defines these where the program has device code. */
extern __attribute__((weak)) const struct entry __start_llvm_offload_entries[], __stop_llvm_offload_entries[];
extern __attribute__((weak)) char offhost_image[];
extern __attribute__((weak)) const size_t offhost_image_bytes;

#define EACH_ENTRY(entry) \
  for (const struct entry *entry = __start_llvm_offload_entries; entry < __stop_llvm_offload_entries; entry++)

int offhost_device_count;
_Thread_local struct device *offhost_devices;
_Thread_local int offhost_own_device_count;

/* The devices of a thread that has ended. */
struct spare {
  struct device *devices;
  struct spare *next;
};

/* The lock guards these two. */
static lock_t devices_lock;
static struct spare *spares;
/* For each device, the record of the thread that opened it. */
static const struct device **openers;

static struct memo kernel_names;

static bool offloading_is(const char *word) { return offhost_environment_is("OMP_TARGET_OFFLOAD", word); }

/* This runs after libc has its environment, and before the program's own constructors. */
__attribute__((constructor(101))) static void start(void) {
  const char *policy = getenv("OMP_TARGET_OFFLOAD");
  if (policy && !offloading_is("") && !offloading_is("default") && !offloading_is("mandatory") &&
      !offloading_is("disabled"))
    offhost_fail(NULL, "OMP_TARGET_OFFLOAD is \"%s\"; it may be default, mandatory or disabled", policy);

  uint32_t count = 0;
  if (!offloading_is("disabled")) check(NULL, oh_device_list(&count));
  offhost_device_count = count;
  openers = offhost_allocate(count * sizeof *openers);
}

static char *next_marker(char *from) {
  return memmem(from, offhost_image + offhost_image_bytes - from, CONFIGURATION_MARKER, sizeof CONFIGURATION_MARKER);
}

static void configure_cpu_image(const location_t *location, int number, uint32_t cores) {
  struct configuration configuration = {
      number, offhost_device_count, cores, {(uintptr_t)stdout, (uintptr_t)stderr}, ""};
  size_t used = 0;
  for (char **assignment = environ; assignment && *assignment; assignment++) {
    if (strncmp(*assignment, "OMP_", 4) != 0 && strncmp(*assignment, "KMP_", 4) != 0) continue;
    size_t bytes = strlen(*assignment) + 1;
    if (used + bytes >= sizeof configuration.environment)
      offhost_fail(location, "the OMP_ and KMP_ variables may have %zu bytes in all",
                   sizeof configuration.environment - 1);
    memcpy(configuration.environment + used, *assignment, bytes);
    used += bytes;
  }
  char *found = next_marker(offhost_image);
  if (!found) offhost_fail(location, "the program's device code is damaged");
  // The usual image and the checked one each have a configuration.
  for (; found; found = next_marker(found + 1))
    memcpy(found + sizeof CONFIGURATION_MARKER, &configuration, sizeof configuration);
  offhost_describe_vtables(offhost_image, offhost_image_bytes);
}

static oh_handle_t find(const location_t *location, const struct device *device, oh_symbol_kind_t kind,
                        const char *name) {
  oh_handle_t symbol;
  check(location, oh_symbol_get(device->handle, device->program, kind, name, strlen(name), &symbol));
  return symbol;
}

oh_device_address_t offhost_global(const location_t *location, const struct device *device, const char *global) {
  oh_symbol_info_t info = RECORD(oh_symbol_info_t);
  check(location, oh_symbol_info(device->handle, find(location, device, OH_SYMBOL_GLOBAL, global), &info));
  return info.address;
}

/* Binds an `indirect` function. Its entry names a global that holds the function's device address. */
static void bind_function(const location_t *location, const struct device *device, const struct entry *entry) {
  uintptr_t index = (uintptr_t)entry->address;
  if (index >= GUEST_FUNCTIONS)
    offhost_fail(location, "`indirect` supports at most %d function pointers", GUEST_FUNCTIONS);
  oh_device_address_t slot = offhost_global(location, device, "offhost_indirect_functions") + index * sizeof(void *);
  check(location, oh_copy_within_device(device->handle, OH_DEFAULT_QUEUE, slot,
                                        offhost_global(location, device, entry->name), sizeof(void *)));
}

static void bind_variable(const location_t *location, const struct device *device, const struct entry *entry) {
  if (offhost_share_variable(location, device, entry->name, entry->address)) return;
  oh_map_item_t item = RECORD(oh_map_item_t, .begin = (uintptr_t)entry->address, .length = entry->size,
                              .name = (uintptr_t)entry->name, .name_length = strlen(entry->name));
  check(location, oh_map_bind_global(device->handle, &item, find(location, device, OH_SYMBOL_GLOBAL, entry->name)));
}

static void load_image(const location_t *location, struct device *device, const oh_device_info_t *info) {
  if (info->kind == OH_DEVICE_CPU) configure_cpu_image(location, device->number, info->compute_units);
  oh_status_t status = oh_program_load(device->handle, offhost_image, offhost_image_bytes, &device->program);
  if (status == OH_STATUS_NO_MATCHING_IMAGE && info->kind != OH_DEVICE_CPU) {
    const char *processor = (const char *)info->architecture;
    offhost_fail(location, "the program has no code for device %s; compile it with --offload-arch=%.*s", info->id,
                 (int)strcspn(processor, ":"), processor);
  }
  check(location, status);
}

/* An entry may have no symbol in the image, because its file was compiled for other devices. */
static bool has_symbol(const location_t *location, const struct device *device, oh_symbol_kind_t kind,
                       const char *name) {
  uint32_t is_there;
  check(location, oh_symbol_has(device->handle, device->program, kind, name, strlen(name), &is_there));
  return is_there;
}

static void bind_entries(const location_t *location, const struct device *device) {
  EACH_ENTRY (entry) {
    if (entry->size == 0) continue;
    if (!device->gpu) (entry->flags & ENTRY_INDIRECT ? bind_function : bind_variable)(location, device, entry);
    else if (!(entry->flags & ENTRY_INDIRECT) && has_symbol(location, device, OH_SYMBOL_GLOBAL, entry->name))
      bind_variable(location, device, entry);
  }
}

static void open_first(const location_t *location, struct device *device, int number) {
  device->number = number;
  oh_device_info_t info = RECORD(oh_device_info_t);
  check(location, oh_device_info(number, &info));
  check(location, oh_device_open(number, &device->handle));
  offhost_take_default_queue(device);
  offhost_unify(location, device);
  if (offhost_image) load_image(location, device, &info);
  if (info.kind != OH_DEVICE_CPU) offhost_start_gpu(location, device, &info);
  if (offhost_image) bind_entries(location, device);
  // The work of other queues must find all this done.
  offhost_wait_for_queue(location, &device->queues[0]);
  if (kernel_names.count == 0)
    EACH_ENTRY (entry) {
      if (entry->size == 0 && entry->address) offhost_memo_set(&kernel_names, entry->address, (void *)entry->name);
    }
}

static void join(const location_t *location, struct device *device, const struct device *opener) {
  *device = (struct device){opener->number, opener->handle, opener->program, .gpu = opener->gpu};
  offhost_take_further_queue(location, device, opener->queue_pool);
}

static void give_devices_back(void) {
  offhost_settle();
  offhost_wait_for_all_queues(NULL);
  struct spare *spare = offhost_allocate(sizeof *spare);
  lock(&devices_lock);
  *spare = (struct spare){offhost_devices, spares}, spares = spare;
  unlock(&devices_lock);
  offhost_devices = NULL, offhost_own_device_count = 0;
}

static void take_devices(void) {
  struct spare *spare = spares;
  if (spare) offhost_devices = spare->devices, spares = spare->next, free(spare);
  else offhost_devices = offhost_allocate_lines(offhost_device_count * sizeof *offhost_devices);
  offhost_own_device_count = offhost_device_count;
  offhost_at_thread_end(give_devices_back);
}

struct device *offhost_open_device(const location_t *location, int64_t number) {
  offhost_settle();
  if (number == -1 || number == offhost_device_count || offloading_is("disabled")) return NULL;
  if (number < 0 || number > offhost_device_count)
    offhost_fail(location, "there is no device %lld: the run has %d, numbered from 0, and the host is %d",
                 (long long)number, offhost_device_count, offhost_device_count);

  lock(&devices_lock);
  if (!offhost_devices) take_devices();
  struct device *device = &offhost_devices[number];
  if (!openers[number]) open_first(location, device, number), openers[number] = device;
  else if (!device->handle) join(location, device, openers[number]);
  unlock(&devices_lock);
  return device;
}

const char *offhost_kernel_name(const location_t *location, const void *region) {
  const char *name = memo_get(&kernel_names, region);
  if (!name) offhost_fail(location, "this target region has no device code; compile its file with `offhost cc`");
  return name;
}

oh_handle_t offhost_kernel(const location_t *location, struct device *device, const void *region) {
  const char *name = offhost_kernel_name(location, region);
  if (device->gpu && !has_symbol(location, device, OH_SYMBOL_KERNEL, name))
    offhost_fail(location,
                 "this target region has no code for the GPU; give its file the same --offload-arch as the others");
  return find(location, device, OH_SYMBOL_KERNEL, name);
}

int omp_get_num_devices(void) { return offhost_device_count; }
int omp_get_initial_device(void) { return offhost_device_count; }
int omp_get_device_num(void) { return offhost_device_count; }
int omp_is_initial_device(void) { return 1; }
int omp_get_default_device(void) { return current_settings()->default_device; }
void omp_set_default_device(int number) { current_settings()->default_device = number; }
