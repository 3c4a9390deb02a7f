/* The guest's `long double` has 128 bits, so the device's has too. glibc's functions for that type
 * end in `f128`, and those that end in `l` take the 80 bits of x87. */

#define FORWARD(result, name, parameters, arguments) \
  result name##f128 parameters;                      \
  result name##l parameters { return name##f128 arguments; }
#define UNARY_AS(result, name) FORWARD(result, name, (long double x), (x))
#define UNARY(name) UNARY_AS(long double, name)
#define WITH(second, name) FORWARD(long double, name, (long double x, second y), (x, y))
#define BINARY(name) WITH(long double, name)
#define COMPLEX_AS(result, name) FORWARD(result, name, (long double _Complex z), (z))
#define COMPLEX(name) COMPLEX_AS(long double _Complex, name)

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
COMPLEX(cexp) COMPLEX(clog) COMPLEX(csqrt) COMPLEX(csin) COMPLEX(ccos) COMPLEX(ctan) COMPLEX(csinh) COMPLEX(ccosh)
COMPLEX(ctanh) COMPLEX_AS(long double, cabs) COMPLEX_AS(long double, carg)
FORWARD(long double _Complex, cpow, (long double _Complex z, long double _Complex w), (z, w))
    // clang-format on

    /* The guest's math.h classifies with this. */
    int __fpclassifyl(long double x) {
  return __builtin_fpclassify(0, 1, 4, 3, 2, x);
}
