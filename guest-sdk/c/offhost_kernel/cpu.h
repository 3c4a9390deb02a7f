/* The kernel header's definitions for the CPU.
 *
 * Kernel `k` is a function that runs a range of blocks, and a descriptor `__offhost_kernel_k` of
 * 32-bit words: the version, then the offset and size of each parameter in the packed arguments.
 * offhost-build generates Rust bindings from the debug information of `struct k_arguments_`.
 */
#pragma once

typedef struct {
  uint32_t x, y, z;
} oh_extent_;

typedef struct {
  oh_extent_ grid, block;
} oh_shape;

typedef struct {
  oh_shape shape;
  oh_extent_ index;
  void *shared;
} oh_block;

#define OH_FUNCTION static inline __attribute__((always_inline))
#define OH_GLOBAL __attribute__((visibility("default"), used))

#define OH_BLOCK_INDEX(axis) (OH_BLOCK.index.axis)
#define OH_BLOCK_SIZE(axis) (OH_BLOCK.shape.block.axis)
#define OH_GRID_SIZE(axis) (OH_BLOCK.shape.grid.axis)

OH_FUNCTION oh_block oh_block_at_(const oh_shape *shape, void *shared, uint64_t number) {
  uint64_t row = number / shape->grid.x;
  oh_extent_ index = {(uint32_t)(number % shape->grid.x), (uint32_t)(row % shape->grid.y),
                      (uint32_t)(row / shape->grid.y)};
  oh_block block = {*shape, index, shared};
  return block;
}

OH_FUNCTION void oh_advance_(oh_block *block) {
  if (++block->index.x < block->shape.grid.x) return;
  block->index.x = 0;
  if (++block->index.y < block->shape.grid.y) return;
  block->index.y = 0;
  block->index.z++;
}

#define OH_FIELD_(kernel, type, name) type name;
#define OH_PLACE_(kernel, type, name) , offsetof(struct kernel##_arguments_, name), sizeof(type)
#define OH_ARGUMENT_(kernel, type, name) , arguments->name
#define OH_BODY_(name, ...)                                                \
  OH_FUNCTION void name##_block_(oh_block OH_BLOCK __attribute__((unused)) \
                                     OH_EACH_(OH_NEXT_PARAMETER_, name, __VA_ARGS__))

#define OH_KERNEL(name, ...)                                                                  \
  struct name##_arguments_ {                                                                  \
    OH_EACH_(OH_FIELD_, name, __VA_ARGS__) char end_;                                         \
  };                                                                                          \
  OH_C_NAME_ OH_GLOBAL const uint32_t __offhost_kernel_##name[] = {                           \
      1 OH_EACH_(OH_PLACE_, name, __VA_ARGS__)};                                              \
  OH_BODY_(name, __VA_ARGS__);                                                                \
  OH_C_NAME_ OH_GLOBAL void name(const struct name##_arguments_ *arguments,                   \
                                 const oh_shape *shape, void *shared, uint64_t first,         \
                                 uint64_t end) {                                              \
    (void)arguments;                                                                          \
    for (oh_block block = oh_block_at_(shape, shared, first); first < end; first++) {         \
      name##_block_(block OH_EACH_(OH_ARGUMENT_, name, __VA_ARGS__));                         \
      oh_advance_(&block);                                                                    \
    }                                                                                         \
  }                                                                                           \
  OH_BODY_(name, __VA_ARGS__)

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define OH_INDEPENDENT_ _Pragma("clang loop vectorize(assume_safety)")
#else
#define OH_INDEPENDENT_ _Pragma("GCC ivdep")
#endif

#define OH_FOR_THREADS(t) OH_INDEPENDENT_ for (int t = 0, t##_end_ = OH_THREAD_COUNT_; t < t##_end_; t++)
#define OH_FOR_THREADS_2D(i, j)                    \
  for (int j = 0; j < (int)OH_BLOCK_SIZE(y); j++) \
  OH_INDEPENDENT_ for (int i = 0; i < (int)OH_BLOCK_SIZE(x); i++)
#define OH_ONCE for (int oh_due_ = 1; oh_due_; oh_due_ = 0)
#define OH_BLOCK_LOOP(i, n) OH_INDEPENDENT_ for (size_t i = 0, i##_end_ = (n); i < i##_end_; i++)
#define OH_GRID_LOOP(i, n)                                                                    \
  for (size_t i##_first_ = OH_BLOCK_NUMBER_ * OH_THREAD_COUNT_, i##_end_ = (n);               \
       i##_first_ < i##_end_; i##_first_ += OH_BLOCK_COUNT_ * OH_THREAD_COUNT_)               \
  OH_INDEPENDENT_ for (size_t i = i##_first_, i##_last_ = oh_min_(i + OH_THREAD_COUNT_, i##_end_); \
                       i < i##_last_; i++)

OH_FUNCTION size_t oh_min_(size_t a, size_t b) { return a < b ? a : b; }

#define OH_SHARED(type, name, extents) type name extents __attribute__((aligned(64)))
#define OH_DYNAMIC_SHARED(type, name) type *name = (type *)OH_BLOCK.shared
#define OH_BARRIER() ((void)0)
