/* One kernel source for every offhost device.
 *
 * A kernel's body describes one block. Its threads appear as loops, with barriers between the
 * loops. On a GPU each thread runs its own iterations. On the CPU it is a real loop, which the
 * compiler vectorises, and a barrier costs nothing.
 *
 *     OH_KERNEL(scale, (uint32_t, n), (float, by), (float *, x)) {
 *       OH_GRID_LOOP(i, n) x[i] *= by;
 *     }
 *
 * Follow three rules, so that a kernel gives the same result on both:
 *   - Write to memory inside these loops only. Code outside them may run once for the block, or
 *     once for each thread.
 *   - An iteration must not depend on another, except through atomics, and must not `break` or `return`.
 *   - Put OH_BARRIER() between a loop that writes and a later one that reads another iteration's result.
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

/* The interface, which each target defines:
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
 * OH_UNROLLED              before a `for` of up to 32 iterations, unrolls it
 *
 * OH_SHARED(type, name, [n]...)  an array that the block's threads share, not cleared
 * OH_DYNAMIC_SHARED(type, name)  the same, with the size that the launch sets
 * OH_BARRIER()                   waits for all of the block's threads
 *
 * offhost_kernel/atomics.h and offhost_kernel/maths.h list the functions that come with this.
 */

#define OH_THREAD_COUNT_ ((int)(OH_BLOCK_SIZE(x) * OH_BLOCK_SIZE(y) * OH_BLOCK_SIZE(z)))
#define OH_BLOCK_COUNT_ ((size_t)OH_GRID_SIZE(x) * OH_GRID_SIZE(y) * OH_GRID_SIZE(z))
#define OH_BLOCK_NUMBER_ \
  (((size_t)OH_BLOCK_INDEX(z) * OH_GRID_SIZE(y) + OH_BLOCK_INDEX(y)) * OH_GRID_SIZE(x) + OH_BLOCK_INDEX(x))

#ifdef __cplusplus
#define OH_C_NAME_ extern "C"
#else
#define OH_C_NAME_
#endif

#ifdef __CUDACC__
#define OH_UNROLLED _Pragma("unroll")
#elif defined(__clang__)
#define OH_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define OH_UNROLLED _Pragma("GCC unroll 32")
#endif

#include "offhost_kernel/parameters.h"
#if defined(__CUDACC__) || defined(__NVPTX__) || defined(__AMDGCN__)
#include "offhost_kernel/gpu.h"
#else
#include "offhost_kernel/cpu.h"
#endif

#include "offhost_kernel/atomics.h"
#include "offhost_kernel/maths.h"

#endif
