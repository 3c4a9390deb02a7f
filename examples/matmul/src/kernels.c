#include <offhost_kernel.h>

enum { TILE = 32 };

/* C = A B for square matrices, with one block for each tile of C. Each tile of A and B is read once into
 * shared memory, and used TILE times from there. Cells beyond the edge count as zero. */
OH_KERNEL(matmul, (uint32_t, n), (const float *, a), (const float *, b), (float *, c)) {
  OH_SHARED(float, left, [TILE][TILE]);
  OH_SHARED(float, right, [TILE][TILE]);
  OH_SHARED(float, sums, [TILE][TILE]);
  size_t top = (size_t)OH_BLOCK_INDEX(y) * TILE, start = (size_t)OH_BLOCK_INDEX(x) * TILE;

  OH_FOR_THREADS_2D(x, y) sums[y][x] = 0;
  for (size_t k = 0; k < n; k += TILE) {
    OH_FOR_THREADS_2D(x, y) {
      left[y][x] = top + y < n && k + x < n ? a[(top + y) * n + k + x] : 0;
      right[y][x] = k + y < n && start + x < n ? b[(k + y) * n + start + x] : 0;
    }
    OH_BARRIER();
    OH_FOR_THREADS_2D(x, y) {
      float sum = sums[y][x];
      /* Unrolling this inner loop lets the CPU's compiler vectorise the loop over threads. */
      OH_UNROLLED for (int i = 0; i < TILE; i++) sum += left[y][i] * right[i][x];
      sums[y][x] = sum;
    }
    OH_BARRIER();
  }
  OH_FOR_THREADS_2D(x, y) if (top + y < n && start + x < n) c[(top + y) * n + start + x] = sums[y][x];
}
