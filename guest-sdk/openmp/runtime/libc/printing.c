/* musl's `printf`, with a quick way to print the usual floating-point number. */
#define _GNU_SOURCE
#include "decimal.h"
#include "musl.h"

/* Without this, a `long double` would be rounded to a `double`. */
#define EMSCRIPTEN_PRINTF_LONG_DOUBLE
#define vfprintf exact_vfprintf
#pragma clang diagnostic ignored "-Wshift-op-parentheses"
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#include <vfprintf.c>
#pragma clang diagnostic pop
#undef vfprintf

enum { USUAL_PRECISION = 6, MOST_DIGITS = 18, MOST_PRECISION = 40, LOWEST_FIXED_EXPONENT = -4 };

/* The value `digits * 10^-decimals`, and then `* 10^exponent` if it has one. */
struct decimal {
  uint64_t digits;
  int decimals, exponent;
  bool has_exponent;
};

/* Rounds `value * 10^power` to an integer. The value is zero, or else positive and normal. */
static bool scale(double value, int power, uint64_t *rounded) {
  if (value == 0) return *rounded = 0, true;
  int exponent;
  uint64_t significand = frexp(value, &exponent) * 0x1p53;
  struct product product = offhost_times_power_of_ten(significand, power);
  int bits = 128 + product.exponent + exponent - 53;
  if (bits < 0) return *rounded = 0, true;
  // From a half to one, a leading zero stands in for the integer's one bit.
  if (bits == 0) product.significand >>= 1, bits = 1;
  return bits < 64 && round_to_bits(product, bits, rounded);
}

static bool to_scientific(double value, int count, struct decimal *number) {
  if (count > MOST_DIGITS) return false;
  uint64_t limit = 1;
  for (int i = 0; i < count; i++) limit *= 10;
  // The first guess at the exponent is right, or one too low.
  *number = (struct decimal){.decimals = count - 1, .has_exponent = true};
  for (number->exponent = value ? floor(ilogb(value) * (M_LN2 / M_LN10)) : 0;; number->exponent++) {
    if (!scale(value, number->decimals - number->exponent, &number->digits)) return false;
    if (number->digits < limit) return true;
  }
}

static bool to_decimal(double value, char conversion, int precision, int flags, struct decimal *number) {
  if (conversion == 'f')
    return *number = (struct decimal){.decimals = precision}, scale(value, precision, &number->digits);
  if (conversion == 'e') return to_scientific(value, precision + 1, number);
  if (conversion != 'g' || !to_scientific(value, precision ?: 1, number)) return false;
  if (number->exponent >= LOWEST_FIXED_EXPONENT && number->exponent <= number->decimals)
    number->decimals -= number->exponent, number->has_exponent = false;
  while (!(flags & ALT_FORM) && number->decimals > 0 && number->digits % 10 == 0)
    number->digits /= 10, number->decimals--;
  return true;
}

/* Writes backwards from `text`, and returns the start. */
static char *spell(struct decimal number, int flags, char exponent_letter, char *text) {
  if (number.has_exponent) {
    for (int rest = abs(number.exponent), count = 0; rest || count < 2; rest /= 10, count++) *--text = '0' + rest % 10;
    *--text = number.exponent < 0 ? '-' : '+', *--text = exponent_letter;
  }
  for (int i = 0; i < number.decimals; i++, number.digits /= 10) *--text = '0' + number.digits % 10;
  if (number.decimals > 0 || flags & ALT_FORM) *--text = '.';
  do *--text = '0' + number.digits % 10;
  while (number.digits /= 10);
  return text;
}

static int print_number(FILE *file, long double given, int width, int precision, int flags, int conversion) {
  double value = given;
  struct decimal number;
  if (value != given || !(isnormal(value) || value == 0) || precision > MOST_PRECISION ||
      !to_decimal(fabs(value), conversion | ('a' - 'A'), precision < 0 ? USUAL_PRECISION : precision, flags, &number))
    return fmt_fp(file, given, width, precision, flags, conversion);

  char buffer[MOST_PRECISION + MOST_DIGITS + 8], *end = buffer + sizeof buffer;
  char *text = spell(number, flags, conversion >= 'a' ? 'e' : 'E', end);
  char sign = signbit(value) ? '-' : flags & MARK_POS ? '+' : flags & PAD_POS ? ' ' : 0;
  int length = end - text + (sign != 0);
  pad(file, ' ', width, length, flags);
  if (sign) out(file, &sign, 1);
  pad(file, '0', width, length, flags ^ ZERO_PAD);
  out(file, text, end - text);
  pad(file, ' ', width, length, flags ^ LEFT_ADJ);
  return MAX(width, length);
}

int vfprintf(FILE *restrict file, const char *restrict format, va_list values) {
  return __vfprintf_internal(file, format, values, print_number, pop_arg_long_double);
}

/* musl's passes each piece through a callback. This one writes straight into the text for as long as that has room. */
static size_t keep_what_fits(FILE *file, const unsigned char *bytes, size_t count) {
  size_t kept = MIN(count, (size_t)(file->wend - file->wpos));
  memcpy(file->wpos, bytes, kept), file->wpos += kept;
  return count;
}

int __wrap_vsnprintf(char *restrict text, size_t room, const char *restrict format, va_list values) {
  unsigned char unused, *start = room ? (unsigned char *)text : &unused;
  FILE file = {.buf = start,
               .buf_size = 1,
               .wbase = start,
               .wpos = start,
               .wend = start + (room ? MIN(room - 1, INT_MAX) : 0),
               .write = keep_what_fits,
               .lbf = EOF,
               .lock = -1};
  int length = vfprintf(&file, format, values);
  *file.wpos = 0;
  return length;
}
