/* musl's functions do not set `errno`, and glibc's do. The link sends the calls here. */
#include <errno.h>
#include <math.h>
#include <stdbool.h>

/* `may_be_zero` says whether a zero is the exact result, rather than an underflow. */
#define WRAP(type, name, parameters, arguments, has_nan, is_finite, may_be_zero)           \
  type __real_##name parameters;                                                           \
  type __wrap_##name parameters {                                                          \
    type result = __real_##name arguments;                                                 \
    if (__builtin_expect(isfinite(result) && result != 0, 1)) return result;               \
    if (isnan(result) && !(has_nan)) errno = EDOM;                                         \
    if ((isinf(result) || (result == 0 && !(may_be_zero))) && (is_finite)) errno = ERANGE; \
    return result;                                                                         \
  }
#define UNARY_OF(type, name, may_be_zero) WRAP(type, name, (type x), (x), isnan(x), isfinite(x), may_be_zero)
#define BINARY_OF(type, name, may_be_zero) \
  WRAP(type, name, (type x, type y), (x, y), isnan(x) || isnan(y), isfinite(x) && isfinite(y), may_be_zero)
#define EACH_TYPE(make, name, may_be_zero) \
  make(float, name##f, may_be_zero) make(double, name, may_be_zero) make(long double, name##l, may_be_zero)
#define UNARY(name) EACH_TYPE(UNARY_OF, name, true)
#define BINARY(name) EACH_TYPE(BINARY_OF, name, true)
#define NEVER_ZERO(name) EACH_TYPE(UNARY_OF, name, false)

// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(atanh) UNARY(cos) UNARY(cosh) UNARY(expm1) UNARY(lgamma) UNARY(log)
UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan)
NEVER_ZERO(exp) NEVER_ZERO(exp2) NEVER_ZERO(tgamma)
BINARY(fmod) BINARY(hypot) BINARY(remainder) EACH_TYPE(BINARY_OF, pow, x == 0)
