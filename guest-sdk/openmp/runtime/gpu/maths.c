/* Defines the C library's maths functions through the vendor's. Kernels see the same headers as the host, so they call
 * the C library's names. */

#ifdef __NVPTX__
#define FOR_DOUBLE(name) __nv_##name
#define FOR_FLOAT(name) __nv_##name##f
#else
#define FOR_DOUBLE(name) __ocml_##name##_f64
#define FOR_FLOAT(name) __ocml_##name##_f32
#endif

#define FORWARD(result, name, vendors, parameters, ...) \
  result vendors parameters;                            \
  result name parameters { return vendors(__VA_ARGS__); }

#define UNARY(name) \
  FORWARD(double, name, FOR_DOUBLE(name), (double x), x) FORWARD(float, name##f, FOR_FLOAT(name), (float x), x)
#define BINARY(name)                                                  \
  FORWARD(double, name, FOR_DOUBLE(name), (double x, double y), x, y) \
  FORWARD(float, name##f, FOR_FLOAT(name), (float x, float y), x, y)

// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1)
UNARY(fabs) UNARY(floor) UNARY(j0) UNARY(j1) UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p)
UNARY(log2) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc) UNARY(y0) UNARY(y1)
BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow) BINARY(remainder)
// clang-format on

/* The vendors' `frexp`, `modf` and `sincos` return their second result in different ways, so they are built from other
 * functions. */
#define REST(real, f, VENDORS)                                                                 \
  FORWARD(real, fma##f, VENDORS(fma), (real x, real y, real z), x, y, z)                       \
  FORWARD(real, ldexp##f, VENDORS(ldexp), (real x, int exponent), x, exponent)                 \
  FORWARD(int, ilogb##f, VENDORS(ilogb), (real x), x)                                          \
  real scalbn##f(real x, int exponent) { return ldexp##f(x, exponent); }                       \
  long lrint##f(real x) { return rint##f(x); }                                                 \
  long lround##f(real x) { return round##f(x); }                                               \
  long long llrint##f(real x) { return rint##f(x); }                                           \
  long long llround##f(real x) { return round##f(x); }                                         \
  real nan##f(const char *) { return __builtin_nan##f(""); }                                   \
  void sincos##f(real x, real *sine, real *cosine) { *sine = sin##f(x), *cosine = cos##f(x); } \
  real frexp##f(real x, int *exponent) {                                                       \
    *exponent = x != 0 && __builtin_isfinite(x) ? ilogb##f(x) + 1 : 0;                         \
    return ldexp##f(x, -*exponent);                                                            \
  }                                                                                            \
  real modf##f(real x, real *whole) {                                                          \
    *whole = trunc##f(x);                                                                      \
    return copysign##f(__builtin_isinf(x) ? 0 : x - *whole, x);                                \
  }                                                                                            \
  int __fpclassify##f(real x) { return __builtin_fpclassify(0, 1, 4, 3, 2, x); }

                        REST(double, , FOR_DOUBLE) REST(float, f, FOR_FLOAT)
