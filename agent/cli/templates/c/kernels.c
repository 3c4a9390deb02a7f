#include <offhost_kernel.h>

OH_KERNEL(saxpy, (uint32_t, n), (float, a), (const float *, x), (float *, y)) {
  OH_GRID_LOOP(i, n) y[i] += a * x[i];
}
