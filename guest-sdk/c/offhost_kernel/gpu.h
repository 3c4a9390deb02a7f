/* The definitions that all GPUs share. Each thread runs only its own iterations of a loop. */
#pragma once

#ifdef __AMDGCN__
#include "amd.h"
#else
#include "nvidia.h"
#endif

#ifdef __CUDACC__
#define OH_FUNCTION static __device__ __forceinline__
#define OH_SHARED(type, name, extents) __shared__ type name extents
extern __shared__ __align__(64) unsigned char oh_dynamic_shared_[];
#else
#define OH_FUNCTION static inline __attribute__((always_inline))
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
