/* Reduces an angle of any size modulo pi/2, by Payne and Hanek's method. */
#pragma once

/* 64 bits of 2/pi. Position 64 is the first after the point. */
OH_FUNCTION uint64_t oh_two_over_pi_(int position) {
  static const uint64_t words[] = {
      0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
      0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
      0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
      0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
      0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  int word = position / 64, shift = position % 64;
  return words[word] << shift | words[word + 1] >> 1 >> (63 - shift);
}

/* Reduces a finite angle of at least 1 to within pi/4. `quarters` counts the quarter turns, modulo 4. */
OH_FUNCTION double oh_reduce_large_(double angle, int *quarters) {
  union {
    double real;
    uint64_t bits;
  } view = {angle};
  uint64_t hidden = (uint64_t)1 << 52, mantissa = hidden | (view.bits & (hidden - 1));
  /* Earlier bits of 2/pi would add only whole turns. */
  int first = (int)(view.bits >> 52) - 1075 + 62;

  /* The quarter turns, with 2 bits before the point and 126 after it. */
  __uint128_t turns = (__uint128_t)mantissa * oh_two_over_pi_(first + 128) >> 64;
  turns += (__uint128_t)mantissa * oh_two_over_pi_(first + 64);
  turns += (__uint128_t)(mantissa * oh_two_over_pi_(first)) << 64;
  *quarters = (int)((turns >> 125) + 1) >> 1;

  /* The signed fraction, in three parts that doubles hold exactly. */
  __uint128_t fraction = turns << 2;
  double top = (double)((int64_t)(fraction >> 64) >> 11) * 0x1p-53;
  double middle = (double)((uint64_t)(fraction >> 22) & (2 * hidden - 1)) * 0x1p-106;
  double bottom = (double)((uint32_t)fraction & 0x3fffff) * 0x1p-128;
  double high = top + middle, low = ((top - high) + middle) + bottom;
  return OH_INSTRUCTION_(fma)(high, OH_HALF_PI_, high * OH_HALF_PI_REST_ + low * OH_HALF_PI_);
}
