/* The target regions of overheads.c. */
#include <offhost_kernel.h>

typedef struct {
  OH_ARRAY(int64_t) count;
} Box;

OH_KERNEL(empty) {}

OH_KERNEL(four, (uint8_t *, p), (const uint8_t *, q), (const uint8_t *, r), (const uint8_t *, s)) {
  OH_ONCE p[0] = q[0] + r[0] + s[0];
}

OH_KERNEL(count, (Box *, box)) { OH_ONCE box->count.data[0]++; }

OH_KERNEL(touch, (uint8_t *, p), (uint64_t, bytes)) { OH_ONCE p[bytes - 1]++; }

OH_KERNEL(saxpy, (float *, y), (const float *, x), (uint64_t, n)) { OH_GRID_LOOP(i, n) y[i] += 2 * x[i]; }
