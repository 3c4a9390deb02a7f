/* Calls with bad input. Each is refused with its cause, and the device goes on working. */
#include "../check.h"

#define QUEUE OH_DEFAULT_QUEUE
#define OUTSIDE ((void *)0xFFFFFFF0)

static int32_t number = 5;

static void pointers_and_lengths(void) {
  oh_device_address_t address;
  OH_CHECK(oh_memory_allocate(device, 1000, &address));
  EXPECT(address % 256 == 0);
  char bytes[1024];
  REFUSED(oh_copy_to_device(device, QUEUE, address, OUTSIDE, 16), OUT_OF_BOUNDS, "the source", "outside guest memory");
  REFUSED(oh_raw_copy_from_device(device, QUEUE, UINT64_MAX, address, 2), OUT_OF_BOUNDS, "the destination");
  REFUSED(oh_copy_to_device(device, QUEUE, address, bytes, 1001), OUT_OF_BOUNDS, "runs past the end");
  REFUSED(oh_copy_from_device(device, QUEUE, bytes, 8, 8), OUT_OF_BOUNDS, "in no allocation");
  REFUSED(oh_memory_fill(device, QUEUE, address, 0, UINT64_MAX), OUT_OF_BOUNDS, "last address");
  REFUSED(oh_memory_fill(device, QUEUE, address, 256, 1), INVALID_ARGUMENT, "not a byte");
  REFUSED(oh_copy_within_device(device, QUEUE, address, address + 1, 2), INVALID_ARGUMENT, "overlap");
  REFUSED(oh_copy_between_devices(device, QUEUE, address, device, QUEUE, address, 1), INVALID_ARGUMENT, "different");
  REFUSED(oh_memory_free(device, address + 256), INVALID_ARGUMENT, "no live allocation");
  OH_CHECK(oh_memory_free(device, address));
  REFUSED(oh_memory_free(device, address), INVALID_ARGUMENT, "no live allocation");
  REFUSED(oh_memory_allocate(device, UINT64_MAX, &address), OUT_OF_MEMORY, "--device-memory");
}

static void places_for_results(void) {
  // More than the limit of queues, so a refused call must not have made one.
  for (int i = 0; i < 300; i++) REFUSED(oh_queue_create(device, OUTSIDE), OUT_OF_BOUNDS, "the result");
  oh_handle_t queue;
  OH_CHECK(oh_queue_create(device, &queue));
  OH_CHECK(oh_queue_destroy(device, queue));

  oh_mapping_info_t unsized = {};
  REFUSED(oh_map_look_up(device, 0, 1, &unsized), INVALID_ARGUMENT, "`size` of a MappingInfo is 0");
  char start[5] = "....";
  uint64_t length;
  OH_CHECK(oh_last_error(start, 3, &length));
  EXPECT(!strcmp(start, "the.") && length == strlen(oh_message()));
}

static void handles(void) {
  oh_handle_t queue, event, other;
  uint32_t reached;
  OH_CHECK(oh_queue_create(device, &queue));
  OH_CHECK(oh_event_create(device, &event));
  REFUSED(oh_queue_wait(device, event), INVALID_HANDLE, "no live queue");
  REFUSED(oh_queue_wait(queue, queue), INVALID_HANDLE, "no open device");
  REFUSED(oh_queue_wait(0, QUEUE), INVALID_HANDLE, "no open device");
  REFUSED(oh_event_query(device, event, &reached), INVALID_ARGUMENT, "never been recorded");
  REFUSED(oh_queue_destroy(device, QUEUE), INVALID_ARGUMENT, "default queue");
  OH_CHECK(oh_queue_destroy(device, queue));
  REFUSED(oh_event_record(device, queue, event), INVALID_HANDLE, "no live queue");
  REFUSED(oh_device_open(0, &other), IN_USE, "open already");
  REFUSED(oh_device_open(99, &other), NOT_FOUND, "no device 99");

  oh_handle_t old_device = device, old_program = program;
  OH_CHECK(oh_device_close(device));
  open_device();
  REFUSED(oh_device_close(old_device), INVALID_HANDLE, "no open device");
  REFUSED(oh_program_unload(device, old_program), INVALID_HANDLE, "no live program");
}

static void map_items(void) {
  char *wild = OUTSIDE;
  REFUSED(ENTER(OH_OBJECT(TO, number), OH_SECTION(TO, wild, 0, 8)), OUT_OF_BOUNDS, "`wild`", "main.c:");
  REFUSED(ENTER(OH_OBJECT(1 << 20, number)), INVALID_ARGUMENT, "unknown map flags 0x100000");
  REFUSED(oh_map_enter(device, QUEUE, OUTSIDE, 1), OUT_OF_BOUNDS, "MapItem");
  oh_map_item_t item = OH_OBJECT(TO, number);
  REFUSED(oh_map_enter(device, QUEUE, &item, UINT32_MAX), LIMIT_EXCEEDED, "MapItems");
  REFUSED(oh_map_enter(device, QUEUE, &item, 1 << 20), OUT_OF_BOUNDS, "an array of records");
  item.name = OH_ADDRESS(OUTSIDE);
  REFUSED(oh_map_enter(device, QUEUE, &item, 1), OUT_OF_BOUNDS, "name");
}

static void records_of_a_newer_guest(void) {
  struct {
    oh_map_item_t known;
    uint64_t newer;
  } items[2] = {{OH_OBJECT(TO, number), 0}, {OH_OBJECT(TO, device), 0}};
  items[0].known.size = sizeof *items;
  REFUSED(oh_map_enter(device, QUEUE, &items->known, 2), INVALID_ARGUMENT, "differ in `size`");
  items[1].known.size = sizeof *items;
  OH_CHECK(oh_map_enter(device, QUEUE, &items->known, 2));
  EXPECT(look_up(&device, 8).relation == OH_RELATION_CONTAINED);
  OH_CHECK(oh_map_exit(device, QUEUE, &items->known, 2));
  items[1].newer = 1;
  REFUSED(oh_map_enter(device, QUEUE, &items->known, 2), INVALID_ARGUMENT, "does not know");
}

static void launches(void) {
  int64_t wide = 1;
  REFUSED(LAUNCH("add", OH_ITEMS(OH_OBJECT(TO, number)), OH_ARGUMENTS(OH_BY_ITEM(0))), INVALID_ARGUMENT,
          "`add` takes 2 arguments, but got 1");
  REFUSED(LAUNCH("add", OH_ARGUMENTS(OH_BY_COPY(number), OH_BY_VALUE(wide))), INVALID_ARGUMENT,
          "argument 1 of kernel `add` has 8 bytes");
  REFUSED(LAUNCH("add", OH_ARGUMENTS(OH_BY_ITEM(0), OH_BY_VALUE(number))), INVALID_ARGUMENT, "names item 0");

  oh_launch_t good = ONE_THREAD("add", OH_ARGUMENTS(OH_BY_COPY(number), OH_BY_VALUE(number))), bad;
#define REFUSED_WITH(change, ...) bad = good, bad.change, REFUSED(oh_kernel_launch(device, QUEUE, &bad), __VA_ARGS__)
  REFUSED_WITH(grid[1] = 0, INVALID_ARGUMENT, "the grid of kernel `add`");
  REFUSED_WITH(block[0] = 2048, INVALID_ARGUMENT, "the block of kernel `add`");
  REFUSED_WITH(shared_bytes = 1 << 30, INVALID_ARGUMENT, "dynamic shared memory");
  REFUSED_WITH(flags = 1 << 30, INVALID_ARGUMENT, "unknown flags");
  REFUSED_WITH(kernel = program, INVALID_HANDLE, "no live symbol");
  REFUSED_WITH(argument_count = 100000, LIMIT_EXCEEDED, "Arguments");

  int32_t total = 0;
  oh_handle_t global;
  OH_CHECK(oh_find_global(device, program, "total", &global));
  REFUSED(oh_map_bind_global(device, &OH_OBJECT(0, wide), global), INVALID_ARGUMENT, "has 4 bytes", "has 8");
  OH_CHECK(oh_map_bind_global(device, &OH_OBJECT(0, total), global));
  OH_CHECK(oh_kernel_launch(device, QUEUE, &good));
  OH_CHECK(oh_map_update(device, QUEUE, OH_LIST(OH_OBJECT(FROM, total))));
  EXPECT(total == 10);
  OH_CHECK(oh_device_close(device));
  open_device();
}

static void images(void) {
  static const unsigned char whole[] = {
#embed "kernels.offload"
  };
  static const char future[] = ".version 9.9\n.target sm_990\n.address_size 64\n";
  oh_handle_t loaded;
  REFUSED(oh_program_load(device, "", 0, &loaded), INVALID_IMAGE, "empty");
  REFUSED(oh_program_load(device, "#include <stdio.h>", 18, &loaded), INVALID_IMAGE, "not a device image");
  REFUSED(oh_program_load(device, "\177ELF\2\1\1", 7, &loaded), INVALID_IMAGE, "damaged ELF");
  REFUSED(oh_program_load(device, whole, sizeof whole / 2, &loaded), INVALID_IMAGE, "damaged OffloadBinary");
  REFUSED(oh_program_load(device, OUTSIDE, 100, &loaded), OUT_OF_BOUNDS, "the image");
  oh_device_info_t info = OH_RECORD(oh_device_info_t);
  OH_CHECK(oh_device_info(0, &info));
  REFUSED(oh_program_load(device, future, strlen(future), &loaded), NO_MATCHING_IMAGE, info.architecture, "sm_990");
  REFUSED(oh_symbol_get(device, program, 9, "add", 3, &loaded), INVALID_ARGUMENT, "no kind of symbol");
  REFUSED(oh_symbol_get(device, program, OH_SYMBOL_KERNEL, "a\0\xff", 3, &loaded), NOT_FOUND, "no kernel");
}

int main(int, char **arguments) {
  static const Test tests[] = {TEST(pointers_and_lengths), TEST(places_for_results), TEST(handles), TEST(map_items),
                               TEST(records_of_a_newer_guest), TEST(launches), TEST(images)};
  return run_tests(tests, sizeof tests / sizeof *tests, arguments[1]);
}
