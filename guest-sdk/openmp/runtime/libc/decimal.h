/* Multiplies by powers of ten with integers, for printing and parsing numbers.
 *
 * musl does both exactly with `long double`, which WebAssembly has to emulate. A product of 113 bits decides nearly
 * every rounding in a tenth of the time. The rest, such as exact ties, are left to musl, so every result is the same.
 */
#ifndef OFFHOST_DECIMAL_H
#define OFFHOST_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

enum { LARGEST_POWER_OF_TEN = 399 };

/* The value `significand * 2^exponent`. The highest bit of the significand is set. */
struct product {
  unsigned __int128 significand;
  int exponent;
};

/* `factor` must not be zero, and the size of `power` at most LARGEST_POWER_OF_TEN. */
struct product offhost_times_power_of_ten(uint64_t factor, int power);

/* Rounds the significand to its highest `bits`, from 1 to 63. Returns false if it is too near to a tie to tell. */
static inline bool round_to_bits(struct product product, int bits, uint64_t *rounded) {
  const uint64_t half = 1ull << 63, doubt = 1 << 20;
  uint64_t fraction = product.significand >> (64 - bits);
  *rounded = (uint64_t)(product.significand >> (128 - bits)) + (fraction > half);
  return fraction - (half - doubt) > 2 * doubt;
}

#endif
