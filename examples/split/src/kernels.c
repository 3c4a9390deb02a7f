#include <offhost_kernel.h>

enum { THREADS = 256 };

/* Integrates e^(-x^2) by the midpoint rule over `count` strips from strip `first`, and adds that to `area`. */
OH_KERNEL(integrate, (uint64_t, first), (uint64_t, count), (double, width), (double *, area)) {
  OH_SHARED(double, sums, [THREADS]);
  OH_FOR_THREADS(t) sums[t] = 0;
  for (uint64_t base = (uint64_t)OH_BLOCK_INDEX(x) * THREADS; base < count; base += OH_GRID_SIZE(x) * THREADS) {
    OH_FOR_THREADS(t) {
      double x = ((double)(first + base) + t + 0.5) * width;
      sums[t] += base + t < count ? oh_exp(-x * x) : 0;
    }
  }
  for (int half = THREADS / 2; half > 0; half /= 2) {
    OH_BARRIER();
    OH_BLOCK_LOOP(t, half) sums[t] += sums[t + half];
  }
  OH_ONCE oh_atomic_add(area, sums[0] * width);
}
