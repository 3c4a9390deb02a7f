/* A guest in C: a struct with two attached pointers stays on the device while its particles fall. */
#include <offhost.h>

enum { COUNT = 10000, THREADS = 256, STEPS_PER_SECOND = 1000, SECONDS = 3 };

typedef struct {
  uint64_t count;
  OH_POINTER(float) heights, speeds;
} Particles;

static const unsigned char kernels[] = {
#embed "kernels.offload"
};

static float heights[COUNT], speeds[COUNT];

int main(void) {
  oh_handle_t device, program, fall;
  OH_CHECK(oh_device_open(0, &device));
  OH_CHECK(oh_program_load(device, kernels, sizeof kernels, &program));
  OH_CHECK(oh_find_kernel(device, program, "fall", &fall));

  Particles particles = {COUNT, {heights}, {speeds}};
  for (int i = 0; i < COUNT; i++) heights[i] = 10 + 10.0f * i / COUNT;
  oh_map_item_t items[] = {OH_OBJECT(OH_MAP_TO, particles), OH_ATTACHED(OH_MAP_TO, particles.heights, 0, COUNT),
                           OH_ATTACHED(OH_MAP_TO, particles.speeds, 0, COUNT)};
  OH_CHECK(oh_map_enter(device, OH_DEFAULT_QUEUE, items, 3));

  float step = 1.0f / STEPS_PER_SECOND;
  oh_launch_t launch = OH_RECORD(oh_launch_t, .kernel = fall, .grid = {(COUNT + THREADS - 1) / THREADS, 1, 1},
                                 .block = {THREADS, 1, 1}, OH_ITEMS(OH_OBJECT(OH_MAP_PRESENT, particles)),
                                 OH_ARGUMENTS(OH_BY_ITEM(0), OH_BY_VALUE(step)));
  for (int second = 1; second <= SECONDS; second++) {
    for (int i = 0; i < STEPS_PER_SECOND; i++) OH_CHECK(oh_kernel_launch(device, OH_DEFAULT_QUEUE, &launch));
    OH_CHECK(oh_map_update(device, OH_DEFAULT_QUEUE, OH_LIST(OH_SECTION(OH_MAP_FROM, heights, 0, COUNT))));
    double total = 0;
    for (int i = 0; i < COUNT; i++) total += heights[i];
    printf("after %d s the mean height is %.2f m\n", second, total / COUNT);
  }

  OH_CHECK(oh_map_exit(device, OH_DEFAULT_QUEUE, items, 3));
  OH_CHECK(oh_device_close(device));
}
