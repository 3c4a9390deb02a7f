/* What the HSA back end builds for itself: queues, fills, and the reuse of signals and arguments. */
#include "../../../guests/check.h"

static oh_device_address_t zeroed(uint64_t length) {
  oh_device_address_t address;
  OH_CHECK(oh_memory_allocate(device, length, &address));
  OH_CHECK(oh_memory_fill(device, OH_DEFAULT_QUEUE, address, 0, length));
  OH_CHECK(oh_queue_wait(device, OH_DEFAULT_QUEUE));
  return address;
}

static uint32_t word_at(oh_handle_t queue, oh_device_address_t address) {
  uint32_t word;
  OH_CHECK(oh_copy_from_device(device, queue, &word, address, sizeof word));
  return word;
}

/* A word goes from queue to queue, by one event that is recorded again and again. */
static void a_relay_through_every_queue(void) {
  enum { QUEUES = 255, LEGS = 3000 };
  oh_handle_t queues[QUEUES], baton;
  for (int i = 0; i < QUEUES; i++) OH_CHECK(oh_queue_create(device, &queues[i]));
  OH_CHECK(oh_event_create(device, &baton));
  OH_CHECK(oh_event_record(device, OH_DEFAULT_QUEUE, baton));
  oh_device_address_t states = zeroed(4 * (LEGS + 1));
  uint32_t expected = 0;
  for (uint32_t leg = 0; leg < LEGS; leg++) {
    oh_handle_t queue = queues[leg * 7 % QUEUES];
    oh_device_address_t state = states + 4 * leg;
    OH_CHECK(oh_queue_wait_event(device, queue, baton));
    OH_CHECK(oh_kernel_launch(device, queue, &ONE_THREAD("mix", OH_ARGUMENTS(OH_BY_ADDRESS(state), OH_BY_VALUE(leg)))));
    OH_CHECK(oh_copy_within_device(device, queue, state + 4, state, 4));
    OH_CHECK(oh_event_record(device, queue, baton));
    expected = expected * 31 + leg;
  }
  OH_CHECK(oh_queue_wait_event(device, OH_DEFAULT_QUEUE, baton));
  EXPECT(word_at(OH_DEFAULT_QUEUE, states + 4 * LEGS) == expected);
}

static void fills_of_any_alignment(void) {
  static unsigned char expected[70000], got[sizeof expected];
  oh_device_address_t bytes = zeroed(sizeof expected);
  const uint32_t lengths[] = {65537, 12289, 8192, 4097, 4096, 4095, 5, 3, 1, 0};
  for (uint32_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
    OH_CHECK(oh_memory_fill(device, OH_DEFAULT_QUEUE, bytes + 1 + i, 255 - i, lengths[i]));
    memset(expected + 1 + i, 255 - i, lengths[i]);
  }
  OH_CHECK(oh_copy_from_device(device, OH_DEFAULT_QUEUE, got, bytes, sizeof got));
  EXPECT(!memcmp(got, expected, sizeof got));
}

static void large_arguments_behind_each_other(void) {
  static struct { uint32_t values[5000]; } large;
  oh_device_address_t state = zeroed(4);
  uint32_t expected = 0;
  for (uint32_t i = 0; i < 100; i++) {
    large.values[0] = large.values[4999] = i;
    OH_CHECK(LAUNCH("mix_large", OH_ARGUMENTS(OH_BY_ADDRESS(state), OH_BY_VALUE(large))));
    OH_CHECK(LAUNCH("mix", OH_ARGUMENTS(OH_BY_ADDRESS(state), OH_BY_VALUE(i))));
    expected = (expected * 31 + 2 * i) * 31 + i;
  }
  EXPECT(word_at(OH_DEFAULT_QUEUE, state) == expected);
}

static void a_grid_beyond_32_bits(void) {
  oh_device_address_t state = zeroed(4);
  uint32_t one = 1;
  oh_launch_t launch = ONE_THREAD("mix", OH_ARGUMENTS(OH_BY_ADDRESS(state), OH_BY_VALUE(one)));
  OH_CHECK(oh_kernel_launch(device, OH_DEFAULT_QUEUE, &launch));
  launch.grid[0] = 1 << 24, launch.block[0] = 256;
  REFUSED(oh_kernel_launch(device, OH_DEFAULT_QUEUE, &launch), INVALID_ARGUMENT, "`mix`", "4294967295 threads along x");
  EXPECT(word_at(OH_DEFAULT_QUEUE, state) == 1);
}

int main(void) {
  const Test tests[] = {TEST(a_relay_through_every_queue), TEST(fills_of_any_alignment),
                        TEST(large_arguments_behind_each_other), TEST(a_grid_beyond_32_bits)};
  return run_tests(tests, sizeof tests / sizeof *tests, NULL);
}
