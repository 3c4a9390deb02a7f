/* NVIDIA GPUs, with nvcc or clang. */
#pragma once

#ifdef __CUDACC__
#define OH_ENTRY_ extern "C" __global__
#define OH_GLOBAL __device__
#define OH_THREAD_INDEX_(axis) threadIdx.axis
#define OH_BLOCK_INDEX(axis) blockIdx.axis
#define OH_BLOCK_SIZE(axis) blockDim.axis
#define OH_GRID_SIZE(axis) gridDim.axis
#else
#define OH_ENTRY_ OH_C_NAME_ __attribute__((nvptx_kernel, visibility("default")))
#define OH_GLOBAL __attribute__((visibility("default"), used))
#define OH_THREAD_INDEX_(axis) ((uint32_t)__nvvm_read_ptx_sreg_tid_##axis())
#define OH_BLOCK_INDEX(axis) ((uint32_t)__nvvm_read_ptx_sreg_ctaid_##axis())
#define OH_BLOCK_SIZE(axis) ((uint32_t)__nvvm_read_ptx_sreg_ntid_##axis())
#define OH_GRID_SIZE(axis) ((uint32_t)__nvvm_read_ptx_sreg_nctaid_##axis())
#endif

#define OH_BARRIER() __syncthreads()
