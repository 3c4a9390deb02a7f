/* The exact operations, and helpers for the other functions. See maths.h. */

#define OH_NATIVE_(name) OH_BY_PRECISION_(OH_INSTRUCTION_(name), OH_INSTRUCTION_(name##f))
#define OH_FRACTION_BITS_ OH_BY_PRECISION_(52, 23)
#define OH_BIAS_ OH_BY_PRECISION_(1023, 127)
#define OH_INFINITY_ OH_F_(from_bits_)((OH_BITS_)(2 * OH_BIAS_ + 1) << OH_FRACTION_BITS_)
#define OH_NAN_ OH_F_(from_bits_)((OH_BITS_)-1 >> 1)

OH_FUNCTION OH_REAL_ OH_F_(sqrt)(OH_REAL_ x) { return OH_NATIVE_(sqrt)(x); }
OH_FUNCTION OH_REAL_ OH_F_(rsqrt)(OH_REAL_ x) { return 1 / OH_NATIVE_(sqrt)(x); }
OH_FUNCTION OH_REAL_ OH_F_(fabs)(OH_REAL_ x) { return OH_NATIVE_(fabs)(x); }
OH_FUNCTION OH_REAL_ OH_F_(floor)(OH_REAL_ x) { return OH_NATIVE_(floor)(x); }
OH_FUNCTION OH_REAL_ OH_F_(ceil)(OH_REAL_ x) { return OH_NATIVE_(ceil)(x); }
OH_FUNCTION OH_REAL_ OH_F_(trunc)(OH_REAL_ x) { return OH_NATIVE_(trunc)(x); }
OH_FUNCTION OH_REAL_ OH_F_(round)(OH_REAL_ x) { return OH_NATIVE_(round)(x); }
OH_FUNCTION OH_REAL_ OH_F_(rint)(OH_REAL_ x) { return OH_NATIVE_(rint)(x); }
OH_FUNCTION OH_REAL_ OH_F_(fmin)(OH_REAL_ x, OH_REAL_ y) { return OH_NATIVE_(fmin)(x, y); }
OH_FUNCTION OH_REAL_ OH_F_(fmax)(OH_REAL_ x, OH_REAL_ y) { return OH_NATIVE_(fmax)(x, y); }
OH_FUNCTION OH_REAL_ OH_F_(copysign)(OH_REAL_ x, OH_REAL_ y) { return OH_NATIVE_(copysign)(x, y); }
OH_FUNCTION OH_REAL_ OH_F_(fma)(OH_REAL_ x, OH_REAL_ y, OH_REAL_ z) { return OH_NATIVE_(fma)(x, y, z); }

typedef union {
  OH_REAL_ real;
  OH_BITS_ bits;
} OH_F_(view_);

OH_FUNCTION OH_BITS_ OH_F_(bits_)(OH_REAL_ x) {
  OH_F_(view_) view;
  view.real = x;
  return view.bits;
}

OH_FUNCTION OH_REAL_ OH_F_(from_bits_)(OH_BITS_ bits) {
  OH_F_(view_) view;
  view.bits = bits;
  return view.real;
}

OH_FUNCTION int OH_F_(has_sign_)(OH_REAL_ x) { return OH_F_(copysign)(1, x) < 0; }

/* Clamps to plus or minus `limit`, even a NaN, so that the result can be converted to an integer. */
OH_FUNCTION OH_REAL_ OH_F_(clamp_)(OH_REAL_ x, OH_REAL_ limit) {
  return OH_F_(fabs)(x) < limit ? x : OH_F_(copysign)(limit, x);
}

OH_FUNCTION OH_REAL_ OH_F_(two_to_)(int exponent) {
  return OH_F_(from_bits_)((OH_BITS_)(exponent + OH_BIAS_) << OH_FRACTION_BITS_);
}

/* x 2^exponent, in two steps since the power alone may be out of range. */
OH_FUNCTION OH_REAL_ OH_F_(scale_)(OH_REAL_ x, int exponent) {
  return x * OH_F_(two_to_)(exponent / 2) * OH_F_(two_to_)(exponent - exponent / 2);
}

/* The compiler unrolls the two series, and so works out their coefficients. */

/* 1/first! + x/(first + step)! + x^2/(first + 2 step)! and so on to last!, for a step of 1 or 2 and
 * a last of at most 17. */
OH_FUNCTION OH_REAL_ OH_F_(factorial_series_)(OH_REAL_ x, int first, int step, int last) {
  double factorial = 1;
  /* If `last` were the bound, nvcc would not unroll this loop, and the GPU would run it. */
  OH_UNROLLED for (int n = 2; n <= 17; n++) factorial *= n <= last ? n : 1;
  OH_REAL_ sum = (OH_REAL_)(1 / factorial);
  OH_UNROLLED for (int n = last; n > first; n -= step) {
    factorial /= step == 1 ? n : n * (n - 1);
    sum = sum * x + (OH_REAL_)(1 / factorial);
  }
  return sum;
}

/* 1/first + x/(first + 2) + x^2/(first + 4) and so on to last. */
OH_FUNCTION OH_REAL_ OH_F_(odd_series_)(OH_REAL_ x, int first, int last) {
  OH_REAL_ sum = (OH_REAL_)(1.0 / last);
  OH_UNROLLED for (int n = last - 2; n >= first; n -= 2) sum = sum * x + (OH_REAL_)(1.0 / n);
  return sum;
}

/* A number with twice the precision, held as the sum of two. */
#define OH_PAIR_ OH_F_(pair_)
typedef struct {
  OH_REAL_ high, low;
} OH_PAIR_;

OH_FUNCTION OH_PAIR_ OH_F_(paired_)(OH_REAL_ high, OH_REAL_ low) {
  OH_PAIR_ pair = {high, low};
  return pair;
}

/* `large` must be zero, or no smaller than `small`. */
OH_FUNCTION OH_PAIR_ OH_F_(pair_sum_)(OH_PAIR_ large, OH_PAIR_ small) {
  OH_REAL_ high = large.high + small.high;
  return OH_F_(paired_)(high, ((large.high - high) + small.high) + (large.low + small.low));
}

OH_FUNCTION OH_PAIR_ OH_F_(pair_product_)(OH_PAIR_ a, OH_PAIR_ b) {
  /* A plain product might be fused with a later sum, which then would not see it rounded. */
  OH_REAL_ high = OH_F_(fma)(a.high, b.high, 0);
  return OH_F_(paired_)(high, OH_F_(fma)(a.high, b.high, -high) + (a.high * b.low + a.low * b.high));
}
