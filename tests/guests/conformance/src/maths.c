#include <offhost_kernel.h>

#define APPLY(name, arguments)                                                          \
  OH_KERNEL(name##_f64, (uint32_t, n), (double *, x), (const double *, y)) {            \
    OH_GRID_LOOP(i, n) x[i] = oh_##name arguments;                                      \
  }                                                                                     \
  OH_KERNEL(name##_f32, (uint32_t, n), (float *, x), (const float *, y)) {              \
    OH_GRID_LOOP(i, n) x[i] = oh_##name##f arguments;                                   \
  }
#define ONE(name) APPLY(name, (x[i]))
#define TWO(name) APPLY(name, (x[i], y[i]))

ONE(sqrt) ONE(rsqrt) ONE(fabs) ONE(floor) ONE(ceil) ONE(trunc) ONE(round) ONE(rint)
TWO(fmin) TWO(fmax) TWO(copysign) APPLY(fma, (x[i], y[i], -x[i]))
ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log10) ONE(log1p) TWO(pow)
ONE(sinh) ONE(cosh) ONE(tanh) ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) TWO(atan2)
