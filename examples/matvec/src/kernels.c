#include <offhost_kernel.h>

/* Writes the Hilbert matrix, with one block for each column. */
OH_KERNEL(fill, (uint32_t, n), (double *, a)) {
  size_t column = OH_BLOCK_INDEX(x);
  OH_BLOCK_LOOP(row, n) a[column * n + row] = 1.0 / (double)(row + column + 1);
}

/* y = A x, where x has `count` leading entries and is 0 after them. Each block takes some rows. */
OH_KERNEL(multiply, (uint32_t, n), (const double *, a), (uint32_t, count), (const double *, x), (double *, y)) {
  OH_GRID_LOOP(row, n) y[row] = 0;
  for (size_t column = 0; column < count; column++) OH_GRID_LOOP(row, n) y[row] += a[column * n + row] * x[column];
}
