/* Computes y = a·x + y on the device. */
#include <offhost.h>

enum { N = 10000, THREADS = 256 };

/* The Makefile compiles kernels.c into this file, which has an image for each device. */
static const unsigned char kernels[] = {
#embed "kernels.offload"
};

int main(void) {
  oh_handle_t device, program, saxpy;
  OH_CHECK(oh_device_open(0, &device));
  OH_CHECK(oh_program_load(device, kernels, sizeof kernels, &program));
  OH_CHECK(oh_find_kernel(device, program, "saxpy", &saxpy));

  static float x[N], y[N];
  for (int i = 0; i < N; i++) x[i] = i, y[i] = 1;

  uint32_t n = N;
  float a = 2;
  oh_launch_t launch = OH_RECORD(
      oh_launch_t, .kernel = saxpy, .grid = {(N + THREADS - 1) / THREADS, 1, 1}, .block = {THREADS, 1, 1},
      OH_ITEMS(OH_SLICE(OH_MAP_TO, x, N), OH_SLICE(OH_MAP_TO | OH_MAP_FROM, y, N)),
      OH_ARGUMENTS(OH_BY_VALUE(n), OH_BY_VALUE(a), OH_BY_ITEM(0), OH_BY_ITEM(1)));
  OH_CHECK(oh_kernel_launch(device, OH_DEFAULT_QUEUE, &launch));

  double sum = 0;
  for (int i = 0; i < N; i++) sum += y[i];
  printf("sum %.0f\n", sum);
}
