#include <offhost_kernel.h>

/* Makes the kernel `name`, which applies `update` to each value, in global memory and then through
 * each block's shared memory. `olds` gets what the updates of global memory gave back. */
#define CONTEND(name, type, update, merge, neutral)                                         \
  OH_KERNEL(name, (const type *, values), (uint32_t, n), (type *, cells), (type *, olds)) { \
    OH_SHARED(type, own, [1]);                                                              \
    OH_ONCE own[0] = neutral;                                                               \
    OH_BARRIER();                                                                           \
    OH_GRID_LOOP(i, n) {                                                                    \
      olds[i] = update(&cells[0], values[i]);                                               \
      update(own, values[i]);                                                               \
    }                                                                                       \
    OH_BARRIER();                                                                           \
    OH_ONCE merge(&cells[1], own[0]);                                                       \
  }

/* An addition by way of compare-and-swap, and the kernel that exchanges. */
#define SWAPS(tag, type)                                                                              \
  OH_FUNCTION type add_by_swap_##tag(type *cell, type value) {                                        \
    for (type expected = 0, old;; expected = old)                                                     \
      if ((old = oh_atomic_compare_and_swap(cell, expected, expected + value)) == expected) return old; \
  }                                                                                                   \
  OH_KERNEL(exchange_##tag, (type *, values), (uint32_t, n), (type *, cell)) {                        \
    OH_SHARED(type, own, [1]);                                                                        \
    OH_ONCE own[0] = 0;                                                                               \
    OH_BARRIER();                                                                                     \
    OH_GRID_LOOP(i, n) values[i] = oh_atomic_exchange(own, oh_atomic_exchange(cell, values[i]));      \
    OH_BARRIER();                                                                                     \
    OH_ONCE values[n + OH_BLOCK_INDEX(x)] = own[0];                                                   \
  }

#define INTEGER(tag, type, least, most)                                \
  SWAPS(tag, type)                                                     \
  CONTEND(add_##tag, type, oh_atomic_add, oh_atomic_add, 0)            \
  CONTEND(min_##tag, type, oh_atomic_min, oh_atomic_min, most)         \
  CONTEND(max_##tag, type, oh_atomic_max, oh_atomic_max, least)        \
  CONTEND(and_##tag, type, oh_atomic_and, oh_atomic_and, (type)-1)     \
  CONTEND(or_##tag, type, oh_atomic_or, oh_atomic_or, 0)               \
  CONTEND(xor_##tag, type, oh_atomic_xor, oh_atomic_xor, 0)            \
  CONTEND(swap_##tag, type, add_by_swap_##tag, oh_atomic_add, 0)

INTEGER(i32, int32_t, INT32_MIN, INT32_MAX)
INTEGER(u32, uint32_t, 0, UINT32_MAX)
INTEGER(i64, int64_t, INT64_MIN, INT64_MAX)
INTEGER(u64, uint64_t, 0, UINT64_MAX)
CONTEND(add_f32, float, oh_atomic_add, oh_atomic_add, 0)
CONTEND(add_f64, double, oh_atomic_add, oh_atomic_add, 0)
