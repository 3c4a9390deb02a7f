/* A quick way to read the usual decimal number. `strtod`, `scanf` and C++'s streams all reach it, because the link
 * wraps musl's own scanner, which still reads everything else. */
#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "decimal.h"
#include "musl.h"

enum precision { FLOAT, DOUBLE, LONG_DOUBLE };
enum { MOST_DIGITS = 19 };

long double __real___floatscan(FILE *, enum precision, int may_give_back);

/* The unread part of a stream's buffer. A string's has no end, but a null character. */
struct cursor {
  const unsigned char *next, *end;
};

struct decimal {
  bool is_negative, has_digit;
  uint64_t digits;
  long significant_digits, exponent;
};

static int peek(const struct cursor *cursor) { return cursor->next == cursor->end ? EOF : *cursor->next; }
static bool take(struct cursor *cursor, int character) { return peek(cursor) == character && ++cursor->next; }
static bool take_sign(struct cursor *cursor) { return !take(cursor, '+') && take(cursor, '-'); }

static long take_digits(struct cursor *cursor, struct decimal *number) {
  const unsigned char *start = cursor->next;
  while (isdigit(peek(cursor))) {
    number->digits = 10 * number->digits + (*cursor->next++ - '0');
    number->significant_digits += number->significant_digits || number->digits;
    number->has_digit = true;
  }
  return cursor->next - start;
}

static bool take_decimal(struct cursor *cursor, struct decimal *number) {
  while (isspace(peek(cursor))) cursor->next++;
  number->is_negative = take_sign(cursor);
  take_digits(cursor, number);
  if (take(cursor, '.')) number->exponent = -take_digits(cursor, number);
  if (take(cursor, 'e') || take(cursor, 'E')) {
    struct decimal power = {.is_negative = take_sign(cursor)};
    if (!take_digits(cursor, &power) || power.significant_digits > 3) return false;
    number->exponent += power.is_negative ? -power.digits : power.digits;
  }
  bool may_be_hexadecimal = tolower(peek(cursor)) == 'x';
  return number->has_digit && number->significant_digits <= MOST_DIGITS && !may_be_hexadecimal;
}

/* Results near the limits of the type are left to musl, which also sets `errno`. */
static bool convert(const struct decimal *number, enum precision precision, double *value) {
  if (number->digits == 0) return *value = 0, true;
  if (labs(number->exponent) > LARGEST_POWER_OF_TEN) return false;
  struct product product = offhost_times_power_of_ten(number->digits, number->exponent);
  int bits = precision == FLOAT ? FLT_MANT_DIG : DBL_MANT_DIG, exponent = product.exponent + 128;
  uint64_t significand;
  if (abs(exponent) > (precision == FLOAT ? -FLT_MIN_EXP : -DBL_MIN_EXP) || !round_to_bits(product, bits, &significand))
    return false;
  return *value = scalbn(significand, exponent - bits), true;
}

/* Whether a number that reaches the end of the buffer may have more characters. `sscanf` keeps the rest of its string
 * in the cookie, and is the only kind of stream that cannot be closed. */
static bool may_go_on(const FILE *file) { return file->close || !file->cookie || *(const char *)file->cookie; }

long double __wrap___floatscan(FILE *file, enum precision precision, int may_give_back) {
  struct cursor cursor = {file->rpos, file->shend};
  struct decimal number = {};
  double value;
  bool is_read = precision != LONG_DOUBLE && take_decimal(&cursor, &number) && convert(&number, precision, &value);
  if (!is_read || (cursor.next == cursor.end && may_go_on(file)))
    return __real___floatscan(file, precision, may_give_back);
  file->rpos = (unsigned char *)cursor.next;
  return number.is_negative ? -value : value;
}
