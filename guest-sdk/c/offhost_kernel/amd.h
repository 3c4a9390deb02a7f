/* AMD GPUs, with clang. */
#pragma once

/* A hidden symbol would be missing from the table that the loader searches. */
#define OH_ENTRY_ OH_C_NAME_ __attribute__((amdgpu_kernel, visibility("protected")))
#define OH_GLOBAL __attribute__((visibility("protected"), used))

#define OH_THREAD_INDEX_(axis) ((uint32_t)__builtin_amdgcn_workitem_id_##axis())
#define OH_BLOCK_INDEX(axis) ((uint32_t)__builtin_amdgcn_workgroup_id_##axis())
#define OH_BLOCK_SIZE(axis) ((uint32_t)__builtin_amdgcn_workgroup_size_##axis())
/* The hardware counts a grid in threads. */
#define OH_GRID_SIZE(axis) ((uint32_t)__builtin_amdgcn_grid_size_##axis() / OH_BLOCK_SIZE(axis))

/* s_barrier does not order memory accesses, so it needs a fence on each side. */
#define OH_BARRIER()                                                                    \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
