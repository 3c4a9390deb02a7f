#include <offhost_kernel.h>

/* Its result depends on the order of launches. */
OH_KERNEL(mix, (uint32_t *, state), (uint32_t, value)) { OH_ONCE *state = *state * 31 + value; }

typedef struct {
  _Alignas(16) uint32_t values[5000];
} Large;

OH_KERNEL(mix_large, (uint32_t *, state), (Large, large)) {
  OH_ONCE *state = *state * 31 + large.values[0] + large.values[4999];
}
