#include "decimal.h"

#include <float.h>

#define TEN(start) \
  start##0L, start##1L, start##2L, start##3L, start##4L, start##5L, start##6L, start##7L, start##8L, start##9L
#define HUNDRED(start)                                                                                     \
  TEN(start##0), TEN(start##1), TEN(start##2), TEN(start##3), TEN(start##4), TEN(start##5), TEN(start##6), \
      TEN(start##7), TEN(start##8), TEN(start##9)

/* The compiler rounds each of these correctly, to 113 bits. */
static const union {
  long double values[LARGEST_POWER_OF_TEN + 1];
  unsigned __int128 bits[LARGEST_POWER_OF_TEN + 1];
} positive = {{HUNDRED(1e0), HUNDRED(1e1), HUNDRED(1e2), HUNDRED(1e3)}},
  negative = {{HUNDRED(1e-0), HUNDRED(1e-1), HUNDRED(1e-2), HUNDRED(1e-3)}};

enum { FRACTION_BITS = LDBL_MANT_DIG - 1, EXPONENT_BIAS = LDBL_MAX_EXP - 1 };

struct product offhost_times_power_of_ten(uint64_t factor, int power) {
  unsigned __int128 bits = power < 0 ? negative.bits[-power] : positive.bits[power];
  unsigned __int128 scale = bits << (127 - FRACTION_BITS) | (unsigned __int128)1 << 127;
  int shift = __builtin_clzll(factor), scale_exponent = (int)(bits >> FRACTION_BITS) - EXPONENT_BIAS - 127;
  factor <<= shift;
  struct product product = {(scale >> 64) * factor + ((unsigned __int128)(uint64_t)scale * factor >> 64),
                            scale_exponent + 64 - shift};
  if (!(product.significand >> 127)) product.significand <<= 1, product.exponent--;
  return product;
}
