/* Trigonometric functions and their inverses. See maths.h. */

/* Reduces an angle that is not negative to within about pi/4, by removing whole quarter turns. */
OH_FUNCTION OH_REAL_ OH_F_(reduce_)(OH_REAL_ angle, int *quarters) {
  *quarters = 0;
  if (!(angle < OH_INFINITY_)) return OH_NAN_;
  if (angle > OH_BY_PRECISION_(1 << 30, 1 << 15)) return (OH_REAL_)oh_reduce_large_(angle, quarters);
  OH_REAL_ whole = OH_F_(rint)(angle * (OH_REAL_)(1 / OH_HALF_PI_));
  *quarters = (int)whole;
  OH_REAL_ high = OH_HIGH_(OH_HALF_PI_), low = OH_LOW_(OH_HALF_PI_);
  OH_REAL_ last = (OH_REAL_)(OH_HALF_PI_ - high - low + OH_HALF_PI_REST_ + OH_HALF_PI_LAST_);
  return OH_F_(fma)(-whole, last, OH_F_(fma)(-whole, low, OH_F_(fma)(-whole, high, angle)));
}

OH_FUNCTION OH_REAL_ OH_F_(small_sin_)(OH_REAL_ r) {
  OH_REAL_ x = -r * r;
  return OH_F_(fma)(r * x, OH_F_(factorial_series_)(x, 3, 2, OH_BY_PRECISION_(17, 9)), r);
}

OH_FUNCTION OH_REAL_ OH_F_(small_cos_)(OH_REAL_ r) {
  OH_REAL_ x = -r * r;
  return OH_F_(fma)(x, OH_F_(factorial_series_)(x, 2, 2, OH_BY_PRECISION_(16, 10)), 1);
}

/* sin(|x| + more_quarters pi/2). */
OH_FUNCTION OH_REAL_ OH_F_(turned_sin_)(OH_REAL_ x, int more_quarters) {
  int quarters;
  OH_REAL_ r = OH_F_(reduce_)(OH_F_(fabs)(x), &quarters);
  quarters += more_quarters;
  OH_REAL_ value = quarters & 1 ? OH_F_(small_cos_)(r) : OH_F_(small_sin_)(r);
  return quarters & 2 ? -value : value;
}

OH_FUNCTION OH_REAL_ OH_F_(sin)(OH_REAL_ x) { return OH_F_(copysign)(1, x) * OH_F_(turned_sin_)(x, 0); }
OH_FUNCTION OH_REAL_ OH_F_(cos)(OH_REAL_ x) { return OH_F_(turned_sin_)(x, 1); }

OH_FUNCTION OH_REAL_ OH_F_(tan)(OH_REAL_ x) {
  int quarters;
  OH_REAL_ r = OH_F_(reduce_)(OH_F_(fabs)(x), &quarters);
  OH_REAL_ sine = OH_F_(small_sin_)(r), cosine = OH_F_(small_cos_)(r);
  return OH_F_(copysign)(1, x) * (quarters & 1 ? -cosine : sine) / (quarters & 1 ? sine : cosine);
}

OH_FUNCTION OH_REAL_ OH_F_(atan2)(OH_REAL_ y, OH_REAL_ x) {
  OH_REAL_ rise = OH_F_(fabs)(y), run = OH_F_(fabs)(x);
  int is_steep = rise > run;
  OH_REAL_ slope = rise == run ? (OH_REAL_)(run != 0) : (is_steep ? run : rise) / (is_steep ? rise : run);

  /* The angle is some eighths of a turn, plus or minus the arctangent of a t within 1/2. */
  int eighths = slope > (OH_REAL_)0.5;
  OH_REAL_ t = eighths ? (slope - 1) / (slope + 1) : slope, z = -t * t;
  OH_REAL_ rest = OH_F_(fma)(t * z, OH_F_(odd_series_)(z, 3, OH_BY_PRECISION_(51, 23)), t);
  if (is_steep) eighths = 2 - eighths, rest = -rest;
  if (OH_F_(has_sign_)(x)) eighths = 4 - eighths, rest = -rest;
  OH_REAL_ quarters = (OH_REAL_)eighths / 2;
  rest += quarters * OH_LOW_(OH_HALF_PI_);
  return OH_F_(copysign)(OH_F_(fma)(quarters, OH_HIGH_(OH_HALF_PI_), rest), y);
}

OH_FUNCTION OH_REAL_ OH_F_(atan)(OH_REAL_ x) { return OH_F_(atan2)(x, 1); }
OH_FUNCTION OH_REAL_ OH_F_(asin)(OH_REAL_ x) { return OH_F_(atan2)(x, OH_F_(sqrt)(OH_F_(fma)(-x, x, 1))); }
OH_FUNCTION OH_REAL_ OH_F_(acos)(OH_REAL_ x) { return OH_F_(atan2)(OH_F_(sqrt)(OH_F_(fma)(-x, x, 1)), x); }
