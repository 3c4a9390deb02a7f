/* Maths that needs no vendor's library, and is the same source on every device.
 *
 * `oh_sin` takes a double and `oh_sinf` a float, and so on. Zeros, infinities, NaNs and subnormal
 * numbers are treated as in C. Over the whole range of arguments, tests hold the error within this
 * many units in the last place:
 *
 *   0.5 sqrt fabs copysign fmin fmax fma floor ceil trunc round rint
 *   2   exp exp2 log log1p pow sin cos rsqrt
 *   3   expm1 log2 log10 sinh cosh atan atan2
 *   4   tan tanh asin acos
 *
 * Do not compile them with -ffast-math. The parts below are included once for each precision.
 */
#pragma once

#ifdef __CUDACC__
#define OH_INSTRUCTION_(name) name
#else
#define OH_INSTRUCTION_(name) __builtin_##name
#endif

/* Constants as sums of doubles. */
#define OH_HALF_PI_ 0x1.921fb54442d18p+0
#define OH_HALF_PI_REST_ 0x1.1a62633145c07p-54
#define OH_HALF_PI_LAST_ -0x1.f1976b7ed8fbcp-110
#define OH_LN2_ 0x1.62e42fefa39efp-1
#define OH_LN2_REST_ 0x1.abc9e3b39803fp-56
#define OH_TWO_THIRDS_ 0x1.5555555555555p-1
#define OH_TWO_THIRDS_REST_ 0x1.5555555555555p-55

/* A constant as the sum of two numbers of the current precision. */
#define OH_HIGH_(constant) ((OH_REAL_)constant)
#define OH_LOW_(constant) ((OH_REAL_)((constant - OH_HIGH_(constant)) + constant##REST_))

#include "maths_reduction.h"

#define OH_REAL_ double
#define OH_BITS_ uint64_t
#define OH_F_(name) oh_##name
#define OH_BY_PRECISION_(for_double, for_float) for_double
#include "maths_basic.h"
#include "maths_exponential.h"
#include "maths_trigonometric.h"
#undef OH_REAL_
#undef OH_BITS_
#undef OH_F_
#undef OH_BY_PRECISION_

#define OH_REAL_ float
#define OH_BITS_ uint32_t
#define OH_F_(name) oh_##name##f
#define OH_BY_PRECISION_(for_double, for_float) for_float
#include "maths_basic.h"
#include "maths_exponential.h"
#include "maths_trigonometric.h"
