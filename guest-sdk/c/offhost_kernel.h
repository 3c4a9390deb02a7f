/* One kernel source for every offhost device.
 *
 * A kernel's body describes one block. Its threads appear as loops, and barriers stand between the
 * loops. On a GPU a loop is one thread's work. On the CPU it is a real loop, which the compiler
 * vectorises, and a barrier costs nothing.
 *
 *     OH_KERNEL(scale, (uint32_t, n), (float, by), (float *, x)) {
 *       OH_GRID_LOOP(i, n) x[i] *= by;
 *     }
 *
 * So that both readings agree:
 *   - Write to memory inside these loops only. What stands outside them may run once or once per
 *     thread.
 *   - No turn of a loop may depend on another, and none may `break` or `return`.
 *   - Put OH_BARRIER() between a loop that writes and a later one that reads another turn's result.
 *
 * Names that end in an underscore are private.
 */
#ifndef OFFHOST_KERNEL_H
#define OFFHOST_KERNEL_H

#include <stddef.h>
#include <stdint.h>

/* A pointer with a count of elements: `Array<T>` in the Rust SDK. */
#define OH_ARRAY(type) \
  struct {             \
    type *data;        \
    uint64_t length;   \
  }

/* The interface, which each target below defines:
 *
 * OH_KERNEL(name, (type, parameter)...) { }  a kernel, with up to 64 parameters
 * OH_FUNCTION type name(...) { }             a function that kernels call. To use the macros below,
 *                                            it takes `oh_block OH_BLOCK`, and is passed OH_BLOCK.
 * OH_GLOBAL type name;                       a variable that the guest can look up
 *
 * OH_BLOCK_INDEX(x)  OH_BLOCK_SIZE(x)  OH_GRID_SIZE(x)   and likewise for y and z
 *
 * OH_FOR_THREADS(t)        once for each thread of the block, numbered from 0
 * OH_FOR_THREADS_2D(x, y)  the same, for a block of two dimensions
 * OH_ONCE                  once for the block
 * OH_BLOCK_LOOP(i, n)      i from 0 to n, shared among the block's threads
 * OH_GRID_LOOP(i, n)       i from 0 to n, shared among all threads of a grid of any size
 *
 * OH_SHARED(type, name, [n]...)  an array that the block's threads share, not cleared
 * OH_DYNAMIC_SHARED(type, name)  the same, of the size that the launch gives
 * OH_BARRIER()                   waits for all of the block's threads
 */

#define OH_THREAD_COUNT_ ((int)(OH_BLOCK_SIZE(x) * OH_BLOCK_SIZE(y) * OH_BLOCK_SIZE(z)))
#define OH_BLOCK_COUNT_ ((size_t)OH_GRID_SIZE(x) * OH_GRID_SIZE(y) * OH_GRID_SIZE(z))
#define OH_BLOCK_NUMBER_ \
  (((size_t)OH_BLOCK_INDEX(z) * OH_GRID_SIZE(y) + OH_BLOCK_INDEX(y)) * OH_GRID_SIZE(x) + OH_BLOCK_INDEX(x))

/* OH_EACH_(macro, kernel, (a, b), (c, d)) is macro(kernel, a, b) macro(kernel, c, d). */
#define OH_EACH_(macro, kernel, ...) __VA_OPT__(OH_RESCAN64_(OH_STEP_(macro, kernel, __VA_ARGS__)))
#define OH_STEP_(macro, kernel, pair, ...) \
  OH_APPLY_(macro, kernel, OH_OPEN_ pair) __VA_OPT__(OH_AGAIN_ OH_PARENS_(macro, kernel, __VA_ARGS__))
#define OH_APPLY_(macro, ...) macro(__VA_ARGS__)
#define OH_OPEN_(...) __VA_ARGS__
#define OH_AGAIN_() OH_STEP_
#define OH_PARENS_ ()
#define OH_RESCAN64_(...) OH_RESCAN16_(OH_RESCAN16_(OH_RESCAN16_(OH_RESCAN16_(__VA_ARGS__))))
#define OH_RESCAN16_(...) OH_RESCAN4_(OH_RESCAN4_(OH_RESCAN4_(OH_RESCAN4_(__VA_ARGS__))))
#define OH_RESCAN4_(...) OH_RESCAN_(OH_RESCAN_(OH_RESCAN_(__VA_ARGS__)))
#define OH_RESCAN_(...) __VA_ARGS__
#define OH_NEXT_PARAMETER_(kernel, type, name) , type name

#ifdef __cplusplus
#define OH_C_NAME_ extern "C"
#else
#define OH_C_NAME_
#endif

#if defined(__CUDACC__) || defined(__NVPTX__)
/* ---- NVIDIA GPUs, with nvcc or clang ---- */

#ifdef __CUDACC__
#define OH_ENTRY_ extern "C" __global__
#define OH_FUNCTION static __device__ __forceinline__
#define OH_GLOBAL __device__
#define OH_THREAD_INDEX_(axis) threadIdx.axis
#define OH_BLOCK_INDEX(axis) blockIdx.axis
#define OH_BLOCK_SIZE(axis) blockDim.axis
#define OH_GRID_SIZE(axis) gridDim.axis
#define OH_SHARED(type, name, extents) __shared__ type name extents
extern __shared__ __align__(64) unsigned char oh_dynamic_shared_[];
#else
#define OH_ENTRY_ OH_C_NAME_ __attribute__((nvptx_kernel, visibility("default")))
#define OH_FUNCTION static inline __attribute__((always_inline))
#define OH_GLOBAL __attribute__((visibility("default"), used))
#define OH_THREAD_INDEX_(axis) ((uint32_t)__nvvm_read_ptx_sreg_tid_##axis())
#define OH_BLOCK_INDEX(axis) ((uint32_t)__nvvm_read_ptx_sreg_ctaid_##axis())
#define OH_BLOCK_SIZE(axis) ((uint32_t)__nvvm_read_ptx_sreg_ntid_##axis())
#define OH_GRID_SIZE(axis) ((uint32_t)__nvvm_read_ptx_sreg_nctaid_##axis())
/* The name is an ordinary pointer, so that it can be passed to a function. */
#define OH_SHARED(type, name, extents)                                                     \
  static __attribute__((address_space(3), loader_uninitialized)) type name##_cells_ extents; \
  typedef type name##_array_ extents;                                                      \
  __typeof__(&(*(name##_array_ *)0)[0]) name = (__typeof__(name))name##_cells_
extern __attribute__((address_space(3), aligned(64))) unsigned char oh_dynamic_shared_[];
#endif

typedef int oh_block;
enum { OH_BLOCK };

#define OH_KERNEL(name, ...) OH_ENTRY_ void name(__VA_OPT__(OH_PARAMETERS_(__VA_ARGS__)))
#define OH_PARAMETERS_(first, ...) OH_FIRST_PARAMETER_ first OH_EACH_(OH_NEXT_PARAMETER_, _, __VA_ARGS__)
#define OH_FIRST_PARAMETER_(type, name) type name

#define OH_THREAD_NUMBER_ \
  ((OH_THREAD_INDEX_(z) * OH_BLOCK_SIZE(y) + OH_THREAD_INDEX_(y)) * OH_BLOCK_SIZE(x) + OH_THREAD_INDEX_(x))

#define OH_FOR_THREADS(t) for (int t = (int)OH_THREAD_NUMBER_, t##_due_ = 1; t##_due_; t##_due_ = 0, (void)t)
#define OH_FOR_THREADS_2D(i, j)                                                                \
  for (int i = (int)OH_THREAD_INDEX_(x), j = (int)OH_THREAD_INDEX_(y), i##_due_ = 1; i##_due_; \
       i##_due_ = 0)
#define OH_ONCE for (int oh_due_ = OH_THREAD_NUMBER_ == 0; oh_due_; oh_due_ = 0)
#define OH_BLOCK_LOOP(i, n) \
  for (size_t i = OH_THREAD_NUMBER_, i##_end_ = (n); i < i##_end_; i += OH_THREAD_COUNT_)
#define OH_GRID_LOOP(i, n)                                                               \
  for (size_t i = OH_BLOCK_NUMBER_ * OH_THREAD_COUNT_ + OH_THREAD_NUMBER_, i##_end_ = (n); \
       i < i##_end_; i += OH_BLOCK_COUNT_ * OH_THREAD_COUNT_)

#define OH_DYNAMIC_SHARED(type, name) type *name = (type *)oh_dynamic_shared_
#define OH_BARRIER() __syncthreads()

#else
/* ---- The CPU ----
 *
 * Kernel `k` is a function that runs a range of blocks, and a descriptor `__offhost_kernel_k` of
 * 32-bit words: the version, then the offset and size of each parameter in the packed arguments.
 */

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

#endif
#endif
