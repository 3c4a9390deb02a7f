/* The steps of conjugate gradients, with one thread for each row. Each block writes its part of a dot
 * product to `sums`. The guest adds the parts in a fixed order, so every run gives the same result. */
#include <offhost_kernel.h>

enum { THREADS = 256 };

/* A symmetric matrix with a positive diagonal, in compressed sparse rows. */
typedef struct {
  OH_ARRAY(const uint32_t) row_starts;
  OH_ARRAY(const uint32_t) columns;
  OH_ARRAY(const double) values;
} Matrix;

#define ROW(t) ((size_t)OH_BLOCK_INDEX(x) * THREADS + (t))

OH_FUNCTION void add_up(oh_block OH_BLOCK, double *terms, double *sum) {
  for (int half = THREADS / 2; half > 0; half /= 2) {
    OH_BARRIER();
    OH_BLOCK_LOOP(t, half) terms[t] += terms[t + half];
  }
  OH_ONCE *sum = terms[0];
}

/* x = 0, r = b = 1 and p = r / diagonal. Sums r·p. */
OH_KERNEL(start, (const Matrix *, a), (double *, inverse_diagonal), (double *, x), (double *, r),
          (double *, p), (double *, sums)) {
  OH_SHARED(double, terms, [THREADS]);
  OH_FOR_THREADS(t) {
    size_t i = ROW(t);
    terms[t] = 0;
    if (i + 1 < a->row_starts.length) {
      for (uint32_t k = a->row_starts.data[i]; k < a->row_starts.data[i + 1]; k++)
        if (a->columns.data[k] == i) inverse_diagonal[i] = 1 / a->values.data[k];
      x[i] = 0;
      r[i] = 1;
      terms[t] = p[i] = inverse_diagonal[i];
    }
  }
  add_up(OH_BLOCK, terms, &sums[OH_BLOCK_INDEX(x)]);
}

/* q = A p. Sums p·q. */
OH_KERNEL(multiply, (const Matrix *, a), (const double *, p), (double *, q), (double *, sums)) {
  OH_SHARED(double, terms, [THREADS]);
  OH_FOR_THREADS(t) {
    size_t i = ROW(t);
    terms[t] = 0;
    if (i + 1 < a->row_starts.length) {
      double product = 0;
      for (uint32_t k = a->row_starts.data[i]; k < a->row_starts.data[i + 1]; k++)
        product += a->values.data[k] * p[a->columns.data[k]];
      q[i] = product;
      terms[t] = p[i] * product;
    }
  }
  add_up(OH_BLOCK, terms, &sums[OH_BLOCK_INDEX(x)]);
}

/* x += alpha p and r -= alpha q. The first half of `sums` gets r·r, and the second r·(r / diagonal). */
OH_KERNEL(advance, (uint32_t, n), (double, alpha), (const double *, inverse_diagonal), (const double *, p),
          (const double *, q), (double *, x), (double *, r), (double *, sums)) {
  OH_SHARED(double, plain, [THREADS]);
  OH_SHARED(double, scaled, [THREADS]);
  OH_FOR_THREADS(t) {
    size_t i = ROW(t);
    plain[t] = scaled[t] = 0;
    if (i < n) {
      x[i] += alpha * p[i];
      r[i] -= alpha * q[i];
      plain[t] = r[i] * r[i];
      scaled[t] = plain[t] * inverse_diagonal[i];
    }
  }
  add_up(OH_BLOCK, plain, &sums[OH_BLOCK_INDEX(x)]);
  add_up(OH_BLOCK, scaled, &sums[OH_GRID_SIZE(x) + OH_BLOCK_INDEX(x)]);
}

/* p = r / diagonal + beta p. */
OH_KERNEL(turn, (uint32_t, n), (double, beta), (const double *, inverse_diagonal), (const double *, r),
          (double *, p)) {
  OH_GRID_LOOP(i, n) p[i] = r[i] * inverse_diagonal[i] + beta * p[i];
}
