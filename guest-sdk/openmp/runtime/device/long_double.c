/* The guest's `long double` has 128 bits, so the device's has too. glibc's functions for that type end in `f128`, while
 * those that end in `l` take x87's 80 bits. This file forwards the latter names to the former. */

#include <stddef.h>

#define FORWARD(result, name, parameters, arguments) \
  result name##f128 parameters;                      \
  result name##l parameters { return name##f128 arguments; }
#define UNARY_AS(result, name) FORWARD(result, name, (long double x), (x))
#define UNARY(name) UNARY_AS(long double, name)
#define WITH(second, name) FORWARD(long double, name, (long double x, second y), (x, y))
#define BINARY(name) WITH(long double, name)

// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(fabs) UNARY(floor)
UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc)
UNARY_AS(int, ilogb) UNARY_AS(long, lrint) UNARY_AS(long, lround) UNARY_AS(long long, llrint) UNARY_AS(long long, llround)
BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(nextafter)
BINARY(pow) BINARY(remainder)
WITH(int, ldexp) WITH(int, scalbn) WITH(long, scalbln) WITH(int *, frexp) WITH(long double *, modf)
FORWARD(long double, fma, (long double x, long double y, long double z), (x, y, z))
FORWARD(long double, remquo, (long double x, long double y, int *quotient), (x, y, quotient))
FORWARD(long double, nan, (const char *payload), (payload))
FORWARD(void, sincos, (long double x, long double *sine, long double *cosine), (x, sine, cosine))
    // clang-format on

    long double lgammaf128_r(long double, int *),
    strtof128(const char *, char **), wcstof128(const wchar_t *, wchar_t **);
long double lgammal_r(long double x, int *sign) { return lgammaf128_r(x, sign); }
long double strtold(const char *text, char **end) { return strtof128(text, end); }
long double wcstold(const wchar_t *text, wchar_t **end) { return wcstof128(text, end); }
long double nexttowardl(long double x, long double y) { return nextafterf128(x, y); }

#define NEXT_TOWARD(type, suffix)                                                           \
  type nextafter##suffix(type, type);                                                       \
  type nexttoward##suffix(type x, long double y) {                                          \
    if (__builtin_isunordered(x, y)) return x + y;                                          \
    return x == y ? y : nextafter##suffix(x, x < y ? __builtin_inff() : -__builtin_inff()); \
  }
NEXT_TOWARD(float, f)
NEXT_TOWARD(double, )

/* The guest's math.h classifies with these. */
int __fpclassifyl(long double x) { return __builtin_fpclassify(0, 1, 4, 3, 2, x); }
int __signbitl(long double x) { return __builtin_signbit(x) != 0; }
