/* Exponentials, logarithms, powers and hyperbolic functions. See maths.h. */

/* Beyond this, e^x is zero or infinite. */
#define OH_EXP_LIMIT_ OH_BY_PRECISION_(750, 110)
/* Beyond this, e^-x is too small to change a sum with 1. */
#define OH_EXP_SWAMPS_ 40

/* e^r - 1, for r within ln(2)/2. */
OH_FUNCTION OH_REAL_ OH_F_(small_expm1_)(OH_REAL_ r) {
  return r + r * r * OH_F_(factorial_series_)(r, 2, 1, OH_BY_PRECISION_(13, 8));
}

/* x - k ln(2), for the k that makes it smallest. */
OH_FUNCTION OH_REAL_ OH_F_(modulo_ln2_)(OH_REAL_ x, int *k) {
  OH_REAL_ whole = OH_F_(rint)(x * (OH_REAL_)(1 / OH_LN2_));
  *k = (int)whole;
  return OH_F_(fma)(-whole, OH_LOW_(OH_LN2_), OH_F_(fma)(-whole, OH_HIGH_(OH_LN2_), x));
}

/* e^(x + correction) 2^shift. */
OH_FUNCTION OH_REAL_ OH_F_(shifted_exp_)(OH_REAL_ x, OH_REAL_ correction, int shift) {
  int k;
  OH_REAL_ r = OH_F_(modulo_ln2_)(OH_F_(clamp_)(x, OH_EXP_LIMIT_), &k) + correction;
  return x != x ? x : OH_F_(scale_)(1 + OH_F_(small_expm1_)(r), k + shift);
}

OH_FUNCTION OH_REAL_ OH_F_(exp)(OH_REAL_ x) { return OH_F_(shifted_exp_)(x, 0, 0); }

OH_FUNCTION OH_REAL_ OH_F_(exp2)(OH_REAL_ x) {
  OH_REAL_ bounded = OH_F_(clamp_)(x, 2 * OH_EXP_LIMIT_), whole = OH_F_(rint)(bounded);
  OH_REAL_ power = 1 + OH_F_(small_expm1_)((bounded - whole) * OH_HIGH_(OH_LN2_));
  return x != x ? x : OH_F_(scale_)(power, (int)whole);
}

OH_FUNCTION OH_REAL_ OH_F_(expm1)(OH_REAL_ x) {
  if (!(x < OH_EXP_SWAMPS_)) return OH_F_(exp)(x);
  int k;
  OH_REAL_ r = OH_F_(modulo_ln2_)(OH_F_(clamp_)(x, OH_EXP_SWAMPS_), &k), power = OH_F_(two_to_)(k);
  return OH_F_(copysign)(OH_F_(fma)(power, OH_F_(small_expm1_)(r), power - 1), x);
}

OH_FUNCTION OH_REAL_ OH_F_(sinh)(OH_REAL_ x) {
  OH_REAL_ size = OH_F_(fabs)(x);
  if (size > OH_EXP_SWAMPS_) return OH_F_(copysign)(OH_F_(shifted_exp_)(size, 0, -1), x);
  OH_REAL_ grown = OH_F_(expm1)(size);
  return OH_F_(copysign)((grown + grown / (grown + 1)) / 2, x);
}

OH_FUNCTION OH_REAL_ OH_F_(cosh)(OH_REAL_ x) {
  OH_REAL_ half = OH_F_(shifted_exp_)(OH_F_(fabs)(x), 0, -1);
  return half + (OH_REAL_)0.25 / half;
}

OH_FUNCTION OH_REAL_ OH_F_(tanh)(OH_REAL_ x) {
  OH_REAL_ grown = OH_F_(expm1)(OH_F_(fabs)(OH_F_(clamp_)(2 * x, OH_EXP_SWAMPS_ - 1)));
  return x != x ? x : OH_F_(copysign)(grown / (grown + 2), x);
}

/* The f and exponent for which a positive x is (1 + f) 2^exponent, with 1 + f within a factor of
 * sqrt(2) of 1. */
OH_FUNCTION OH_REAL_ OH_F_(log_split_)(OH_REAL_ x, OH_REAL_ *exponent) {
  int lift = x < OH_F_(two_to_)(1 - OH_BIAS_) ? OH_FRACTION_BITS_ : 0;
  OH_BITS_ least = OH_F_(bits_)((OH_REAL_)0.70710678118654752);
  OH_BITS_ bits = OH_F_(bits_)(x * OH_F_(two_to_)(lift)) + (OH_F_(bits_)(1) - least);
  *exponent = (OH_REAL_)((int)(bits >> OH_FRACTION_BITS_) - OH_BIAS_ - lift);
  return OH_F_(from_bits_)((bits & (((OH_BITS_)1 << OH_FRACTION_BITS_) - 1)) + least) - 1;
}

/* ln(1 + f) = 2 atanh(s) for s = f/(2 + f), and 2 s = f - s f. */
OH_FUNCTION OH_REAL_ OH_F_(small_log1p_)(OH_REAL_ f) {
  OH_REAL_ s = f / (2 + f), square = s * s;
  return f - s * (f - 2 * square * OH_F_(odd_series_)(square, 3, OH_BY_PRECISION_(21, 9)));
}

/* Returns `ordinary` if x is positive and finite, and otherwise the logarithm's special value. */
OH_FUNCTION OH_REAL_ OH_F_(log_cases_)(OH_REAL_ x, OH_REAL_ ordinary) {
  return x == 0 ? -OH_INFINITY_ : x < 0 ? OH_NAN_ : x < OH_INFINITY_ ? ordinary : x;
}

/* ln(x) + correction. */
OH_FUNCTION OH_REAL_ OH_F_(corrected_log_)(OH_REAL_ x, OH_REAL_ correction) {
  OH_REAL_ exponent, part = OH_F_(small_log1p_)(OH_F_(log_split_)(x, &exponent));
  part += OH_F_(fma)(exponent, OH_LOW_(OH_LN2_), correction);
  return OH_F_(log_cases_)(x, OH_F_(fma)(exponent, OH_HIGH_(OH_LN2_), part));
}

OH_FUNCTION OH_REAL_ OH_F_(log)(OH_REAL_ x) { return OH_F_(corrected_log_)(x, 0); }

OH_FUNCTION OH_REAL_ OH_F_(log1p)(OH_REAL_ x) {
  OH_REAL_ sum = 1 + x, lost = x - (sum - 1);
  return x == 0 ? x : OH_F_(corrected_log_)(sum, lost / sum);
}

OH_FUNCTION OH_REAL_ OH_F_(log2)(OH_REAL_ x) {
  OH_REAL_ exponent, part = OH_F_(small_log1p_)(OH_F_(log_split_)(x, &exponent));
  return OH_F_(log_cases_)(x, OH_F_(fma)(part, (OH_REAL_)(1 / OH_LN2_), exponent));
}

OH_FUNCTION OH_REAL_ OH_F_(log10)(OH_REAL_ x) { return OH_F_(log)(x) * (OH_REAL_)0.43429448190325182765; }

/* ln(x) for a positive, finite x, with the ten or so further bits that a power needs. */
OH_FUNCTION OH_PAIR_ OH_F_(long_log_)(OH_REAL_ x) {
  OH_REAL_ exponent, f = OH_F_(log_split_)(x, &exponent);
  OH_REAL_ quotient = f / (2 + f);
  OH_REAL_ remainder = OH_F_(fma)(-quotient, f, OH_F_(fma)(-quotient, 2, f));
  OH_PAIR_ s = OH_F_(paired_)(quotient, remainder / (2 + f)), square = OH_F_(pair_product_)(s, s);

  /* 2 s + s^3 (2/3 + s^2 (2/5 + ...)) */
  OH_REAL_ tail = 2 * OH_F_(odd_series_)(square.high, 5, OH_BY_PRECISION_(25, 13));
  OH_PAIR_ sum = OH_F_(pair_product_)(square, OH_F_(paired_)(tail, 0));
  sum = OH_F_(pair_sum_)(OH_F_(paired_)(OH_HIGH_(OH_TWO_THIRDS_), OH_LOW_(OH_TWO_THIRDS_)), sum);
  sum = OH_F_(pair_product_)(OH_F_(pair_product_)(s, square), sum);
  sum = OH_F_(pair_sum_)(OH_F_(paired_)(2 * s.high, 2 * s.low), sum);

  OH_PAIR_ ln2 = OH_F_(paired_)(OH_HIGH_(OH_LN2_), OH_LOW_(OH_LN2_));
  return OH_F_(pair_sum_)(OH_F_(pair_product_)(OH_F_(paired_)(exponent, 0), ln2), sum);
}

OH_FUNCTION OH_REAL_ OH_F_(pow)(OH_REAL_ x, OH_REAL_ y) {
  OH_REAL_ size = OH_F_(fabs)(x);
  OH_PAIR_ logarithm = OH_F_(long_log_)(size);
  logarithm.high = OH_F_(log_cases_)(size, logarithm.high);
  OH_PAIR_ product = OH_F_(pair_product_)(logarithm, OH_F_(paired_)(y, 0));
  OH_REAL_ correction = OH_F_(fabs)(product.high) < OH_EXP_LIMIT_ ? product.low : 0;
  OH_REAL_ power = size == 1 ? 1 : OH_F_(shifted_exp_)(product.high, correction, 0);

  int is_whole = OH_F_(rint)(y) == y, is_odd = is_whole && OH_F_(rint)(y / 2) != y / 2;
  if (x < 0 && size < OH_INFINITY_ && !is_whole) return OH_NAN_;
  return y == 0 ? 1 : is_odd ? OH_F_(copysign)(power, x) : power;
}
